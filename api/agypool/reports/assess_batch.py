"""`python -m agypool.reports.assess_batch ID` stores the findings of the rows that nobody has read yet.

A worker starts it as a process of its own, so that reading many documents takes no time from its slots.
"""

import sys
from contextlib import suppress

from agypool.model.errors import NotFound
from agypool.model.row import UNASSESSED
from agypool.reports.results import rows_with_jobs
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.connection import connect
from agypool.system.processes import stop_with_parent

if __name__ == "__main__":
    settings = Settings.from_parent()
    stop_with_parent()
    store = Store(connect(str(settings.redis_url)), settings.file_store)
    with suppress(NotFound):  # it has been forgotten
        store.drafts.await_owner(sys.argv[1])
        if not store.drafts.is_draft(sys.argv[1]):
            for _ in rows_with_jobs(store, store.batches.header(sys.argv[1]), where=UNASSESSED):
                pass
