"""Reads a batch's rows as an export shows them, and what earlier exports may have shown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched
from typing import Any, NamedTuple

from agypool.model.batch import BatchHeader
from agypool.model.decision import Reviewed
from agypool.model.finding import TEXT_FIELD
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import SECOND_READING
from agypool.model.row import Row, RowStatus, first_of_document, row_label
from agypool.reports.examination import Examiner, readings_of
from agypool.reports.outcome import as_fields, model_answer, result_of
from agypool.reports.results import rows_with_jobs
from agypool.store import Store
from agypool.store.rows import CHUNK

Values = dict[str, Any]
_MOST_ELSEWHERE = 30


class ShownRow(NamedTuple):
    row: Row
    name: str
    status: RowStatus
    reviewed: Reviewed | None
    values: Values
    answer: Values | None
    """The model's own values, if it has given any."""


class Past(NamedTuple):
    values: Sequence[Values] = ()
    """The values that the row has had, here or in another batch of the same input."""
    may_have_been_ok: bool = False


def shown_rows(store: Store, header: BatchHeader) -> list[ShownRow]:
    """Give all the rows, without their jobs and evidence, which would not fit in memory."""
    found = []
    for row, record in rows_with_jobs(store, header):
        result = result_of(header, row, record.job)
        name = row.columns.get("_file") or record.job.key
        if not name or header.layout.each or "_pages" in row.columns:
            name = f"{name or ''} row {row_label(row.number, bool(header.layout.each))}".strip()
        answer = None if result.status == "pending" else _answer(header, row, record.job)
        slim = row._replace(evidence={}, columns=result.row)
        found.append(
            ShownRow(slim, str(name), result.status, result.reviewed, _as_values(header, result.value), answer)
        )
    return found


class History:
    def __init__(self, store: Store, header: BatchHeader, rows: Sequence[ShownRow]) -> None:
        self._store, self._header = store, header
        self._jobs = {shown.row.number: shown.row.jobs for shown in rows if len(shown.row.jobs) > 1}
        self._examiner = Examiner(store, header)
        self._readings = lru_cache(maxsize=1)(self._read)
        self._elsewhere = defaultdict[tuple[str | None, str], list[Row]](list)
        inputs = dict.fromkeys(shown.row.input for shown in rows if shown.row.input)
        for chunk in batched(inputs, 4 * CHUNK, strict=False):
            for row in store.rows.in_other_batches(header.id, chunk):
                self._elsewhere[row.input, row.record].append(row._replace(evidence={}))

    def other_columns(self, rows: Sequence[ShownRow]) -> Iterator[tuple[dict[str, Any], ShownRow]]:
        """Give the names that these rows' documents have in other batches, and not in this one."""
        taken = {(it.row.input, it.row.record, it.row.columns.get("_file")) for it in rows}
        for shown in rows:
            for other in self._elsewhere.get((shown.row.input, shown.row.record), ()):
                if (name := (other.input, other.record, other.columns.get("_file"))) not in taken:
                    taken.add(name)
                    yield other.columns, shown

    def past(self, shown: ShownRow) -> Past:
        """Read what a row has shown before. Ask for the rows of one document together."""
        row, layout = shown.row, self._header.layout
        # Identical documents have one answer, so some of an input's rows are enough.
        others = self._elsewhere.get((row.input, row.record), [])[:_MOST_ELSEWHERE]
        records = self._store.jobs.records(list({it.job_id for it in others})) if others else []
        jobs = {record.job.id: record.job for record in records}
        elsewhere = [_answer(self._header, it, jobs[it.job_id]) for it in others if it.job_id in jobs]
        place = row.number - first_of_document(row.number) if layout.each else 0
        readings = self._readings(row.number - place)
        own = [reading[place] for reading in readings if place < len(reading)]
        states = [*row.decision.earlier, *row.decision.taken_back] if row.decision else []
        decided = [{name: each.value for name, each in state.items()} for state in states]
        # The first answer of a row that was escalated was doubtful. Any other may have been read again on request.
        was_read_again = len(readings) > 1 + bool(layout.escalate)
        was_undone = bool(row.decision and row.decision.taken_back)
        values = [each for each in (shown.answer, *own, *decided, *elsewhere) if each]
        return Past(values, was_read_again or was_undone or any(it.status == "ok" for it in others))

    def _read(self, number: int) -> list[list[Values]]:
        """Give the records of each answer that has stood for a document. That of a second reading never has."""
        found = []
        jobs = self._store.jobs.records(self._jobs[number]) if number in self._jobs else []
        for reading, own in readings_of(jobs).items():
            if reading != SECOND_READING and all(record.job.state is State.SUCCEEDED for record in own):
                found.append([_as_values(self._header, each.answer.value) for each in self._examiner.answers(own)])
        return found


def _answer(header: BatchHeader, row: Row, job: Job) -> Values | None:
    return _as_values(header, model_answer(header, row, job)) if job.state is State.SUCCEEDED else None


def _as_values(header: BatchHeader, value: Any) -> Values:
    """Give an answer by field. If the schema names no fields, an export has all of the answer in one cell."""
    return as_fields(value) if header.layout.fields else {TEXT_FIELD: value}
