"""A batch: numbered jobs that are watched, paused and exported together."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from agypool.model.base import Model
from agypool.model.job import Usage, Waiting
from agypool.model.outcome import State

MAX_JOBS = 1_000_000
MAX_FAILURES_IN_A_ROW = 10


class Layout(Model):
    """How a batch's results become a table."""

    columns: list[str] = Field(default_factory=list)
    """The caller's columns, in order."""
    fields: dict[str, list[str] | None] = Field(default_factory=dict)
    """The structured answer's columns, in order; a list field has the names of its items' parts."""
    text: bool = False
    """Some job has no schema, so its answer is text."""
    checks: list[str] = Field(default_factory=list)
    verify: list[str] = Field(default_factory=list)


class Plan(Model):
    """What is fixed when a batch is submitted."""

    id: str
    kind: Literal["jobs", "extract"]
    name: str = ""
    key: str | None = None
    fingerprint: str
    total: int
    group: str
    """The quota group of its first job, for the forecast."""
    created_at: datetime
    layout: Layout

    def job_id(self, index: int) -> str:
        return f"j-{self.id[2:]}-{index + 1}"


class Target(Model):
    """Where an export goes."""

    path: str
    explode: str | None = None
    details: bool = False


class Forecast(Model):
    """For the jobs still to do, from the average of those done."""

    jobs: int
    tokens_per_job: int | None
    tokens: int | None
    ends_at: datetime
    quota_resets: int | None
    """Resets that it must wait for; None where the quota, or what a job takes of it, is unknown."""


class Batch(Model):
    id: str
    kind: str
    name: str = ""
    state: Literal["running", "waiting", "paused", "ended"]
    total: int
    counts: dict[State, int]
    waiting: Waiting | None = None
    paused: str | None = None
    """operator, unattended, budget, failures or cancel."""
    errors: dict[str, int] = Field(default_factory=dict)
    denials: dict[str, int] = Field(default_factory=dict)
    usage: Usage | None = None
    max_tokens: int | None = None
    reused: int = 0
    ran: int = 0
    """Jobs that ended after a launch."""
    run_seconds: float = 0
    forecast: Forecast | None = None
    created_at: datetime
    ended_at: datetime | None = None

    @property
    def done(self) -> int:
        return sum(count for state, count in self.counts.items() if state.ended)

    @property
    def halted(self) -> bool:
        """It has ended, or has paused itself and come to rest."""
        return self.state == "ended" or (self.paused in ("budget", "failures") and not self.counts[State.RUNNING])


def pause_notice(batch_id: str, reason: str) -> Waiting:
    kind, _, code = reason.partition(":")
    why = {
        "unattended": ", because the command that ran it stopped",
        "budget": ", because it has reached its token budget",
        "failures": f", because {MAX_FAILURES_IN_A_ROW} jobs in a row failed with {code}",
    }.get(kind, "")
    return Waiting(reason="paused", message=f"The batch is paused{why}. `agypool resume {batch_id}` goes on.")
