"""Locks that let one worker do a task for the fleet, and the leases of foreground commands."""

from agypool.store import keys
from agypool.store.scripts import ScriptRunner
from agypool.store.write import urgent_write


class LockStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts

    def try_lock(self, name: str, worker: str) -> bool:
        """Take the lock if it is free. The worker has it until it unlocks it or dies."""
        return bool(self._scripts.run("lock", name, worker))

    def unlock(self, name: str, cooldown: float = 0) -> None:
        """Free the lock. Nobody can take it for `cooldown` seconds."""
        self._scripts.redis.set(keys.SERVICE_LOCK + name, "", px=max(1, int(cooldown * 1000)))

    def renew_foreground(self, job_or_batch_id: str) -> None:
        """Renew a foreground command's lease. When it lapses, a job is cancelled and a batch is paused."""
        write = urgent_write()
        write.step("renew_foreground", job_or_batch_id)
        self._scripts.commit(write, replicate=False)

    def release_foreground(self, job_or_batch_id: str) -> None:
        self._scripts.redis.zrem(keys.FOREGROUND_LEASES, job_or_batch_id)
