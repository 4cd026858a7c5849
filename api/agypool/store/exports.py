"""Remembers which outputs follow each batch, and which of them are out of date.

A path belongs to one batch. commit.lua makes its paths due in each write that leaves it ended or paused by itself.
"""

import os
import secrets
from typing import NamedTuple

from agypool.model.batch import ExportTarget
from agypool.model.output import ScheduledExport, printable
from agypool.store import keys
from agypool.store.drafts import STORING
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write, urgent_write


class Export(NamedTuple):
    """An output as it was read. A write to it holds only while no later command has named its path."""

    name: str
    batch_id: str
    stored: str
    changes: str | None
    """Counts how often it has become due. It is None while the file is up to date."""

    @property
    def target(self) -> ScheduledExport:
        return ScheduledExport.model_validate_json(self.stored)


def export_name(path: str | os.PathLike[str]) -> str:
    """Give the one name under which an output is stored, however its path was spelt."""
    return printable(os.path.realpath(path))


class ExportStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def schedule(self, batch_id: str, target: ExportTarget) -> None:
        """Make the output follow the batch. A draft takes the path only in the write that starts it."""
        self._adopt_format_1()
        self._scripts.commit(_scheduling(batch_id, target))

    def release(self, export: Export) -> None:
        """Stop an output from following its batch."""
        write, _ = _updating(export)
        write.step("release_export", export.name)
        self._scripts.commit(write)

    def due(self) -> list[str]:
        """Name the outputs that are out of date, unless a foreground command will write them."""
        self._adopt_format_1()
        if not (names := self._redis.hkeys(keys.EXPORTS_DUE)):
            return []
        attended = set(self._redis.zrangebyscore(keys.FOREGROUND_LEASES, self._redis.time()[0] * 1000, "+inf"))
        owners = self._redis.hmget(keys.EXPORT_OWNERS, names)
        return [name for name, owner in zip(names, owners, strict=True) if owner not in attended]

    def of_batch(self, batch_id: str) -> list[str]:
        self._adopt_format_1()
        return list(self._redis.hkeys(keys.BATCH + batch_id + keys.BATCH_EXPORTS))

    def get(self, name: str) -> Export | None:
        self._adopt_format_1()
        if not (batch_id := self._redis.hget(keys.EXPORT_OWNERS, name)):
            return None
        pipe = self._redis.pipeline().hget(keys.BATCH + batch_id + keys.BATCH_EXPORTS, name)
        stored, changes = pipe.hget(keys.EXPORTS_DUE, name).execute()
        return Export(name, batch_id, stored, changes) if stored else None

    def update(self, export: Export, **changes: object) -> Export:
        write, updated = _updating(export, **changes)
        self._scripts.commit(write)
        return updated

    def finish(self, export: Export, error: str | None, notes: list[str]) -> None:
        """Record how a write ended. The output stays due only if the batch has changed since `export` was read."""
        key = keys.BATCH + export.batch_id
        write, _ = _updating(export, unfinished_writes=0, written=export.target.written or not error)
        write.step("unset_if", keys.EXPORTS_DUE, export.name, export.changes or "")
        if error:
            write.hset(key, keys.EXPORT_ERROR + export.name, error.encode(errors="backslashreplace"))
        else:
            write.hdel(key, keys.EXPORT_ERROR + export.name)
        if notes:
            write.hset(key, keys.EXPORT_NOTES + export.name, "\n".join(notes))
        self._scripts.commit(write)

    def notes(self, batch_id: str, only: str | None = None) -> list[str]:
        """Say which files were last set aside for the batch's outputs, or for `only` one."""
        fields = [keys.EXPORT_NOTES + name for name in self.of_batch(batch_id) if only in (None, name)]
        stored = self._redis.hmget(keys.BATCH + batch_id, fields) if fields else []
        return [note for notes in stored if notes for note in notes.split("\n")]

    def mark_sample(self, batch_id: str, is_sample: bool) -> None:
        """Record whether the latest request for this batch was for a sample."""
        write = urgent_write()
        write.step("set_if_stored", batch_id, "sample", "1" if is_sample else "")
        self._scripts.commit(write)

    def is_sample(self, batch_id: str) -> bool:
        return bool(self._redis.hget(keys.BATCH + batch_id, "sample"))

    def forget(self, batch_id: str) -> None:
        write = urgent_write()
        write.hdel(keys.EXPORTS, batch_id)
        write.step("release_exports", batch_id)
        self._scripts.commit(write)

    def _adopt_format_1(self) -> None:
        for batch_id, stored in self._redis.hgetall(keys.EXPORTS).items():
            write = _scheduling(batch_id, ExportTarget.model_validate_json(stored))
            write.expect(keys.EXPORTS, **{batch_id: stored})
            write.hdel(keys.EXPORTS, batch_id)
            self._scripts.commit(write)


def _scheduling(batch_id: str, target: ExportTarget) -> Write:
    scheduled = ScheduledExport(**dict(target), token=secrets.token_hex(6))
    write = urgent_write()
    write.step("schedule_export", batch_id, export_name(target.path), scheduled.model_dump_json(), STORING)
    return write


def _updating(export: Export, **changes: object) -> tuple[Write, Export]:
    key, stored = keys.BATCH + export.batch_id + keys.BATCH_EXPORTS, export.target.replace(**changes).model_dump_json()
    write = urgent_write()
    write.step("expect", key, export.name, export.stored)
    write.hset(key, export.name, stored)
    return write, export._replace(stored=stored)
