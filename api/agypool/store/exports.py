"""Remembers where the local pool is to write each batch."""

from agypool.model.batch import ExportTarget
from agypool.store import keys
from agypool.store.scripts import ScriptRunner


class ExportStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._redis = scripts.redis

    def schedule(self, batch_id: str, target: ExportTarget | None) -> None:
        """Ask the local pool to write the batch when it ends. None withdraws the request."""
        if not target:
            self._redis.hdel(keys.EXPORTS, batch_id)
            return
        # The latest command that names a file decides what is in it.
        for other_id, scheduled in self._redis.hgetall(keys.EXPORTS).items():
            if ExportTarget.model_validate_json(scheduled).path == target.path:
                self._redis.hdel(keys.EXPORTS, other_id)
        self._redis.hset(keys.EXPORTS, batch_id, target.model_dump_json())

    def due(self) -> dict[str, ExportTarget]:
        """Give the scheduled exports of batches that have ended, unless a foreground command will write them."""
        pipe = self._redis.pipeline().hgetall(keys.EXPORTS).smembers(keys.OPEN_BATCHES)
        targets, unended, in_foreground = pipe.zrange(keys.FOREGROUND_LEASES, 0, -1).execute()
        due = (batch_id for batch_id in targets if batch_id not in unended and batch_id not in in_foreground)
        return {batch_id: ExportTarget.model_validate_json(targets[batch_id]) for batch_id in due}

    def forget(self, batch_id: str) -> None:
        self.schedule(batch_id, None)
