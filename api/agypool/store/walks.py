"""Going through stored jobs and batches. Each comes with its place, from which a later walk starts at no cost."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count, groupby, islice

from agypool.model.batch import Batch, row_number
from agypool.model.errors import NotFound
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.store import Store
from agypool.store.listing import Listing

_CHUNK = 100
_PER_MS = 1000
"""A job's place is its time of creation, and its rank among those of that millisecond. It fits a JSON number."""


def jobs(store: Store, states: Collection[State], batch_id: str | None, start: int = 0) -> Iterator[tuple[int, Job]]:
    """Newest first; those of a batch in input order."""
    if batch_id:
        records = store.batches.records(store.batches.plan(batch_id), start)
        found: Iterator[tuple[int, Job]] = ((row_number(it.job.id) - 1, it.job) for it in records)
    else:
        found = _newest(store, states, start)
    return ((place, job) for place, job in found if job.state in states)


def batches(store: Store, start: int = 0) -> Iterator[tuple[int, Batch]]:
    """Newest first."""
    for first in count(start, _CHUNK):
        page = Listing(store.link).batches(first, _CHUNK)
        for place, batch_id in enumerate(page.ids, first):
            with suppress(NotFound):  # forgotten meanwhile
                yield place, store.batches.get(batch_id)
        if page.next is None:
            return


def _newest(store: Store, states: Collection[State], start: int) -> Iterator[tuple[int, Job]]:
    # Whether a queued job waits is known only once it is read.
    stored = {*states, *([State.QUEUED] if State.WAITING in states else [])}
    newest = store.jobs.ids(stored, start // _PER_MS or math.inf)
    placed = (
        (int(ms + 1) * _PER_MS - rank, job_id)
        for ms, alike in groupby(newest, lambda pair: pair[0])
        for rank, (_, job_id) in enumerate(alike, 1)
    )
    wanted = ((job_id, place) for place, job_id in placed if not start or place <= start)
    while places := dict(islice(wanted, _CHUNK)):
        yield from ((places[it.job.id], it.job) for it in store.jobs.records(list(places)))
