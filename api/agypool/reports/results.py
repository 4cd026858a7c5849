"""Reads a batch's results. A row that is yet to be assessed is assessed by whoever reads it first."""

from collections import deque
from collections.abc import Iterable, Iterator

from agypool.model.batch import BatchHeader
from agypool.model.record import JobRecord
from agypool.model.row import Result, Row
from agypool.reports.outcome import result_of
from agypool.store import Store
lazy from agypool.reports.row_assessor import RowAssessor


def results(
    store: Store, header: BatchHeader, start: int = 0, count: int | None = None, where: str | None = None
) -> Iterator[Result]:
    """Give the results after row number `start`, in input order. `where` picks a stored status, code or tag."""
    return (result_of(header, row, record.job) for row, record in rows_with_jobs(store, header, start, count, where))


def stored_results(store: Store, header: BatchHeader, start: int, count: int, where: str | None) -> Iterator[Result]:
    """Give results without assessing any, which for a scan takes seconds. A new answer is `pending` until then."""
    pairs = _with_jobs(store, store.rows.walk(header.id, where, start, count))
    return (result_of(header, row, record.job) for row, record in pairs)


def rows_with_jobs(
    store: Store, header: BatchHeader, start: int = 0, count: int | None = None, where: str | None = None
) -> Iterator[tuple[Row, JobRecord]]:
    """Give each row with the job whose answer stands for it."""
    return _with_jobs(store, _assessed(store, header, start, count, where))


def _with_jobs(store: Store, rows: Iterable[list[Row]]) -> Iterator[tuple[Row, JobRecord]]:
    chunks: deque[list[Row]] = deque()

    def job_ids() -> Iterator[list[str]]:
        for chunk in rows:
            chunks.append(chunk)
            yield list(dict.fromkeys(row.job_id for row in chunk))

    for records in store.jobs.records_in_chunks(job_ids()):
        by_id = {record.job.id: record for record in records}
        yield from ((row, by_id[row.job_id]) for row in chunks.popleft() if row.job_id in by_id)


def _assessed(
    store: Store, header: BatchHeader, start: int, count: int | None, where: str | None
) -> Iterator[list[Row]]:
    while chunk := next(store.rows.walk(header.id, where, start, count), None):
        if any(row.is_due for row in chunk):
            RowAssessor(store, header).assess(chunk)
            # That may have added the rows of records, or moved rows out of the index.
            last, chunk = chunk[-1].number, next(store.rows.walk(header.id, where, start, count), [])
            if not (chunk := [row for row in chunk if row.number <= last]):
                start = last
                continue
        yield chunk
        start, count = chunk[-1].number, count and count - len(chunk)
