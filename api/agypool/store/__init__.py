"""The only code that knows Redis keys, Lua, RQ or the file store."""

import time
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from redis import Redis

from agypool.model.base import digest
from agypool.model.errors import PoolUnavailable
from agypool.model.job import StoredFile
from agypool.store import keys
from agypool.store.batches import BatchStore
from agypool.store.chats import ChatStore
from agypool.store.drafts import DraftStore
from agypool.store.events import EventStore
from agypool.store.exports import ExportStore
from agypool.store.files import FileStore
from agypool.store.fleet import FleetStore
from agypool.store.foreground import ForegroundLeases
from agypool.store.history import HistoryStore
from agypool.store.jobs import JobStore
from agypool.store.migration import FORMAT, upgrade
from agypool.store.payer import PayerStore
from agypool.store.quota import QuotaStore
from agypool.store.reuse import ReuseStore
from agypool.store.reviews import ReviewStore
from agypool.store.rows import RowStore
from agypool.store.scripts import ScriptRunner
from agypool.store.server import ServerInfo
from agypool.store.service_locks import ServiceLocks


class Store:
    def __init__(self, client: Redis, files_url: str, migrate: bool = True) -> None:
        """Open the store, and bring its data to this release's format unless `migrate` is false."""
        self.scripts = ScriptRunner(client)
        self.server = ServerInfo(self.scripts)
        self.service_locks = ServiceLocks(self.scripts)
        self.foreground = ForegroundLeases(self.scripts)
        self.chats = ChatStore(self.scripts)
        self.rows = RowStore(self.scripts)
        self.reviews = ReviewStore(self.scripts)
        self.fleet = FleetStore(self.scripts)
        self.quota = QuotaStore(self.scripts, self.fleet)
        self.jobs = JobStore(self.scripts, self.fleet)
        self.reuse = ReuseStore(self.scripts, self.jobs)
        self.batches = BatchStore(self.scripts, self.jobs, self.rows, self.fleet)
        self.drafts = DraftStore(self.scripts)
        self.exports = ExportStore(self.scripts)
        self.payer = PayerStore(self.scripts)
        self.events = EventStore(self.scripts, self.jobs)
        self.history = HistoryStore(self.scripts, self.fleet, self.quota)
        self._files_url = files_url
        self._identity = self.fleet.identity(FORMAT)
        if migrate:
            upgrade(self.scripts, self._identity["format"])
        self.id = self._identity["id"]

    @cached_property
    def files(self) -> FileStore:
        """Open the file store, and refuse one that does not go with this Redis."""
        files = FileStore(self._files_url)
        is_first = "files_id" not in self._identity
        # Two processes that start at once both write the marker, so they must agree on what it holds.
        files_id = files.identity(digest([self.id, files.url], 16) if is_first else None)
        if is_first:
            self._identity = self.fleet.record_once(files_id=files_id, files_url=files.url)
        if self._identity["files_id"] != files_id:
            raise PoolUnavailable(
                f"This Redis goes with the file store {self._identity['files_url']}, and {files.url} is another one. "
                "Set AGYPOOL_FILES_URL to the store that the whole pool shares.",
                "FILE_STORE_MISMATCH",
            )
        return files

    def check_files(self) -> None:
        """Refuse another file store, without the cost of opening one whose address is the recorded one."""
        if self._identity.get("files_url") != self._files_url:
            _ = self.files

    def attach(self, files: Mapping[Path, StoredFile], draft_id: str = "") -> None:
        """Put files in the store. Until a job uses them, they are kept for an hour, or for as long as their draft."""
        while files and not self.scripts.run("files", "pin", draft_id, *{file.sha256 for file in files.values()}):
            time.sleep(0.05)
        for path, file in files.items():
            self.files.put(path, file)

    def close(self) -> None:
        self.scripts.redis.close()


def is_in_use(client: Redis) -> bool:
    return bool(client.exists(keys.FLEET))
