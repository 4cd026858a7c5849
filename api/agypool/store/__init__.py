"""The only code that knows Redis keys, Lua, RQ or the file store."""

from functools import cached_property

from redis import Redis

from agypool.model.errors import PoolUnavailable
from agypool.store.batches import BatchStore
from agypool.store.files import FileStore
from agypool.store.fleet import FleetStore
from agypool.store.jobs import JobStore
from agypool.store.write import Link


class Store:
    def __init__(self, client: Redis, files_url: str) -> None:
        self.link = Link(client)
        self.fleet = FleetStore(self.link)
        self.jobs = JobStore(self.link, self.fleet)
        self.batches = BatchStore(self.link, self.jobs, self.fleet)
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

    def close(self) -> None:
        self.link.redis.close()
