"""Submitting, reading and cancelling jobs."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeVar

from agypool.model.base import now
from agypool.model.batch import pause_notice
from agypool.model.errors import Conflict, NotFound
from agypool.model.fleet import PACE
from agypool.model.job import Job, Waiting
from agypool.model.outcome import State
from agypool.model.record import Record, id_for_key
from agypool.model.task import Task
from agypool.model.tier import Choice
from agypool.store import keys, rq_side, transitions
from agypool.store.fleet import FleetStore
from agypool.store.scripts import ATTENDANCE, Link, pairs
from agypool.store.transitions import Entry
from agypool.store.write import Write

_Found = TypeVar("_Found")
_PAGE = 500
_TURN = Waiting(reason="turn", message="Another job has this job's conversation or folder.")


class JobStore:
    def __init__(self, link: Link, fleet: FleetStore) -> None:
        self._link = link
        self._redis = link.redis
        self._fleet = fleet

    def submit(self, record: Record, task: Task, attended: bool = False) -> bool:
        """False if the job's key had already made it."""
        entry, write = Entry(record, task), Write()
        write.step("once", entry.key, write.rev)
        write.expect(entry.key, rev=None)
        transitions.create(write, entry)
        if attended:
            write.step("attend", entry.id, int(ATTENDANCE * 1000))
        if not self._link.commit(write):
            return True
        if self.entry(entry.id).record.fingerprint != record.fingerprint:
            raise Conflict(f"The key {record.job.key!r} belongs to another job, {entry.id}. Choose a new key.")
        return False

    def id_of(self, id_or_key: str) -> str | None:
        return next(filter(self.exists, (id_or_key, id_for_key(id_or_key))), None)

    def exists(self, job_id: str) -> bool:
        return bool(re.fullmatch(r"j-[\w-]+", job_id, re.ASCII) and self._redis.exists(keys.JOB + job_id))

    def entry(self, job_id: str) -> Entry:
        return _only(self.entries([job_id]), job_id)

    def entries(self, job_ids: Sequence[str]) -> list[Entry]:
        return [Entry.read(*stored) for stored in self._link.run("entries", *job_ids)]

    def get(self, job_id: str) -> Job:
        return _only(self.records([job_id]), job_id).job

    def records(self, job_ids: Sequence[str]) -> list[Record]:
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

    def last_turn(self, conversation_id: str) -> Entry | None:
        """The latest job to run in a conversation, if the pool has run any."""
        job_id = self._redis.hget(keys.CONVERSATIONS, conversation_id)
        return next(iter(self.entries([job_id.decode()])), None) if job_id else None

    def earlier_turn(self, follow: str | None, conversation_id: str | None) -> Entry | None:
        """The job that a new one with either of these comes after."""
        return self.entry(self.id_of(follow) or follow) if follow else self.last_turn(conversation_id or "")

    def in_use(self, name: str) -> bool:
        """Whether the job of this name, or a later turn of its conversation, has yet to end."""
        state, line = self._redis.pipeline().hget(keys.JOB + name, "state").exists(keys.LINE + name).execute()
        return bool(line or (state and not State(state.decode()).ended))

    def cancel(self, job_ids: Sequence[str]) -> int:
        """A running job is flagged, and ends when its worker has stopped agy."""

        def cancelling(entry: Entry) -> Write | None:
            if entry.record.job.state.ended:
                return None
            write = entry.guarded()
            if entry.token:
                write.hset(entry.key, "stop", "cancel")
            else:
                transitions.change(write, entry, entry.record.cancelled(now()))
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

        def retrying(entry: Entry) -> Write | None:
            error = entry.record.job.error
            if not (error and entry.task and error.code in codes):
                return None
            shortens = only_longer and (timeout or 0) < entry.record.turn.timeout
            write, after = entry.guarded(), entry.record.retried(entry.task, choice, None if shortens else timeout)
            after = after.but(lines=list(dict.fromkeys([entry.thread, *after.lines])))
            if after.turn.message and self._has_later_turn(entry):  # "carry on" would be taken to mean that turn
                after = after.but(turn=after.turn.but(message=None))
            # Due at once, so that a worker starts to watch for the conversation's host.
            transitions.change(write, entry, after, look_at=now() if after.lane.host else None)
            return write

        return self.update(job_ids, retrying)

    def _has_later_turn(self, entry: Entry) -> bool:
        last = self.last_turn(entry.record.turn.conversation or "")
        return bool(last and last.id != entry.id) or self.in_use(entry.thread)

    def answered(self, reuse_keys: Sequence[str]) -> dict[str, Job]:
        """For each key that has one, the job that has or is getting its answer."""
        job_ids = (
            [job_id.decode() for job_id in self._redis.hmget(keys.REUSE, reuse_keys) if job_id] if reuse_keys else []
        )
        return {record.reuse: record.job for record in self.records(job_ids) if record.reuse}

    def take_or_find(self, record: Record) -> Job | None:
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
            if not self._link.commit(write):
                return None

    def update(self, job_ids: Sequence[str], write_for: Callable[[Entry], Write | None]) -> int:
        """Read, decide and write, again for each job that changed meanwhile. Gives the number written."""
        written = 0
        while job_ids:
            writes = {entry.id: write for entry in self.entries(job_ids) if (write := write_for(entry))}
            refusals = self._link.commit_all(list(writes.values())) if writes else []
            job_ids = [job_id for job_id, refusal in zip(writes, refusals, strict=True) if refusal]
            written += len(writes) - len(job_ids)
        return written

    def _read(self, job_ids: Sequence[str]) -> list[tuple[Record, bool, bytes]]:
        """Each record, whether it is parked, and how far its result stream goes."""
        found = []
        for text, parked, result in self._link.run("read", *job_ids) if job_ids else ():
            record = Record.model_validate_json(text)
            job = record.job
            if job.state is State.SUCCEEDED and result:
                record = record.with_job(**rq_side.answer(pairs(result[1])))
            elif job.state.ended:
                partial = (attempt.partial_response for attempt in reversed(job.attempts))
                record = record.with_job(response=next(filter(None, partial), None))
            found.append((record, bool(parked), result[0] if result else b"0"))
        return found

    def _explained(self, found: list[tuple[Record, bool, bytes]]) -> list[Record]:
        """Why a job waits is worked out on reading, so that closing a gate need not touch any job."""
        idle = (State.QUEUED, State.WAITING)
        lanes = {record.lane for record, _, _ in found if record.job.state in idle}
        fleet = self._fleet.read() if lanes else None
        holds = {lane: self._batch_pause(lane.batch) or (fleet and fleet.holds(lane)) for lane in lanes}
        records = []
        for record, parked, _ in found:
            why = record.job.state in idle and (holds[record.lane] or (parked and _TURN))
            # The pace is the least of reasons: a job that backs off keeps its own.
            keeps_own = why and why.reason == PACE and record.job.waiting
            records.append(record.waiting(why) if why and not keeps_own else record)
        return records

    def _batch_pause(self, batch_id: str | None) -> Waiting | None:
        reason = batch_id and self._redis.hget(keys.BATCH + batch_id, "paused")
        return pause_notice(batch_id, reason.decode()) if batch_id and reason else None


def _only(found: list[_Found], job_id: str) -> _Found:
    if not found:
        raise NotFound(f"There is no job {job_id!r}. It may have been forgotten, or belong to another pool.")
    return found[0]
