"""The models of a worker's sign-in, as its engine last listed them."""

import threading
from collections.abc import Callable
from dataclasses import replace

from agypool.model.engine import lists_model, model_refusal
from agypool.model.outcome import Outcome
from agypool_worker.clock import elapsed
from agypool_worker.decisions.verdict import Verdict
from agypool_worker.engine.base import Engine
from agypool_worker.engine.causes import UNKNOWN_MODEL, Cause


class ModelList:
    def __init__(self, engine: Engine, announce: Callable[[dict[str, str]], None]) -> None:
        """Keep the engine's list. `announce` gets each new list, and an empty one while the engine gives none."""
        self._engine, self._announce = engine, announce
        self._lock = threading.Lock()
        self._found: dict[str, str] | Cause = {}
        self._asked_at = float("-inf")

    def read(self, max_age: float = 0) -> dict[str, str] | Cause:
        """Return the list, asking the engine if it is over `max_age` seconds old. Many callers share one request."""
        oldest = elapsed() - max_age
        with self._lock:
            if self._asked_at < oldest:
                self._found = self._engine.list_models()
                self._asked_at = elapsed()
                self.announce()
            return self._found

    def announce(self) -> None:
        """Announce the list as it stands, without asking the engine."""
        self._announce({} if isinstance(self._found, Cause) else self._found)

    def confirm(self, verdict: Verdict, model: str, effort: str | None, age: float) -> Verdict:
        """Check a refusal of the model against a list that is no older than the attempt, of `age` seconds."""
        doubtful = verdict.outcome is Outcome.CAPACITY and UNKNOWN_MODEL.search(verdict.message)
        if doubtful or verdict.outcome is Outcome.INVALID_MODEL:
            found = self.read(age)
            if found and not isinstance(found, Cause) and not lists_model(found, model, effort):
                message = model_refusal(model, effort, found).message
                return replace(verdict, outcome=Outcome.INVALID_MODEL, message=message)
        return verdict
