"""The result of an attempt: the judge's output, and the policy's input."""

from dataclasses import dataclass, field
from typing import Any

from agypool.model.job import Denial, ToolCall, Usage
from agypool.model.outcome import Outcome


@dataclass(frozen=True)
class Progress:
    """How far a run has come; enough to resume it if its worker dies."""

    conversation_id: str | None = None
    delivered: bool = False
    opened: bool = False
    """All the files that must be read have been."""
    read: frozenset[str] = frozenset()
    reached_model: bool = False
    subagents: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    message: str = ""
    progress: Progress = field(default_factory=Progress)
    response: str = ""
    data: Any = None
    usage: Usage | None = None
    denials: list[Denial] = field(default_factory=list)
    resets_in: float | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    exit_code: int | None = None
    stderr_tail: str = ""
    default_agent: bool = False
    """The pool's agent may be at fault, so the job should go on with agy's own."""
