"""A batch: numbered jobs that are watched, paused and exported together."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agypool.model.base import Model
from agypool.model.job import Usage, Waiting
from agypool.model.outcome import State


class Plan(Model):
    """What is fixed when a batch is submitted."""

    id: str
    kind: Literal["jobs", "extract"]
    total: int
    created_at: datetime
    columns: list[str] = Field(default_factory=list)
    """The caller's columns, in order."""
    fields: list[str] = Field(default_factory=list)
    """The answer's columns, in order."""

    def job_id(self, index: int) -> str:
        return f"j-{self.id[2:]}-{index + 1}"


class Batch(Model):
    id: str
    kind: str
    state: Literal["running", "waiting", "paused", "ended"]
    total: int
    counts: dict[State, int]
    waiting: Waiting | None = None
    errors: dict[str, int] = Field(default_factory=dict)
    denials: dict[str, int] = Field(default_factory=dict)
    usage: Usage | None = None
    created_at: datetime
    ended_at: datetime | None = None

    @property
    def done(self) -> int:
        return sum(count for state, count in self.counts.items() if state.ended)


def pause_notice(batch_id: str, reason: str) -> Waiting:
    why = {"unattended": ", because the command that ran it stopped"}.get(reason, "")
    return Waiting(reason="paused", message=f"The batch is paused{why}. `agypool resume {batch_id}` goes on.")
