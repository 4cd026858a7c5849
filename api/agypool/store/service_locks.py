"""Locks that let one worker do a task for the fleet."""

from agypool.store import keys
from agypool.store.scripts import ScriptRunner


class ServiceLocks:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts

    def try_lock(self, name: str, worker: str) -> bool:
        """Take the lock if it is free. The worker has it until it unlocks it or dies."""
        return bool(self._scripts.run("lock", name, worker))

    def unlock(self, name: str, cooldown: float = 0) -> None:
        """Free the lock. Nobody can take it for `cooldown` seconds."""
        self._scripts.redis.set(keys.SERVICE_LOCK + name, "", px=max(1, int(cooldown * 1000)))
