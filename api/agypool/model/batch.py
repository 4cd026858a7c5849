"""A batch: numbered jobs that are watched, paused and exported together."""

from datetime import datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from agypool.model.answer_schema import definitions
from agypool.model.base import Model
from agypool.model.finding import TEXT_FIELD
from agypool.model.holds import Hold
from agypool.model.job import Usage, Waiting
from agypool.model.outcome import State
from agypool.model.reasons import PauseReason
from agypool.model.record import JobRecord
from agypool.model.row import RowStatus
from agypool.model.tier import Choice

MAX_JOBS = 1_000_000
MAX_EXCESS_FAILURES = 10
"""A batch pauses itself once its latest jobs hold so many more failures than successes."""

ReadMode = Literal["file", "text"]
"""How a PDF reaches the model."""


class TableLayout(Model):
    """How a batch's results become a table."""

    columns: list[str] = Field(default_factory=list)
    """The caller's columns, in order."""
    fields: dict[str, list[str] | None] = Field(default_factory=dict)
    """The structured answer's columns, in order; a list field has the names of its items' parts."""
    text: bool = False
    """Some job has no schema, so its answer is text."""
    checks: list[str] = Field(default_factory=list)
    verify: list[str] = Field(default_factory=list)
    no_verify: list[str] = Field(default_factory=list)
    require: list[str] = Field(default_factory=list)
    each: str | None = None
    merge: bool = False
    """A row is a whole document, though its jobs may read parts."""
    escalate: Choice | None = None
    types: dict[str, Any] = Field(default_factory=dict)
    """The ColumnType that the schema declares for each field."""
    left_out: bool = False
    """The conversion of some document left something out."""

    @property
    def identity(self) -> dict[str, Any]:
        """Give the part that tells one batch from another. The rest follows from the schema and the documents."""
        return self.model_dump(include={"columns", "fields", "text", "checks", "verify"}) | self.later_options

    @property
    def rules(self) -> list[str]:
        return [*(f"check {each.strip()}" for each in self.checks), *(f"require {name}" for name in self.require)]

    @property
    def later_options(self) -> dict[str, Any]:
        """Give the options that count only when they are set, so that stored batches are still found."""
        return self.model_dump(include={"no_verify", "require", "each", "merge", "escalate"}, exclude_defaults=True)


class BatchHeader(Model):
    """The part of a batch that is fixed when it is submitted."""

    id: str
    kind: Literal["jobs", "extract"]
    name: str = ""
    key: str | None = None
    fingerprint: str
    total: int
    """How many inputs it has."""
    group: str
    """The quota group of its first job, for the forecast."""
    created_at: datetime
    layout: TableLayout
    command: str | None = None
    """A hash of the request apart from its inputs' content, which a later batch over changed inputs shares."""
    max_tokens: int | None = None
    max_job_tokens: int | None = None
    """The budgets that it was submitted with, of the batch and of its first job."""
    reuse_task: str | None = None
    """For an extraction, the part of its reuse keys that is the same for every document and model."""
    answer_schema: dict[str, Any] | None = None
    """The caller's schema, if all rows have the same."""
    instructions: str | None = None
    """A hash of the prompt that the caller gave an extraction, which is part of what each field means."""
    field_keys: dict[str, str] = Field(default_factory=dict)
    """The `field_keys` of what its jobs answer."""

    @cached_property
    def definitions(self) -> dict[str, str | None]:
        """Give the fields that a person can decide on, each with a hash of what it means if that is known."""
        names = [*self.layout.fields, *([TEXT_FIELD] if self.layout.text else [])]
        known = {name: key + (self.instructions or "") for name, key in definitions(self.answer_schema or {}).items()}
        return dict.fromkeys(names) | known

    @property
    def needs_assessment(self) -> bool:
        """Tell whether the batch's answers go through the checks that can mark a row for review."""
        return bool(self.kind == "extract" or self.layout.checks or self.layout.require)


class ExportTarget(Model):
    """Where an export goes."""

    path: str
    explode: str | None = None
    details: bool = False
    cite: bool = False

    @property
    def options(self) -> tuple[str | None, bool, bool]:
        return self.explode, self.details, self.cite


class Forecast(Model):
    """An estimate for the jobs still to do, from the average of those that are done."""

    jobs: int
    tokens_per_job: int | None
    tokens: int | None
    ends_at: datetime
    quota_resets: int | None
    """Resets that it must wait for; None where the quota, or what a job takes of it, is unknown."""


class ReadModeStats(Model):
    """What one way of reading gave and cost."""

    batch: str
    answered: int
    unanswered: int
    tokens_per_document: int | None
    seconds_per_document: float | None


class Difference(Model):
    document: str
    field: str
    file: Any
    text: Any


class Comparison(Model):
    """A sample read both ways. Only PDFs that can go as text count."""

    documents: int
    """How many documents were answered both ways."""
    agreement: dict[str, int]
    """For each field, on how many of them the answers are equal."""
    differences: list[Difference]
    file: ReadModeStats
    text: ReadModeStats


class Batch(Model):
    id: str
    kind: str
    name: str = ""
    state: Literal["running", "waiting", "paused", "ended"]
    total: int
    """How many jobs it has. A row has several with `merge`, `readings` or `escalate`."""
    counts: dict[State, int]
    rows: dict[RowStatus, int] = Field(default_factory=dict)
    checking: int = 0
    """Rows whose new answer or decision is yet to be checked. The batch ends when the last one has been."""
    unchecked: int = 0
    """Rows that are `ok` although their document has no text to check against."""
    reviewed: int = 0
    """Rows that a person has accepted or corrected."""
    waiting: Waiting | None = None
    """The gravest of `holds`. A brief one counts only while no job is free to start."""
    holds: list[Hold] = Field(default_factory=list)
    """All that keeps some of its jobs from running, the gravest first."""
    paused: PauseReason | None = None
    errors: dict[str, int] = Field(default_factory=dict)
    denials: dict[str, int] = Field(default_factory=dict)
    usage: Usage | None = None
    max_tokens: int | None = None
    export_errors: dict[str, str] = Field(default_factory=dict)
    """By path, why the local pool could not write an output."""
    reused: int = 0
    ran: int = 0
    """Jobs that ended after a launch."""
    run_seconds: float = 0
    forecast: Forecast | None = None
    """This is None until a job has run, and while the batch is held with no end in sight."""
    compared_with: str | None = None
    """The other batch of an extraction with `compare`."""
    created_at: datetime
    ended_at: datetime | None = None

    @property
    def done(self) -> int:
        return sum(count for state, count in self.counts.items() if state.ended)

    @property
    def completed(self) -> int:
        """Count the jobs that succeeded or failed. Unlike `done`, this leaves out those that were cancelled."""
        return self.done - self.counts[State.CANCELLED]

    @property
    def shown_state(self) -> str:
        # A cancelled second look at a row leaves its answer in place.
        is_cancelled = self.state == "ended" and self.counts[State.CANCELLED] and self.rows.get("failed", 1)
        return "cancelled" if is_cancelled else self.state

    @property
    def tokens_to_go(self) -> int | None:
        """Estimate what the jobs that have not ended will use, whenever they run."""
        return round(self.usage.total_tokens / self.ran * (self.total - self.done)) if self.usage and self.ran else None

    @property
    def obstacle(self) -> Hold | None:
        """Give the gravest hold that leaves the batch with no finish time."""
        return next((hold for hold in self.holds if not hold.has_end), None)

    @property
    def may_end_later(self) -> bool:
        """Tell whether it has met a quota of unknown size, so that its forecast is only the earliest end."""
        is_unknown = self.forecast is not None and self.forecast.quota_resets is None
        return is_unknown and any(hold.reason.is_quota_gate for hold in self.holds)

    @property
    def is_finished(self) -> bool:
        """Tell whether a wait is over: the batch has ended, or has paused itself and runs nothing."""
        return self.state == "ended" or bool(
            self.paused and self.paused.is_automatic and not (self.counts[State.RUNNING] or self.checking)
        )


def brake_code(before: JobRecord, after: JobRecord) -> str | None:
    """Give the error that this change of a job counts against its batch, "" for a success, or None for neither."""
    job, has_run = after.job, before.job.state is State.RUNNING
    if job.state is State.SUCCEEDED:
        return "" if has_run or job.usage_is_share else None
    # A job counts once. Its first paid error does so at once, or a large batch would pay for all before any failed.
    if not has_run or before.paid_retries:
        return None
    if job.state is State.FAILED:
        return job.error_code
    return job.attempts[-1].outcome if after.paid_retries else None
