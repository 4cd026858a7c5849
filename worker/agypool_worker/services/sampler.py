"""Adds a sample to the fleet's history. One worker does so for all."""

from agypool.model.history import SAMPLE_EVERY
from agypool_worker.context import Context


def take_sample(context: Context) -> None:
    if context.store.service_locks.try_lock("history", context.me.name):
        context.store.history.sample()
        context.store.service_locks.unlock("history", cooldown=0.9 * SAMPLE_EVERY * context.settings.time_scale)
