"""The queries of the console's review screen: a row with its source, and the rows before and after it."""

import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agypool.model.batch import BatchHeader
from agypool.model.errors import NotFound
from agypool.model.finding import Evidence, is_within
from agypool.model.fleet import Fleet
from agypool.model.job import Job
from agypool.model.record import JobRecord
from agypool.model.row import REREADING, Result, Row, RowStatus, RowTag, first_of_document
from agypool.reports import preview
from agypool.reports.label_finder import Wanted, find_labels
from agypool.reports.outcome import as_fields, model_answer, result_of
from agypool.reports.results import rows_with_jobs
from agypool.store import Store, search

Queue = Literal[RowStatus, RowTag, "all", "spot"]
"""The rows that a person goes through: those of one status or tag, all of them, or random `ok` ones."""
_DRAWS = 20
_MOST_PAGES_SEARCHED = 50


class Part(NamedTuple):
    """The pages of a document that one job read."""

    first: int
    last: int
    job_id: str


@dataclass(frozen=True)
class Source:
    """What a row was made from: pages, or a text, or a prompt, or the reason why there is nothing to show."""

    parts: list[Part] = field(default_factory=list)
    text: str | None = None
    prompt: str | None = None
    problem: str | None = None
    labels: Mapping[str, Evidence] = field(default_factory=dict)
    """Where the document names the doubted fields that have no evidence."""


@dataclass(frozen=True)
class RowView:
    header: BatchHeader
    row: Row
    result: Result
    answer: dict[str, Any]
    """The model's own values, whatever a person has decided since."""
    jobs: list[Job]
    """All the jobs that read its document."""
    source: Source

    @property
    def is_being_read(self) -> bool:
        return self.result.status != "pending" and not all(job.state.ended for job in self.jobs)


class Tally(NamedTuple):
    header: BatchHeader
    fleet: Fleet
    in_queue: int
    being_read: int
    pending: int
    reviewed: int


class ReviewQueries:
    def __init__(self, open_store: Callable[[], AbstractContextManager[Store]], scratch: Path) -> None:
        self._open_store = open_store
        self._scratch = scratch

    def tally(self, batch_id: str, queue: Queue) -> Tally:
        with self._open_store() as store:
            header, counts = store.batches.header(batch_id), store.rows.counts(batch_id)
            own, being_read, reviewed = store.rows.count(batch_id, queue, REREADING, "reviewed")
            in_queue = {"all": sum(counts.values()), "spot": counts["ok"]}.get(queue, own)
            return Tally(header, store.fleet.read(), in_queue, being_read, counts["pending"], reviewed)

    def following(self, batch_id: str, queue: Queue, number: int, drawn: int | None = None) -> int | None:
        """Give the queue's next row. A spot check takes the one that was `drawn` ahead, if it is still undecided."""
        with self._open_store() as store:
            if queue != "spot":
                return search.neighbour(store, batch_id, queue, number)
            for row in store.rows.read(batch_id, [drawn] if drawn else []):
                if row.status == "ok" and not (row.decision and row.decision.fields):
                    return row.number
            draws = (store.reviews.draw(batch_id) for _ in range(_DRAWS))
            return next((other for other in draws if other != number), None)

    def preceding(self, batch_id: str, queue: Queue, number: int) -> int | None:
        with self._open_store() as store:
            return search.neighbour(store, batch_id, queue, number, is_backward=True)

    def result(self, batch_id: str, number: int) -> Result:
        with self._open_store() as store:
            row, record = _read(store, header := store.batches.header(batch_id), number)
            return result_of(header, row, record.job)

    def row(self, batch_id: str, number: int, with_source: bool = True) -> RowView:
        with self._open_store() as store:
            row, record = _read(store, header := store.batches.header(batch_id), number)
            # A document's later records have no jobs of their own.
            owners = [row] if row.jobs else store.rows.read(batch_id, [first_of_document(number)])
            records = store.jobs.records([job_id for owner in owners for job_id in owner.jobs]) or [record]
            result, answer = result_of(header, row, record.job), as_fields(model_answer(header, row, record.job))
            source = self._source(store, header, result, records) if with_source else Source()
            return RowView(header, row, result, answer, [each.job for each in records], source)

    def _source(self, store: Store, header: BatchHeader, result: Result, records: list[JobRecord]) -> Source:
        loaded = store.jobs.load(records[0].job.id)
        if header.kind != "extract":
            return Source(prompt=loaded.task.prompt if loaded.task else "")
        shown = preview.describe(store, self._scratch, loaded)
        if shown.problem:
            return Source(problem=shown.problem)
        # A job of format 1 has its pages only in its row.
        own_pages = row_pages(result)
        first = own_pages[0] if own_pages and not (header.layout.merge or header.layout.each) else 1
        files = {
            Part(*(record.pages or (first, first + max(shown.pages, 1) - 1)), record.job.id): record.files[0]
            for record in records
            if record.files and not record.reading
        }
        wanted, labels = _unplaced(header, result), dict[str, Evidence]()
        near = [part for part in files if not own_pages or (part.first <= own_pages[1] and own_pages[0] <= part.last)]
        # A heading is on the first pages, and a total on the last.
        for part in dict.fromkeys(near[:1] + near[-1:]) if wanted else ():
            if part.last - part.first < _MOST_PAGES_SEARCHED:
                labels |= find_labels(store, files[part], part.first, wanted, own_pages)
        return Source(list(files) if shown.pages else [], shown.text, labels=labels)


def row_pages(result: Result) -> tuple[int, int] | None:
    """Give the first and last page of a row that is for only some of its document."""
    found = re.fullmatch("([0-9]{1,6})(?:-([0-9]{1,6}))?", str(result.row.get("_pages")))
    return (int(found[1]), int(found[2] or found[1])) if found else None


def field_schema(header: BatchHeader, name: str) -> dict[str, Any]:
    node = (header.answer_schema or {}).get("properties", {}).get(name)
    return node if isinstance(node, dict) else {}


def _read(store: Store, header: BatchHeader, number: int) -> tuple[Row, JobRecord]:
    for row, record in rows_with_jobs(store, header, number - 1, 1):
        if row.number == number:
            return row, record
    raise NotFound(f"Batch {header.id} has no such row.")


def _unplaced(header: BatchHeader, result: Result) -> Wanted:
    """Give the doubted fields that have no evidence, each with its value and the words that may label it."""
    found = []
    for name in dict.fromkeys(name for finding in result.findings for name in finding.fields):
        if not any(is_within(path, name) for path in result.evidence):
            labels = str(field_schema(header, name).get("description", "")), name.replace("_", " ")
            value = result.value.get(name) if header.layout.types.get(name) != "date" else None
            figure = f"{value:.2f}" if isinstance(value, float) else str(value) if isinstance(value, str | int) else ""
            found.append((name, figure, tuple(filter(None, labels))))
    return tuple(found)
