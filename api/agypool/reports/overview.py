"""The pool at a glance: the one query behind the console, `top` and `status`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from pydantic import Field

from agypool.model.base import Model
from agypool.model.batch import Batch, Forecast
from agypool.model.errors import NotFound
from agypool.model.fleet import Fleet
from agypool.model.forecast import forecast
from agypool.model.history import Sample
from agypool.model.holds import Backlog, Hold, standing, with_fleet_holds
from agypool.model.ids import is_batch_id
from agypool.model.job import Job
from agypool.model.outcome import CANCELLED, Outcome, State
from agypool.model.quota import QuotaReading
from agypool.reports.timeseries import gated_seconds
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.counters import total
from agypool.store.pagination import failed_single_jobs

CAUSES = {
    "TIMEOUT": "The job ran out of time in its last attempt",
    "STALLED": "agy did not start, or fell silent",
    "SCHEMA": "The answer did not fit the schema",
    "EMPTY": "agy gave no answer",
    "UNREAD": "The model answered without opening the document",
    "CRASH": "agy ended without a result",
    "QUOTA": "The job kept meeting quota errors while others succeeded",
    "CAPACITY": "The job kept meeting server errors, after paid calls or while others succeeded",
    "AUTH": "The job kept meeting sign-in errors while others succeeded",
    "ACCOUNT_BLOCKED": "The account was refused",
    "INTERRUPTED": "Something outside the pool kept stopping agy",
    "WORKER_LOST": "Three workers died while running the job",
    "CONVERSATION_LOST": "agy no longer has the conversation",
    "DENIED": "The job needs a permission that it was not given",
    "CONTENT_BLOCKED": "The safety filter blocked the answer",
    "INVALID_MODEL": "agy does not know the model",
    "INVALID_REQUEST": "agy or the model's server refused the request",
    "BUDGET": "The job used up its own max_tokens",
    "DEADLINE": "The job was not done by its deadline",
    "UNREADABLE": "The document could not be read",
}


class Failure(Model):
    """The jobs that stand failed with one error code. A retry takes them out."""

    code: str
    jobs: int
    batches: dict[str, int]
    lone: list[str]
    """The ids of those that are in no batch."""


class Spending(Model):
    """What stands in for a quota reading where there is none."""

    tokens: int
    quota_errors: int
    """This and `tokens` count from the pool's start."""
    gated_seconds: float
    """The time spent waiting for quota in the last `hours`, as sampled once a minute."""
    hours: float


class Overview(Model):
    fleet: Fleet
    counts: dict[State, int]
    """The jobs by their true state: one that something holds is waiting."""
    holds: list[Hold]
    """All that keeps jobs from running, or would keep new ones, the gravest first."""
    batches: list[Batch]
    """The batches that run, then those with a failed export, the other open ones, and the latest."""
    open_batches: int
    """How many batches have not ended, whether they are listed or not."""
    gauges: list[QuotaReading]
    failures: list[Failure]
    """The failures of these batches and of the latest single jobs, commonest first."""
    spending: Spending
    history: list[Sample] = Field(default_factory=list, exclude=True)
    """The samples for charts, which are too long for the JSON."""

    @property
    def pending(self) -> int:
        return self.counts[State.QUEUED] + self.counts[State.WAITING]

    @property
    def unlisted(self) -> int:
        """Count the batches that have not ended and are not among `batches`."""
        return max(self.open_batches - sum(batch.state != "ended" for batch in self.batches), 0)

    @property
    def ungrouped(self) -> int:
        """Count the failed jobs that are too old to be among `failures`."""
        return max(self.counts[State.FAILED] - sum(failure.jobs for failure in self.failures), 0)

    @property
    def gauged(self) -> bool:
        return any(reading.windows for reading in self.gauges)


def read_overview(store: Store, most_batches: int, hours: float) -> Overview:
    fleet, counters = store.fleet.read(), store.fleet.counters()
    backlogs = store.batches.backlogs(fleet)
    counts, holds = standing(fleet, backlogs)
    unended = [backlog for backlog in backlogs if is_batch_id(backlog.owner.id)]
    batches = _foremost_batches(store, unended, most_batches) if most_batches else []
    history = store.history.since(fleet.at - timedelta(hours=hours))
    all_in_batches = counts[State.FAILED] == sum(batch.counts[State.FAILED] for batch in batches)

    return Overview(
        fleet=fleet,
        counts=counts,
        holds=with_fleet_holds(fleet, holds),
        batches=batches,
        open_batches=len(unended),
        gauges=store.quota.readings(),
        failures=_by_cause(batches, [] if all_in_batches else failed_single_jobs(store, search=5000, most=200)),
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


def _foremost_batches(store: Store, unended: Sequence[Backlog], most: int) -> list[Batch]:
    """Read the batches that matter most, so that a bound on their number never hides the work that is going on."""
    paused = {backlog.owner.id for backlog in unended if backlog.owner.pause_reason}
    running = {backlog.owner.id for backlog in unended if backlog.counts[State.RUNNING]}
    open_ids = store.batches.newest_first([backlog.owner.id for backlog in unended])
    batch_ids = [name for name in open_ids if name in running] + store.batches.with_failed_exports()
    batch_ids += sorted(open_ids, key=paused.__contains__) + store.batches.latest(most)
    found = []
    for batch_id in list(dict.fromkeys(batch_ids))[:most]:
        with suppress(NotFound):  # forgotten meanwhile
            found.append(read_batch(store, batch_id))
    return sorted(found, key=lambda batch: (_rank(batch), -batch.created_at.timestamp()))


def _rank(batch: Batch) -> int:
    return 1 if batch.export_errors else {"running": 0, "waiting": 2, "paused": 3, "ended": 4}[batch.state]


def _by_cause(batches: Sequence[Batch], single_jobs: Sequence[Job]) -> list[Failure]:
    codes = {job.error_code for job in single_jobs}.union(*(batch.errors for batch in batches)) - {CANCELLED, ""}
    failures = []
    for code in codes:
        counts = {batch.id: batch.errors[code] for batch in batches if code in batch.errors}
        job_ids = [job.id for job in single_jobs if job.error_code == code]
        failures.append(Failure(code=code, jobs=sum(counts.values()) + len(job_ids), batches=counts, lone=job_ids))
    return sorted(failures, key=lambda failure: (-failure.jobs, failure.code))


def read_batch(store: Store, batch_id: str) -> Batch:
    return with_forecast(store, store.batches.get(batch_id))


def with_forecast(store: Store, batch: Batch) -> Batch:
    if batch.obstacle:
        return batch
    return batch.replace(forecast=forecast_more(store, batch, batch.total - batch.done))


def forecast_more(store: Store, batch: Batch, jobs: int) -> Forecast | None:
    """Forecast so many more jobs like those that the batch has run."""
    if not (jobs and batch.ran):
        return None
    fleet, group = store.fleet.read(), store.batches.header(batch.id).group
    sign_ins = {worker.sign_in for worker in fleet.workers}
    # One sign-in counts: the pool never spreads work over accounts to get past a limit.
    windows = next((reading.windows for reading in store.quota.readings() if reading.sign_in in sign_ins), [])
    return forecast(batch, jobs, fleet, [window for window in windows if window.group == group])
