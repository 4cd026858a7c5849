"""Walks through stored jobs and batches. Each item comes with the cursor at which a later walk finds it again."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from agypool.model.batch import Batch
from agypool.model.errors import NotFound
from agypool.model.ids import row_number
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.page import FIRST_PAGE
from agypool.store import Store, keys

_JOBS_A_READ, _IDS_A_READ = 100, 500


def jobs(
    store: Store, states: Collection[State], batch_id: str | None = None, cursor: str = FIRST_PAGE
) -> Iterator[tuple[str, Job]]:
    """Walk the jobs in these states, newest first, or those of a batch in input order."""
    found: Iterator[tuple[str, str]]
    if batch_id:
        found = _in_batch(store, batch_id, cursor)
    else:
        # Whether a queued or running job waits is known only once it is read.
        found = job_ids(store, {*states, State.QUEUED, State.RUNNING} if State.WAITING in states else states, cursor)
    while cursors := {job_id: own_cursor for own_cursor, job_id in islice(found, _JOBS_A_READ)}:
        read = (record.job for record in store.jobs.records(list(cursors)))
        yield from ((cursors[job.id], job) for job in read if job.state in states)


def batches(store: Store, cursor: str = FIRST_PAGE) -> Iterator[tuple[str, Batch]]:
    """Walk the batches, newest first."""
    for own_cursor, batch_id in _newest_first(store, [keys.BATCHES], cursor):
        with suppress(NotFound):  # forgotten meanwhile
            yield own_cursor, store.batches.get(batch_id)


def job_ids(store: Store, stored_states: Collection[State], cursor: str = FIRST_PAGE) -> Iterator[tuple[str, str]]:
    """Walk the ids of the jobs that are stored in these states, newest first."""
    return _newest_first(store, [keys.JOBS + state for state in stored_states], cursor)


def failed_single_jobs(store: Store, search: int, most: int) -> list[Job]:
    """Give the failed jobs in no batch, from among the latest `search` failures."""
    latest = store.scripts.redis.zrevrange(keys.JOBS + State.FAILED, 0, search - 1)
    return [record.job for record in store.jobs.records([name for name in latest if not row_number(name)][:most])]


def _in_batch(store: Store, batch_id: str, cursor: str) -> Iterator[tuple[str, str]]:
    """Walk a batch's job ids. The cursor is how many rows come before and, within a row, the job's id."""
    after, _, first_id = cursor.partition(":")
    for chunk in store.rows.walk(batch_id, after=int(after)):
        for row in chunk:
            for job_id in row.jobs[row.jobs.index(first_id) if first_id in row.jobs else 0 :]:
                yield str(row.number - 1) + ("" if job_id == row.jobs[0] else f":{job_id}"), job_id


def _newest_first(store: Store, indexes: list[str], cursor: str) -> Iterator[tuple[str, str]]:
    """Merge indexes by creation time. The cursor is a time and an id, which hold whatever happens to other items."""
    created_ms, _, item_id = cursor.partition(":")
    start = (int(created_ms) or math.inf, item_id)
    size, latest = _IDS_A_READ, start[0]
    while latest:
        # All indexes at one instant, so that a job that changes state is neither missed nor repeated.
        pipe = store.scripts.redis.pipeline()
        for index in indexes:
            pipe.zrevrangebyscore(index, latest, 0, 0, size, withscores=True)
        pages = pipe.execute()
        # A full page may have left out items of its oldest time, so that time waits for the next read.
        cut_at = max((page[-1][1] for page in pages if len(page) == size), default=0)
        found = sorted(((ms, name) for page in pages for name, ms in page if ms > cut_at), reverse=True)
        yield from ((f"{ms:.0f}:{name}", name) for ms, name in found if (ms, name) <= start)
        latest = cut_at
        if not found:  # more than a page of items share one time
            size *= 2
