"""Reads the figures for /metrics. It looks at queues and open batches, never at a job."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from agypool.model.fleet import Fleet
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading
from agypool.model.reasons import WaitReason
from agypool.model.record import QueueKey
from agypool.store import Store, keys, rq_side

_QUEUE = rq_side.KEYS["RQ_QUEUE"]


@dataclass(frozen=True)
class MetricsSnapshot:
    fleet: Fleet
    readings: list[QuotaReading]
    counters: dict[str, str]
    stored: dict[State, int]
    """Jobs by stored state: one that a gate or a pause holds is queued here."""
    queues: dict[QueueKey, int]
    pauses: dict[str, str]
    """Why each paused batch is paused."""
    oldest_age: float
    """The seconds since the oldest queued or waiting job was submitted."""
    memory_used: int
    memory_limit: int

    def held(self) -> Counter[WaitReason]:
        """Count the queued jobs that cannot start, by the reason that each job itself would give."""
        held = Counter[WaitReason]()
        for queue, length in self.queues.items():
            if queue.batch in self.pauses:
                held[WaitReason.PAUSED] += length
            elif why := self.fleet.holds(queue):
                held[why.reason] += length
        return held


def read_snapshot(store: Store) -> MetricsSnapshot:
    redis, fleet, (used, limit) = store.scripts.redis, store.fleet.read(), store.server.memory()
    queues, batch_ids = _our_queues(redis.smembers(rq_side.KEYS["RQ_QUEUES"])), store.batches.unended()
    # One transaction, so that the states, the queues and the totals are of the same moment.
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
    return MetricsSnapshot(
        fleet=fleet,
        readings=store.quota.readings(),
        counters=counters,
        stored=dict(zip(State, islice(replies, len(State)), strict=True)),
        queues=dict(zip(queues, islice(replies, len(queues)), strict=True)),
        pauses={batch_id: why.partition(":")[0] for batch_id, why in zip(batch_ids, replies, strict=True) if why},
        oldest_age=max([0, *(fleet.at.timestamp() - ms / 1000 for _, ms in first_queued + first_waiting)]),
        memory_used=used,
        memory_limit=limit,
    )


def _our_queues(rq_keys: set[str]) -> list[QueueKey]:
    """Pick out our queues, since other applications may keep theirs in the same Redis."""
    queues = []
    for name in (key.removeprefix(_QUEUE) for key in rq_keys):
        with suppress(ValueError, IndexError):
            if (queue := QueueKey.named(name)).name == name:
                queues.append(queue)
    return queues
