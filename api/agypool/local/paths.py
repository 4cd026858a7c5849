"""The local pool's files, and what its callers and its supervisor both read from them."""

import os
from pathlib import Path
from urllib.parse import quote

from pydantic import Field

from agypool.model.base import Stored, digest
from agypool.model.errors import PoolUnavailable
from agypool.model.outcome import State
from agypool.settings import Settings
from agypool.store import Store
from agypool.system.files import locked, replacing

CALLER = "agypool-caller"
"""The name of connections whose use keeps the pool up."""
_LONGEST_SOCKET = 100


class SupervisorRecord(Stored):
    """What a supervisor records of itself."""

    pid: int
    worker_setup: dict[str, str] | None = Field(alias="terms")
    """What its worker was started with. It is None if there is no worker."""
    children: dict[int, float]
    """Start times by pid, for whoever must end them after a crash."""


class LocalPaths:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.state / "pool"
        self.startup_lock = self.folder / "door.lock"
        """This is held while the pool is started or ended. Its time is when a command last asked for the pool."""
        self.supervisor_lock = self.folder / "supervisor.lock"
        self.record = self.folder / "supervisor.json"
        self.keep = self.folder / "keep"
        self.address = self.folder / "address"
        """This file says where `serve` listens, once `up` has asked for it."""
        self.serve_error = self.folder / "serve-error"
        self.log = self.folder / "pool.log"
        self.socket = self.folder / "redis.sock"
        if len(os.fsencode(self.socket)) > _LONGEST_SOCKET:
            self.socket = Path(f"/tmp/agypool-{os.getuid()}-{digest(str(self.folder), 12)}/redis.sock")
        self.url = f"unix://{quote(str(self.socket))}"
        self.caller_url = f"{self.url}?client_name={CALLER}"

    def make(self) -> None:
        for folder in (self.folder, self.socket.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        found = self.socket.parent.lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o077:
            raise PoolUnavailable(f"{self.socket.parent} is not private to you. Remove it.")

    def keep_up(self, settings: Settings) -> None:
        """Ask the supervisor to stay, and to run `serve` with these settings."""
        self.serve_error.unlink(missing_ok=True)
        with replacing(self.keep, mode=0o600) as file:
            file.write(settings.replace(redis_url=self.url).model_dump_json().encode())

    def kept(self) -> Settings | None:
        return Settings.model_validate_json(self.keep.read_bytes()) if self.keep.exists() else None

    def running(self) -> SupervisorRecord | None:
        """Give the record of the supervisor, if one is running. The caller must hold the start-up lock."""
        with locked(self.supervisor_lock, wait=False) as free:
            return None if free else self.last_run()

    def last_run(self) -> SupervisorRecord | None:
        return SupervisorRecord.model_validate_json(self.record.read_bytes()) if self.record.exists() else None


def has_work(store: Store) -> bool:
    """Tell whether any job can still run. Jobs that wait for quota count; paused ones and those behind them do not."""
    fleet = store.fleet.read()
    free = (each for each in store.batches.backlogs(fleet) if not (fleet.paused or each.owner.pause_reason))
    # The leases last, since a job leaves its queue for one.
    return any(sum(each.queues.values()) or each.counts.get(State.WAITING) for each in free) or bool(
        store.fleet.read().running or store.rows.unassessed_batches()
    )
