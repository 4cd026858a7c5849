"""Brings stored data to this release's format. docs/data.md has the rules for changing the format.

Format 2 adds a stored row for each job of a batch. It rewrites no job, so queued work, conversations and reuse keys
stay as they are. Any number of processes may migrate at once, and the next one finishes what a killed one began.
"""

import json
import time

from agypool.model.batch import BatchHeader
from agypool.model.errors import PoolUnavailable
from agypool.model.ids import row_job_id
from agypool.model.record import JobRecord
from agypool.store import keys, rows
from agypool.store.scripts import ScriptRunner
from agypool.store.write import urgent_write

FORMAT = "2"
_UNDER_WAY = "2 (being migrated)"
"""The old release refuses this format as it does any other, and this release goes on migrating."""
_SILENT_SECONDS = 2
"""A worker renews its lease twice a second, so one that is silent for this long is taken to be dead."""


class OldWorkersRunning(PoolUnavailable):
    code = "OLD_WORKERS_RUNNING"


def upgrade(scripts: ScriptRunner, stored_format: str) -> None:
    """Migrate older data, and refuse data of a later release."""
    if stored_format == FORMAT:
        return
    if stored_format not in ("1", _UNDER_WAY):
        raise PoolUnavailable(
            f"This Redis holds agypool data in format {stored_format}, and this version reads {FORMAT}. "
            "Upgrade agypool.",
            "FORMAT_MISMATCH",
        )
    _shut_out_old_release(scripts)
    for batch_id in scripts.redis.zrange(keys.BATCHES, 0, -1):
        while _add_next_rows(scripts, batch_id):
            pass
    write = urgent_write()
    write.expect(keys.FLEET, format=_UNDER_WAY)
    write.hset(keys.FLEET, "format", FORMAT)
    scripts.commit(write)


def _shut_out_old_release(scripts: ScriptRunner) -> None:
    last_renewal = scripts.run("begin_migration", _UNDER_WAY, "")
    if not last_renewal:
        return
    time.sleep(_SILENT_SECONDS)
    if scripts.run("begin_migration", _UNDER_WAY, last_renewal):
        raise OldWorkersRunning(
            "Workers of an earlier agypool are running, and this version must first migrate their data. Stop them "
            "with TERM, or the local pool with `agypool down`, and try again. Their jobs are kept, and will resume."
        )


def _add_next_rows(scripts: ScriptRunner, batch_id: str) -> bool:
    """Store one more chunk of the batch's rows, and tell whether there was one."""
    key = keys.BATCH + batch_id
    old_header, filled, stored = scripts.redis.hmget(key, ("plan", "filled", "rows"))
    if filled is None:
        return False
    last = min(int(stored or 0) + rows.CHUNK, int(filled))
    numbers = {row_job_id(batch_id, number): number for number in range(int(stored or 0) + 1, last + 1)}
    write = urgent_write()
    write.expect(key, rows=stored, filled=filled)
    if old_header:  # without this field, an old process fails before it changes the batch
        assess = BatchHeader.model_validate_json(old_header).needs_assessment
        write.hset(key, mapping={"header": old_header, "assess": int(assess)})
        write.hdel(key, "plan")
    write.hset(key, "rows", str(last))
    if last == int(filled):
        write.hdel(key, "filled")  # which also stops an old process that is still adding jobs
    for record_json, *_ in scripts.run("read", *numbers):
        job = JobRecord.model_validate_json(record_json).job
        rows.add(write, batch_id, [(numbers[job.id], [job.id], json.loads(record_json).get("row"), None)])
        rows.update(write, job)
    scripts.commit(write)
    return True
