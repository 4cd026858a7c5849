"""The fleet's condition: its limits, workers and gates."""

from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import Field

from agypool.model.base import Model
from agypool.model.engine import Requirement, lists_model, model_refusal, option_refusal
from agypool.model.errors import InvalidInput
from agypool.model.reasons import WaitReason

DEFAULT_LIMIT = 4
REDIS_IS_FULL = "Redis is out of memory. Raise its maxmemory, or free some with `agypool prune`."
WHOLE_SIGN_IN = "*"
"""The group of a gate that stops every model."""


class WorkerInfo(Model):
    name: str
    host: str
    hostname: str
    pid: int
    sign_in: str
    slots: int
    engine: str = "cli"
    agy_version: str
    local: bool = False
    """The local pool's supervisor started it."""
    models: dict[str, str] | None = Field(default_factory=dict)
    """The labels by slug of its sign-in's models. It is None until the worker has asked, and empty if unknown."""
    warnings: list[str] = Field(default_factory=list)

    @property
    def engine_label(self) -> str:
        return f"{'SDK' if self.engine == 'sdk' else 'agy'} {self.agy_version}"

    def refusal(self, need: Requirement) -> InvalidInput | None:
        """Give the reason why this worker cannot run such a job, if one is known."""
        if need.cli_option and self.engine != "cli":
            return option_refusal(need.cli_option)
        if self.models and not lists_model(self.models, need.model, need.effort):
            return model_refusal(need.model, need.effort, self.models)
        return None


class Gate(Model):
    sign_in: str
    group: str
    reason: WaitReason
    message: str = ""
    until: datetime | None = None
    """This is None while the gate waits for a probe to pass or an operator to resume, or if no reset is known."""
    next_try: datetime | None = None
    """When one job tries a quota gate for which agy gave no reset time."""


@dataclass(frozen=True)
class GateClosure:
    reason: WaitReason
    message: str
    seconds: float | None
    """None holds the gate until a probe passes or an operator resumes."""
    in_a_row: int = 1
    is_guess: bool = False
    """The seconds lead to the next try, and not to a reset that agy named."""


@dataclass(frozen=True)
class PaceChange:
    """A step in the gap between starts: it doubles or halves, within these bounds, and also halves with age."""

    slower: bool
    least_gap: float
    most_gap: float
    halves_after: float


@dataclass(frozen=True)
class AccountUpdate:
    """What one attempt has shown about its sign-in."""

    reached_model: bool = False
    closure: GateClosure | None = None
    pace: PaceChange | None = None


class Fleet(Model):
    at: datetime
    limit: int
    per_minute: int | None = None
    reserve: float = 0
    paused: bool = False
    full: bool = False
    """Redis is out of memory, so nothing starts."""
    running: int = 0
    """How many jobs have a lease that is alive."""
    lapsed: frozenset[str] = Field(default=frozenset(), exclude=True)
    """The jobs whose lease has lapsed."""
    errors_in_a_row: dict[str, int] = Field(default_factory=dict, exclude=True)
    """By quota group, how many of the latest attempts met a model error, with no answer between them."""
    workers: list[WorkerInfo] = Field(default_factory=list)
    gates: list[Gate] = Field(default_factory=list)
    """The gates that are closed."""
    next_starts: dict[str, datetime] = Field(default_factory=dict, exclude=True)
    """By sign-in, when the pace allows another start, if that is not at once."""

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(warning for worker in self.workers for warning in worker.warnings))

    def refusal(self, need: Requirement) -> InvalidInput | None:
        """Give the reason why none of the workers can run such a job. With no worker, nothing is known."""
        refusals = [worker.refusal(need) for worker in self.workers]
        return refusals[0] if refusals and all(refusals) else None


def from_epoch_ms(ms: float | str) -> datetime:
    return datetime.fromtimestamp(float(ms) / 1000, UTC)
