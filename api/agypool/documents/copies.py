"""Keeps a submit's own copies of documents, so that a hash, a text and the parts all come from the same bytes."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from agypool.documents.identify import reading
from agypool.model.errors import PoolUnavailable
from agypool.model.spec import MAX_FILE_BYTES

_BLOCK_BYTES = 1 << 20
_LONGEST_ENDING = 20


class Copy(NamedTuple):
    path: Path
    sha256: str
    size: int


class Copies:
    """A folder of files that never change. A failure to write there is no document's fault, and ends the submit."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._numbers = folder, count()
        with self._writing():
            folder.mkdir()

    def take(self, source: Path) -> Copy:
        """Copy a file, reading it once. Raise InvalidInput, with the problem, if it cannot be read."""
        return self.write(_blocks(source), source.suffix)

    def keep(self, content: bytes, ending: str = "") -> Copy:
        return self.write([content], ending)

    def new_folder(self) -> Path:
        """Name a folder for the copies that another process makes. It is discarded with these."""
        return self._folder.absolute() / f"{next(self._numbers)}.d"

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def write(self, blocks: Iterable[bytes], ending: str) -> Copy:
        path, sha256 = self._folder / f"{next(self._numbers)}{ending[:_LONGEST_ENDING]}", hashlib.sha256()
        with self._writing(), path.open("wb") as file:
            for block in blocks:
                sha256.update(block)
                file.write(block)
            return Copy(path, sha256.hexdigest(), file.tell())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"Cannot keep a copy of the documents in {self._folder.parent}: {error.strerror}."
            raise PoolUnavailable(f"{problem} Check its space and permissions.", "FILES_UNAVAILABLE") from None


def _blocks(source: Path) -> Iterator[bytes]:
    with reading(source), source.open("rb") as file:
        # A file that grows meanwhile is cut just past the limit, where `inspect` refuses it.
        while file.tell() <= MAX_FILE_BYTES and (block := file.read(_BLOCK_BYTES)):
            yield block
