"""Gives up a lease, with the job's next state."""

from collections.abc import Callable
from contextlib import suppress

import structlog

from agypool.model.base import now
from agypool.model.fleet import Report
from agypool.model.record import Record
from agypool.store.leases import Cancelled, Lease
from agypool_worker.context import Context, patiently

log = structlog.get_logger()


def settle(context: Context, lease: Lease, decide: Callable[[], Record], report: Report | None = None) -> None:
    """Give up the lease with what `decide` returns, deciding again if a cancel comes in between."""
    while True:
        after = decide()
        if not after.job.state.ended:
            after = after.halted(lease.entry.cancel, now()) or after
        with suppress(Cancelled):
            patiently(context.leases.step(lease, after, report, context.look_at(after, lease.entry.task)))
            break
    job = after.job
    log.info(f"job_{job.state}", job_id=job.id, attempts=len(job.attempts), code=job.error and job.error.code)
