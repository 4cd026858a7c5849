"""`python -m agypool.reports.scheduled_exports` writes the outputs that are due. The supervisor starts it."""

import structlog

from agypool.model.errors import AgypoolError
from agypool.reports.export import write_scheduled_export
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.connection import connect
from agypool.system import logs
from agypool.system.processes import stop_with_parent

if __name__ == "__main__":
    settings = Settings.from_parent()
    logs.configure(settings)
    stop_with_parent()
    store = Store(connect(str(settings.redis_url)), settings.file_store)
    for batch_id in store.exports.due():
        try:
            write_scheduled_export(store, batch_id)
        except (AgypoolError, OSError) as error:
            structlog.get_logger().error("export_failed", batch=batch_id, error=str(error))
            store.exports.schedule(batch_id, None)
