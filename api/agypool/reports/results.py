"""Joins a batch's rows with their jobs' answers. An answer is assessed once, by whoever reads it first."""

from collections.abc import Iterator
from functools import partial

from agypool.model.batch import BatchHeader
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.model.row import DOCUMENT_MISSING, Finding, Result, Row, status_of
from agypool.store import Store
lazy from agypool.quality.assess import Rules
lazy from agypool.reports.assessment import assess

_Pair = tuple[Row, JobRecord]


def results(
    store: Store, header: BatchHeader, start: int = 0, count: int | None = None, where: str | None = None
) -> Iterator[Result]:
    """Give the results after the first `start` rows, in input order. `where` picks a stored status or error code."""
    return (result_of(row, record.job) for row, record in rows_with_jobs(store, header, start, count, where))


def rows_with_jobs(
    store: Store, header: BatchHeader, start: int = 0, count: int | None = None, where: str | None = None
) -> Iterator[_Pair]:
    """Give each row with its findings, and the job whose answer stands for it."""
    rows: dict[str, Row] = {}

    def job_ids() -> Iterator[list[str]]:
        for chunk in store.rows.walk(header.id, where, start, count):
            rows.update(by_job := {row.job_id: row for row in chunk})
            yield list(by_job)

    for records in store.jobs.records_in_chunks(job_ids()):
        pairs = [(rows.pop(record.job.id), record) for record in records]
        yield from _assessed(store, header, pairs) if header.needs_assessment else pairs


def _assessed(store: Store, header: BatchHeader, pairs: list[_Pair]) -> list[_Pair]:
    """Assess the answers that have no stored findings yet, and store those."""
    new = [(row, record) for row, record in pairs if record.job.state is State.SUCCEEDED and not row.is_assessed]
    if not new:
        return pairs

    def findings(row: Row, record: JobRecord) -> list[Finding]:
        first_page, document = 1, None
        if header.kind == "extract":
            first_page = int(row.columns.get("_pages", "").partition("-")[0] or 1)
            document = partial(store.files.read, record.files[0])
        try:
            doubts = assess(rules, record.job.data, document, first_page)
        except FileNotFoundError:
            return [DOCUMENT_MISSING]
        return [Finding(kind=kind, message=message) for kind, message in doubts]

    rules = Rules(tuple(header.layout.fields), tuple(header.layout.checks), tuple(header.layout.verify))
    found = {row.number: findings(row, record) for row, record in new}
    store.rows.save_findings(header.id, found)
    return [(row._replace(findings=found.get(row.number, row.findings)), record) for row, record in pairs]


def result_of(row: Row, job: Job) -> Result:
    columns = row.columns or {"key": job.key}
    # The job was read after the row, so its state is the later one.
    if job.state is State.SUCCEEDED:
        doubts = "; ".join(finding.message for finding in row.findings) if row.findings else None
        value = job.response if job.data is None else job.data
        return Result(job, columns, status_of(row.findings), doubts, value, row.number)
    if job.error:
        return Result(job, columns, "failed", f"{job.error.code}: {job.error.message}", number=row.number)
    return Result(job, columns, "pending", number=row.number)
