"""The pool as Prometheus sees it. Every figure comes from Redis, so no process has a count of its own to lose."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import product
from typing import Any, get_args

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from agypool.model.fleet import WHOLE_SIGN_IN
from agypool.model.holds import standing
from agypool.model.ids import is_batch_id
from agypool.model.job import Usage
from agypool.model.outcome import CANCELLED, CODES, Outcome, State
from agypool.model.quota import QuotaReading
from agypool.model.reasons import HoldCause, PauseReason, WaitReason
from agypool.model.spec import Priority
from agypool.model.tier import GROUPS
from agypool.store import Store
from agypool.store.counters import ACTIONS, BOUNDS, EXACT_MODEL, labelled
from agypool.store.metrics_snapshot import MetricsSnapshot, read_snapshot
from agypool.version import VERSION

_GROUP_GATES = [reason for reason in WaitReason if reason.is_quota_gate]
_SIGN_IN_GATES = [reason for reason in WaitReason if reason.is_sign_in_gate]
# A scrape does not see which jobs are parked.
_CAUSES = [cause for cause in HoldCause if cause is not HoldCause.TURN]
_WAITS = [reason for reason in WaitReason if reason is not WaitReason.TURN]
_UNREAD = ("api_key", "not_read", "not_shown")
_ALL_GROUPS, _NO_ERROR = "all", "none"
_ENDINGS = (
    (State.SUCCEEDED, _NO_ERROR),
    *((State.CANCELLED if code == CANCELLED else State.FAILED, code) for code in CODES),
)


class PoolCollector(Collector):
    def __init__(self, open_store: Callable[[], AbstractContextManager[Store]], tiers: Iterable[str]) -> None:
        self._open_store = open_store
        self._tiers = [*tiers, EXACT_MODEL]

    def collect(self) -> Iterator[Metric]:
        with self._open_store() as store:
            snapshot = read_snapshot(store)
        yield from _jobs(snapshot)
        yield from _totals(snapshot.counters, self._tiers)
        yield from _quota(snapshot)
        yield from _fleet(snapshot)


def _jobs(snapshot: MetricsSnapshot) -> Iterator[Metric]:
    states, holds = standing(snapshot.fleet, snapshot.backlogs)
    causes, reasons, depths = Counter[str](), Counter[str](), Counter[tuple[str, str]]()
    for hold in holds:
        causes[hold.cause] += hold.jobs
        reasons[hold.reason] += hold.jobs
    for backlog in snapshot.backlogs:
        for queue, length in backlog.queues.items():
            depths[queue.priority, queue.group] += length
    queues = product(get_args(Priority), GROUPS)
    yield _gauge("jobs", "Stored jobs. One that something holds is waiting.", "state", states)
    yield _gauge("jobs_waiting", "Jobs that cannot start, by why.", "reason", reasons, _WAITS)
    yield _gauge("jobs_held", "The same jobs, by the finer cause that alerts use.", "cause", causes, _CAUSES)
    yield _gauge("queue_depth", "Jobs in the queues, held or not.", "priority group", depths, queues)
    yield _number("queue_oldest_age_seconds", "Age of the oldest job that is queued or waiting.", snapshot.oldest_age)


def _totals(fields: dict[str, str], tiers: list[str]) -> Iterator[Metric]:
    ended = {(state, code or _NO_ERROR, tier): n for (state, code, tier), n in _split(fields, "ended", 3).items()}
    endings = ((*ending, tier) for ending, tier in product(_ENDINGS, tiers))
    tokens = {(_kind(kind), tier): n for (kind, tier), n in _split(fields, "tokens", 2).items()}
    kinds = product(map(_kind, Usage.model_fields), tiers)
    attempts, denials = _split(fields, "attempts", 2), labelled(fields, "denials")
    yield _counter("jobs_ended", "Jobs that ended. A retried job ends again.", "state code tier", ended, endings)
    yield _counter("attempts", "Runs of agy that ended.", "outcome tier", attempts, product(Outcome, tiers))
    yield _counter("resumes", "Attempts that went on from the one before.", "", {(): fields.get("resumes", 0)})
    yield _counter("reused", "Jobs that took another's answer, without a run.", "", {(): fields.get("reused", 0)})
    yield _counter("denials", "Tool calls that were refused.", "action", denials, ACTIONS)
    yield _counter("tokens", "Tokens that agy reported. The kinds overlap: choose one.", "kind tier", tokens, kinds)
    yield _histogram("run_seconds", "How long attempts ran.", fields, "run", tiers)
    yield _histogram("queue_wait_seconds", "From a job's submission to its first attempt.", fields, "wait", tiers)


def _quota(snapshot: MetricsSnapshot) -> Iterator[Metric]:
    # A replaced key leaves its last gate and reading behind, and they would keep an alert firing for ever.
    sign_ins = {worker.sign_in for worker in snapshot.fleet.workers}
    sign_ins = sign_ins or {gate.sign_in for gate in snapshot.fleet.gates} | {
        reading.sign_in for reading in snapshot.readings
    }
    readings = {reading.sign_in: reading for reading in snapshot.readings if reading.sign_in in sign_ins}
    # The emptiest last, since several of agy's groups can be one of ours.
    windows = {
        (sign_in, window.group, window.window): window
        for sign_in, reading in readings.items()
        for window in sorted(reading.windows, key=lambda window: -window.remaining)
    }
    remaining = {labels: window.remaining for labels, window in windows.items()}
    resets = {labels: window.resets_at.timestamp() for labels, window in windows.items() if window.resets_at}
    read = {sign_in: reading.read_at.timestamp() for sign_in, reading in readings.items()}
    missing = {(name, why): why == _why_unread(name, readings.get(name)) for name, why in product(sign_ins, _UNREAD)}
    yield _gauge("quota_remaining_ratio", "Share of a quota window that is left.", "sign_in group window", remaining)
    yield _gauge("quota_reset_timestamp_seconds", "When a used quota window resets.", "sign_in group window", resets)
    yield _gauge("quota_read_timestamp_seconds", "When the quota was last read.", "sign_in", read)
    yield _gauge("quota_unknown", "1 for why a sign-in has no quota gauge.", "sign_in reason", missing)
    yield _number("quota_reserve_ratio", "Share of each window that the pool leaves unused.", snapshot.fleet.reserve)

    gates = {
        (gate.sign_in, _ALL_GROUPS if gate.group == WHOLE_SIGN_IN else gate.group, gate.reason): gate.until
        for gate in snapshot.fleet.gates
        if gate.sign_in in sign_ins
    }
    every = [*product(sign_ins, GROUPS, _GROUP_GATES), *product(sign_ins, [_ALL_GROUPS], _SIGN_IN_GATES)]
    opens = {labels: until.timestamp() for labels, until in gates.items() if until}
    yield _gauge("gate_closed", "1 while a gate stops starts.", "sign_in group reason", dict.fromkeys(gates, 1), every)
    yield _gauge("gate_opens_timestamp_seconds", "When a closed gate opens, if known.", "sign_in group reason", opens)


def _fleet(snapshot: MetricsSnapshot) -> Iterator[Metric]:
    fleet = snapshot.fleet
    versions = Counter(worker.agy_version for worker in fleet.workers)
    owners = [backlog.owner for backlog in snapshot.backlogs if is_batch_id(backlog.owner.id)]
    pauses = Counter(owner.pause_reason for owner in owners if owner.pause_reason)
    yield _number("paused", "1 while the whole pool is paused.", fleet.paused)
    yield _gauge("batches_paused", "Paused batches.", "reason", pauses, PauseReason)
    yield _number("exports_failed", "Batches with an output that could not be written.", snapshot.failed_exports)
    yield _number("workers", "Workers whose lease is alive.", len(fleet.workers))
    yield _gauge("agy_workers", "Workers by the version of agy that they started with.", "version", versions)
    yield _number("slots", "Slots of all workers together.", sum(worker.slots for worker in fleet.workers))
    yield _number("slots_busy", "Jobs whose lease is alive.", fleet.running)
    yield _number("slots_limit", "The most jobs that may run at once.", fleet.limit)
    yield _number("redis_memory_used_bytes", "Memory that Redis uses.", snapshot.memory_used)
    yield _number("redis_memory_limit_bytes", "Redis's maxmemory, or else its machine's memory.", snapshot.memory_limit)
    yield _gauge("build_info", "The version of the agypool that serves this.", "version", {VERSION: 1})


def _why_unread(sign_in: str, reading: QuotaReading | None) -> str | None:
    if reading and reading.windows:
        return None
    if sign_in.partition(":")[0] == "api-key":
        return "api_key"
    return "not_shown" if reading else "not_read"


def _bound(seconds: float) -> str:
    return "+Inf" if seconds == math.inf else str(float(seconds))


def _kind(field: str) -> str:
    return field.removesuffix("_tokens")


def _split(fields: dict[str, str], name: str, labels: int) -> dict[tuple[str, ...], int]:
    """Give the counts by their labels. The last label is the tier, whose name may hold a bar."""
    return {tuple(key.split("|", labels - 1)): n for key, n in labelled(fields, name).items()}


def _number(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"agypool_{name}", meaning, value)


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, Any], zeros: Iterable[Any] = ()) -> Metric:
    return _filled(GaugeMetricFamily(f"agypool_{name}", meaning, labels=labels.split()), values, zeros)


def _counter(name: str, meaning: str, labels: str, values: Mapping[Any, Any], zeros: Iterable[Any] = ()) -> Metric:
    return _filled(CounterMetricFamily(f"agypool_{name}", meaning, labels=labels.split()), values, zeros)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[Any, Any], zeros: Iterable[Any]) -> Metric:
    """Add the series. They start at zero, since `increase` misses the event with which a series appears."""
    for labels, value in sorted({**dict.fromkeys(zeros, 0), **values}.items()):
        family.add_metric([labels] if isinstance(labels, str) else labels, float(value))
    return family


def _histogram(name: str, meaning: str, fields: dict[str, str], stored: str, tiers: list[str]) -> Metric:
    family = HistogramMetricFamily(f"agypool_{name}", meaning, labels=["tier"])
    counts, milliseconds = _split(fields, stored, 2), labelled(fields, f"{stored}_ms")
    for tier in sorted({*tiers, *(tier for _, tier in counts)}):
        own = [(float(bound), n) for (bound, its_tier), n in counts.items() if its_tier == tier]
        buckets = [(_bound(le), sum(n for bound, n in own if bound <= le)) for le in BOUNDS[stored]]
        family.add_metric([tier], buckets, milliseconds.get(tier, 0) / 1000)
    return family
