"""`python -m agypool.reports.assessor` assesses the rows that no caller has, and exits when there are no more.

A worker starts it as a process of its own, so that reading many documents takes no time from its slots.
"""

import time
from contextlib import suppress

from agypool.model.errors import Conflict, NotFound
from agypool.reports.row_assessor import RowAssessor
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.connection import connect
from agypool.system.processes import stop_with_parent

_LOOK_EVERY, _IDLE_SECONDS = 0.2, 10

if __name__ == "__main__":
    settings = Settings.from_parent()
    stop_with_parent()
    store = Store(connect(str(settings.redis_url)), settings.file_store)
    busy_at = time.monotonic()
    while time.monotonic() - busy_at < _IDLE_SECONDS:
        count = 0
        for batch_id in store.rows.unassessed_batches():
            busy_at = time.monotonic()
            with suppress(NotFound, Conflict):  # it has been forgotten, or is a draft
                count += RowAssessor(store, store.batches.header(batch_id)).assess_some()
        if not count:
            time.sleep(_LOOK_EVERY)
