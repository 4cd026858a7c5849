"""What holds for the whole fleet: its identity, limits, pause, workers and totals."""

import secrets
import time
from collections.abc import Collection

from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput
from agypool.model.fleet import DEFAULT_LIMIT, WHOLE_SIGN_IN, Fleet, WorkerInfo, from_epoch_ms
from agypool.model.outcome import State
from agypool.model.tier import GROUPS
from agypool.store import gates, keys, rq_side
from agypool.store.counters import ERRED_AT, ERRORS
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write, urgent_write

_MODEL_LIST_SECONDS = 30
_PACE_SHOWN_FROM_MS = 1000
"""A job that the pace holds for less than this is shown as queued."""
_ERRORS_COUNT_FOR_MS = 30 * 60_000
"""Older errors say nothing of the present. A back-off or a silent attempt takes less than this."""


def waking_write() -> Write:
    """Start an urgent write after which idle workers try to claim."""
    write = urgent_write()
    write.at_end("PUBLISH", keys.WAKE, "")
    return write


class FleetStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def identity(self, new_format: str) -> dict[str, str]:
        """Give the pool's id, format and file store. An empty Redis gets an id and `new_format`."""
        stored: dict[str, str] = self._redis.hgetall(keys.FLEET)
        return stored if "format" in stored else self.record_once(format=new_format, id=secrets.token_hex(3))

    def record_once(self, **fields: str) -> dict[str, str]:
        """Set the fields that no one has set before, and give all of them."""
        pipe = self._redis.pipeline()
        for name, value in fields.items():
            pipe.hsetnx(keys.FLEET, name, value)
        return dict(pipe.hgetall(keys.FLEET).execute()[-1])

    def read(self) -> Fleet:
        pipe = self._redis.pipeline()
        pipe.time().hgetall(keys.FLEET).exists(rq_side.KEYS["RQ_SUSPENDED"]).exists(keys.FULL)
        pipe.zcard(keys.LEASES).zrange(keys.LEASES, 0, 0, withscores=True)
        pipe.zrange(keys.WORKER_LEASES, 0, -1, withscores=True).hgetall(keys.WORKERS).hgetall(keys.GATES)
        (seconds, micros), fields, paused, full, leased, first_lease, leases, infos, gate_fields = pipe.execute()
        limit, per_minute, reserve, last_start = map(fields.get, ("limit", "per_minute", "reserve", "started"))
        now_ms = seconds * 1000 + micros // 1000
        any_lapsed = first_lease and first_lease[0][1] < now_ms
        lapsed = frozenset(self._redis.zrangebyscore(keys.LEASES, 0, now_ms - 1) if any_lapsed else ())
        erring = [group for group in GROUPS if int(fields.get(ERRED_AT + group, 0)) > now_ms - _ERRORS_COUNT_FOR_MS]
        alive = [name for name, lease_end in sorted(leases) if lease_end >= now_ms and name in infos]
        workers = [WorkerInfo.model_validate_json(infos[name]) for name in alive]
        allowed_at = float(last_start or 0) + 60_000 / int(per_minute) if per_minute else 0
        next_starts = {}
        for sign_in in {worker.sign_in for worker in workers}:
            start = max(allowed_at, gates.slowed_until(gate_fields, sign_in, now_ms))
            if start > now_ms + _PACE_SHOWN_FROM_MS:
                next_starts[sign_in] = from_epoch_ms(start)
        return Fleet(
            at=from_epoch_ms(now_ms),
            limit=int(limit or DEFAULT_LIMIT),
            per_minute=per_minute and int(per_minute),
            reserve=float(reserve or 0),
            paused=bool(paused),
            full=bool(full),
            running=max(leased - len(lapsed), 0),
            lapsed=lapsed,
            errors_in_a_row={group: int(fields.get(ERRORS + group, 0)) for group in erring},
            workers=workers,
            gates=gates.closed_gates(gate_fields, now_ms, float(reserve or 0)),
            next_starts=next_starts,
        )

    def refusal(self, requirements: Collection[Requirement]) -> InvalidInput | None:
        """Give the reason why no worker meets one of the requirements. Waits for new workers to list their models."""
        until, fleet = time.monotonic() + _MODEL_LIST_SECONDS, self.read()
        while any(worker.models is None for worker in fleet.workers) and time.monotonic() < until:
            time.sleep(0.02)
            fleet = self.read()
        return next(filter(None, map(fleet.refusal, requirements)), None)

    def counts(self) -> dict[State, int]:
        """Count jobs by stored state, in which a job that a gate or a pause holds is queued."""
        pipe = self._redis.pipeline()
        for state in State:
            pipe.zcard(keys.JOBS + state)
        return dict(zip(State, pipe.execute(), strict=True))

    def counters(self) -> dict[str, int]:
        return {name: int(count) for name, count in self._redis.hgetall(keys.COUNTERS).items()}

    def set_limits(self, limit: int | None = None, per_minute: int | None = None) -> None:
        """Change the limits that are not None. A `per_minute` of 0 lifts that limit."""
        write = waking_write()
        if limit is not None:
            write.hset(keys.FLEET, "limit", str(limit))
        if per_minute:
            write.hset(keys.FLEET, "per_minute", str(per_minute))
        elif per_minute == 0:
            write.hdel(keys.FLEET, "per_minute")
        self._scripts.commit(write)

    def pause(self) -> None:
        write = waking_write()
        rq_side.suspend(write, True)
        self._scripts.commit(write)

    def resume(self) -> None:
        """End the pause, and let a trial job through each closed sign-in gate or, if there was no pause, every gate."""
        write, fleet = waking_write(), self.read()
        rq_side.suspend(write, False)
        for gate in fleet.gates:
            if gate.group == WHOLE_SIGN_IN or not fleet.paused:
                gates.allow_trial_job(write, gate)
        self._scripts.commit(write)

    def seconds_since_seen(self, host: str) -> float:
        (seconds, _), seen = self._redis.pipeline().time().zscore(keys.HOSTS, host).execute()
        return float(seconds - (seen or 0) / 1000)

    def count_set_aside(self) -> int:
        return int(self._redis.llen(keys.SET_ASIDE))
