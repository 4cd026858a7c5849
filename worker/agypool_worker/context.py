"""What the parts of one worker share."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

from agypool.model.base import now
from agypool.model.fleet import WorkerInfo
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.connection import StoreError
from agypool.store.leases import Lease, LeaseStore
from agypool.system.redact import Redactor
from agypool_worker.decisions import policy
from agypool_worker.engine.base import Engine
from agypool_worker.engine.models import ModelList
from agypool_worker.execution.settle_lock import SettleLock
from agypool_worker.services.heartbeat import Heartbeat


@dataclass(frozen=True)
class Context:
    settings: Settings
    me: WorkerInfo
    store: Store
    leases: LeaseStore
    heartbeat: Heartbeat
    engine: Engine
    models: ModelList
    redact: Redactor
    workspaces: Path
    private: Path
    """This worker's folder for agy's logs, which hold the account's address."""
    settle_lock: SettleLock = field(default_factory=SettleLock)

    def policy_context(self, lease: Lease, stopped_by_pool: bool = False) -> policy.PolicyContext:
        return policy.PolicyContext(
            now=now(),
            cancel=lease.loaded.cancel,
            stopped_by_pool=stopped_by_pool,
            successes=lease.successes,
            quota_closures=lease.quota_closures,
            sign_in_closures=lease.sign_in_closures,
            jitter=random.random(),
            scale=self.settings.time_scale,
        )

    def check_at(self, record: JobRecord, task: Task | None) -> datetime | None:
        """Give the time at which to check whether the host that the job waits for is still there."""
        if not policy.may_move(record, task):
            return None
        return now() + max(self.settings.host_patience / 4, timedelta(seconds=1))


def retry_through_outage[Value](call: Callable[[], Value]) -> Value:
    """Call until Redis answers. A finished result is held for as long as that takes."""
    while True:
        try:
            return call()
        except StoreError:
            time.sleep(0.25)
