"""Work that any worker does for the fleet: adopting lapsed leases, waking due jobs, sweeping folders."""

import time
from contextlib import suppress
from datetime import datetime

import structlog

from agypool.model.base import now
from agypool.model.history import SAMPLE_EVERY
from agypool.model.outcome import Outcome, State
from agypool.model.record import JobRecord
from agypool.store.deletion import Eraser
from agypool.store.leases import Lease, LeaseLost
from agypool.store.transitions import LoadedJob
from agypool_worker.clock import elapsed
from agypool_worker.context import Context
from agypool_worker.decisions import policy, record_attempt
from agypool_worker.decisions.verdict import Verdict
from agypool_worker.execution import workspace
from agypool_worker.execution.settle import settle
from agypool_worker.guard import end_tagged, run_tag

log = structlog.get_logger()

_SWEEP_EVERY, _PRUNE_EVERY = 30.0, 3600.0


class Chores:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._sweep_at = self._sample_at = 0.0

    def do(self) -> None:
        context = self._context
        called = context.heartbeat.chores.wait(1)
        context.heartbeat.chores.clear()
        if called and context.heartbeat.may_adopt:
            self._adopt()
        if called and context.leases.process_due(self._when_due) > 100:
            context.heartbeat.chores.set()
        if elapsed() > self._sample_at:
            every = SAMPLE_EVERY * context.settings.time_scale
            self._sample_at = elapsed() + every / 2
            if context.store.fleet.try_lock("history", context.me.name):
                context.store.history.sample()
                context.store.fleet.unlock("history", after=every * 0.9)
        if elapsed() > self._sweep_at:
            self.sweep()
            if taken := context.leases.requeue_stolen():
                log.warning("jobs_taken_back", jobs=taken, cause="A stock `rq worker` listens on agypool's queues.")

    def sweep(self) -> None:
        """Remove what crashed workers, and jobs that ended between attempts, left on this host."""
        context = self._context
        self._sweep_at = elapsed() + _SWEEP_EVERY * context.settings.time_scale
        for folder in context.workspaces.iterdir():
            if not context.store.jobs.in_use(folder.name):
                workspace.remove(folder)
        eraser = Eraser(context.store, context.settings)
        retention = context.settings.retention
        if retention is not None and context.store.fleet.try_lock("prune", context.me.name):
            eraser.prune(now() - retention)
            context.store.fleet.unlock("prune", after=min(retention.total_seconds(), _PRUNE_EVERY))
        eraser.erase_conversations()
        if context.heartbeat.contact >= context.settings.lease.total_seconds():
            alive = {worker.name for worker in context.store.fleet.read().workers}
            for folder in context.private.parent.iterdir():
                with suppress(FileNotFoundError):
                    if folder.name not in alive and time.time() - folder.stat().st_mtime > _SWEEP_EVERY:
                        workspace.remove(folder)

    def _adopt(self) -> None:
        leases = self._context.leases.adopt()
        running = [lease.loaded.record.job for lease in leases if lease.loaded.record.job.state is State.RUNNING]
        # In case the worker's guard died with it, on this host.
        if running:
            end_tagged(run_tag(job.attempts[-1].worker, job.id, len(job.attempts)) for job in running)
        for lease in leases:
            log.warning("lease_adopted", job_id=lease.loaded.id)
            with suppress(LeaseLost):
                settle(self._context, lease, lambda lease=lease: self._after_loss(lease))  # type: ignore[misc]
        self._sweep_at = 0

    def _after_loss(self, lease: Lease) -> JobRecord:
        record, task = lease.loaded.record, lease.loaded.task
        if record.job.state is not State.RUNNING:
            return record
        verdict = Verdict(Outcome.WORKER_LOST, "The worker died, or lost Redis, while it ran this job.")
        closed = record_attempt.close(record, verdict, now())
        return policy.decide(closed, task, verdict, self._context.policy_context(lease)) if task else closed.queued()

    def _when_due(self, loaded: LoadedJob) -> tuple[JobRecord, datetime | None]:
        context, host = self._context, loaded.record.queue.host
        # After an outage, the other hosts get time to show themselves.
        settled = context.heartbeat.contact >= context.settings.lease.total_seconds()
        patience = context.settings.host_patience.total_seconds()
        gone = bool(host and settled and context.store.fleet.host_away_for(host) > max(patience, 2))
        after = policy.when_due(loaded.record, loaded.task, loaded.cancel, gone, now())
        return after, context.check_at(after, loaded.task)
