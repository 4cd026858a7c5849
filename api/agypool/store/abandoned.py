"""Remembers the work that was cancelled only because its caller left before it got the id."""

from datetime import timedelta

from agypool.store import keys
from agypool.store.scripts import ScriptRunner

_KEPT = timedelta(days=7)


class AbandonedWork:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._redis = scripts.redis

    def add(self, work_id: str) -> None:
        self._redis.set(keys.ABANDONED + work_id, 1, ex=_KEPT)

    def take(self, work_id: str) -> bool:
        """Tell whether the work was abandoned, and forget that. Only one caller is told so."""
        return bool(self._redis.delete(keys.ABANDONED + work_id))
