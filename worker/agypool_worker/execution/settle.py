"""Gives up a lease, with the job's next state."""

from collections.abc import Callable
from contextlib import suppress

import structlog

from agypool.model.base import now
from agypool.model.fleet import AccountUpdate
from agypool.model.record import JobRecord
from agypool.store.leases import Cancelled, Lease
from agypool_worker.context import Context, retry_through_outage

log = structlog.get_logger()


def settle(
    context: Context, lease: Lease, decide: Callable[[], JobRecord], update: AccountUpdate | None = None
) -> None:
    """Give up the lease with what `decide` returns, deciding again if a cancel comes in between."""
    while True:
        after = decide()
        if not after.job.state.ended:
            after = after.ended_early(lease.loaded.cancel, now()) or after
        with suppress(Cancelled):
            retry_through_outage(
                context.leases.prepare_write(lease, after, update, context.check_at(after, lease.loaded.task))
            )
            break
    job = after.job
    log.info(f"job_{job.state}", job_id=job.id, attempts=len(job.attempts), code=job.error and job.error.code)
