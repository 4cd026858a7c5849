"""Copies the files that an archive or a mail holds, within bounds that nested ones share."""

import gzip
import re
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from agypool.documents.converted import Member, Options
from agypool.documents.copies import Copies
from agypool.documents.discover import is_clutter, is_excluded
from agypool.documents.identify import too_large
from agypool.documents.passwords import locked
from agypool.model.errors import InvalidInput
from agypool.model.limited_process import extend_limit
from agypool.model.spec import MAX_FILE_BYTES

MAX_MEMBERS = 10_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_DEPTH = 5
_SECONDS_FOR_A_MEMBER = 0.005
_SECONDS_TO_DECRYPT_A_BYTE = 2e-6
_LONGEST_PATH = 400
_BLOCK_BYTES = 1 << 20
_HAS_UTF8_NAME, _IS_ENCRYPTED, _AES = 0x800, 0x1, 99
_BROKEN = (zipfile.BadZipFile, tarfile.TarError, OSError, zlib.error, LZMAError, EOFError)
OVER_BOUNDS = "OVER_BOUNDS"
"""An error with this code fails the outermost file, with all that is in it."""


class Room(NamedTuple):
    """What a file and all those inside it may still unpack."""

    members: int = MAX_MEMBERS
    size: int = MAX_UNPACKED_BYTES

    def less(self, members: int, size: int) -> Room:
        if members > self.members or size > self.size:
            what = f"{MAX_MEMBERS:,} files" if members > self.members else f"{MAX_UNPACKED_BYTES // 1_000_000} MB"
            raise InvalidInput(f"It holds more than {what}. Unpack it, and name the folder.", OVER_BOUNDS)
        return Room(self.members - members, self.size - size)


class Members:
    """Collects members. Each is stored under a number, so no name can lead out of the folder."""

    def __init__(self, copies: Copies, label: str, room: Room, options: Options) -> None:
        self._copies, self._label, self._room, self._options = copies, label, room, options
        self._names = Counter[str]()
        self.found: list[Member] = []
        self.has_excluded = False

    def add(self, name: str, blocks: Iterable[bytes]) -> None:
        """Copy a member, unless it is clutter or excluded. One that cannot be read gets a problem."""
        self._room = self._room.less(1, 0)
        parts = [_harmless(part) for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")] or ["unnamed"]
        if any(map(is_clutter, parts)):
            return
        if is_excluded("/".join([self._label, *parts]), self._options.exclude):
            self.has_excluded = True
            return
        while len("/".join(parts).encode()) > _LONGEST_PATH:
            del parts[0]
        name = str(path := PurePosixPath(*parts))
        while name in self._names:
            self._names[str(path)] += 1
            name = str(path.with_name(f"{path.stem} ({self._names[str(path)]}){path.suffix}"))
        self._names[name] = 1
        try:
            self.found.append(Member(name, self._copies.write(self._counted(blocks), path.suffix)))
        except InvalidInput as error:
            if error.code == OVER_BOUNDS:
                raise
            self.found.append(Member(name, None, error.message))
        extend_limit(_SECONDS_FOR_A_MEMBER)

    def add_archive(self, path: Path, head: bytes) -> None:
        try:
            if head.startswith(b"PK"):
                self._add_zip(path)
            elif head.startswith(b"\x1f\x8b") and not tarfile.is_tarfile(path):
                with gzip.open(path) as file:
                    self.add(PurePosixPath(self._label).stem, _blocks(file))
            else:
                self._add_tar(path)
        except _BROKEN:
            raise InvalidInput("The archive is damaged or cut short. Get a new copy.") from None

    def _add_zip(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if not entry.is_dir()]
            self._room.less(len(entries), sum(entry.file_size for entry in entries))
            for entry in entries:
                self.add(self._zip_name(entry), self._zip_blocks(archive, entry))

    def _zip_name(self, entry: zipfile.ZipInfo) -> str:
        # macOS writes UTF-8 names without saying so.
        with suppress(UnicodeError):
            if not entry.flag_bits & _HAS_UTF8_NAME:
                return entry.filename.encode("cp437").decode(self._options.encoding or "utf-8")
        return entry.filename

    def _zip_blocks(self, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
            how = "encrypted with AES" if entry.compress_type == _AES else "packed in an unsupported way"
            raise InvalidInput(f"The file is {how}. Unpack the archive, and name the folder.")
        if not entry.flag_bits & _IS_ENCRYPTED:
            with archive.open(entry) as file:
                yield from _blocks(file)
            return
        for password in self._options.passwords:
            extend_limit(entry.compress_size * _SECONDS_TO_DECRYPT_A_BYTE)
            # One wrong password in 256 passes the first check, so the whole file is read before any is given.
            with suppress(RuntimeError, *_BROKEN), archive.open(entry, pwd=password.encode()) as file:
                content = file.read(MAX_FILE_BYTES + 1)
                break
        else:
            raise locked("file", self._options.passwords)
        yield content

    def _add_tar(self, path: Path) -> None:
        with tarfile.open(path) as archive:
            declared = self._room
            for entry in archive:
                declared = declared.less(not entry.isdir(), entry.size)
                if entry.isfile() and (file := archive.extractfile(entry)):
                    self.add(entry.name, _blocks(file))
            # tarfile takes a broken header for the end, and gzip checks its sum only when it is read to the end.
            assert archive.fileobj
            archive.fileobj.seek(archive.offset)
            ending = archive.fileobj.read(_BLOCK_BYTES)
            if not 0 < len(ending) < _BLOCK_BYTES or any(ending[: tarfile.BLOCKSIZE]):
                raise tarfile.ReadError

    def _counted(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        size = 0
        try:
            for block in blocks:
                self._room, size = self._room.less(0, len(block)), size + len(block)
                if size > MAX_FILE_BYTES:
                    raise too_large()
                yield block
        except _BROKEN:
            raise InvalidInput("The file is damaged inside its archive. Get a new copy.") from None


def _blocks(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    return iter(partial(file.read, _BLOCK_BYTES), b"")


def _harmless(name: str) -> str:
    """Make a name that is text, and short enough for a file of the output."""
    name = re.sub("[\x00-\x1f\x7f\ud800-\udfff]", "_", name)
    return (
        name
        if len(encoded := name.encode()) <= 200
        else (encoded[:150] + b"..." + encoded[-40:]).decode(errors="ignore")
    )
