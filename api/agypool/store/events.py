"""Stores live events, and tells waiting callers which jobs have changed."""

from collections.abc import Sequence
from typing import Any

from agypool.model.event import Event, events_after
from agypool.model.outcome import State
from agypool.store import keys, rq_side
from agypool.store.jobs import JobStore
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write

_KEPT_AFTER_ATTEMPT = 600
_KEPT_WHILE_RUNNING = 5 * 3600


def add(write: Write, job_id: str, events: Sequence[Event], running: bool) -> None:
    for event in events:
        write.step("add_event", keys.EVENTS + job_id, event.id, event.model_dump_json(exclude_none=True))
    write.expire(keys.EVENTS + job_id, _KEPT_WHILE_RUNNING if running else _KEPT_AFTER_ATTEMPT)


class EventStore:
    def __init__(self, scripts: ScriptRunner, jobs: JobStore) -> None:
        self._redis = scripts.redis
        self._jobs = jobs

    def after(self, job_id: str, cursor: str, seconds: float = 0) -> list[Event]:
        """Give the job's events after the cursor, waiting up to so long for one."""
        if (events := self._read(job_id, cursor)) or not seconds:
            return events
        streams = {keys.EVENTS + job_id: cursor, rq_side.results_key(job_id): "$"}
        self._redis.xread(streams, count=1, block=max(1, int(min(seconds, 0.25) * 1000)))
        return self._read(job_id, cursor)

    def _read(self, job_id: str, cursor: str) -> list[Event]:
        # The record first: once it shows an attempt as ended, all its live events are there to read.
        job = self._jobs.get(job_id)
        entries = self._redis.xrange(keys.EVENTS + job_id, f"({cursor}")
        return events_after(cursor, job, [Event.model_validate_json(fields["event"]) for _, fields in entries])

    def subscribe(self) -> Changes:
        return Changes(self._redis)

    def settled(self, ids: Sequence[str]) -> list[str]:
        """Pick out the jobs that have ended or are gone. A batch id is always picked, since it is no job."""
        pipe = self._redis.pipeline(transaction=False)
        for job_id in ids:
            pipe.hget(keys.JOB + job_id, "state")
        return [name for name, state in zip(ids, pipe.execute(), strict=True) if not state or State(state).ended]


class Changes:
    """Receives the ids of jobs and batches that change. An outage loses messages, so callers also poll."""

    def __init__(self, client: Any) -> None:
        self._channel = client.pubsub()
        self._channel.subscribe(keys.CHANGED)
        self._channel.get_message(timeout=5)  # the server's confirmation

    def next(self, seconds: float) -> set[str]:
        changed: set[str] = set()
        while len(changed) < 1000 and (message := self._channel.get_message(timeout=0 if changed else seconds)):
            changed.update(message["data"].split() if message["type"] == "message" else ())
        return changed

    def close(self) -> None:
        self._channel.close()
