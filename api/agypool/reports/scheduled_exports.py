"""Writes the outputs that follow a batch. The supervisor runs this module whenever some are due."""

import os
import shlex
import signal
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agypool.model.errors import AgypoolError
from agypool.reports.export import export
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.connection import StoreError, connect
from agypool.store.exports import Export
from agypool.system.output_files import OutputFiles, open_output
lazy from agypool.system.processes import stop_with_parent

_MOST_UNFINISHED_WRITES = 2
"""One death may have been a reboot. After two, the export itself is the likely cause."""


def write_due(store: Store, state: Path, names: Iterable[str]) -> None:
    """Bring these outputs up to date, or store why that failed. A failed one is not due until its batch changes."""
    for name in names:
        if not (seen := store.exports.get(name)) or not seen.changes:
            continue
        try:
            with open_output(state, Path(seen.target.path)) as files:
                # Another process may have written it, or taken its path, while this one waited for the lock.
                if (due := store.exports.get(name)) and due.changes:
                    _write(store, due, files)
        except OSError as error:
            if due := store.exports.get(name):
                store.exports.finish(due, failure(due, error), [])


def failure(scheduled: Export, error: Exception) -> str:
    """Say why an output was not written, and how to try again."""
    target = scheduled.target
    if isinstance(error, AgypoolError):
        cause = error.message
    elif isinstance(error, OSError):
        cause = f"{error.filename or target.path}: {error.strerror or error}."
    else:
        cause = f"The export broke off with {error!r:.200}."
    command = ["agypool", "export", scheduled.batch_id, "-o", target.path]
    command += (["--explode", target.explode] if target.explode else []) + (["--details"] if target.details else [])
    command += ["--cite"] if target.cite else []
    return f"{cause} `{shlex.join(command)}` tries again."


def _write(store: Store, due: Export, files: OutputFiles) -> None:
    unfinished, problem = due.target.unfinished_writes, None
    if unfinished >= _MOST_UNFINISHED_WRITES:
        died = AgypoolError("The process that writes it died twice, perhaps for want of memory.")
        store.exports.finish(due, failure(due, died), [])
        return
    # This is stored first, since a process that is killed can record nothing.
    due = store.exports.update(due, unfinished_writes=unfinished + 1)
    files.is_update = due.target.written
    try:
        export(store, store.batches.header(due.batch_id), due.target, files)
        files.flush()
    except KeyboardInterrupt, StoreError:
        with suppress(StoreError):
            store.exports.update(due, unfinished_writes=unfinished)
        raise
    except Exception as error:
        problem = failure(due, error)
    store.exports.finish(due, problem, files.notes)


if __name__ == "__main__":
    settings = Settings.from_parent()
    os.nice(10)  # Each decision makes an output due, and the person's next row comes first.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt, StoreError):
        stop_with_parent()
        opened = Store(connect(str(settings.redis_url)), settings.file_store)
        write_due(opened, settings.state, opened.exports.due())
