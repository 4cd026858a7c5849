"""Finds jobs, batches and rows for the console: by an id or a key, or by a part of a name."""

import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from agypool.model.batch import Batch, BatchHeader
from agypool.model.errors import Conflict, NotFound
from agypool.model.job import Job
from agypool.model.page import FIRST_PAGE
from agypool.model.row import Result
from agypool.reports.results import results
from agypool.store import Store, pagination, search

MOST_FOUND = 50
_MOST_ROWS, _MOST_BATCHES = 50_000, 200


@dataclass
class Found:
    jobs: list[Job] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    rows: list[tuple[BatchHeader, Result]] = field(default_factory=list)
    looked_at: int = 0
    """How many file names were compared."""
    rest: tuple[str, int] | None = None
    """If the search stopped short: the cursor of the batch, and the row, after which it would go on."""


def find(store: Store, words: str, cursor: str = FIRST_PAGE, after: int = 0) -> Found:
    """Search the newest batches first, and stop after a fixed amount of work."""
    found = _by_id_or_key(store, words) if cursor == FIRST_PAGE else Found()
    wanted = _folded(words)
    for index, (at, batch) in enumerate(pagination.batches(store, cursor)):
        start = after if at == cursor else 0
        if index == _MOST_BATCHES or len(found.batches) >= MOST_FOUND:
            found.rest = at, start
            break
        if not start and wanted in _folded(batch.name) and all(batch.id != it.id for it in found.batches):
            found.batches.append(batch)
        for header, number, name in _documents(store, batch, start):
            if found.looked_at == _MOST_ROWS or len(found.rows) == MOST_FOUND:
                found.rest = at, number - 1
                return found
            found.looked_at += 1
            if wanted in _folded(name):
                found.rows += ((header, result) for result in islice(results(store, header, number - 1, 1), 1))
    return found


def _by_id_or_key(store: Store, name: str) -> Found:
    job_ids = dict.fromkeys(filter(None, (store.jobs.id_of(name), store.jobs.id_of_row(name))))
    found = Found(jobs=[record.job for record in store.jobs.records(list(job_ids))])
    if batch_id := name if store.batches.exists(name) else store.batches.with_key(name):
        with suppress(NotFound):
            found.batches.append(store.batches.get(batch_id))
    return found


def _documents(store: Store, batch: Batch, after: int) -> Iterator[tuple[BatchHeader, int, str]]:
    if batch.kind == "extract":
        with suppress(Conflict, NotFound):  # It is still being stored, or has been forgotten meanwhile.
            header = store.batches.header(batch.id)
            yield from ((header, number, name) for number, name in search.file_names(store, batch.id, after))


def _folded(name: str) -> str:
    """Make names compare whatever their case. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()
