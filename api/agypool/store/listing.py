"""Pages of jobs and batches. Each reads a bounded amount, however much is stored."""

from dataclasses import dataclass
from itertools import islice

from agypool.model.batch import BatchHeader, in_a_batch
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.store import keys
from agypool.store.scripts import ScriptRunner

_MOST_IDS = 5000
_MOST_RECORDS = 1000
_MOST_LONE = 200


@dataclass(frozen=True)
class Page:
    ids: list[str]
    next: int | None
    """Where to go on. A search that has read its share stops there, so a page can be short, or empty."""


class Listing:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._redis = scripts.redis

    def batches(self, start: int, count: int) -> Page:
        """Newest first."""
        return self._page(keys.BATCHES, start, count)

    def jobs(self, state: State, start: int, count: int) -> Page:
        """By stored state, newest first."""
        return self._page(keys.JOBS + state, start, count)

    def search(self, header: BatchHeader, state: State, code: str | None, start: int, count: int) -> Page:
        """A batch's jobs in that stored state, with that error code if one is given, oldest first."""
        key = keys.JOBS + state
        # The index is by time of creation, so a batch's jobs lie together, from the batch's own time on.
        first = start + self._redis.zcount(key, "-inf", f"({int(header.created_at.timestamp() * 1000)}")
        scanned = self._redis.zrange(key, first, first + _MOST_IDS - 1)
        prefix = header.job_id(0).removesuffix("1").encode()
        own = [(place, it.decode()) for place, it in enumerate(scanned, start) if it.startswith(prefix)]
        unread = start + _MOST_IDS if len(scanned) == _MOST_IDS else None
        if code:
            if len(own) > _MOST_RECORDS:
                unread, own = own[_MOST_RECORDS][0], own[:_MOST_RECORDS]
            texts = self._records([job_id for _, job_id in own])
            hits = (it for it, text in zip(own, texts, strict=True) if code.encode() in text and _code(text) == code)
            own = list(islice(hits, count + 1))
        return Page([job_id for _, job_id in own[:count]], own[count][0] if len(own) > count else unread)

    def lone_failures(self) -> dict[str, list[str]]:
        """The latest failed jobs that belong to no batch, by error code."""
        latest = self._redis.zrevrange(keys.JOBS + State.FAILED, 0, _MOST_IDS - 1)
        job_ids = [job_id for job_id in map(bytes.decode, latest) if not in_a_batch(job_id)][:_MOST_LONE]
        found: dict[str, list[str]] = {}
        for job_id, text in zip(job_ids, self._records(job_ids), strict=True):
            if code := _code(text):
                found.setdefault(code, []).append(job_id)
        return found

    def _page(self, key: str, start: int, count: int) -> Page:
        ids = [it.decode() for it in self._redis.zrevrange(key, start, start + count)]
        return Page(ids[:count], start + count if len(ids) > count else None)

    def _records(self, job_ids: list[str]) -> list[bytes]:
        pipe = self._redis.pipeline(transaction=False)
        for job_id in job_ids:
            pipe.hget(keys.JOB + job_id, "record")
        return [text or b"" for text in pipe.execute()]


def _code(record: bytes) -> str | None:
    error = JobRecord.model_validate_json(record).job.error if record else None
    return error.code if error else None
