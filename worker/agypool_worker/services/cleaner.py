"""Deletes what is no longer needed: leftover folders on this host, and data that is past its retention."""

import time
from contextlib import suppress

from agypool.model.base import now
from agypool.store.deletion import Eraser
from agypool.system.scratch import remove_abandoned_scratch
from agypool_worker.context import Context
from agypool_worker.execution import workspace

CLEAN_EVERY = 30.0
DISCARD_EVERY = 2.0
_PRUNE_EVERY = 3600.0


def clean(context: Context) -> None:
    store, retention = context.store, context.settings.retention
    for folder in context.workspaces.iterdir():
        if not store.jobs.in_use(folder.name):
            workspace.remove(folder)
    eraser = Eraser(store, context.settings)
    if retention is not None and store.service_locks.try_lock("prune", context.me.name):
        eraser.prune(now() - retention)
        store.service_locks.unlock("prune", cooldown=min(retention.total_seconds(), _PRUNE_EVERY))
    eraser.erase_conversations()
    eraser.trim_outbox()
    remove_abandoned_scratch(context.settings.state)
    if context.heartbeat.knows_the_fleet:
        alive = {worker.name for worker in store.fleet.read().workers}
        for folder in context.private.parent.iterdir():
            with suppress(FileNotFoundError):
                if folder.name not in alive and time.time() - folder.stat().st_mtime > CLEAN_EVERY:
                    workspace.remove(folder)


def discard_abandoned(context: Context) -> None:
    """Erase the batches whose submit or `forget` was killed. After an outage, its process gets time to renew."""
    if context.heartbeat.contact > DISCARD_EVERY and context.store.drafts.abandoned():
        Eraser(context.store, context.settings).discard_abandoned()
        remove_abandoned_scratch(context.settings.state)
