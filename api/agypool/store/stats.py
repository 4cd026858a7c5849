"""What a scrape reads. It looks at lanes and open batches, never at a job."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from agypool.model.fleet import Fleet
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading
from agypool.model.record import QueueKey
from agypool.store import keys, rq_side
from agypool.store.fleet import FleetStore, as_text
from agypool.store.scripts import ScriptRunner

_QUEUE = rq_side.KEYS["RQ_QUEUE"]


@dataclass(frozen=True)
class Snapshot:
    fleet: Fleet
    gauges: list[QuotaReading]
    counters: dict[str, str]
    stored: dict[State, int]
    """Jobs by stored state: one that a gate or a pause holds is queued here."""
    queues: dict[QueueKey, int]
    pauses: dict[str, str]
    """Why each paused batch is paused."""
    oldest_age: float
    """Of the jobs that are queued or waiting, in seconds since they were submitted."""
    memory_used: int
    memory_limit: int

    def held(self) -> Counter[str]:
        """The queued jobs that cannot start, by the reason that each job itself would give."""
        held = Counter[str]()
        for queue, length in self.queues.items():
            if queue.batch in self.pauses:
                held["paused"] += length
            elif why := self.fleet.holds(queue):
                held[why.reason] += length
        return held


class StatsReader:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts

    def take(self) -> Snapshot:
        redis, fleet_store = self._scripts.redis, FleetStore(self._scripts)
        fleet, (used, limit) = fleet_store.read(), fleet_store.memory()
        rq_queues, batches = redis.pipeline().smembers(rq_side.KEYS["RQ_QUEUES"]).smembers(keys.OPEN_BATCHES).execute()
        queues, batch_ids = _our_queues(rq_queues), [batch_id.decode() for batch_id in batches]

        # One transaction, so that the states, the lanes and the totals are of the same moment.
        pipe = redis.pipeline().hgetall(keys.COUNTERS)
        for state in (State.QUEUED, State.WAITING):
            pipe.zrange(keys.JOBS + state, 0, 0, withscores=True)
        for state in State:
            pipe.zcard(keys.JOBS + state)
        for queue in queues:
            pipe.llen(_QUEUE + queue.name)
        for batch_id in batch_ids:
            pipe.hget(keys.BATCH + batch_id, "paused")
        counters, first_queued, first_waiting, *rest = pipe.execute()

        replies = iter(rest)
        stored = dict(zip(State, islice(replies, len(State)), strict=True))
        lengths = dict(zip(queues, islice(replies, len(queues)), strict=True))
        pauses = {it: why.decode().partition(":")[0] for it, why in zip(batch_ids, replies, strict=True) if why}
        return Snapshot(
            fleet=fleet,
            gauges=fleet_store.gauges(),
            counters=as_text(counters),
            stored=stored,
            queues=lengths,
            pauses=pauses,
            oldest_age=max([0, *(fleet.at.timestamp() - ms / 1000 for _, ms in first_queued + first_waiting)]),
            memory_used=used,
            memory_limit=limit,
        )


def _our_queues(rq_queues: set[bytes]) -> list[QueueKey]:
    """Other applications may keep their RQ queues in the same Redis."""
    queues = []
    for key in rq_queues:
        with suppress(ValueError, IndexError):
            name = key.decode().removeprefix(_QUEUE)
            if (queue := QueueKey.named(name)).name == name:
                queues.append(queue)
    return queues
