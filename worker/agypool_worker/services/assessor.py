"""Has the answers that nobody has read checked, so that their rows get a status."""

import subprocess

import structlog

from agypool_worker.context import Context

log = structlog.get_logger()
ASSESS_EVERY = 5.0
_LONGEST_SECONDS = 1800


def assess_rows(context: Context) -> None:
    while batch_id := context.store.rows.take_unassessed_batch():
        command, env = context.settings.child_command("agypool.reports.assess_batch", batch_id)
        with subprocess.Popen(command, env=env, stdin=subprocess.PIPE) as process:
            try:
                process.wait(_LONGEST_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
        if process.returncode:
            log.warning("rows_not_assessed", batch=batch_id, status=process.returncode)
