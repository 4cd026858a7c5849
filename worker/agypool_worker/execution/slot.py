"""What a slot does with one lease: start, run, settle."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import structlog

from agypool.model.base import now
from agypool.model.engine import cli_option
from agypool.model.errors import AgypoolError, InvalidInput, PoolUnavailable
from agypool.model.fleet import AccountUpdate
from agypool.model.job import JobError
from agypool.model.outcome import Outcome, State
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.store.connection import StoreError
from agypool.store.leases import Cancelled, LeaseLost
from agypool_worker.context import Context, retry_through_outage
from agypool_worker.decisions import packs, policy, record_attempt
from agypool_worker.decisions.verdict import Progress, Verdict
from agypool_worker.execution import workspace
from agypool_worker.execution.attempt import AttemptRunner
from agypool_worker.execution.settle import settle
from agypool_worker.services.heartbeat import Run

log = structlog.get_logger()


class Slot:
    def __init__(self, context: Context, run: Run) -> None:
        self._context = context
        self._run = run
        self._lease = run.lease
        self._noted = Progress()

    def work(self) -> None:
        try:
            self._work()
        except LeaseLost:
            log.warning("lease_lost", job_id=self._lease.loaded.id)

    def _work(self) -> None:
        if not (begun := self._begin()):
            return
        task, attempt = begun
        try:
            verdict = attempt.run(self._note)
        except Exception as error:  # a fault of ours costs one attempt, not the slot
            log.exception("attempt_broke", job_id=self._lease.loaded.id)
            verdict = Verdict(Outcome.CRASH, f"agypool could not follow the run: {type(error).__name__}.")
        with self._context.settle_lock.hold():
            self._conclude(task, attempt, verdict)

    def _begin(self) -> tuple[Task, AttemptRunner] | None:
        """Record that the attempt has begun. None if the lease has been settled instead."""
        if not (ready := self._get_ready()):
            return None
        record, task, attempt = ready
        running = record_attempt.begin(record, self._context.me, attempt.version, now())
        try:
            retry_through_outage(self._context.leases.step(self._lease, running))
        except Cancelled:
            self._settle(record)
            return None
        log.debug("attempt_started", job_id=record.job.id, attempt=len(running.job.attempts), model=record.job.model)
        return task, attempt

    def _get_ready(self) -> tuple[JobRecord, Task, AttemptRunner] | None:
        """None if the lease has been settled without a launch."""
        record, task = self._lease.loaded.record, self._lease.loaded.task
        try:
            if not task:
                raise InvalidInput("What RQ holds for this job is not an agypool task. It was set aside, not run.")
            if task.continues and not record.host:
                record = retry_through_outage(lambda: self._find_conversation(task))
            if record.reuse and (
                duplicate := retry_through_outage(lambda: self._context.store.jobs.claim_reuse_key(record))
            ):
                record = policy.as_duplicate(record, duplicate, now())
                self._settle(record)
                return None
            if (pack_member := task.pack_member) and not (task.pack or record.job.attempts):
                leader = retry_through_outage(lambda: self._context.store.jobs.load_many([pack_member.leader]))
                record = packs.from_leader(record, task, leader[0].record if leader else None, now())
            elsewhere = record.queue.host not in (None, self._context.me.host)
            if record.job.state is State.QUEUED and not elsewhere:
                record = self._for_this_engine(record, task)
            if record.job.state is State.QUEUED and not (
                elsewhere or self._run.stop or record.ended_early(self._lease.loaded.cancel, now())
            ):
                return record, task, AttemptRunner(self._context, self._run, record, packs.asked(record, task))
        except InvalidInput as error:
            code = error.code if error.code in Outcome.__members__ else Outcome.INVALID_REQUEST
            record = record.failed(JobError(code=code, message=error.message), now())
        except (AgypoolError, OSError) as error:
            log.warning("cannot_start", job_id=record.job.id, error=str(error))
            at = self._context.policy_context(self._lease)
            record = policy.back_off(record, policy.backoff_seconds(record, at), str(error), at.now)
        self._settle(record)
        if task and record.job.state.ended:
            self._sweep(task.conversation_key or record.job.id)
        return None

    def _for_this_engine(self, record: JobRecord, task: Task) -> JobRecord:
        """Hand back a job that only another engine can run, if a worker with that engine can take it."""
        me = self._context.me
        needed = record.engine if record.next_attempt.conversation else "cli" if cli_option(task) else me.engine
        if needed == me.engine:
            return record
        workers = retry_through_outage(self._context.store.fleet.read).workers
        if any(it.engine == needed and record.queue.host in (None, it.host) for it in workers):
            return policy.for_other_engine(record, needed, now())
        if task.continues:
            raise InvalidInput(
                f"Conversation {record.next_attempt.conversation} is held by the {needed} engine, and this host runs "
                f"the {me.engine} engine. Start a worker with AGYPOOL_ENGINE={needed}, and retry the job.",
                Outcome.CONVERSATION_LOST,
            )
        return record.started_again(task.host)

    def _find_conversation(self, task: Task) -> JobRecord:
        jobs, record = self._context.store.jobs, self._lease.loaded.record
        conversation = task.conversation
        if task.follow:
            earlier = next((loaded.record.job for loaded in jobs.load_many([task.follow])), None)
            conversation = earlier.conversation_id if earlier and earlier.state != "cancelled" else None
        if not conversation:
            raise InvalidInput(f"Job {task.follow} was cancelled or left no conversation.", Outcome.CONVERSATION_LOST)
        last = jobs.last_turn(conversation)
        host = (last and last.record.host) or task.host or self._context.me.host
        files = workspace.contents(last.record, last.task) if last and last.task else []
        # A conversation that the pool did not begin is agy's.
        return record_attempt.take_over(record, conversation, host, last.record.engine if last else "cli", files)

    def _note(self, progress: Progress) -> None:
        """One try only: the pipes are not read meanwhile, and the settling write says all this again."""
        lease = self._lease
        if (progress == self._noted and not lease.events) or not self._context.heartbeat.in_contact:
            return
        lease.streams |= bool(lease.events)
        record = lease.loaded.record
        after = record_attempt.note(record, progress, self._context.me.host)
        opens_gate = lease.is_trial_job and progress.reached_model and not self._noted.reached_model
        with suppress(StoreError, Cancelled, LeaseLost):
            if after != record or opens_gate or lease.events:
                self._context.leases.step(self._lease, after, AccountUpdate(reached_model=opens_gate))()
            self._noted = progress

    def _conclude(self, task: Task, attempt: AttemptRunner, verdict: Verdict) -> None:
        context, lease = self._context, self._lease
        record = record_attempt.note(lease.loaded.record, verdict.progress, context.me.host)
        # After every attempt, since a job can also end while it waits for its next.
        keeps_outputs = task.may_write and not task.dir
        try:
            record = record.with_job(**self._collect(attempt)) if keeps_outputs else record
        except InvalidInput as error:
            verdict = replace(verdict, outcome=Outcome.CRASH, message=f"Its changes could not be kept: {error.message}")
        closed = record_attempt.close(record, verdict, now())
        if keeps_outputs:
            self._record(record)
        if verdict.outcome is not Outcome.SUCCESS:
            log.info("attempt_ended", job_id=closed.job.id, attempt=len(closed.job.attempts), outcome=verdict.outcome)

        def decide() -> JobRecord:
            after = policy.decide(closed, task, verdict, context.policy_context(lease, bool(self._run.stop)))
            # Before the write, since the conversation's next turn may then rebuild it at once.
            sure = not context.heartbeat.lapsed and self._run.stop not in ("lapsed", "lost")
            if after.job.state.ended and sure:
                workspace.remove(attempt.workspace.path)
            return after

        settle(context, lease, decide, policy.report(verdict, context.policy_context(lease)))

    def _record(self, running: JobRecord) -> None:
        """With its outputs in the record, the workspace can be rebuilt if this worker dies before it settles."""
        while True:
            with suppress(Cancelled):
                retry_through_outage(self._context.leases.step(self._lease, running))
                return

    def _collect(self, attempt: AttemptRunner) -> dict[str, Any]:
        """Like a result, outputs are held until they can be stored."""
        while self._run.stop != "lost":
            try:
                return attempt.workspace.collect()
            except (PermissionError, FileNotFoundError, IsADirectoryError) as error:  # the job's own doing
                raise InvalidInput(str(error)) from None
            except (PoolUnavailable, StoreError, OSError) as error:
                log.warning("outputs_not_stored", job_id=self._lease.loaded.id, error=str(error))
                if self._lease.loaded.record.ended_early(self._lease.loaded.cancel, now()):
                    raise InvalidInput(str(error)) from None
                time.sleep(2)
        raise LeaseLost

    def _settle(self, record: JobRecord) -> None:
        settle(self._context, self._lease, lambda: record)

    def _sweep(self, name: str) -> None:
        with suppress(StoreError):
            if not self._context.store.jobs.in_use(name):
                workspace.remove(self._context.workspaces / name)
