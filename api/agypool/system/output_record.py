"""Records which files the pool wrote on this machine.

The record is kept in the home and not in Redis, since a path means something only on its own host, and a file outlives
its batch. A lost entry is harmless: the file then counts as the user's, and is kept.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from agypool.model.output import Origin, WrittenFile
from agypool.system.files import locked

_TABLE = """
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, sha256 TEXT, origin TEXT, folder BLOB, seen_at REAL);
CREATE INDEX IF NOT EXISTS by_age ON files (seen_at);
PRAGMA secure_delete = ON;
"""
_LEAST_SWEPT = 50


class OutputRecord:
    def __init__(self, state: Path) -> None:
        self.folder = state / "outputs"
        self._file = self.folder / "written.sqlite"

    def find(self, real_paths: Iterable[str]) -> dict[str, WrittenFile]:
        """Give the entry of each path that has one."""
        found: dict[str, WrittenFile] = {}
        if not self._file.exists():
            return found
        with self._open() as database:
            query = "SELECT sha256, origin, folder FROM files WHERE path = ?"
            for path in real_paths:
                for sha256, origin, folder in database.execute(query, [os.fsencode(path)]):
                    found[path] = WrittenFile(sha256, Origin(origin), folder and os.fsdecode(folder))
        return found

    def update(self, entries: Mapping[str, WrittenFile | None]) -> None:
        """Store these entries, and delete those that are None. Some entries of files that have gone go too."""
        with self._open() as database:
            # More are looked at than are added, so the record stays in proportion to the files that exist.
            oldest = "SELECT path FROM files ORDER BY seen_at LIMIT ?"
            for (path,) in database.execute(oldest, [2 * len(entries) + _LEAST_SWEPT]).fetchall():
                if os.path.lexists(path):
                    database.execute("UPDATE files SET seen_at = ? WHERE path = ?", [time.time(), path])
                else:
                    database.execute("DELETE FROM files WHERE path = ?", [path])
            for path, entry in entries.items():
                database.execute("DELETE FROM files WHERE path = ?", [os.fsencode(path)])
                if entry:
                    values = [entry.sha256, entry.origin.value, entry.folder and os.fsencode(entry.folder), time.time()]
                    database.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", [os.fsencode(path), *values])

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """Yield the database for one transaction. A damaged one is deleted, and the rest of the block skipped."""
        self.folder.mkdir(exist_ok=True)
        with locked(self.folder / "written.lock"):
            try:
                with closing(self._connect()) as database, database:
                    yield database
            except sqlite3.OperationalError as error:
                raise OSError(0, f"the record of outputs cannot be used ({error})", str(self._file)) from None
            except sqlite3.DatabaseError:
                self._file.unlink(missing_ok=True)

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self._file)
        try:
            database.executescript(_TABLE)
        except sqlite3.DatabaseError as error:
            database.close()
            if isinstance(error, sqlite3.OperationalError):
                raise
            self._file.unlink()
            (database := sqlite3.connect(self._file)).executescript(_TABLE)
        database.execute("BEGIN")
        return database
