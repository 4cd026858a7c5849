"""Acts on the jobs whose time has come: a back-off has ended, a deadline has passed, or a host may be gone."""

from datetime import datetime

from agypool.model.base import now
from agypool.model.record import JobRecord
from agypool.store.transitions import LoadedJob
from agypool_worker.context import Context
from agypool_worker.decisions import policy


def process_due(context: Context) -> None:
    def decide(loaded: LoadedJob) -> tuple[JobRecord, datetime | None]:
        host, patience = loaded.record.queue.host, max(context.settings.host_patience.total_seconds(), 2)
        gone = host and context.heartbeat.knows_the_fleet and context.store.fleet.seconds_since_seen(host) > patience
        after = policy.when_due(loaded.record, loaded.task, loaded.cancel, bool(gone), now())
        return after, context.check_at(after, loaded.task)

    if context.leases.process_due(decide) > 100:
        context.heartbeat.jobs_are_due.set()
