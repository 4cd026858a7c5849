"""Puts outputs in place without destroying anything that the pool could not write again."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from agypool.model.base import digest
from agypool.model.errors import InvalidInput
from agypool.model.output import Origin, Placement, WrittenFile, placement, printable
from agypool.system.files import locked
from agypool.system.output_record import OutputRecord
from agypool.system.scratch import is_scratch_folder

_RECORD_EVERY = 500
_MOST_NAMED = 5


class OutputFiles:
    """Writes one output: a file, or the files of a folder. Get it from `open_output`.

    A file is recorded after it is in place. So after a kill it may be kept needlessly, and is never replaced wrongly.
    """

    def __init__(self, record: OutputRecord | None, path: Path) -> None:
        self.origin = Origin.RESULT
        self.is_update = False
        self._record, self._root = record, Path(os.path.realpath(path))
        self._unrecorded: dict[str, WrittenFile | None] = {}
        self._kept: list[str] = []

    @property
    def notes(self) -> list[str]:
        """Say which files were set aside."""
        more = len(self._kept) - _MOST_NAMED
        return self._kept[:_MOST_NAMED] + ([f"Kept {more:,} more files in the same way."] if more > 0 else [])

    def put(self, finished: Path, target: Path, is_table: bool = False) -> None:
        """Move a finished file to `target`, which is a real path. `is_table` tells a folder's table from its texts."""
        folder = None if is_table or target == self._root else str(self._root)
        new = WrittenFile(content_hash(finished) or "", self.origin, folder)
        found = content_hash(target)
        last = self._last(target) if found else None
        action = placement(found, last, new, self.is_update)
        if action is Placement.SET_ASIDE:
            self._set_aside(target, found, last)
        if action is not Placement.LEAVE:
            finished.replace(target)
        elif last and (last.sha256, last.origin) == (new.sha256, Origin.RESULT):
            return
        self._unrecorded[str(target)] = new
        if len(self._unrecorded) >= _RECORD_EVERY:
            self.flush()

    def remove(self, target: Path) -> None:
        """Take away a file that the pool wrote and that no longer applies. One that it did not write stays."""
        if (found := content_hash(target)) and (last := self._last(target)) and last.origin is not Origin.SET_ASIDE:
            if placement(found, last, WrittenFile("", self.origin), is_update=False) is Placement.SET_ASIDE:
                self._set_aside(target, found, last)
            target.unlink(missing_ok=True)
            self._unrecorded[str(target)] = None

    def flush(self) -> None:
        entries, self._unrecorded = self._unrecorded, {}
        if entries and self._record:
            self._record.update(entries)

    def _last(self, target: Path) -> WrittenFile | None:
        if str(target) in self._unrecorded or not self._record:
            return self._unrecorded.get(str(target))
        return self._record.find([str(target)]).get(str(target))

    def _set_aside(self, target: Path, found: str | None, last: WrittenFile | None) -> None:
        aside = _keep_beside(target)
        self._unrecorded[str(aside)] = last and WrittenFile("", Origin.SET_ASIDE)
        if not last or last.origin is Origin.SET_ASIDE:
            reason = "the pool did not write it"
        else:
            reason = "a sample or a part of a batch would replace it" if found == last.sha256 else "it has been edited"
        self._kept.append(f"Kept {printable(target)} as {printable(aside.name)}, since {reason}.")


@contextmanager
def open_output(state: Path, path: Path) -> Iterator[OutputFiles]:
    """Lock an output against the pool's other writers. One in a scratch folder is temporary, and is not recorded."""
    if "\0" in str(path):
        raise InvalidInput(f"{str(path)!r} is not a path. Name a file.")
    if is_scratch_folder(path.parent, state):
        yield OutputFiles(None, path)
        return
    record = OutputRecord(state)
    record.folder.mkdir(exist_ok=True)
    # Paths share 256 locks, since a lock's file can never be deleted safely.
    with locked(record.folder / f"{digest(os.path.realpath(path), 2)}.lock"):
        files = OutputFiles(record, path)
        try:
            yield files
        finally:
            files.flush()


def will_be_kept(state: Path, path: Path) -> bool:
    """Tell whether the path holds a file that the pool did not write, or that has been edited."""
    real = os.path.realpath(path)
    last, found = OutputRecord(state).find([real]).get(real), content_hash(path)
    return bool(found) and found != (last and last.sha256)


def refuse_inputs(output: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Refuse an output that is one of the inputs under any name, or a folder that holds one."""
    if not (output and os.path.exists(output)):  # noqa: PTH110 (it does not raise)
        return
    folder = output.is_dir() and os.path.realpath(output)
    for path in filter(None, inputs):
        with suppress(OSError, ValueError):  # whoever reads the input reports this
            if output.samefile(path):
                problem = "is also an input"
            elif folder and Path(os.path.realpath(path)).is_relative_to(folder):
                problem = "holds an input"
            else:
                continue
            break
    else:
        return
    raise InvalidInput(f"-o {output} {problem} ({printable(path)}). Choose another name, or move that away.")


def content_hash(path: Path) -> str | None:
    """Hash a file, or give None if there is none. One that cannot be read has a hash that matches no other."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
    except PermissionError:
        return os.urandom(8).hex()


def _keep_beside(path: Path) -> Path:
    """Give the file the next free numbered name. Where the disk allows, it keeps its own until it is replaced."""
    numbers = count(1)
    while True:
        aside = path.with_name(f"{path.stem}.{next(numbers)}{path.suffix}")
        with suppress(FileExistsError):
            try:
                os.link(path, aside)  # Unlike a rename, a link never overwrites.
            except OSError:
                aside.touch(exist_ok=False)
                path.replace(aside)
            return aside
