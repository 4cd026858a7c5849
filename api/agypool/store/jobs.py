"""Submitting, reading and cancelling jobs."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from agypool.model.base import now
from agypool.model.batch import pause_notice
from agypool.model.errors import Conflict, NotFound
from agypool.model.ids import new_job_id
from agypool.model.job import Job, Waiting
from agypool.model.outcome import State
from agypool.model.reasons import WaitReason
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.model.tier import Choice
from agypool.store import keys, rq_side, transitions
from agypool.store.fleet import FleetStore
from agypool.store.scripts import FOREGROUND_LEASE_SECONDS, ScriptRunner, pairs
from agypool.store.transitions import LoadedJob
from agypool.store.write import Write

_Found = TypeVar("_Found")
_PAGE = 500
_TURN = Waiting(reason=WaitReason.TURN, message="Another job has this job's conversation or folder.")


class JobStore:
    def __init__(self, scripts: ScriptRunner, fleet: FleetStore) -> None:
        self._scripts = scripts
        self._redis = scripts.redis
        self._fleet = fleet

    def submit(self, record: JobRecord, task: Task, in_foreground: bool = False) -> bool:
        """False if the job's key had already made it."""
        loaded, write = LoadedJob(record, task), Write()
        write.step("once", loaded.key, write.rev)
        write.expect(loaded.key, rev=None)
        transitions.create(write, loaded)
        if in_foreground:
            write.step("attend", loaded.id, int(FOREGROUND_LEASE_SECONDS * 1000))
        if not self._scripts.commit(write):
            return True
        if self.load(loaded.id).record.fingerprint != record.fingerprint:
            raise Conflict(f"The key {record.job.key!r} belongs to another job, {loaded.id}. Choose a new key.")
        return False

    def id_of(self, id_or_key: str) -> str | None:
        return next(filter(self.exists, (id_or_key, new_job_id(id_or_key))), None)

    def exists(self, job_id: str) -> bool:
        return bool(re.fullmatch(r"j-[\w-]+", job_id, re.ASCII) and self._redis.exists(keys.JOB + job_id))

    def load(self, job_id: str) -> LoadedJob:
        return _only(self.load_many([job_id]), job_id)

    def load_many(self, job_ids: Sequence[str]) -> list[LoadedJob]:
        return [LoadedJob.read(*stored) for stored in self._scripts.run("entries", *job_ids)]

    def get(self, job_id: str) -> Job:
        return _only(self.records([job_id]), job_id).job

    def records(self, job_ids: Sequence[str]) -> list[JobRecord]:
        """The jobs that exist, in order, each with its answer or with why it waits."""
        return self._explained(self._read(job_ids))

    def wait(self, job_id: str, seconds: float) -> Job:
        """The job as soon as it has ended, or as it is after so many seconds."""
        record, _, cursor = _only(self._read([job_id]), job_id)
        if record.job.state.ended:
            return record.job
        self._redis.xread({rq_side.results_key(job_id): cursor}, block=max(1, int(seconds * 1000)))
        return self.get(job_id)

    def ids(self, states: Collection[State], latest: float = math.inf) -> Iterator[tuple[float, str]]:
        """Creation time and id of the jobs stored in these states, newest first."""
        size = _PAGE
        while latest:
            # At one instant, and then on by time, so that a job that changes state is neither missed nor repeated.
            pipe = self._redis.pipeline()
            for state in states:
                pipe.zrevrangebyscore(keys.JOBS + state, latest, 0, 0, size, withscores=True)
            pages = pipe.execute()
            unsure = max((page[-1][1] for page in pages if len(page) == size), default=0)
            found = [(created, job_id.decode()) for page in pages for job_id, created in page if created > unsure]
            yield from sorted(found, reverse=True)
            size, latest = size if found else 2 * size, unsure

    def last_turn(self, conversation_id: str) -> LoadedJob | None:
        """The latest job to run in a conversation, if the pool has run any."""
        job_id = self._redis.hget(keys.CONVERSATIONS, conversation_id)
        return next(iter(self.load_many([job_id.decode()])), None) if job_id else None

    def earlier_turn(self, follow: str | None, conversation_id: str | None) -> LoadedJob | None:
        """The job that a new one with either of these comes after."""
        return self.load(self.id_of(follow) or follow) if follow else self.last_turn(conversation_id or "")

    def in_use(self, name: str) -> bool:
        """Whether the job of this name, or a later turn of its conversation, has yet to end."""
        state, lock = self._redis.pipeline().hget(keys.JOB + name, "state").exists(keys.LINE + name).execute()
        return bool(lock or (state and not State(state.decode()).ended))

    def cancel(self, job_ids: Sequence[str]) -> int:
        """A running job is flagged, and ends when its worker has stopped agy."""

        def cancelling(loaded: LoadedJob) -> Write | None:
            if loaded.record.job.state.ended:
                return None
            write = loaded.guarded()
            if loaded.token:
                write.hset(loaded.key, "stop", "cancel")
            else:
                transitions.change(write, loaded, loaded.record.cancelled(now()))
            return write

        return self.update(job_ids, cancelling)

    def retry(
        self,
        job_ids: Sequence[str],
        codes: Collection[str],
        choice: Choice | None,
        timeout: float | None,
        only_longer: bool = False,
    ) -> int:
        """Queue again the jobs that ended with one of these error codes."""

        def retrying(loaded: LoadedJob) -> Write | None:
            error = loaded.record.job.error
            if not (error and loaded.task and error.code in codes):
                return None
            shortens = only_longer and (timeout or 0) < loaded.record.next_attempt.timeout
            write, after = loaded.guarded(), loaded.record.retried(loaded.task, choice, None if shortens else timeout)
            after = after.replace(locks=list(dict.fromkeys([loaded.conversation_key, *after.locks])))
            if after.next_attempt.message and self._has_later_turn(
                loaded
            ):  # "carry on" would be taken to mean that turn
                after = after.replace(next_attempt=after.next_attempt.replace(message=None))
            # Due at once, so that a worker starts to watch for the conversation's host.
            transitions.change(write, loaded, after, check_at=now() if after.queue.host else None)
            return write

        return self.update(job_ids, retrying)

    def _has_later_turn(self, loaded: LoadedJob) -> bool:
        last = self.last_turn(loaded.record.next_attempt.conversation or "")
        return bool(last and last.id != loaded.id) or self.in_use(loaded.conversation_key)

    def answered(self, reuse_keys: Sequence[str]) -> dict[str, Job]:
        """For each key that has one, the job that has or is getting its answer."""
        job_ids = (
            [job_id.decode() for job_id in self._redis.hmget(keys.REUSE, reuse_keys) if job_id] if reuse_keys else []
        )
        return {record.reuse: record.job for record in self.records(job_ids) if record.reuse}

    def claim_reuse_key(self, record: JobRecord) -> Job | None:
        """Another job that has this one's answer or is on its way to it; if none, this job becomes that job."""
        assert record.reuse
        while True:
            holder = self._redis.hget(keys.REUSE, record.reuse)
            other = next((it for it in self.records([holder.decode()]) if it.reuse), None) if holder else None
            if other and other.job.id == record.job.id:
                return None
            stuck = other and other.job.waiting and other.job.waiting.reason in ("paused", "no_worker")
            if other and not (other.job.error or stuck) and (other.job.batch == record.job.batch or not record.fresh):
                return other.job
            write = Write()
            write.expect(keys.REUSE, **{record.reuse: holder and holder.decode()})
            write.hset(keys.REUSE, record.reuse, record.job.id)
            if not self._scripts.commit(write):
                return None

    def update(self, job_ids: Sequence[str], write_for: Callable[[LoadedJob], Write | None]) -> int:
        """Read, decide and write, again for each job that changed meanwhile. Gives the number written."""
        written = 0
        while job_ids:
            writes = {loaded.id: write for loaded in self.load_many(job_ids) if (write := write_for(loaded))}
            refusals = self._scripts.commit_all(list(writes.values())) if writes else []
            job_ids = [job_id for job_id, refusal in zip(writes, refusals, strict=True) if refusal]
            written += len(writes) - len(job_ids)
        return written

    def _read(self, job_ids: Sequence[str]) -> list[tuple[JobRecord, bool, bytes]]:
        """Each record, whether it is parked, and how far its result stream goes."""
        found = []
        for text, parked, result in self._scripts.run("read", *job_ids) if job_ids else ():
            record = JobRecord.model_validate_json(text)
            job = record.job
            if job.state is State.SUCCEEDED and result:
                record = record.with_job(**rq_side.answer(pairs(result[1])))
            elif job.state.ended:
                partial = (attempt.partial_response for attempt in reversed(job.attempts))
                record = record.with_job(response=next(filter(None, partial), None))
            found.append((record, bool(parked), result[0] if result else b"0"))
        return found

    def _explained(self, found: list[tuple[JobRecord, bool, bytes]]) -> list[JobRecord]:
        """Why a job waits is worked out on reading, so that closing a gate need not touch any job."""
        idle = (State.QUEUED, State.WAITING)
        queues = {record.queue for record, _, _ in found if record.job.state in idle}
        fleet = self._fleet.read() if queues else None
        holds = {queue: self._batch_pause(queue.batch) or (fleet and fleet.holds(queue)) for queue in queues}
        records = []
        for record, parked, _ in found:
            why = record.job.state in idle and (holds[record.queue] or (parked and _TURN))
            # The pace is the least of reasons: a job that backs off keeps its own.
            keeps_own = why and why.reason is WaitReason.PACE and record.job.waiting
            records.append(record.waiting(why) if why and not keeps_own else record)
        return records

    def _batch_pause(self, batch_id: str | None) -> Waiting | None:
        reason = batch_id and self._redis.hget(keys.BATCH + batch_id, "paused")
        return pause_notice(batch_id, reason.decode()) if batch_id and reason else None


def _only(found: list[_Found], job_id: str) -> _Found:
    if not found:
        raise NotFound(f"There is no job {job_id!r}. It may have been forgotten, or belong to another pool.")
    return found[0]
