"""Writes and locks local files safely."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

Put = Callable[[Path, Path], object]
"""Moves a finished file to its path."""


@contextmanager
def replacing(path: Path, mode: int | None = None, put: Put = Path.replace) -> Iterator[BinaryIO]:
    """Yield a file that atomically replaces `path` if the block succeeds. Without `mode`, it keeps the old mode."""
    # The name is hidden, so that what a crash leaves is never taken for a document.
    temporary = path.with_name(f".agypool-{os.urandom(8).hex()}.tmp")
    try:
        temporary.touch(0o666 if mode is None else mode, exist_ok=False)
        with temporary.open("wb") as file:
            if mode is None:
                with suppress(OSError):  # There may be no old file, or a disk without modes.
                    shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        put(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def read_or_create(file: Path, fresh: str) -> str:
    """Return a file's text. If it is missing, first create it, private, with `fresh`. In a race, the first wins."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".agypool-") as temporary, suppress(FileExistsError):
            Path(temporary.name).write_text(fresh, "utf-8")
            os.link(temporary.name, file)  # Unlike a rename, a link never overwrites.
    return file.read_text("utf-8").strip()


@contextmanager
def locked(file: Path, wait: bool = True) -> Iterator[bool]:
    """Lock a file for the block, and yield whether that succeeded. The system frees a dead process's lock."""
    with file.open("a") as handle:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            yield False
        else:
            yield True
