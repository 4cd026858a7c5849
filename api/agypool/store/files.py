"""The file store: attached files and outputs by content, and agy's raw events by attempt."""

import hashlib
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

lazy import fsspec

from agypool.model.errors import InvalidInput, PoolUnavailable
from agypool.model.job import StoredFile
from agypool.store.s3_objects import SCHEME, filesystem


def hash_file(path: Path, name: str | None = None) -> StoredFile:
    """Hash a file, and give the StoredFile that the store would keep it as."""
    with path.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        return StoredFile(name=name or path.name, sha256=sha256, size=file.tell())


class FileStore:
    def __init__(self, url: str) -> None:
        self.url = url

    def identity(self, fresh: str | None = None) -> str:
        """Give the id that tells one store from another, wherever each host mounts it. A new store gets `fresh`."""
        with self._wrap_errors():
            marker = self._path("store-id")
            if not self._fs.exists(marker):
                # A mistyped bucket must not be made.
                if self.url.startswith("s3://") and not self._fs.exists(bucket := self._root.partition("/")[0]):
                    raise OSError(f"there is no bucket {bucket}")
                with self._writing(marker) as file:
                    file.write((fresh or secrets.token_hex(8)).encode())
            return str(self._fs.cat_file(marker).decode())

    def put(self, path: Path, stored: StoredFile) -> None:
        with self._wrap_errors():
            target = self._content(stored.sha256)
            with suppress(FileNotFoundError):
                if self._fs.size(target) == stored.size:
                    return
            sha256 = hashlib.sha256()
            with path.open("rb") as source, self._writing(target) as file:
                while block := source.read(1 << 20):
                    sha256.update(block)
                    file.write(block)
                if sha256.hexdigest() != stored.sha256:
                    raise InvalidInput(f"{path} changed while it was being read. Try again.")

    def get(self, stored: StoredFile, target: Path) -> None:
        """Copy a stored file to `target`. Raises FileNotFoundError if the store has lost it."""
        with self._wrap_errors():
            target.parent.mkdir(parents=True, exist_ok=True)
            self._fs.get_file(self._content(stored.sha256), str(target))
            if hash_file(target).sha256 != stored.sha256:
                target.unlink()
                self._fs.rm_file(self._content(stored.sha256))  # so that the next `put` writes it again
                raise FileNotFoundError(stored.sha256)

    def put_events(self, job_id: str, attempt: int, events: IO[bytes]) -> None:
        with self._wrap_errors(), self._fs.open(self._events(job_id, attempt), "wb") as file:
            shutil.copyfileobj(events, file)

    def events(self, job_id: str, attempt: int) -> bytes:
        with suppress(FileNotFoundError), self._wrap_errors():
            return bytes(self._fs.cat_file(self._events(job_id, attempt)))
        return b""

    def read(self, sha256: str) -> bytes:
        with self._wrap_errors():
            return bytes(self._fs.cat_file(self._content(sha256)))

    def hashes(self) -> list[str]:
        """Name every stored file, whole or not. Format 1 kept unfinished copies beside the whole ones: these go now."""
        with self._wrap_errors():
            paths = self._fs.find(self._path("content"))
            self._delete(path for path in paths if path.endswith(".part"))
            return list({*(Path(path).name[:64] for path in paths), *self._unfinished().values()})

    def remove(self, hashes: Collection[str] = (), events: Iterable[tuple[str, int]] = ()) -> None:
        """Delete stored files, with any copy of them that a killed upload left, and the events of attempts."""
        with self._wrap_errors():
            unfinished = [path for path, sha256 in self._unfinished().items() if sha256 in hashes] if hashes else []
            self._delete((*unfinished, *map(self._content, hashes), *(self._events(*attempt) for attempt in events)))

    def _unfinished(self) -> dict[str, str]:
        """Give the hash of each file that is being uploaded, or whose upload was killed, by its path."""
        return {path: Path(path).name.partition(".")[0] for path in self._fs.find(self._path("incoming"))}

    def _delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self._fs.rm_file(path)

    @cached_property
    def _fs(self) -> Any:
        return filesystem() if self.url.startswith(SCHEME) else fsspec.filesystem("file", auto_mkdir=True)

    @property
    def _root(self) -> str:
        return self.url.removeprefix(SCHEME)

    def _path(self, *parts: str) -> str:
        return "/".join((self._root, *parts))

    def _content(self, sha256: str) -> str:
        return self._path("content", sha256[:2], sha256)

    def _events(self, job_id: str, attempt: int) -> str:
        return self._path("events", job_id[2:4], f"{job_id}.{attempt}.ndjson")

    @contextmanager
    def _writing(self, target: str) -> Iterator[IO[bytes]]:
        """Open a file under another name until it is whole. Unlike `system.files.replacing`, this works on S3."""
        temporary = self._path("incoming", f"{Path(target).name}.{secrets.token_hex(4)}.part")
        try:
            with self._fs.open(temporary, "wb") as file:
                yield file
            self._fs.mv(temporary, target)
        except BaseException:
            with suppress(OSError):
                self._fs.rm_file(temporary)
            raise

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError, InvalidInput:
            raise
        except Exception as error:  # S3's client has error classes of its own
            raise PoolUnavailable(f"The file store {self.url} cannot be used: {error}.", "FILES_UNAVAILABLE") from None
