"""The rows of batches. A row holds its input, its status and its findings, and names the jobs that answered it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pydantic_core import from_json, to_json

from agypool.model.batch import MAX_JOBS
from agypool.model.ids import row_number
from agypool.model.job import Job
from agypool.model.row import DOCUMENT_MISSING, ROW_STATUSES, UNASSESSED, Finding, Row, RowStatus, status_of
from agypool.store import keys
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write, urgent_write

CHUNK = 250
"""This many rows or jobs go in one write or read: enough to share a round trip, too few to hold up a claim."""
_READER_FIRST_MS = 5000
"""A caller that waits for a batch usually reads it, and so assesses it, within this time."""
_ASSESS_AGAIN_MS = 300_000


def add(write: Write, batch_id: str, new_rows: Iterable[tuple[int, str, dict[str, Any] | None]]) -> None:
    """Store pending rows, each given as its number, its job's id and its columns."""
    index: list[int] = []
    for number, job_id, columns in new_rows:
        given = ("columns", to_json(columns)) if columns else ()
        write.step("HSET", f"{keys.ROW}{batch_id}:{number}", "jobs", job_id, "status", "pending", *given)
        index += (number, number)
    write.step("ZADD", f"{keys.ROWS}{batch_id}:pending", *index)


def update(write: Write, job: Job) -> None:
    """Make the job's row follow the job, which has ended or is being retried."""
    write.step("update_row", job.batch, row_number(job.id), job.state.value, job.error_code)


class RowStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def walk(
        self, batch_id: str, where: str | None = None, after: int = 0, count: int | None = None
    ) -> Iterator[list[Row]]:
        """Give up to `count` rows after number `after`, in order and in chunks. `where` is a status or a code."""
        left = MAX_JOBS if count is None else count
        while left > 0 and (numbers := self._numbers(batch_id, where, after, min(left, CHUNK))):
            yield self._read([f"{batch_id}:{number}" for number in numbers])
            after, left = int(numbers[-1]), left - len(numbers)

    def job_ids(self, batch_id: str, *where: str) -> Iterator[list[str]]:
        """Give, in order and in chunks, the latest job of each row that has one of these statuses or error codes."""
        for chunk in self.walk(batch_id, where[0] if len(where) == 1 else None):
            if job_ids := [row.job_id for row in chunk if row.status in where or row.code in where]:
                yield job_ids

    def of_jobs(self, jobs: Iterable[Job]) -> dict[str, Row]:
        """Give the row of each job that is in a batch, by the job's id."""
        found = self._read([f"{job.batch}:{row_number(job.id)}" for job in jobs if job.batch])
        return {job_id: row for row in found for job_id in row.jobs}

    def counts(self, batch_id: str) -> dict[RowStatus, int]:
        pipe = self._redis.pipeline()
        for status in ROW_STATUSES:
            pipe.zcard(f"{keys.ROWS}{batch_id}:{status}")
        return dict(zip(ROW_STATUSES, pipe.execute(), strict=True))

    def save_findings(self, batch_id: str, findings_by_number: Mapping[int, Sequence[Finding]]) -> None:
        """Store what the assessment of these rows found. A row that is already assessed keeps its own."""
        write = urgent_write()
        for number, findings in findings_by_number.items():
            code = UNASSESSED if DOCUMENT_MISSING in findings else ""
            write.step("assess_row", batch_id, number, status_of(findings), code, to_json(findings) if findings else "")
        self._scripts.commit(write)

    def take_unassessed_batch(self) -> str | None:
        """Name a batch whose rows have long waited for their findings. It is named again if that work breaks off."""
        seconds, _ = self._redis.time()
        waiting = self._redis.zrangebyscore(keys.UNASSESSED_BATCHES, 0, seconds * 1000 - _READER_FIRST_MS, 0, 1)
        postponed = dict.fromkeys(waiting, seconds * 1000 + _ASSESS_AGAIN_MS)
        return (
            waiting[0] if waiting and self._redis.zadd(keys.UNASSESSED_BATCHES, postponed, xx=True, ch=True) else None
        )

    def delete(self, batch_id: str, chunk: Sequence[Row]) -> None:
        write = urgent_write()
        for row in chunk:
            write.step("delete_row", batch_id, row.number)
        self._scripts.commit(write)

    def _numbers(self, batch_id: str, where: str | None, after: int, size: int) -> Sequence[int | str]:
        if where:
            return list(self._redis.zrangebyscore(f"{keys.ROWS}{batch_id}:{where}", after + 1, "+inf", 0, size))
        return range(after + 1, int(self._redis.hget(keys.BATCH + batch_id, "rows") or 0) + 1)[:size]

    def _read(self, names: Sequence[str]) -> list[Row]:
        found = []
        for number, jobs, status, code, columns, findings in self._scripts.run("rows", *names) if names else ():
            parsed = [Finding(**finding) for finding in from_json(findings)] if findings else []
            found.append(Row(number, jobs.split(), status, code or None, from_json(columns) if columns else {}, parsed))
        return found
