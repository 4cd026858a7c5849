"""Has the answers checked that no waiting caller has, so that their rows get a status and their batch can end."""

import subprocess
import time

import structlog

from agypool_worker.context import Context

log = structlog.get_logger()
ASSESS_EVERY = 1.0
_REST_AFTER_FAILURE = 10


def assess_rows(context: Context) -> None:
    if not context.store.rows.unassessed_batches():
        return
    command, env = context.settings.child_command("agypool.reports.assessor")
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE) as process:
        process.wait()  # before the pipe is closed, which would stop it
    if process.returncode:
        log.warning("rows_not_assessed", status=process.returncode)
        time.sleep(_REST_AFTER_FAILURE * context.settings.time_scale)
