"""Keeps the local pool's unfinished work with its payer: the sign-in and `use_credits` that it was submitted under."""

from itertools import batched

from agypool.model.ids import row_number
from agypool.model.outcome import State
from agypool.store import keys
from agypool.store.rows import CHUNK
from agypool.store.scripts import ScriptRunner
from agypool.store.write import urgent_write


class PayerStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def switch_to(self, payer: str) -> None:
        """Hold the last payer's unfinished work, and release what was held for this one. No worker may be running."""
        last = self._redis.hget(keys.FLEET, "payer")
        if last and last != payer:
            states = [state for state in State if not state.ended]
            job_ids = (job_id for state in states for job_id in self._redis.zrange(keys.JOBS + state, 0, -1))
            single_jobs = [job_id for job_id in job_ids if not row_number(job_id)]
            self._for_each([*self._redis.smembers(keys.OPEN_BATCHES), *single_jobs], "hold_for_payer", last)
        write = urgent_write()
        write.hset(keys.FLEET, "payer", payer)
        self._scripts.commit(write)
        self.release([work_id for work_id, held_for in self.held().items() if held_for == payer])

    def held(self) -> dict[str, str]:
        """Give the payer of each job and batch that waits for one."""
        return dict(self._redis.hgetall(keys.HELD))

    def release(self, work_ids: list[str]) -> None:
        self._for_each(work_ids, "release_from_payer")

    def _for_each(self, work_ids: list[str], step: str, *arguments: str) -> None:
        for chunk in batched(work_ids, CHUNK, strict=False):
            write = urgent_write()
            for work_id in chunk:
                write.step(step, work_id, *arguments)
            self._scripts.commit(write)
