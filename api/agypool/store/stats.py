"""What a scrape reads. It looks at lanes and open batches, never at a job."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from agypool.model.fleet import Fleet
from agypool.model.outcome import State
from agypool.model.quota import Gauge
from agypool.model.record import Lane
from agypool.store import keys, rq_side
from agypool.store.fleet import FleetStore, as_text
from agypool.store.scripts import Link

_QUEUE = rq_side.KEYS["RQ_QUEUE"]


@dataclass(frozen=True)
class Snapshot:
    fleet: Fleet
    gauges: list[Gauge]
    counters: dict[str, str]
    stored: dict[State, int]
    """Jobs by stored state: one that a gate or a pause holds is queued here."""
    lanes: dict[Lane, int]
    pauses: dict[str, str]
    """Why each paused batch is paused."""
    oldest_age: float
    """Of the jobs that are queued or waiting, in seconds since they were submitted."""
    memory_used: int
    memory_limit: int

    def held(self) -> Counter[str]:
        """The queued jobs that cannot start, by the reason that each job itself would give."""
        held = Counter[str]()
        for lane, length in self.lanes.items():
            if lane.batch in self.pauses:
                held["paused"] += length
            elif why := self.fleet.holds(lane):
                held[why.reason] += length
        return held


class Census:
    def __init__(self, link: Link) -> None:
        self._link = link

    def take(self) -> Snapshot:
        redis, fleet_store = self._link.redis, FleetStore(self._link)
        fleet, (used, limit) = fleet_store.read(), fleet_store.memory()
        queues, batches = redis.pipeline().smembers(rq_side.KEYS["RQ_QUEUES"]).smembers(keys.OPEN_BATCHES).execute()
        lanes, batch_ids = _our_lanes(queues), [batch_id.decode() for batch_id in batches]

        # One transaction, so that the states, the lanes and the totals are of the same moment.
        pipe = redis.pipeline().hgetall(keys.COUNTERS)
        for state in (State.QUEUED, State.WAITING):
            pipe.zrange(keys.JOBS + state, 0, 0, withscores=True)
        for state in State:
            pipe.zcard(keys.JOBS + state)
        for lane in lanes:
            pipe.llen(_QUEUE + lane.name)
        for batch_id in batch_ids:
            pipe.hget(keys.BATCH + batch_id, "paused")
        counters, first_queued, first_waiting, *rest = pipe.execute()

        replies = iter(rest)
        stored = dict(zip(State, islice(replies, len(State)), strict=True))
        lengths = dict(zip(lanes, islice(replies, len(lanes)), strict=True))
        pauses = {it: why.decode().partition(":")[0] for it, why in zip(batch_ids, replies, strict=True) if why}
        return Snapshot(
            fleet=fleet,
            gauges=fleet_store.gauges(),
            counters=as_text(counters),
            stored=stored,
            lanes=lengths,
            pauses=pauses,
            oldest_age=max([0, *(fleet.at.timestamp() - ms / 1000 for _, ms in first_queued + first_waiting)]),
            memory_used=used,
            memory_limit=limit,
        )


def _our_lanes(queues: set[bytes]) -> list[Lane]:
    """Other applications may keep their RQ queues in the same Redis."""
    lanes = []
    for key in queues:
        with suppress(ValueError, IndexError):
            name = key.decode().removeprefix(_QUEUE)
            if (lane := Lane.named(name)).name == name:
                lanes.append(lane)
    return lanes
