"""Defines each wait once. `for` drives a wait by blocking in Redis, and `async for` by the shared notifier."""

import asyncio
import logging
import math
import re
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial

from agypool.client.outputs import Outputs
from agypool.client.session import Session
from agypool.model.batch import Batch
from agypool.model.duration import parse_timedelta
from agypool.model.errors import Conflict, InvalidInput, PoolUnavailable
from agypool.model.event import EVENT_ID, START, Event
from agypool.model.job import Job
from agypool.reports.overview import read_batch
from agypool.store import Store
lazy from agypool.reports.row_assessor import RowAssessor

log = logging.getLogger("agypool")

Timeout = float | timedelta | str | None
"""A wait's timeout is in seconds, or a duration such as "2m"."""
_LONGEST_BLOCK = 1.0
_LONGEST_OUTAGE = 600.0


class Wait[Seen](ABC):
    """Gives what each look at the store sees, until the wait is over. Past the timeout it raises TimeoutError."""

    rest = 0.0
    """The wait sleeps so long between looks, so that one look serves many changes."""
    async_interval = 60.0
    """An async wait also looks this often when nothing has changed, since a lost worker sends no notice."""

    def __init__(self, session: Session, ids: str | Collection[str], timeout: Timeout = None) -> None:
        self._session = session
        self._name, self._ids = (ids, {ids}) if isinstance(ids, str) else ("A job", set(ids))
        self._changed = set(self._ids)
        if isinstance(timeout, timedelta | str):
            timeout = parse_timedelta(timeout, "timeout").total_seconds()
        self._timeout = math.inf if timeout is None else timeout
        self._end = time.monotonic() + self._timeout
        self._outage_began: float | None = None
        self._warned: set[str] = set()
        self._is_over = self._has_more = False
        self._can_assess = True

    def __iter__(self) -> Iterator[Seen]:
        while True:
            with self._tolerate_outage():
                yield self.look(min(_LONGEST_BLOCK, max(self._end - time.monotonic(), 0)))
            if self._is_over:
                return
            if rest := min(_LONGEST_BLOCK / 4 if self._outage_began else self.rest, self._time_left()):
                time.sleep(rest)

    async def __aiter__(self) -> AsyncIterator[Seen]:
        with self._session.notifier.subscribe(self._ids) as subscription:
            while True:
                with self._tolerate_outage():
                    yield await asyncio.to_thread(self.look)
                if self._is_over:
                    return
                await asyncio.sleep(min(self.rest, self._time_left()))
                if self._outage_began or not self._has_more:
                    self._changed |= await subscription.next(min(self.async_interval, self._time_left()))

    def last(self) -> Seen:
        return deque(self, maxlen=1).pop()

    async def last_async(self) -> Seen:
        async for seen in self:
            latest = seen
        return latest

    def look(self, seconds: float = 0) -> Seen:
        """Look once, and block for up to so many seconds if there is nothing new."""
        with self._session() as store:
            return self._look(store, seconds)

    @abstractmethod
    def _look(self, store: Store, seconds: float) -> Seen:
        """Read the store, and set `_is_over` at the end, or `_has_more` if the next look need not wait for a change."""

    def _look_at_job(self, store: Store, job_id: str, seconds: float) -> Job:
        job = store.jobs.wait(job_id, seconds) if seconds else store.jobs.get(job_id)
        self._warn_once(job)
        return job

    def _look_at_batch(self, store: Store, read: Callable[[str], Batch]) -> Batch:
        """Give the batch, after assessing some of its new answers. Workers do that too, but only after a while."""
        batch = read(self._name)
        if batch.checking and self._can_assess:
            self._can_assess = assess_some(store, batch.id)
            return read(self._name)
        return batch

    def _warn_once(self, seen: Job | Batch) -> None:
        """Log a reason to wait that only a person can end, or a script would hang without a word."""
        why = seen.waiting
        if self._session.warns and why and why.reason.needs_person and why.reason not in self._warned:
            self._warned.add(why.reason)
            log.warning("%s waits: %s", seen.id, why.message)

    def _write_outputs(self, batch_id: str) -> None:
        outputs = Outputs(self._session)
        outputs.catch_up(batch_id)
        for note in outputs.notes(batch_id) if self._session.warns else ():
            log.warning("%s", note)

    def _time_left(self) -> float:
        if (left := self._end - time.monotonic()) <= 0:
            raise TimeoutError(f"{self._name} has not ended after {self._timeout:g} s. It was not cancelled.")
        return left

    @contextmanager
    def _tolerate_outage(self) -> Iterator[None]:
        try:
            yield
        except PoolUnavailable as error:
            self._outage_began = self._outage_began or time.monotonic()
            give_up_at = min(self._end, self._outage_began + _LONGEST_OUTAGE)
            if error.code != "REDIS_UNAVAILABLE" or time.monotonic() > give_up_at:
                raise
        else:
            self._outage_began = None


def assess_some(store: Store, batch_id: str) -> bool:
    """Assess some of a batch's rows, and tell whether this process can. One without the file store can still wait."""
    try:
        with suppress(Conflict):  # it is a draft
            RowAssessor(store, store.batches.header(batch_id)).assess_some()
    except PoolUnavailable, OSError:
        return False
    return True


class JobEnd(Wait[Job]):
    """Gives the job at each look, and last the ended job."""

    def _look(self, store: Store, seconds: float) -> Job:
        job = self._look_at_job(store, self._name, seconds)
        self._is_over = job.state.ended
        if self._is_over and job.batch:
            Outputs(self._session).catch_up(job.batch)
        return job


class JobEvents(Wait[list[Event]]):
    """Gives the job's new events at each look, up to `ended`."""

    def __init__(self, session: Session, job_id: str, timeout: Timeout = None, after: str = START) -> None:
        if not re.fullmatch(EVENT_ID, after):
            raise InvalidInput(f"{after[:40]!r} is not the id of an event.")
        super().__init__(session, job_id, timeout)
        self._after = after

    def _look(self, store: Store, seconds: float) -> list[Event]:
        if events := store.events.after(self._name, self._after, seconds):
            self._after, self._is_over = events[-1].id, bool(events[-1].job)
        return events


class JobCompletions(Wait[list[Job]]):
    """Gives those of several jobs that have newly ended. Raises NotFound if one is gone."""

    def _look(self, store: Store, seconds: float) -> list[Job]:
        settled = store.events.settled(list(self._ids if seconds else self._changed & self._ids))
        found = {record.job.id: record.job for record in store.jobs.records(settled)}
        jobs = [found.get(job_id) or store.jobs.get(job_id) for job_id in settled]
        ended = [job for job in jobs if job.state.ended]
        self._changed.clear()
        self._ids.difference_update(job.id for job in ended)
        self._is_over = not self._ids
        if self._ids and not ended:
            self._look_at_job(store, next(iter(self._ids)), min(seconds, 0.1))
        return ended


class BatchEnd(Wait[Batch]):
    """Gives the batch at each look, until it has ended or paused itself. Then it writes the outputs that are due."""

    rest = 0.02
    _has_looked = False

    def _look(self, store: Store, seconds: float) -> Batch:
        if seconds and self._has_looked and not self._has_more:
            store.batches.await_change(self._name, seconds)
        batch = self._look_at_batch(store, partial(read_batch, store))
        self._has_more = bool(batch.checking)
        self._warn_once(batch)
        if batch.is_finished and self._session.local:
            self._write_outputs(batch.id)
            batch = batch.replace(export_errors=store.batches.get(batch.id).export_errors)
        self._has_looked, self._is_over = True, batch.is_finished
        return batch


class BatchCompletions(Wait[list[Job]]):
    """Gives the batch's jobs that have newly ended, each once, until the batch has ended or paused itself."""

    def __init__(self, session: Session, batch_id: str, timeout: Timeout = None) -> None:
        super().__init__(session, batch_id, timeout)
        self._cursor = "0"
        self._given: set[str] = set()

    def _look(self, store: Store, seconds: float) -> list[Job]:
        batch = self._look_at_batch(store, store.batches.get)
        seconds = 0 if batch.is_finished else min(seconds, BatchEnd.rest) if batch.checking else seconds
        job_ids, cursor = store.batches.ended_since(batch.id, self._cursor, seconds)
        records = store.jobs.records([job_id for job_id in dict.fromkeys(job_ids) if job_id not in self._given])
        ended = [record.job for record in records if record.job.state.ended]
        self._warn_once(batch)
        self._given.update(job.id for job in ended)
        self._cursor, self._has_more, self._is_over = cursor, bool(job_ids), batch.is_finished and not job_ids
        self._has_more |= bool(batch.checking and self._can_assess)
        if self._is_over and self._session.local:
            self._write_outputs(batch.id)
        return ended
