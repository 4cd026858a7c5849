"""Stores new batches. A batch is a draft, of which nothing runs, until the write that adds its last rows."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain, groupby, islice, starmap
from typing import Any

from agypool.model.batch import BatchHeader
from agypool.model.errors import AgypoolError, Conflict
from agypool.model.ids import row_number
from agypool.model.outcome import CANCELLED
from agypool.model.record import NewJob
from agypool.store import keys, rows, transitions
from agypool.store.rows import CHUNK
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write, urgent_write

AT_A_TIME = 25
"""This many jobs go through each stage of a submit together. Many more would keep the garbage collector busy."""

STORING, ERASING = "storing", "erasing"
"""These are the values of a batch's field `draft`. A batch that is being erased is not whole either."""


class DraftStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def begin(self, header: BatchHeader, fresh: bool = False, extra_jobs: int = 0) -> str:
        """Create the draft, unless its key names a batch and `fresh` is false. Give the id of whichever stands."""
        write = Write()
        # A fresh batch takes its key only when it starts, since until then the earlier one stands.
        if header.key and not fresh:
            write.expect(keys.BATCH_KEYS, **{header.key: None})
            write.hset(keys.BATCH_KEYS, header.key, header.id)
        fields: dict[Any, Any] = {"header": header.model_dump_json(), "total": header.total, "rows": 0}
        fields |= {"draft": STORING, "assess": int(header.needs_assessment)}
        fields |= {"extra_jobs": extra_jobs} if extra_jobs else {}
        write.hset(
            keys.BATCH + header.id, mapping=fields | ({"max_tokens": header.max_tokens} if header.max_tokens else {})
        )
        write.zadd(keys.BATCHES, {header.id: int(header.created_at.timestamp() * 1000)})
        write.step("renew_draft", header.id)
        write.step("update_batch_state", header.id)
        while not self._scripts.commit(write).applied:
            if earlier := self._redis.hget(keys.BATCH_KEYS, header.key):
                return str(earlier)
        return header.id

    def renew(self, batch_id: str) -> None:
        write = urgent_write()
        write.step("renew_draft", batch_id)
        self._scripts.commit(write, replicate=False)

    def fill(self, header: BatchHeader, jobs: Iterator[NewJob], start: int = 0) -> None:
        """Add the rows, each with its jobs, and start the batch. A batch of format 1 may have `start` rows already."""
        key = keys.BATCH + header.id
        numbered = (
            (number or 0, list(own)) for number, own in groupby(jobs, lambda new: row_number(new.record.job.id))
        )
        draft = STORING if self.is_draft(header.id) else None
        # Redis takes one chunk while the next is being made.
        with ThreadPoolExecutor(1) as sender:
            sent = None
            for stored in range(start, header.total, CHUNK):
                write, chunk = Write(), islice(numbered, CHUNK)
                write.skip_if_applied(key)
                write.expect(key, rows=str(stored), draft=draft)
                while some := dict(islice(chunk, AT_A_TIME)):
                    rows.add(write, header.id, starmap(_new_row, some.items()), bool(header.layout.each))
                    for together in batched(chain(*some.values()), CHUNK, strict=False):
                        transitions.create_all(write, together)
                count = min(stored + CHUNK, header.total)
                write.hset(key, mapping={"rows": count, "total": header.total, "rev": write.rev})
                if count == header.total:
                    _start(write, header)
                if sent:
                    sent.result()
                sent = sender.submit(self._add_chunk, header.id, write)
            if sent:
                sent.result()
        while self.release_files(header.id):
            pass

    def stored_rows(self, batch_id: str) -> int:
        return int(self._redis.hget(keys.BATCH + batch_id, "rows") or 0)

    def is_draft(self, batch_id: str) -> bool:
        return bool(self._redis.hexists(keys.BATCH + batch_id, "draft"))

    def await_owner(self, batch_id: str) -> None:
        """Wait while a living process stores or erases this batch."""
        while self.is_draft(batch_id) and batch_id not in self.abandoned():
            time.sleep(0.05)

    def abandoned(self) -> list[str]:
        """Name the drafts whose process has stopped renewing its lease."""
        seconds, _ = self._redis.time()
        return list(self._redis.zrangebyscore(keys.DRAFTS, 0, seconds * 1000))

    def release_files(self, batch_id: str) -> list[str]:
        """Stop counting the batch as a user of some of its files, and name those."""
        return list(self._scripts.run("files", "release", batch_id))

    def _add_chunk(self, batch_id: str, write: Write) -> None:
        if self._scripts.commit_submit(write, batch_id).applied:
            return
        if self._redis.zscore(keys.BATCHES, batch_id) is not None:
            raise Conflict(f"Another command is adding the rest of batch {batch_id}.")
        raise draft_erased(batch_id)


def draft_erased(batch_id: str) -> AgypoolError:
    return AgypoolError(
        f"Batch {batch_id} was cancelled while it was being submitted, or its submit stood still for too long. "
        "Nothing was queued.",
        CANCELLED,
    )


def _new_row(number: int, jobs: list[NewJob]) -> rows.NewRow:
    return number, [new.record.job.id for new in jobs], jobs[0].columns, jobs[0].input


def _start(write: Write, header: BatchHeader) -> None:
    write.hdel(keys.BATCH + header.id, "draft")
    write.zrem(keys.DRAFTS, header.id)
    if header.key:
        write.hset(keys.BATCH_KEYS, header.key, header.id)
    write.at_end("mark_batch_ready", header.id)
