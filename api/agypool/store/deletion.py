"""Forgets jobs and batches, with the stored files that nothing else uses and the conversations that they left."""

import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import islice

from redis import ResponseError

from agypool.model.deletion import Erased
from agypool.model.errors import Conflict
from agypool.model.ids import is_job_id, row_number
from agypool.model.outcome import State
from agypool.settings import Settings
from agypool.store import Store, keys, pagination, rq_side
from agypool.store.rows import CHUNK
from agypool.store.transitions import LoadedJob
from agypool.store.write import Write
from agypool.system.engines import agy_state, erase_conversation, host_id

_SCRATCH_SECONDS = 3600
_OUTBOX_SECONDS = 7 * 86400


class Eraser:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._redis = store.scripts.redis
        self._settings = settings
        self._counts = dict.fromkeys(Erased.model_fields, 0)

    def forget_job(self, job_id: str) -> Erased:
        job = self._store.jobs.get(job_id)
        if job.batch:
            raise Conflict(f"Job {job_id} is a row of batch {job.batch}. Forget the batch.")
        if not job.state.ended:
            raise Conflict(f"Job {job_id} is {job.state}. Cancel it first.")
        self._forget_jobs([job_id])
        return self._finish()

    def forget_batch(self, batch_id: str) -> Erased:
        """Forget a batch that has ended, and the other batch of its comparison, which has the same documents."""
        batches = [self._store.batches.get(each) for each in self._store.batches.with_compared(batch_id)]
        for batch in batches:
            if batch.state != "ended":
                raise Conflict(f"Batch {batch.id} has not ended. Cancel it first.")
        for batch in reversed(batches):
            self._forget_batch(batch.id)
        return self._finish()

    def prune(self, ended_before: datetime) -> Erased:
        store, cursor = self._store, str(max(int(ended_before.timestamp() * 1000) + 1, 1))
        for batch_id in store.batches.latest(0):
            if (ended_at := store.batches.get(batch_id).ended_at) and ended_at <= ended_before:
                self._forget_batch(batch_id)
        ended = pagination.job_ids(store, [state for state in State if state.ended], cursor)
        old = (job_id for _, job_id in ended if not row_number(job_id))
        while job_ids := list(islice(old, CHUNK)):
            self._forget_jobs(job_ids, ended_before)
        self._remove_unused(store.files.hashes())
        self._remove_scratch()
        return self._finish()

    def erase_conversations(self) -> None:
        """Delete the files of the forgotten conversations that are on this host."""
        if not agy_state(self._settings).exists():
            return
        key = keys.ERASE + host_id(self._settings)
        while conversations := self._redis.srandmember(key, CHUNK):
            for conversation in conversations:
                erase_conversation(self._settings, conversation)
            self._redis.srem(key, *conversations)

    def trim_outbox(self) -> None:
        seconds, _ = self._redis.time()
        self._redis.xtrim(keys.OUTBOX, minid=(seconds - _OUTBOX_SECONDS) * 1000, approximate=False)

    def _finish(self) -> Erased:
        self.erase_conversations()
        if self._counts["jobs"]:
            # The log of writes still holds the text. A server may forbid this, or be at it already.
            with suppress(ResponseError):
                if self._redis.info("persistence").get("aof_enabled"):
                    self._redis.bgrewriteaof()
        return Erased(**self._counts)

    def _forget_batch(self, batch_id: str) -> None:
        header, rows, key = self._store.batches.header(batch_id), self._store.rows, keys.BATCH + batch_id
        # Its key first, so that no new run resumes a batch that is half gone.
        self._commit(("unset_if", keys.BATCH_KEYS, header.key or "", batch_id), ("HDEL", keys.EXPORTS, batch_id))
        for chunk in rows.walk(batch_id):
            self._forget_jobs([job_id for row in chunk for job_id in row.jobs])
            rows.delete(batch_id, chunk)
        self._commit(("UNLINK", key, key + keys.BATCH_QUEUES, f"{key}:ended"), ("ZREM", keys.BATCHES, batch_id))
        self._counts["batches"] += 1

    def _forget_jobs(self, job_ids: Sequence[str], ended_before: datetime | None = None) -> None:
        gone: dict[str, LoadedJob] = {}

        def forgetting(loaded: LoadedJob) -> Write | None:
            record, ended_at = loaded.record, loaded.record.job.ended_at
            gone.pop(loaded.id, None)
            if not ended_at or (ended_before and ended_at > ended_before):
                return None
            write = loaded.guarded()
            rq_side.delete(write, record)
            write.delete(loaded.key, keys.EVENTS + loaded.id)
            write.zrem(keys.JOBS + record.job.state, loaded.id)
            write.step("restore_reuse", record.reuse or "", loaded.id, record.job.reused_from or "")
            for sha256 in record.stored_files:
                write.count(keys.FILES, sha256, by=-1)
            for conversation, host in _conversations(loaded):
                write.step("drop_conversation", conversation, loaded.id, loaded.conversation_key, host)
            for conversation, host in record.subagents.items():
                write.step("drop_conversation", conversation, loaded.id, "", host)
            gone[loaded.id] = loaded
            return write

        self._counts["jobs"] += self._store.jobs.update(job_ids, forgetting)
        self._counts["conversations"] += sum(bool(host) for each in gone.values() for _, host in _conversations(each))
        jobs = [loaded.record.job for loaded in gone.values()]
        self._store.files.remove(events=[(job.id, attempt.number) for job in jobs for attempt in job.attempts])
        self._remove_unused({sha256 for loaded in gone.values() for sha256 in loaded.record.stored_files})

    def _remove_unused(self, hashes: Iterable[str]) -> None:
        pending = iter(hashes)
        while chunk := list(islice(pending, CHUNK)):
            if unused := self._store.scripts.run("files", "mark_for_deletion", *chunk):
                self._store.files.remove(unused)
                self._redis.zrem(keys.FILES_DELETING, *unused)
                self._counts["files"] += len(unused)

    def _remove_scratch(self) -> None:
        """Delete the parts of PDFs that a killed command had split."""
        for folder in self._settings.state.glob("scratch-*"):
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - _SCRATCH_SECONDS:
                    shutil.rmtree(folder)

    def _commit(self, *steps: tuple[str, ...]) -> None:
        write = Write()
        for step in steps:
            write.step(*step)
        self._store.scripts.commit(write)


def _conversations(loaded: LoadedJob) -> set[tuple[str, str]]:
    """Give each conversation of the job with its host. One that a caller made outside the pool has no host."""
    foreign = not is_job_id(loaded.conversation_key) and loaded.record.next_attempt.conversation
    hosts = {attempt.conversation_id: attempt.host for attempt in loaded.record.job.attempts}
    return {
        (conversation, "" if conversation == foreign else host) for conversation, host in hosts.items() if conversation
    }
