"""The only code that knows Redis keys, Lua, RQ or the file store."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from redis import Redis

from agypool.model.errors import PoolUnavailable
from agypool.model.job import StoredFile
from agypool.store.batches import BatchStore
from agypool.store.events import EventStore
from agypool.store.files import FileStore
from agypool.store.fleet import FleetStore
from agypool.store.history import History
from agypool.store.jobs import JobStore
from agypool.store.scripts import ScriptRunner


class Store:
    def __init__(self, client: Redis, files_url: str) -> None:
        self.scripts = ScriptRunner(client)
        self.fleet = FleetStore(self.scripts)
        self.jobs = JobStore(self.scripts, self.fleet)
        self.batches = BatchStore(self.scripts, self.jobs, self.fleet)
        self.events = EventStore(self.scripts, self.jobs)
        self.history = History(self.scripts, self.fleet)
        self._files_url = files_url
        self._facts = self.fleet.open()
        self.id = self._facts["id"]

    @cached_property
    def files(self) -> FileStore:
        """The file store, once it is known to be the one that goes with this Redis."""
        files = FileStore(self._files_url)
        mine = files.identity()
        if "files_id" not in self._facts:
            self._facts = self.fleet.record_once(files_id=mine, files_url=files.url)
            mine = files.identity()  # of two first comers, the later one's marker stands
        if self._facts["files_id"] != mine:
            raise PoolUnavailable(
                f"This Redis goes with the file store {self._facts['files_url']}, and {files.url} is another one. "
                "Set AGYPOOL_FILES_URL to the store that the whole pool shares.",
                "FILE_STORE_MISMATCH",
            )
        return files

    def check_files(self) -> None:
        """Refuse another file store, without the cost of opening one whose address is the recorded one."""
        if self._facts.get("files_url") != self._files_url:
            _ = self.files

    def attach(self, files: Mapping[Path, StoredFile]) -> None:
        """Put files in the store. They are safe from `forget` and `prune` until a job uses them, or for an hour."""
        while files and not self.scripts.run("files", "pin", *{file.sha256 for file in files.values()}):
            time.sleep(0.05)
        for path, file in files.items():
            self.files.put(path, file)

    def close(self) -> None:
        self.scripts.redis.close()
