"""The pool at a glance: the one query behind the console, `top` and `status`."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from pydantic import Field

from agypool.model.base import Model
from agypool.model.batch import Batch
from agypool.model.fleet import Fleet
from agypool.model.history import Sample
from agypool.model.outcome import CANCELLED, Outcome, State
from agypool.model.quota import QuotaReading
from agypool.reports.timeseries import gated_seconds
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.counters import total
from agypool.store.listing import Listing

GROUP_NAMES = {
    "gemini": "Gemini",
    "argon": "Gemini Argon",
    "3p": "Claude and GPT",
    "custom": "Other models",
    "*": "All models",
}
CAUSES = {
    "TIMEOUT": "The job ran out of time in its last attempt",
    "STALLED": "agy did not start, or fell silent",
    "SCHEMA": "The answer did not fit the schema",
    "EMPTY": "agy gave no answer",
    "UNREAD": "The model answered without opening the document",
    "CRASH": "agy ended without a result",
    "QUOTA": "The job kept meeting quota errors while others succeeded",
    "CAPACITY": "The job kept meeting server errors while others succeeded",
    "AUTH": "The job kept meeting sign-in errors while others succeeded",
    "ACCOUNT_BLOCKED": "The account was refused",
    "INTERRUPTED": "Something outside the pool kept stopping agy",
    "WORKER_LOST": "Three workers died while running the job",
    "CONVERSATION_LOST": "agy no longer has the conversation",
    "DENIED": "The job needs a permission that it was not given",
    "CONTENT_BLOCKED": "The safety filter blocked the answer",
    "INVALID_MODEL": "agy does not know the model",
    "INVALID_REQUEST": "agy or the model's server refused the request",
    "DEADLINE": "The job was not done by its deadline",
    "UNREADABLE": "The document could not be read",
}


class Failure(Model):
    """The jobs that stand failed with one error code. A retry takes them out."""

    code: str
    jobs: int
    batches: dict[str, int]
    lone: list[str]
    """Ids of those in no batch."""


class Spending(Model):
    """What stands in for a quota gauge where there is none."""

    tokens: int
    quota_errors: int
    """This and `tokens` count from the pool's start."""
    gated_seconds: float
    """Spent waiting for quota in the last `hours`, as sampled once a minute."""
    hours: float


class Overview(Model):
    fleet: Fleet
    counts: dict[State, int]
    batches: list[Batch]
    """Those that have not ended, then the latest."""
    gauges: list[QuotaReading]
    failures: list[Failure]
    """Commonest first, of these batches and of the latest jobs in no batch."""
    spending: Spending
    history: list[Sample] = Field(default_factory=list, exclude=True)
    """For charts; too long for the JSON."""

    @property
    def pending(self) -> int:
        return self.counts[State.QUEUED] + self.counts[State.WAITING]

    @property
    def ungrouped(self) -> int:
        """Failed jobs too old to be among `failures`."""
        return max(self.counts[State.FAILED] - sum(failure.jobs for failure in self.failures), 0)

    @property
    def gauged(self) -> bool:
        return any(reading.windows for reading in self.gauges)


def read_overview(store: Store, batches: Sequence[Batch], hours: float) -> Overview:
    fleet, counts, counters = store.fleet.read(), store.fleet.counts(), store.fleet.counters()
    history = store.history.since(fleet.at - timedelta(hours=hours))
    all_in_batches = counts[State.FAILED] == sum(batch.counts[State.FAILED] for batch in batches)

    return Overview(
        fleet=fleet,
        counts=counts,
        batches=sorted(batches, key=lambda batch: (batch.state == "ended", -batch.created_at.timestamp())),
        gauges=store.fleet.gauges(),
        failures=_by_cause(batches, {} if all_in_batches else Listing(store.scripts).lone_failures()),
        spending=Spending(
            tokens=total(counters, "tokens|total_tokens"),
            quota_errors=total(counters, f"attempts|{Outcome.QUOTA}"),
            gated_seconds=gated_seconds(history),
            hours=hours,
        ),
        history=history,
    )


def is_simulated(settings: Settings, fleet: Fleet | None) -> bool:
    by_workers = fleet and any(worker.sign_in.endswith(":simulated") for worker in fleet.workers)
    return settings.simulate or Path(settings.agy or "").name == "agy-sim" or bool(by_workers)


def will_end(batch: Batch) -> bool:
    """Whether its forecast holds: a batch that waits for a person has no finish time."""
    stuck = batch.state == "paused" or (batch.waiting and not batch.waiting.until and batch.waiting.reason != "backoff")
    return bool(batch.forecast) and not stuck


def _by_cause(batches: Sequence[Batch], lone: Mapping[str, list[str]]) -> list[Failure]:
    failures = []
    for code in {*lone, *(code for batch in batches for code in batch.errors)} - {CANCELLED}:
        counts, job_ids = {it.id: it.errors[code] for it in batches if code in it.errors}, lone.get(code, [])
        failures.append(Failure(code=code, jobs=sum(counts.values()) + len(job_ids), batches=counts, lone=job_ids))
    return sorted(failures, key=lambda failure: (-failure.jobs, failure.code))
