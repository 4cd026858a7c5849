"""Submits, reads, cancels and retries jobs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from agypool.model.base import digest, now
from agypool.model.errors import NotFound
from agypool.model.fleet import Fleet
from agypool.model.holds import Work, hold
from agypool.model.ids import is_job_id, new_job_id
from agypool.model.job import Job, Waiting
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.model.retry import Retry
from agypool.model.task import Task
from agypool.store import keys, rq_side, transitions
from agypool.store.backlogs import read_owners
from agypool.store.fleet import FleetStore
from agypool.store.scripts import ScriptRunner
from agypool.store.transitions import LoadedJob
from agypool.store.write import Write

_IDLE = (State.QUEUED, State.WAITING)


class _Snapshot(NamedTuple):
    record: JobRecord
    parked: bool
    last_result_id: str
    lapsed: bool


class JobStore:
    def __init__(self, scripts: ScriptRunner, fleet: FleetStore) -> None:
        self._scripts = scripts
        self._redis = scripts.redis
        self._fleet = fleet

    def submit(self, record: JobRecord, task: Task, in_foreground: bool = False) -> LoadedJob | None:
        """Store a single job. If its key has already made one, that stays as it is, and is returned."""
        loaded, write = LoadedJob(record, task), Write()
        write.skip_if_applied(loaded.key)
        write.expect(loaded.key, rev=None)
        transitions.create(write, loaded)
        if in_foreground:
            write.step("renew_foreground", loaded.id)
        return None if self._scripts.commit_submit(write, loaded.id).applied else self.load(loaded.id)

    def id_of(self, id_or_key: str) -> str | None:
        return next(filter(self.exists, (id_or_key, new_job_id(id_or_key))), None)

    def id_of_row(self, key: str) -> str | None:
        """Give the latest job that has this key in a batch."""
        return self._redis.hget(keys.ROW_KEYS, digest(key)) or None

    def exists(self, job_id: str) -> bool:
        return is_job_id(job_id) and bool(self._redis.exists(keys.JOB + job_id))

    def load(self, job_id: str) -> LoadedJob:
        return _only(self.load_many([job_id]), job_id)

    def load_many(self, job_ids: Sequence[str]) -> list[LoadedJob]:
        """Give the jobs that exist, each with its task, ready for a guarded write."""
        return [LoadedJob.parse(*stored) for stored in self._scripts.run("load", *job_ids)]

    def get(self, job_id: str) -> Job:
        return _only(self.records([job_id]), job_id).job

    def records(self, job_ids: Sequence[str]) -> list[JobRecord]:
        """Give the jobs that exist, in order, each with its answer or with why it waits."""
        return self._with_wait_reasons(self._read(job_ids))

    def records_in_chunks(self, chunks: Iterable[Sequence[str]]) -> Iterator[list[JobRecord]]:
        """Do what `records` does for each chunk of ids, reading one chunk ahead."""
        return (self._with_wait_reasons(_snapshots(reply)) for reply in self._scripts.run_each("read", chunks))

    def wait(self, job_id: str, seconds: float) -> Job:
        """Give the job as soon as it has ended, or as it is after so many seconds."""
        record, _, last_result_id, _ = _only(self._read([job_id]), job_id)
        if record.job.state.ended:
            return record.job
        self._redis.xread({rq_side.results_key(job_id): last_result_id}, block=max(1, int(seconds * 1000)))
        return self.get(job_id)

    def last_turn(self, conversation_id: str) -> LoadedJob | None:
        """Give the latest job to run in a conversation, if the pool has run any."""
        job_id = self._redis.hget(keys.CONVERSATIONS, conversation_id)
        return next(iter(self.load_many([job_id])), None) if job_id else None

    def earlier_turn(self, follow: str | None, conversation_id: str | None) -> LoadedJob | None:
        """Give the job that a new job with this `follow` or `conversation` comes after."""
        return self.load(self.id_of(follow) or follow) if follow else self.last_turn(conversation_id or "")

    def in_use(self, conversation_key: str) -> bool:
        """Tell whether the job that began a conversation, or a later turn of it, has yet to end."""
        pipe = self._redis.pipeline().hget(keys.JOB + conversation_key, "state")
        state, has_later_turns = pipe.exists(keys.LOCK_QUEUE + conversation_key).execute()
        return bool(has_later_turns or (state and not State(state).ended))

    def cancel(self, job_ids: Sequence[str]) -> int:
        """Cancel the jobs, and count them. A running one is flagged, and ends when its worker has stopped it."""
        seconds, _ = self._redis.time()
        # With no worker left, nobody would adopt a lapsed lease and act on the flag.
        has_workers = self._redis.zcount(keys.WORKER_LEASES, seconds * 1000, "+inf")
        lapsed = () if has_workers else self._redis.zrangebyscore(keys.LEASES, 0, seconds * 1000)

        def cancelling(loaded: LoadedJob) -> Write | None:
            if loaded.record.job.state.ended:
                return None
            write = loaded.guarded()
            if loaded.token and loaded.id not in lapsed:
                write.hset(loaded.key, "stop", "cancel")
            else:
                transitions.change(write, loaded, loaded.record.without_worker().cancelled(now()))
            return write

        return self.update(job_ids, cancelling)

    def retry(self, job_ids: Sequence[str], retry: Retry) -> int:
        """Queue again the jobs that `retry` picks, and count them."""

        def retrying(loaded: LoadedJob) -> Write | None:
            if not (after := loaded.task and retry.apply(loaded.record, loaded.task)):
                return None
            write = loaded.guarded()
            if loaded.record.reuse not in (None, after.reuse):
                write.step("unset_if", keys.REUSE, loaded.record.reuse, loaded.id)
            after = after.replace(locks=list(dict.fromkeys([loaded.conversation_key, *after.locks])))
            # The model would take "carry on" to mean the later turn.
            if after.next_attempt.message and self._has_later_turn(loaded):
                after = after.with_next_attempt(message=None)
            # It is due at once, so that a worker starts to watch for the conversation's host.
            transitions.change(write, loaded, after, check_at=now() if after.queue.host else None)
            return write

        return self.update(job_ids, retrying)

    def update(self, job_ids: Sequence[str], write_for: Callable[[LoadedJob], Write | None]) -> int:
        """Read, decide and write, and do so again for each job that changed meanwhile. Gives the number written."""
        written = 0
        while job_ids:
            writes = {loaded.id: write for loaded in self.load_many(job_ids) if (write := write_for(loaded))}
            applied = self._scripts.commit_each(list(writes.values()))
            job_ids = [job_id for job_id, is_applied in zip(writes, applied, strict=True) if not is_applied]
            written += len(writes) - len(job_ids)
        return written

    def _has_later_turn(self, loaded: LoadedJob) -> bool:
        last = self.last_turn(loaded.record.next_attempt.conversation or "")
        return bool(last and last.id != loaded.id) or self.in_use(loaded.conversation_key)

    def _read(self, job_ids: Sequence[str]) -> list[_Snapshot]:
        return _snapshots(self._scripts.run("read", *job_ids)) if job_ids else []

    def _with_wait_reasons(self, found: list[_Snapshot]) -> list[JobRecord]:
        """Work out why each job waits. Doing so on reading lets a gate close without touching any job."""
        idle = [each for each in found if each.lapsed or each.record.job.state in _IDLE]
        if not idle:
            return [each.record for each in found]
        owners = read_owners(self._redis, list({each.record.job.batch or each.record.job.id for each in idle}))
        why, held = cache(partial(_waiting, self._fleet.read())), {}
        for record, parked, _, lapsed in idle:
            job = record.job
            if waiting := why(Work(record.queue, owners[job.batch or job.id], lapsed, parked, job.waiting)):
                held[job.id] = record.waiting(waiting)
        return [held.get(each.record.job.id, each.record) for each in found]


def _snapshots(reply: list[Any]) -> list[_Snapshot]:
    found = []
    for text, parked, result_id, return_value, lapsed in reply:
        record = JobRecord.model_validate_json(text)
        job = record.job
        # Nobody else has this job yet, so it is filled in place. A copy would take a fifth of an export.
        if job.state is State.SUCCEEDED and return_value:
            vars(job).update(rq_side.answer(return_value))
        elif job.state.ended:
            parts = (attempt.partial_response for attempt in reversed(job.attempts))
            vars(job).update(response=next(filter(None, parts), None))
        found.append(_Snapshot(record, bool(parked), result_id, bool(lapsed)))
    return found


def _waiting(fleet: Fleet, work: Work) -> Waiting | None:
    return found.waiting if (found := hold(fleet, work)) else None


def _only[Found](found: list[Found], job_id: str) -> Found:
    if not found:
        raise NotFound(f"There is no job {job_id!r}. It may have been forgotten, or belong to another pool.")
    return found[0]
