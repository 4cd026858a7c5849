"""A worker's side of the store: claiming, renewing, settling and adopting."""

import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from redis import OutOfMemoryError
from redis.client import PubSub

from agypool.model.event import Event
from agypool.model.fleet import AccountUpdate, WorkerInfo
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.store import events, keys, rq_side, transitions
from agypool.store.connection import StoreError
from agypool.store.gates import SignInGates
from agypool.store.jobs import JobStore
from agypool.store.scripts import ScriptRunner, pairs
from agypool.store.transitions import LoadedJob
from agypool.store.write import Write, urgent_write

_FULL_FOR_MS = 2000


class LeaseLost(Exception):
    """Another worker has adopted the job."""


class Cancelled(Exception):
    """The job was cancelled after the write was decided; decide again."""


@dataclass
class Lease:
    loaded: LoadedJob
    claimed_at: int = 0
    quota_closures: int = 0
    """How often in a row the quota gate has closed, if this is its trial job."""
    sign_in_closures: int = 0
    successes: int = 0
    """How many jobs this job's model has finished, fleet-wide."""
    tokens: int = 0
    """The tokens that the attempt has used so far, for its batch's budget."""
    events: list[Event] = field(default_factory=list)
    """Live events that go out with the next write."""
    streams: bool = False
    """This is set once the attempt has lasted long enough for its events to be worth keeping."""

    @property
    def is_trial_job(self) -> bool:
        return bool(self.quota_closures or self.sign_in_closures)


@dataclass(frozen=True)
class Renewal:
    stops: list[str]
    """For each lease: lost, cancel, pause, or nothing."""
    due: bool
    lapsed: bool
    """Some lease of the fleet has lapsed."""
    unbroken: bool
    """By Redis's clock, this renewal came soon after the last one."""


class LeaseStore:
    def __init__(self, scripts: ScriptRunner, jobs: JobStore, worker: WorkerInfo, seconds: float) -> None:
        self._scripts = scripts
        self._jobs = jobs
        self._worker = worker
        self._ms = int(seconds * 1000)
        self._rq_worker = rq_side.RqWorker(scripts.redis, worker.name)
        self._wakes: PubSub | None = None
        self._announcing = threading.Lock()
        self.gates = SignInGates(scripts, worker.sign_in)

    def claim(self, wanted: int) -> tuple[list[Lease], float | None]:
        """Lease up to so many jobs. Also gives the seconds until a gate or the pace may allow another."""
        me = self._worker
        try:
            reply = self._scripts.run("claim", secrets.token_hex(8), me.host, me.sign_in, wanted, self._ms)
        except OutOfMemoryError:
            self._report_full()
            raise
        leases = []
        for stored, quota_closures, sign_in_closures in reply[1]:
            loaded = LoadedJob.parse(*stored)
            successes = int(pairs(reply[3]).get(loaded.record.job.model, 0))
            leases.append(Lease(loaded, reply[2], quota_closures, sign_in_closures, successes))
        return leases, reply[0] / 1000 if reply[0] >= 0 else None

    def await_work(self, seconds: float) -> None:
        """Block until a claim may succeed, or for so many seconds."""
        wakes, self._wakes = self._wakes, None
        if wakes is None:
            wakes = self._scripts.redis.pubsub()
            wakes.subscribe(keys.WAKE)
        try:
            while wakes.get_message(timeout=seconds):
                seconds = 0
        except BaseException:
            wakes.close()
            raise
        self._wakes = wakes

    def prepare_write(
        self, lease: Lease, after: JobRecord, update: AccountUpdate | None = None, check_at: datetime | None = None
    ) -> Callable[[], None]:
        """Make one fenced write, to be called until Redis takes it. A record that is not running frees the lease."""
        loaded = lease.loaded
        write = loaded.guarded()
        transitions.change(write, loaded, after, check_at)
        conversation = after.job.conversation_id
        if conversation and conversation != loaded.record.job.conversation_id:
            write.hset(keys.CONVERSATIONS, conversation, loaded.id)
        sent = len(lease.events)
        if lease.streams:
            events.add(write, loaded.id, lease.events, running=after.job.state is State.RUNNING)
        if update:
            self.gates.update(write, update, after.queue.group, loaded.id, lease.claimed_at)
        self._rq_worker.count_ending(write, after.job.state)

        def commit() -> None:
            result = self._scripts.commit(write)
            if result.refused_by == "stop":
                loaded.cancel = not loaded.cancel
                raise Cancelled
            if not result.applied:
                raise LeaseLost
            loaded.record, loaded.rev = after, write.rev
            del lease.events[:sent]

        return commit

    def renew(self, leases: Sequence[Lease], contact: float) -> Renewal:
        """Renew the leases. `contact` is how long this worker has reached Redis without a break."""
        held: list[object] = []
        for lease in leases:
            held += (lease.loaded.id, lease.loaded.token, lease.loaded.record.job.batch or "", lease.tokens)
        me = self._worker
        reply = self._scripts.run("renew", me.name, me.model_dump_json(), me.host, self._ms, int(contact * 1000), *held)
        return Renewal(reply[0], *map(bool, reply[1:]))

    def announce(self, **changes: Any) -> None:
        """Change what the fleet knows of this worker."""
        with self._announcing:
            before, self._worker = self._worker, self._worker.replace(**changes)
            if self._worker == before:
                return
            with suppress(StoreError):  # the next renewal writes it
                self._scripts.redis.hset(keys.WORKERS, self._worker.name, self._worker.model_dump_json())

    def show(self, busy: bool) -> None:
        """Keep the worker in `rq info`."""
        write = urgent_write()
        self._rq_worker.show(write, busy, ttl=self._ms // 1000 + 5)
        self._scripts.commit(write, replicate=False)

    def adopt(self) -> list[Lease]:
        token = secrets.token_hex(8)
        job_ids = self._scripts.run("adopt", token, self._ms)
        return [Lease(loaded) for loaded in self._jobs.load_many(job_ids) if loaded.token == token]

    def process_due(self, decide: Callable[[LoadedJob], tuple[JobRecord, datetime | None]]) -> int:
        """Give each due job the record that `decide` returns for it, and check it again when that says."""
        now_s, micros = self._scripts.redis.time()
        job_ids = self._scripts.redis.zrangebyscore(keys.DUE, 0, now_s * 1000 + micros // 1000, 0, 200)

        def writing(loaded: LoadedJob) -> Write:
            write = loaded.guarded()
            # A lease's holder sees to the job itself.
            if loaded.token or loaded.record.job.state.ended:
                write.zrem(keys.DUE, loaded.id)
                return write
            after, check_at = decide(loaded)
            if after is loaded.record:
                transitions.schedule_check(write, after, check_at)
            else:
                transitions.change(write, loaded, after, check_at)
            return write

        if self._jobs.update(job_ids, writing) < len(job_ids):
            self._scripts.redis.zrem(keys.DUE, *(job_id for job_id in job_ids if not self._jobs.exists(job_id)))
        return len(job_ids)

    def requeue_stolen(self) -> int:
        """Queue again the jobs that a stock `rq worker` took from their queues, and could only fail."""
        taken = rq_side.failed_by_others(self._scripts.redis)

        def writing(loaded: LoadedJob) -> Write:
            write = loaded.guarded()
            if loaded.record.job.state is State.QUEUED and not loaded.token:
                transitions.change(write, loaded, loaded.record)
            write.zrem(taken[loaded.id], loaded.id)
            return write

        return self._jobs.update(list(taken), writing)

    def leave(self) -> None:
        name = self._worker.name
        self._scripts.redis.pipeline().zrem(keys.WORKER_LEASES, name).hdel(keys.WORKERS, name).execute()
        self._rq_worker.register_death()  # type: ignore[no-untyped-call]

    def _report_full(self) -> None:
        write = urgent_write()
        write.set(keys.FULL, "", px=_FULL_FOR_MS)
        self._scripts.commit(write, replicate=False)
