"""The one place that changes a job: its record, RQ's view, its row, the indexes, the counts and the outbox."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any, Self

from agypool.model.base import digest, now
from agypool.model.batch import MAX_EXCESS_FAILURES, brake_code
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import JobRecord, NewJob
from agypool.model.task import Task, parse_task
from agypool.store import counters, keys, rows, rq_side
from agypool.store.write import Write, urgent_write

_ANSWER = {"job": {"response", "data"}}


@dataclass
class LoadedJob:
    """A stored job, with what a guarded write to it must expect."""

    record: JobRecord
    task: Task | None
    """This is None if what RQ holds for the job is not ours, or is `unsupported`."""
    rev: str | None = None
    cancel: bool = False
    token: str | None = None
    """The lease, while a worker holds one."""
    unsupported: str | None = None
    """The part of the task that only a later release can honour."""

    @classmethod
    def parse(cls, record_json: str, rev: str, stop: str | None, token: str | None, call: str | None) -> Self:
        """Parse what the scripts' `load_job` returns."""
        task, unsupported = parse_task(rq_side.task_fields(call))
        return cls(JobRecord.model_validate_json(record_json), task, rev, bool(stop), token, unsupported)

    @property
    def id(self) -> str:
        return self.record.job.id

    @property
    def key(self) -> str:
        return keys.JOB + self.id

    @property
    def conversation_key(self) -> str:
        """Give the name of the lock and the workspace of the job's conversation."""
        return (self.task and self.task.conversation_key) or self.id

    def guarded(self) -> Write:
        """Start a write that holds only if the job is as it was read. For a worker, this is the fence."""
        write = urgent_write()
        write.skip_if_applied(self.key)
        # Only the holder writes to a leased job, and it may not know whether its last write arrived.
        unchanged = {"state": self.record.job.state.value} if self.token else {"rev": self.rev}
        write.expect(self.key, lease=self.token, **unchanged, stop="cancel" if self.cancel else None)
        return write


def create(write: Write, loaded: LoadedJob) -> None:
    _write(write, loaded, None, loaded.record, None)


def create_all(write: Write, jobs: Sequence[NewJob]) -> None:
    """Do what `create` does for each job of a batch, in fewer commands for those that only join a queue."""
    keyed: dict[Any, str] = {digest(job.key): job.id for new in reversed(jobs) if (job := new.record.job).key}
    if keyed:
        write.hset(keys.ROW_KEYS, mapping=keyed)
    for shared, group in groupby(jobs, _bulk_key):
        if shared:
            _create_in_bulk(write, list(group))
        else:
            for new in group:
                create(write, LoadedJob(new.record, new.task))


def change(write: Write, loaded: LoadedJob, after: JobRecord, check_at: datetime | None = None) -> None:
    """Replace the job's record. `check_at` makes the job due then, besides its back-off and its deadline."""
    _write(write, loaded, loaded.record, after, check_at)


def schedule_check(write: Write, record: JobRecord, check_at: datetime | None) -> None:
    job = record.job
    times = [time for time in (job.waiting and job.waiting.until, record.deadline, check_at) if time]
    if times and job.state in (State.QUEUED, State.WAITING):
        write.step("schedule_check", job.id, max(0, int((min(times) - now()).total_seconds() * 1000) + 1))
    else:
        write.zrem(keys.DUE, job.id)


def _bulk_key(new: NewJob) -> object:
    """Give what jobs must share to be created together, or a false value for a job that needs `create`."""
    record, job = new.record, new.record.job
    plain = job.batch and job.state is State.QUEUED and not (record.locks or record.deadline or record.files)
    return plain and (record.queue, job.tier, job.model)


def _create_in_bulk(write: Write, jobs: list[NewJob]) -> None:
    queue, queued, index = jobs[0].record.queue, State.QUEUED.value, list[int | str]()
    assert queue.batch
    for record, *_ in jobs:
        job, text = record.job, record.model_dump_json(exclude_defaults=True)
        write.step("HSET", keys.JOB + job.id, "record", text, "rev", write.rev, "state", queued)
        index += (int(job.created_at.timestamp() * 1000), job.id)
    rq_side.enqueue_in_bulk(write, jobs)
    write.step("ZADD", keys.JOBS + queued, *index)
    write.count(keys.BATCH + queue.batch, queued, by=len(jobs))
    write.at_end("update_batch_state", queue.batch)
    write.at_end("mark_ready", queue.name)


def _write(
    write: Write, loaded: LoadedJob, before: JobRecord | None, after: JobRecord, check_at: datetime | None
) -> None:
    job, was = after.job, before.job.state if before else None
    # The answer is kept once, in RQ's result.
    record = after.model_dump_json(exclude_defaults=True, exclude=_ANSWER)
    locks = (keys.JOB_LOCKS, " ".join(after.locks)) if after.locks else ()
    write.step("HSET", loaded.key, "record", record, "rev", write.rev, "state", job.state.value, *locks)
    _count_files(write, before, after)
    if before:
        write.at_end("PUBLISH", keys.CHANGED, f"{job.id} {job.batch or ''}")
    if was is job.state is State.RUNNING:
        return
    # A task is written once, since it can be large. A call that is not ours is written over.
    if not (before and (loaded.task or loaded.unsupported)):
        rq_side.save_call(write, job, loaded.task)
    rq_side.move(write, before, after, in_queue=loaded.token is None)
    counters.count(write, before.job if before else None, job)
    _index(write, was, job)
    if before and job.batch and (code := brake_code(before, after)) is not None:
        write.step("count_excess_failures", job.batch, code, MAX_EXCESS_FAILURES)
    if job.state is State.RUNNING:
        return
    if before:
        write.hdel(loaded.key, "lease", "gate", "stop", "parked")
    if loaded.token:
        write.zrem(keys.LEASES, job.id)
        write.at_end("PUBLISH", keys.WAKE, "")
    if before or after.deadline or check_at:
        schedule_check(write, after, check_at)
    if job.state is State.QUEUED:
        write.at_end("mark_ready", after.queue.name)
    if job.state.ended:
        _end(write, before, after)
    elif was is None or was.ended:
        for lock in after.locks:
            write.step("join_lock_queue", lock, job.id)


def _end(write: Write, before: JobRecord | None, after: JobRecord) -> None:
    job = after.job
    write.step("XADD", keys.OUTBOX, "*", "id", job.id, "state", job.state.value, "code", job.error_code)
    if before and not job.batch:
        write.zrem(keys.FOREGROUND_LEASES, job.id)
        write.hdel(keys.HELD, job.id)
    if before:
        for lock in {job.id, *after.locks}:
            write.step("leave_lock_queue", lock, job.id)
    elif job.reused_from and after.reuse:
        write.hset(keys.REUSE, after.reuse, job.id)  # so that the older job can be forgotten


def _index(write: Write, was: State | None, job: Job) -> None:
    if was:
        write.zrem(keys.JOBS + was, job.id)
    write.step("ZADD", keys.JOBS + job.state, int(job.created_at.timestamp() * 1000), job.id)
    if not job.batch:
        return
    batch = keys.BATCH + job.batch
    write.count(batch, job.state)
    if was:
        write.count(batch, was, by=-1)
    if job.state.ended or (was and was.ended):
        rows.update(write, job)
    if job.state.ended:
        write.step("XADD", f"{batch}:ended", "*", "job", job.id)
    if job.state is not State.RUNNING:
        write.at_end("update_batch_state", job.batch)


def _count_files(write: Write, before: JobRecord | None, after: JobRecord) -> None:
    used, now_used = before.stored_files if before else [], after.stored_files
    if used != now_used:
        for sha256 in used:
            write.count(keys.FILES, sha256, by=-1)
        for sha256 in now_used:
            write.count(keys.FILES, sha256)
            write.at_end("ZREM", keys.FILES_PINNED, sha256)
