"""Going through stored jobs and batches. Each comes with its place, from which a later walk starts at no cost."""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count, islice

from agypool.model.batch import Batch, row_number
from agypool.model.errors import NotFound
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.store import Store
from agypool.store.listing import Listing

_CHUNK = 100
PLACE = r"^[0-9]{1,15}(:j-[0-9a-z-]{1,40})?$"
"""Of a job: its index in a batch, or its time of creation and its id, which hold whatever happens to other jobs."""


def jobs(store: Store, states: Collection[State], batch_id: str | None, start: str = "0") -> Iterator[tuple[str, Job]]:
    """Newest first; those of a batch in input order."""
    number, _, job_id = start.partition(":")
    if batch_id:
        records = store.batches.records(store.batches.header(batch_id), int(number))
        found: Iterator[tuple[str, Job]] = ((str(row_number(it.job.id) - 1), it.job) for it in records)
    else:
        found = _newest(store, states, (int(number) or math.inf, job_id))
    return ((place, job) for place, job in found if job.state in states)


def batches(store: Store, start: int = 0) -> Iterator[tuple[int, Batch]]:
    """Newest first."""
    for first in count(start, _CHUNK):
        page = Listing(store.scripts).batches(first, _CHUNK)
        for place, batch_id in enumerate(page.ids, first):
            with suppress(NotFound):  # forgotten meanwhile
                yield place, store.batches.get(batch_id)
        if page.next is None:
            return


def _newest(store: Store, states: Collection[State], start: tuple[float, str]) -> Iterator[tuple[str, Job]]:
    # Whether a queued job waits is known only once it is read.
    stored = {*states, *([State.QUEUED] if State.WAITING in states else [])}
    wanted = (
        (job_id, f"{ms:.0f}:{job_id}") for ms, job_id in store.jobs.ids(stored, start[0]) if (ms, job_id) <= start
    )
    while places := dict(islice(wanted, _CHUNK)):
        yield from ((places[it.job.id], it.job) for it in store.jobs.records(list(places)))
