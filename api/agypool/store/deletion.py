"""Forgets jobs and batches, with the stored files that nothing else uses and the conversations that they left."""

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from itertools import batched

from redis import ResponseError

from agypool.model.base import digest
from agypool.model.batch import BatchHeader
from agypool.model.deletion import Erased
from agypool.model.errors import Conflict
from agypool.model.fleet import from_epoch_ms
from agypool.model.ids import is_job_id, row_number
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.settings import Settings
from agypool.store import Store, keys, pagination, rq_side
from agypool.store.drafts import ERASING, STORING
from agypool.store.rows import CHUNK
from agypool.store.transitions import LoadedJob
from agypool.store.write import Write, urgent_write
from agypool.system.engines import agy_state, erase_conversation, host_id
from agypool.system.scratch import remove_abandoned_scratch

_REWRITE_SECONDS = 600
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
        self._forget_jobs([job_id], lambda job: job.state.ended)
        return self._finish()

    def forget_batch(self, batch_id: str) -> Erased:
        """Forget a batch that has ended, and the other batch of its comparison, which has the same documents."""
        batches = [self._store.batches.get(each) for each in self._store.batches.with_compared(batch_id)]
        for batch in batches:
            if batch.state != "ended":
                raise Conflict(f"Batch {batch.id} has not ended. Cancel it first.")
        for batch in reversed(batches):
            self._erase_batch(batch.id, ended_at=self._redis.hget(keys.BATCH + batch.id, "ended_at") or "never")
        if not self._counts["batches"]:
            raise Conflict(f"Batch {batch_id} has just been retried. Cancel it first.")
        return self._finish()

    def discard_draft(self, batch_id: str, files: Iterable[str] = ()) -> bool:
        """Erase a batch unless it has started, and tell whether it was. `files` may have been stored for it."""
        erased = self._erase_batch(batch_id, draft=STORING)
        self._remove_unused(files)
        return erased

    def discard_abandoned(self) -> None:
        """Erase the batches whose submit or `forget` was killed."""
        for batch_id in self._store.drafts.abandoned():
            if self.discard_draft(batch_id) or self._erase_batch(batch_id, draft=ERASING):
                self._rewrite_log()

    def prune(self, ended_before: datetime) -> Erased:
        store, cursor = self._store, str(max(int(ended_before.timestamp() * 1000) + 1, 1))
        for batch_id in store.batches.latest(0):
            ended_at = self._redis.hget(keys.BATCH + batch_id, "ended_at")
            if ended_at and from_epoch_ms(ended_at) <= ended_before:
                self._erase_batch(batch_id, ended_at=ended_at)
        ended = pagination.job_ids(store, [state for state in State if state.ended], cursor)
        old = (job_id for _, job_id in ended if not row_number(job_id))
        for job_ids in batched(old, CHUNK, strict=False):
            self._forget_jobs(job_ids, lambda job: bool(job.ended_at and job.ended_at <= ended_before))
        self._remove_unused(store.files.hashes())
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
        self.discard_abandoned()
        self.erase_conversations()
        remove_abandoned_scratch(self._settings.state)
        if self._counts["jobs"]:
            self._rewrite_log()
        return Erased(**self._counts)

    def _rewrite_log(self) -> None:
        """Have Redis rewrite its log of writes, which still holds the text. A server may forbid that."""
        until = time.monotonic() + _REWRITE_SECONDS
        while time.monotonic() < until:
            try:
                if self._redis.info("persistence").get("aof_enabled"):
                    self._redis.bgrewriteaof()
                return
            except ResponseError as error:
                # A rewrite that began before the deletion copies the text into the new log.
                if "in progress" not in str(error):
                    return
                time.sleep(0.05)

    def _erase_batch(self, batch_id: str, **expected: str) -> bool:
        """Erase the batch if its hash has these values. It is hidden first, and a worker finishes a killed erasure."""
        store, key = self._store, keys.BATCH + batch_id
        if not (header := self._redis.hget(key, "header")):
            return False
        write = urgent_write()
        write.expect(key, **expected)
        write.hset(key, "draft", ERASING)
        write.step("renew_draft", batch_id)
        write.step("unset_if", keys.BATCH_KEYS, BatchHeader.model_validate_json(header).key or "", batch_id)
        _unlist(write, batch_id)
        if not store.scripts.commit(write).applied:
            return False
        store.exports.forget(batch_id)
        for chunk in store.rows.walk(batch_id):
            for job_ids in batched((job_id for row in chunk for job_id in row.jobs), CHUNK, strict=False):
                self._forget_jobs(job_ids, lambda _: True)
            store.rows.delete(batch_id, chunk)
            store.drafts.renew(batch_id)
        while files := store.drafts.release_files(batch_id):
            self._remove_unused(files)
        write = urgent_write()
        for queue in self._redis.smembers(key + keys.BATCH_QUEUES):
            write.step("delete_queue", queue)
        write.unlink(key, key + keys.BATCH_QUEUES, key + keys.SPOT_CHECKS, f"{key}:ended", keys.ABANDONED + batch_id)
        write.zrem(keys.DRAFTS, batch_id)
        _unlist(write, batch_id)
        store.scripts.commit(write)
        self._counts["batches"] += 1
        return True

    def _forget_jobs(self, job_ids: Sequence[str], may_go: Callable[[Job], bool]) -> None:
        gone: dict[str, LoadedJob] = {}

        def forgetting(loaded: LoadedJob) -> Write | None:
            record = loaded.record
            gone.pop(loaded.id, None)
            if not may_go(record.job):
                return None
            write = loaded.guarded()
            rq_side.delete(write, record)
            write.delete(loaded.key, keys.EVENTS + loaded.id, keys.ABANDONED + loaded.id)
            write.zrem(keys.JOBS + record.job.state, loaded.id)
            if not record.job.state.ended:  # a job of a draft
                write.zrem(keys.DUE, loaded.id)
                for lock in record.locks:
                    write.step("leave_lock_queue", lock, loaded.id)
            if record.job.batch and record.job.key:
                write.step("unset_if", keys.ROW_KEYS, digest(record.job.key), loaded.id)
            earlier = filter(None, (record.reused_through, record.job.reused_from))
            write.step("restore_reuse", record.reuse or "", loaded.id, *earlier)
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
        for chunk in batched(hashes, CHUNK, strict=False):
            if unused := self._store.scripts.run("files", "mark_for_deletion", "", *chunk):
                self._store.files.remove(unused)
                self._redis.zrem(keys.FILES_DELETING, *unused)
                self._counts["files"] += len(unused)


def _unlist(write: Write, batch_id: str) -> None:
    write.zrem(keys.BATCHES, batch_id)
    write.zrem(keys.FOREGROUND_LEASES, batch_id)
    write.srem(keys.OPEN_BATCHES, batch_id)
    write.hdel(keys.HELD, batch_id)


def _conversations(loaded: LoadedJob) -> set[tuple[str, str]]:
    """Give each conversation of the job with its host. One that a caller made outside the pool has no host."""
    foreign = not is_job_id(loaded.conversation_key) and loaded.record.next_attempt.conversation
    hosts = {attempt.conversation_id: attempt.host for attempt in loaded.record.job.attempts}
    return {
        (conversation, "" if conversation == foreign else host) for conversation, host in hosts.items() if conversation
    }
