"""Reads the figures for /metrics. It looks at queues and open batches, and its cost does not grow with the jobs."""

from dataclasses import dataclass

from agypool.model.fleet import Fleet
from agypool.model.holds import Backlog
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading
from agypool.store import Store, keys


@dataclass(frozen=True)
class MetricsSnapshot:
    fleet: Fleet
    readings: list[QuotaReading]
    counters: dict[str, str]
    backlogs: list[Backlog]
    failed_exports: int
    """How many batches have an output that could not be written."""
    oldest_age: float
    """The seconds since the oldest queued or waiting job was submitted."""
    memory_used: int
    memory_limit: int


def read_snapshot(store: Store) -> MetricsSnapshot:
    fleet, (used, limit) = store.fleet.read(), store.server.memory()
    pipe = store.scripts.redis.pipeline().hgetall(keys.COUNTERS)
    for state in (State.QUEUED, State.WAITING):
        pipe.zrange(keys.JOBS + state, 0, 0, withscores=True)
    counters, first_queued, first_waiting = pipe.execute()
    return MetricsSnapshot(
        fleet=fleet,
        readings=store.quota.readings(),
        counters=counters,
        backlogs=store.batches.backlogs(fleet),
        failed_exports=len(store.batches.with_failed_exports()),
        oldest_age=max([0, *(fleet.at.timestamp() - ms / 1000 for _, ms in first_queued + first_waiting)]),
        memory_used=used,
        memory_limit=limit,
    )
