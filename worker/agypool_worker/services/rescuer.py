"""Takes over the jobs of dead workers, and those that a stock `rq worker` took."""

from contextlib import suppress
from functools import partial

import structlog

from agypool.model.base import now
from agypool.model.outcome import Outcome, State
from agypool.model.record import JobRecord
from agypool.store.leases import Lease, LeaseLost
from agypool_worker.context import Context
from agypool_worker.decisions import policy, record_attempt
from agypool_worker.decisions.verdict import Verdict
from agypool_worker.execution.settle import settle
from agypool_worker.guard import end_tagged, run_tag

log = structlog.get_logger()
RESCUE_EVERY = 30.0


def rescue(context: Context) -> None:
    leases = context.leases.adopt() if context.heartbeat.may_adopt else []
    running = [lease.loaded.record.job for lease in leases if lease.loaded.record.job.state is State.RUNNING]
    if running:  # the dead worker's guard may have died with it, on this host
        end_tagged(run_tag(job.attempts[-1].worker, job.id, len(job.attempts)) for job in running)
    for lease in leases:
        log.warning("lease_adopted", job_id=lease.loaded.id)
        with suppress(LeaseLost):
            settle(context, lease, partial(_after_loss, context, lease))
    if taken := context.leases.requeue_stolen():
        log.warning("jobs_taken_back", jobs=taken, cause="A stock `rq worker` listens on agypool's queues.")


def _after_loss(context: Context, lease: Lease) -> JobRecord:
    record, task = lease.loaded.record, lease.loaded.task
    if record.job.state is not State.RUNNING:
        return record
    verdict = Verdict(Outcome.WORKER_LOST, "The worker died, or lost Redis, while it ran this job.")
    closed = record_attempt.close(record, verdict, now())
    return policy.decide(closed, task, verdict, context.policy_context(lease)) if task else closed.queued()
