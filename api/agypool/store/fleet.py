"""What holds for the whole fleet: limits, pauses, workers, gates and quota gauges."""

import secrets
import time
from collections import defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import redis

from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput, PoolUnavailable
from agypool.model.fleet import DEFAULT_LIMIT, WHOLE_SIGN_IN, Fleet, Gate, WorkerInfo
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading
from agypool.model.reasons import WaitReason
from agypool.model.tier import GROUPS
from agypool.store import keys, rq_side
from agypool.store.scripts import FOREGROUND_LEASE_SECONDS, ScriptRunner
from agypool.store.write import Write

_LISTING_SECONDS = 30
_WORTH_TELLING_MS = 1000
"""A job that the pace holds for less is shown as queued."""


class FleetStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def open(self) -> dict[str, str]:
        """What the pool records of itself, once its stored format is known to be ours."""
        facts = as_text(self._redis.hgetall(keys.FLEET))
        if "format" not in facts:
            facts |= self.record_once(format=keys.FORMAT, id=secrets.token_hex(3))
        if facts["format"] != keys.FORMAT:
            raise PoolUnavailable(
                f"This Redis holds agypool data in format {facts['format']}, and this version reads {keys.FORMAT}. "
                "Upgrade agypool.",
                "FORMAT_MISMATCH",
            )
        return facts

    def record_once(self, **facts: str) -> dict[str, str]:
        """The first writer's values stand."""
        pipe = self._redis.pipeline()
        for name, value in facts.items():
            pipe.hsetnx(keys.FLEET, name, value)
        return as_text(pipe.hgetall(keys.FLEET).execute()[-1])

    def read(self) -> Fleet:
        pipe = self._redis.pipeline()
        pipe.time().hmget(keys.FLEET, ("limit", "per_minute", "reserve", "started"))
        pipe.exists(rq_side.KEYS["RQ_SUSPENDED"]).zcard(keys.LEASES).zrange(keys.WORKERS_ALIVE, 0, -1, withscores=True)
        pipe.hgetall(keys.WORKERS).hgetall(keys.GATES).exists(keys.FULL)
        (seconds, micros), limits, paused, running, alive, infos, raw, full = pipe.execute()
        limit, per_minute, reserve, started = limits
        ms = seconds * 1000 + micros // 1000
        workers = [WorkerInfo.model_validate_json(infos[it]) for it, end in sorted(alive) if end >= ms and it in infos]
        gates, allowed = as_text(raw), float(started or 0) + 60_000 / int(per_minute) if per_minute else 0
        starts = {it.sign_in: max(allowed, _slowed_until(gates, it.sign_in, ms)) for it in workers}
        return Fleet(
            at=moment(ms),
            limit=int(limit or DEFAULT_LIMIT),
            per_minute=per_minute and int(per_minute),
            reserve=float(reserve or 0),
            paused=bool(paused),
            full=bool(full),
            running=running,
            workers=workers,
            gates=_closed_gates(gates, ms, float(reserve or 0)),
            next_starts={sign_in: moment(at) for sign_in, at in starts.items() if at > ms + _WORTH_TELLING_MS},
        )

    def refusal(self, needs: Collection[Requirement]) -> InvalidInput | None:
        """Give the reason why no worker can meet one of the needs. Waits for new workers to list their models."""
        until, fleet = time.monotonic() + _LISTING_SECONDS, self.read()
        while any(worker.models is None for worker in fleet.workers) and time.monotonic() < until:
            time.sleep(0.02)
            fleet = self.read()
        return next(filter(None, map(fleet.refusal, needs)), None)

    def counts(self) -> dict[State, int]:
        """Jobs by stored state: one that a gate or a pause holds counts as queued."""
        pipe = self._redis.pipeline()
        for state in State:
            pipe.zcard(keys.JOBS + state)
        return dict(zip(State, pipe.execute(), strict=True))

    def counters(self) -> dict[str, int]:
        return {name: int(count) for name, count in as_text(self._redis.hgetall(keys.COUNTERS)).items()}

    def set_limits(self, limit: int | None = None, per_minute: int | None = None) -> None:
        """None leaves a limit as it is; a `per_minute` of 0 lifts it."""
        write = self._waking()
        if limit is not None:
            write.hset(keys.FLEET, "limit", str(limit))
        if per_minute:
            write.hset(keys.FLEET, "per_minute", str(per_minute))
        elif per_minute == 0:
            write.hdel(keys.FLEET, "per_minute")
        self._scripts.commit(write)

    def pause(self) -> None:
        write = self._waking()
        rq_side.suspend(write, True)
        self._scripts.commit(write)

    def resume(self) -> None:
        """Also opens what only an operator can: a blocked account. One job then goes first.

        With no pause to end, it has quota gates tried again too, as after a change of plan or account.
        """
        write, fleet = self._waking(), self.read()
        rq_side.suspend(write, False)
        for gate in fleet.gates:
            if gate.group == WHOLE_SIGN_IN or not fleet.paused:
                _try_again(write, gate)
        self._scripts.commit(write)

    def allow_credits(self, sign_in: str) -> None:
        """Quota gates that closed while credits were not to be spent say nothing now."""
        for reading in self.gauges():
            if reading.sign_in == sign_in and not reading.spends_credits:
                write = self._waking()
                for gate in self.read().gates:
                    if gate.sign_in == sign_in and gate.reason == "quota":
                        _try_again(write, gate)
                self._scripts.commit(write)
                self.set_gauge(reading.replace(spends_credits=True))

    def gauges(self) -> list[QuotaReading]:
        return [
            QuotaReading.model_validate_json(text)
            for _, text in sorted(as_text(self._redis.hgetall(keys.GAUGES)).items())
        ]

    def set_gauge(self, reading: QuotaReading) -> None:
        write = self._waking()
        write.hset(keys.GAUGES, reading.sign_in, reading.model_dump_json())
        _set_stops(write, reading, self.read().reserve)
        self._scripts.commit(write)

    def set_reserve(self, reserve: float) -> None:
        write = self._waking()
        write.hset(keys.FLEET, "reserve", str(reserve))
        for reading in self.gauges():
            _set_stops(write, reading, reserve)
        self._scripts.commit(write)

    def try_lock(self, name: str, worker: str) -> bool:
        """True for the one worker that should do this now. It is that worker's until it ends it, or dies."""
        return bool(self._scripts.run("errand", name, worker))

    def unlock(self, name: str, after: float = 0) -> None:
        """Nobody takes it again for so many seconds."""
        self._redis.set(keys.ERRAND + name, "", px=max(1, int(after * 1000)))

    def host_away_for(self, host: str) -> float:
        (seconds, _), seen = self._redis.pipeline().time().zscore(keys.HOSTS, host).execute()
        return float(seconds - (seen or 0) / 1000)

    def renew_foreground(self, job_or_batch_id: str) -> None:
        """Renew a foreground command's lease. When it lapses, a job is cancelled and a batch is paused."""
        write = Write()
        write.step("insist")
        write.step("attend", job_or_batch_id, int(FOREGROUND_LEASE_SECONDS * 1000))
        self._scripts.run("commit", *write.words())

    def detach(self, job_or_batch_id: str) -> None:
        self._redis.zrem(keys.FOREGROUND_LEASES, job_or_batch_id)

    def server(self) -> tuple[str, list[str]]:
        """The server's name and version, and each way in which it can lose jobs."""
        info = self._redis.info()
        name = f"Valkey {info['valkey_version']}" if "valkey_version" in info else f"Redis {info['redis_version']}"
        risks = []
        if not info.get("aof_enabled"):
            risks.append("AOF is off, so a restart loses jobs and results. Set `appendonly yes`.")
        elif (fsync := self._config("appendfsync")) == "no":
            risks.append(f"appendfsync is {fsync}, so a power cut loses recent jobs. Set `appendfsync always`.")
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            risks.append(f"The eviction policy {policy} can drop jobs. Set `maxmemory-policy noeviction`.")
        return name, risks

    def memory(self) -> tuple[int, int]:
        """Bytes that Redis uses, and its maxmemory or else its machine's memory (0 if it tells neither)."""
        info = self._redis.info("memory")
        return info.get("used_memory", 0), info.get("maxmemory") or info.get("total_system_memory", 0)

    def callers_active(self, name: str, within: float) -> bool:
        """Whether a client of this name has lately sent a command."""
        return any(it["name"] == name and int(it["idle"]) < within for it in self._redis.client_list())

    def refresh_gauges(self, seconds: float) -> None:
        """Have the workers read the quota again, and wait so long for that. A held sign-in is not probed for it."""
        for reading in self.gauges():
            self._redis.hset(keys.GAUGES, reading.sign_in, reading.replace(expired=True).model_dump_json())
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            fleet = self.read()
            done = {reading.sign_in for reading in self.gauges() if not reading.expired}
            done |= {gate.sign_in for gate in fleet.gates if gate.group == WHOLE_SIGN_IN}
            if all(worker.sign_in in done for worker in fleet.workers):
                return
            time.sleep(0.05)

    def set_aside(self) -> int:
        return int(self._redis.llen(keys.SET_ASIDE))

    def _config(self, name: str) -> str | None:
        try:
            return str(self._redis.config_get(name).get(name))
        except redis.ResponseError:  # managed servers forbid CONFIG
            return None

    def _waking(self) -> Write:
        write = Write()
        write.step("insist")
        write.at_end("PUBLISH", keys.WAKE, "")
        return write


def as_text(fields: Any) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in fields.items()}


def moment(ms: float | str) -> datetime:
    return datetime.fromtimestamp(float(ms) / 1000, UTC)


def _try_again(write: Write, gate: Gate) -> None:
    """Its count of closures stays, so one job goes first."""
    write.hdel(keys.GATES, *(f"{gate.sign_in}|{gate.group}|{name}" for name in ("held", "until", "reason")))


def _set_stops(write: Write, reading: QuotaReading, reserve: float) -> None:
    """The gauge has fields of its own, so it can never open what an error closed."""
    stops = {group: int(until.timestamp() * 1000) for group, until in reading.stops(reserve).items()}
    for name, values in (("stop", stops), ("allowed", reading.allowed_starts(reserve))):
        for group in GROUPS:
            field = f"{reading.sign_in}|{group}|{name}"
            if group in values:
                write.hset(keys.GATES, field, str(values[group]))
            else:
                write.hdel(keys.GATES, field)


def _slowed_until(fields: dict[str, str], sign_in: str, ms: int) -> float:
    """As claim.lua has it."""
    at = f"{sign_in}|{WHOLE_SIGN_IN}|"
    gap, halves, slowed, started = (float(fields.get(at + it, 0)) for it in ("gap", "halves", "slowed", "started"))
    return gap and started + gap * 0.5 ** max(0.0, (ms - slowed) / halves - 1)


def _closed_gates(fields: dict[str, str], ms: int, reserve: float) -> list[Gate]:
    gates: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for field, value in sorted(fields.items()):
        sign_in, group, name = field.split("|")
        gates[sign_in, group][name] = value
    closed = []
    for (sign_in, group), gate in gates.items():
        until, stop = float(gate.get("until", 0)), float(gate.get("stop", 0))
        if "held" in gate or until > ms:
            opens = None if "held" in gate else moment(max(until, stop))
            closed.append(
                Gate(
                    sign_in=sign_in,
                    group=group,
                    reason=WaitReason(gate["reason"]),
                    message=gate["message"],
                    until=opens,
                )
            )
        elif stop > ms:
            reason, message = (WaitReason.RESERVE, f"The last {reserve:.0%} of the quota is kept for you.")
            if not reserve:
                reason, message = WaitReason.QUOTA, "The quota is used up."
            closed.append(Gate(sign_in=sign_in, group=group, reason=reason, message=message, until=moment(stop)))
    return closed
