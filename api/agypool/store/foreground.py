"""The leases that foreground commands hold on their work."""

from agypool.store import keys
from agypool.store.scripts import ScriptRunner
from agypool.store.write import urgent_write


class ForegroundLeases:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts

    def renew(self, job_or_batch_id: str) -> None:
        """Renew a foreground command's lease. When it lapses, a job is cancelled and a batch is paused."""
        write = urgent_write()
        write.step("renew_foreground", job_or_batch_id)
        self._scripts.commit(write, replicate=False)

    def release(self, job_or_batch_id: str) -> None:
        self._scripts.redis.zrem(keys.FOREGROUND_LEASES, job_or_batch_id)
