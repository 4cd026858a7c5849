"""The interface of an engine: open or resume a conversation, take a turn, stop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from agypool.model.doctor import DoctorCheck
from agypool.model.engine import EngineName
from agypool.model.quota import QuotaWindow
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.settings import Settings
from agypool_worker.decisions.verdict import Verdict
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.environment import environment
from agypool_worker.engine.process import Child
from agypool_worker.engine.transcript import Transcript


@dataclass(frozen=True)
class AttemptSetup:
    """What an engine is given for one attempt, once the workspace is ready."""

    record: JobRecord
    task: Task
    folder: Path
    workspace: Path
    """The pool's own folder for the conversation. A job with no folder or repository has it as its `folder`."""
    attached: list[Path]
    earlier_files: list[Path]
    """The files that earlier turns left in the workspace."""
    files_folder: Path | None
    """Where the attached files are, if that is outside `folder`."""
    private_prefix: Path
    """The paths of the attempt's own files start with this. The files are removed after the attempt."""
    extra_env: dict[str, str]

    @property
    def schema_file(self) -> Path:
        return Path(f"{self.private_prefix}.schema.json")

    def is_unread(self, name: str) -> bool:
        """Tell whether the job's earlier attempts have left this file for the model to read."""
        return not self.record.next_attempt.opened and name not in self.record.next_attempt.read


@dataclass(frozen=True)
class QuotaProbe:
    windows: list[QuotaWindow]
    unknown: str | None = None
    reached_model: bool = False
    """agy took the probe for a prompt; it must not be sent again."""


class EngineSession(ABC):
    """A conversation that is ready to be opened or resumed in a process of its own."""

    message: bytes
    """The attempt's message, as a line of the process's input."""
    must_read: dict[str, int]
    """The files that the model has to open, each with its number of lines, or 0 if it is not text."""

    @abstractmethod
    def open(self) -> AbstractContextManager[Child]:
        """Start the process. Whatever was put in place for it is removed at the end of the block."""

    def must_stop(self, transcript: Transcript) -> Cause | None:
        """Return the cause if the engine has a reason of its own to end the turn early."""
        return None

    def amend(self, transcript: Transcript, verdict: Verdict) -> Verdict:
        """Add to the judge's verdict what only the engine can know."""
        return verdict


class Engine(ABC):
    """An engine runs a worker's jobs. All slots share one."""

    name: ClassVar[EngineName]

    def __init__(self, settings: Settings, tag: dict[str, str]) -> None:
        """Build the engine's environment, in which `tag` marks its processes for the worker's guard."""
        self.settings = settings
        self.env = environment(settings) | tag
        self.on_warnings: Callable[[list[str]], None] = lambda warnings: None
        """This is called with the warnings for the operator whenever they change."""

    @abstractmethod
    def version(self) -> str:
        """Make sure that the engine can run, and give its version. Raises PoolUnavailable if it cannot."""

    @abstractmethod
    def session(self, setup: AttemptSetup) -> EngineSession:
        """Prepare an attempt. Raises InvalidInput for a job that this engine can never run."""

    @abstractmethod
    def list_models(self) -> dict[str, str] | Cause:
        """Return the sign-in's model labels by slug (empty if it has no list), or why that failed. This is free."""

    def read_quota(self) -> QuotaProbe:
        """Ask, at no cost, what is left of the quota. Call it only when signed in."""
        return QuotaProbe([], "This sign-in has no quota gauge.")

    def warnings(self) -> list[str]:
        return []

    @abstractmethod
    def checks(self) -> Iterator[DoctorCheck]:
        """Describe the engine for `doctor`."""
