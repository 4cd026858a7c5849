"""The rows of batches. A row holds its input, its status and its findings, and names the jobs that answered it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Any

from pydantic_core import from_json, to_json

from agypool.model.decision import StoredDecision
from agypool.model.finding import Finding
from agypool.model.ids import row_number
from agypool.model.job import Job
from agypool.model.row import REREADING, ROW_STATUSES, Row, RowStatus
from agypool.store import keys
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write, urgent_write

CHUNK = 250
"""This many rows or jobs go in one write or read: enough to share a round trip, too few to hold up a claim."""
_READER_FIRST_MS = 1000
"""A caller that waits for a batch assesses its rows within this time, unless it falls behind."""
_TAKEN_FOR_MS = 10_000
_MOST_OTHER_BATCHES = 10
NewRow = tuple[int, Sequence[str], dict[str, Any] | None, str | None]
"""A row's number, its jobs' ids, its columns and its input key."""


def add(write: Write, batch_id: str, new_rows: Iterable[NewRow], has_records: bool = False) -> None:
    """Store pending rows. Those that may have several records are numbered with gaps, and so need an index of all."""
    index: list[int] = []
    for number, job_ids, columns, input_key in new_rows:
        fields: list[Any] = ["jobs", " ".join(job_ids), "status", "pending"]
        fields += ("columns", to_json(columns)) if columns else ()
        fields += ("input", input_key) if input_key else ()
        fields += ("open", len(job_ids)) if len(job_ids) > 1 else ()
        write.step("HSET", f"{keys.ROW}{batch_id}:{number}", *fields)
        index += (number, number)
    for name in ("pending", "all") if has_records else ("pending",):
        write.step("ZADD", f"{keys.ROWS}{batch_id}:{name}", *index)


def update(write: Write, job: Job) -> None:
    """Make the job's row follow the job, which has ended or is to run."""
    number = row_number(job.id)
    write.step("update_row", job.batch, number, job.state.value, job.error_code)
    if job.denials:
        write.step("ZADD", f"{keys.ROWS}{job.batch}:denied", number, number)


class RowStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def walk(
        self, batch_id: str, where: str | None = None, after: int = 0, count: int | None = None
    ) -> Iterator[list[Row]]:
        """Give up to `count` rows after number `after`, in order and in chunks. `where` is a status, code or tag."""
        while count != 0 and (numbers := self._numbers(batch_id, where, after, min(count or CHUNK, CHUNK))):
            yield self.read(batch_id, numbers)
            after, count = int(numbers[-1]), count and count - len(numbers)

    def read(self, batch_id: str, numbers: Iterable[int | str]) -> list[Row]:
        """Give those of these rows that exist."""
        return self._read([f"{batch_id}:{number}" for number in numbers])

    def job_ids(self, batch_id: str, *where: str) -> Iterator[list[str]]:
        """Give, in order and in chunks, the jobs that may have one of these row statuses or error codes."""
        # The status of a row of several jobs does not tell how each of them stands.
        is_indexed = len(where) == 1 and not self._redis.hexists(keys.BATCH + batch_id, "extra_jobs")
        for chunk in self.walk(batch_id, where[0] if is_indexed else None):
            rows = (row for row in chunk if row.status in where or row.code in where or len(row.jobs) > 1)
            # What a person has settled needs no further job.
            rows = (row for row in rows if row.status != "ok" or row.record or row.code == REREADING)
            if job_ids := [job_id for row in rows for job_id in row.jobs]:
                yield job_ids

    def of_jobs(self, jobs: Iterable[Job]) -> dict[str, Row]:
        """Give the row of each job that is in a batch, by the job's id."""
        found = self._read([f"{job.batch}:{row_number(job.id)}" for job in jobs if job.batch])
        return {job_id: row for row in found for job_id in row.jobs}

    def in_other_batches(self, batch_id: str, input_keys: Sequence[str]) -> list[Row]:
        """Give the rows that the latest other batches have for these inputs."""
        pipe = self._redis.pipeline(transaction=False)
        for input_key in input_keys:
            pipe.zrevrange(keys.INPUT_ROWS + input_key, 0, -1)
        names: list[str] = []
        for found in pipe.execute():
            batches = dict.fromkeys(name.partition(":")[0] for name in found)
            latest = [each for each in batches if each != batch_id][:_MOST_OTHER_BATCHES]
            names += (name for name in found if name.partition(":")[0] in latest)
        return [row for chunk in batched(names, CHUNK, strict=False) for row in self._read(chunk)]

    def counts(self, batch_id: str) -> dict[RowStatus, int]:
        return dict(zip(ROW_STATUSES, self.count(batch_id, *ROW_STATUSES), strict=True))

    def count(self, batch_id: str, *where: str) -> list[int]:
        """Count the rows that have each of these statuses, codes or tags."""
        return list(queue_counts(self._redis.pipeline(), batch_id, where).execute())

    def take_unassessed(self, batch_id: str, count: int) -> list[Row]:
        """Give rows that wait to be assessed. Others who take rows get them only if that is not done soon."""
        return self.read(batch_id, self._scripts.run("take_rows", batch_id, count, _TAKEN_FOR_MS))

    def unassessed_batches(self) -> list[str]:
        """Name the batches whose rows have waited to be assessed for longer than a waiting caller would let them."""
        seconds, microseconds = self._redis.time()
        until = seconds * 1000 + microseconds // 1000 - _READER_FIRST_MS
        return list(self._redis.zrangebyscore(keys.UNASSESSED_BATCHES, 0, until))

    def delete(self, batch_id: str, chunk: Sequence[Row]) -> None:
        write = urgent_write()
        for row in chunk:
            write.step("delete_row", batch_id, row.number)
        self._scripts.commit(write)

    def _numbers(self, batch_id: str, where: str | None, after: int, size: int) -> Sequence[int | str]:
        index = f"{keys.ROWS}{batch_id}:{where or 'all'}"
        if not where:
            is_indexed, stored = self._redis.pipeline().exists(index).hget(keys.BATCH + batch_id, "rows").execute()
            if not is_indexed:
                return range(after + 1, int(stored or 0) + 1)[:size]
        return list(self._redis.zrangebyscore(index, after + 1, "+inf", 0, size))

    def _read(self, names: Sequence[str]) -> list[Row]:
        return [_parse(*fields) for fields in self._scripts.run("rows", *names)] if names else []


def queue_counts(pipe: Any, batch_id: str, where: Iterable[str]) -> Any:
    """Add to a pipeline the count of rows with each of these statuses, codes or tags."""
    for name in where:
        pipe.zcard(f"{keys.ROWS}{batch_id}:{name}")
    return pipe


def _parse(number: int, jobs: str, status: RowStatus, *optional: Any) -> Row:
    code, columns, found, checked, input_key, record, revision, broken, decision = optional
    found = from_json(found) if found else {}
    return Row(
        number,
        jobs.split(),
        status,
        code or None,
        from_json(columns) if columns else {},
        [Finding(**finding) for finding in found.get("findings", ())],
        found.get("evidence", {}),
        found.get("standing"),
        checked,
        input_key,
        record or "",
        int(revision or 0),
        StoredDecision.model_validate_json(decision) if decision else None,
        [Finding(**finding) for finding in from_json(broken)] if broken else (),
    )
