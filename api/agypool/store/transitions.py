"""The one place that changes a job: its record, RQ's view of it, the indexes and the counts, in one write."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Self

from agypool.model.base import now
from agypool.model.batch import MAX_FAILURES_IN_A_ROW
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.store import counters, keys, rq_side
from agypool.store.write import Write

_ANSWER = {"job": {"response", "data"}}


@dataclass
class LoadedJob:
    """A stored job, with what a guarded write to it must expect."""

    record: JobRecord
    task: Task | None
    """None if what RQ holds for the job is not ours."""
    rev: str | None = None
    cancel: bool = False
    token: str | None = None
    """The lease, while a worker holds one."""

    @classmethod
    def read(cls, text: bytes, rev: bytes, stop: bytes | None, token: bytes | None, call: bytes | None) -> Self:
        """From what the scripts' `entry` gives."""
        record = JobRecord.model_validate_json(text)
        return cls(record, rq_side.task_of(call), rev.decode(), bool(stop), token.decode() if token else None)

    @property
    def id(self) -> str:
        return self.record.job.id

    @property
    def key(self) -> str:
        return keys.JOB + self.id

    @property
    def conversation_key(self) -> str:
        """Names the line and the workspace of the job's conversation."""
        return (self.task and self.task.conversation_key) or self.id

    def guarded(self) -> Write:
        """A write that holds only if the job is as it was read. For a worker, this is the fence."""
        write = Write()
        write.step("once", self.key, write.rev)
        # Only the holder writes to a leased job, and it may not know whether its last note arrived.
        unchanged = {"state": self.record.job.state.value} if self.token else {"rev": self.rev}
        write.expect(self.key, lease=self.token, **unchanged, stop="cancel" if self.cancel else None)
        write.step("insist")
        return write


def create(write: Write, loaded: LoadedJob) -> None:
    _write(write, loaded, None, loaded.record, None)


def create_all(write: Write, jobs: Iterable[tuple[JobRecord, Task | None]]) -> None:
    """What `create` does for each, in fewer commands where the jobs of a batch only join a lane."""
    for alike, group in groupby(jobs, _alike):
        if alike:
            _create_alike(write, list(group))
        else:
            for record, task in group:
                create(write, LoadedJob(record, task))


def change(write: Write, loaded: LoadedJob, after: JobRecord, check_at: datetime | None = None) -> None:
    """`look_at` asks for the job to come due then, besides its back-off and its deadline."""
    _write(write, loaded, loaded.record, after, check_at)


def schedule_check(write: Write, record: JobRecord, check_at: datetime | None) -> None:
    job = record.job
    times = [time for time in (job.waiting and job.waiting.until, record.deadline, check_at) if time]
    if times and job.state in (State.QUEUED, State.WAITING):
        write.step("due", job.id, max(0, int((min(times) - now()).total_seconds() * 1000) + 1))
    else:
        write.zrem(keys.DUE, job.id)


def _alike(new: tuple[JobRecord, Task | None]) -> object:
    record, job = new[0], new[0].job
    plain = job.batch and job.state is State.QUEUED and not (record.locks or record.deadline or record.files)
    return plain and (record.queue, job.tier, job.model)


def _create_alike(write: Write, jobs: list[tuple[JobRecord, Task | None]]) -> None:
    queue, queued, index = jobs[0][0].queue, State.QUEUED.value, list[int | str]()
    assert queue.batch
    for record, _ in jobs:
        job, text = record.job, record.model_dump_json(exclude_defaults=True)
        write.step("HSET", keys.JOB + job.id, "record", text, "rev", write.rev, "state", queued)
        index += (int(job.created_at.timestamp() * 1000), job.id)
    rq_side.enqueue_alike(write, jobs)
    write.step("ZADD", keys.JOBS + queued, *index)
    write.count(keys.BATCH + queue.batch, queued, by=len(jobs))
    write.at_end("tally", queue.batch)
    write.at_end("offer", queue.name)


def _write(
    write: Write, loaded: LoadedJob, before: JobRecord | None, after: JobRecord, check_at: datetime | None
) -> None:
    job, was = after.job, before.job.state if before else None
    # The answer is kept once, in RQ's result.
    record = after.model_dump_json(exclude_defaults=True, exclude=_ANSWER)
    locks = ("lines", " ".join(after.locks)) if after.locks else ()
    write.step("HSET", loaded.key, "record", record, "rev", write.rev, "state", job.state.value, *locks)
    _count_files(write, before, after)
    if before:
        write.at_end("PUBLISH", keys.CHANGED, f"{job.id} {job.batch or ''}")
    if was is job.state is State.RUNNING:
        return
    rq_side.move(write, loaded.task, before, after, in_queue=loaded.token is None)
    counters.count(write, before.job if before else None, job)
    _index(write, was, job)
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
        write.at_end("offer", after.queue.name)
    if job.state.ended and before:
        write.zrem(keys.FOREGROUND_LEASES, job.id)
        for lock in {job.id, *after.locks}:
            write.step("leave", lock, job.id)
    elif not job.state.ended and (was is None or was.ended):
        for lock in after.locks:
            write.step("join", lock, job.id)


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
    if job.state.ended:
        write.step("XADD", f"{batch}:ended", "*", "job", job.id)
    if was is State.RUNNING and job.state in (State.SUCCEEDED, State.FAILED):
        write.step("streak", job.batch, job.error.code if job.error else "", MAX_FAILURES_IN_A_ROW)
    if job.state is not State.RUNNING:
        write.at_end("tally", job.batch)


def _count_files(write: Write, before: JobRecord | None, after: JobRecord) -> None:
    used, now_used = before.stored_files if before else [], after.stored_files
    if used != now_used:
        for sha256 in used:
            write.count(keys.FILES, sha256, by=-1)
        for sha256 in now_used:
            write.count(keys.FILES, sha256)
            write.at_end("ZREM", keys.FILES_PINNED, sha256)
