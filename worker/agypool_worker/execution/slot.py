"""A slot takes one lease through its attempt: it starts it, runs it and settles it."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import structlog

from agypool.model.base import now
from agypool.model.errors import AgypoolError, InvalidInput, PoolUnavailable
from agypool.model.fleet import AccountUpdate
from agypool.model.job import PATCH, JobError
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
from agypool_worker.execution.preflight import preflight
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
        """Record that the attempt has begun. Gives None if the lease has been settled instead."""
        if not (ready := self._get_ready()):
            return None
        record, task, attempt = ready
        running = record_attempt.begin(record, self._context.me, attempt.version, now())
        try:
            retry_through_outage(self._context.leases.prepare_write(self._lease, running))
        except Cancelled:
            self._settle(record)
            return None
        log.debug("attempt_started", job_id=record.job.id, attempt=len(running.job.attempts), model=record.job.model)
        return task, attempt

    def _get_ready(self) -> tuple[JobRecord, Task, AttemptRunner] | None:
        """Prepare the attempt, or else settle the lease without a launch and give None."""
        record, task = self._lease.loaded.record, self._lease.loaded.task
        try:
            record = preflight(self._context, self._lease.loaded)
            is_here = record.queue.host in (None, self._context.me.host)
            must_stop = self._run.stop or record.ended_early(self._lease.loaded.cancel, now())
            if task and record.job.state is State.QUEUED and is_here and not must_stop:
                return record, task, AttemptRunner(self._context, self._run, record, packs.task_to_run(record, task))
        except InvalidInput as error:
            code = error.code if error.code in Outcome.__members__ else Outcome.INVALID_REQUEST
            record = record.failed(JobError(code=code, message=error.message), now())
        except (AgypoolError, OSError) as error:
            log.warning("cannot_start", job_id=record.job.id, error=str(error))
            at = self._context.policy_context(self._lease)
            record = policy.back_off(record, policy.backoff_seconds(record, at), str(error), at.now)
        self._settle(record)
        if task and record.job.state.ended:
            self._remove_workspace(task.conversation_key or record.job.id)
        return None

    def _note(self, progress: Progress) -> None:
        """Try once to store the progress. The pipes are not read meanwhile, and the last write repeats all of it."""
        lease = self._lease
        if (progress == self._noted and not lease.events) or not self._context.heartbeat.in_contact:
            return
        lease.streams |= bool(lease.events)
        record = lease.loaded.record
        after = record_attempt.note(record, progress, self._context.me.host)
        opens_gate = lease.is_trial_job and progress.reached_model and not self._noted.reached_model
        with suppress(StoreError, Cancelled, LeaseLost):
            if after != record or opens_gate or lease.events:
                self._context.leases.prepare_write(self._lease, after, AccountUpdate(reached_model=opens_gate))()
            self._noted = progress

    def _conclude(self, task: Task, attempt: AttemptRunner, verdict: Verdict) -> None:
        context, lease = self._context, self._lease
        record = record_attempt.note(lease.loaded.record, verdict.progress, context.me.host)
        # After every attempt, since a job can also end while it waits for its next.
        # A turn that only reads still reports the patch of the turns before it.
        has_patch = task.checkout and any(file.name == PATCH for file in record.inherited)
        keeps_outputs = (task.may_write or has_patch) and not task.dir
        try:
            record = record.with_job(**self._collect(attempt)) if keeps_outputs else record
        except InvalidInput as error:
            verdict = replace(verdict, outcome=Outcome.CRASH, message=f"Its changes could not be kept: {error.message}")
        closed = record_attempt.close(record, verdict, now())
        if keeps_outputs:
            self._save_outputs(record)
        if verdict.outcome is not Outcome.SUCCESS:
            log.info("attempt_ended", job_id=closed.job.id, attempt=len(closed.job.attempts), outcome=verdict.outcome)

        def decide() -> JobRecord:
            after = policy.decide(closed, task, verdict, context.policy_context(lease, bool(self._run.stop)))
            # Before the write, since the conversation's next turn may then rebuild it at once.
            has_lease = not context.heartbeat.lapsed and self._run.stop not in ("lapsed", "lost")
            if after.job.state.ended and has_lease:
                workspace.remove(attempt.workspace.path)
            return after

        settle(context, lease, decide, policy.account_update(verdict, context.policy_context(lease)))

    def _save_outputs(self, running: JobRecord) -> None:
        """Store the outputs in the record, so that the workspace can be rebuilt if this worker dies now."""
        while True:
            with suppress(Cancelled):
                retry_through_outage(self._context.leases.prepare_write(self._lease, running))
                return

    def _collect(self, attempt: AttemptRunner) -> dict[str, Any]:
        """Store the job's outputs. Like a result, they are held for as long as that takes."""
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

    def _remove_workspace(self, name: str) -> None:
        with suppress(StoreError):
            if not self._context.store.jobs.in_use(name):
                workspace.remove(self._context.workspaces / name)
