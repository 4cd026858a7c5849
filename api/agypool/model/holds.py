"""Says what holds a piece of work, why and until when. Every interface, metric and alert gets that from here. Pure."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from agypool.model.base import Model
from agypool.model.fleet import REDIS_IS_FULL, WHOLE_SIGN_IN, Fleet, Gate
from agypool.model.job import Job, Waiting
from agypool.model.outcome import State
from agypool.model.reasons import HoldCause, PauseReason, WaitReason
from agypool.model.record import QueueKey
from agypool.model.wording import GROUP_NAMES

ERRORS_FOR_AN_OUTAGE = 8
"""So many model errors in a row, with no answer between them, are no bad luck."""
ANY_QUEUE = QueueKey.model_construct(group="")
"""This stands for a queue that is not known. Only what holds every queue holds it."""

_START_A_WORKER = "Start one with `agypool up` or `agypool worker`."
_GRAVITY = {cause: rank for rank, cause in enumerate(HoldCause)}


class Hold(Model):
    """One thing that keeps jobs from running."""

    cause: HoldCause
    reason: WaitReason
    """The coarser word that a job's `waiting` has for it."""
    title: str
    message: str
    until: datetime | None = None
    next_try: datetime | None = None
    """When one job will find out whether it is over, where its end is not known."""
    jobs: int = 0

    @property
    def waiting(self) -> Waiting:
        # A back-off or the pace ends with the next try, even though the outage may not.
        until = self.next_try if self.cause is HoldCause.OUTAGE else self.until
        return Waiting(reason=self.reason, until=until, message=self.message)

    @property
    def has_end(self) -> bool:
        """Tell whether the work goes on by itself, soon or at a known time. Otherwise it has no finish time."""
        return self.cause.is_brief or (self.cause.ends_by_itself and self.until is not None)


class Owner(NamedTuple):
    """A batch, or a job in no batch, with what stops it as a whole."""

    id: str = ""
    pause: str | None = None
    """A PauseReason and, after a colon, perhaps an error code."""
    payer: str | None = None
    """The payer that it is held for."""
    is_draft: bool = False
    is_short: bool = False
    """Its submit was cut short, which only format 1 allowed, and all its stored jobs have ended."""
    stored: int = 0
    total: int = 0

    @property
    def pause_reason(self) -> PauseReason | None:
        """Give the reason for its pause. A hold for another payer is one, unless it was paused on purpose."""
        if self.payer and self.pause in (None, PauseReason.UNATTENDED):
            return PauseReason.PAYER
        return PauseReason(self.pause.partition(":")[0]) if self.pause else None


class Work(NamedTuple):
    """A job that no living worker has, or several that stand alike."""

    queue: QueueKey = ANY_QUEUE
    owner: Owner = Owner()
    has_lapsed: bool = False
    """It is stored as running, and its lease has lapsed."""
    is_parked: bool = False
    backoff: Waiting | None = None


@dataclass(frozen=True)
class Backlog:
    """The jobs of one owner, as they are stored."""

    owner: Owner
    counts: Mapping[State, int]
    queues: Mapping[QueueKey, int] = field(default_factory=dict)
    lapsed: int = 0
    backing_off: tuple[QueueKey, Job] | None = None
    """Of the jobs that back off, the one that is due first."""


class Standing(NamedTuple):
    counts: dict[State, int]
    """The jobs by their true state: one that is held is waiting."""
    holds: list[Hold]
    """What holds them, the gravest first."""


def hold(fleet: Fleet, work: Work) -> Hold | None:
    """Say what keeps this work from running. Of several things, this names the one that must go first."""
    gate = _gate(fleet, work.queue)
    paced = gate if gate and gate.cause is HoldCause.PACE else None
    found = _owner_hold(work.owner) or _pool_hold(fleet) or _lack_of_workers(fleet, work.queue)
    if found := found or (None if paced else gate):
        return found
    if work.has_lapsed:
        return _hold(HoldCause.WORKER_LOST, "Its worker has stopped answering. Another worker is about to take over.")
    if work.is_parked:
        return _hold(HoldCause.TURN, "Another job has this job's conversation or folder.")
    delay = _hold(HoldCause.BACKOFF, work.backoff.message, work.backoff.until) if work.backoff else paced
    outage = _outage(fleet, work.queue)
    if not (outage and delay):
        return outage or delay
    return outage.replace(reason=delay.reason, next_try=delay.until, message=f"{outage.message} {delay.message}")


def standing(fleet: Fleet, backlogs: Iterable[Backlog]) -> Standing:
    """Count the jobs by their true state, and add up what holds them."""
    counts, holds = dict.fromkeys(State, 0), list[Hold]()
    for backlog in backlogs:
        for state, count in backlog.counts.items():
            counts[state] += count
        # A pause or an outage also holds while the last jobs are being stopped, or are trying again.
        tried = backlog.queues if backlog.counts.get(State.RUNNING, 0) > backlog.lapsed else ()
        own = _owner_hold(backlog.owner)
        holds += [own] if own else filter(None, (_outage(fleet, queue) for queue in tried))
        for state, jobs, work in _alike(backlog):
            if jobs and (found := hold(fleet, work)):
                counts[state] -= jobs
                counts[State.WAITING] += jobs
                holds.append(found.replace(jobs=jobs))
    return Standing(counts, _merged(holds))


def with_fleet_holds(fleet: Fleet, holds: Sequence[Hold] = ()) -> list[Hold]:
    """Add the pool's pause and its closed gates, which would hold new work even where they hold none now."""
    sign_ins = {worker.sign_in for worker in fleet.workers}
    gates = [_closed(gate, fleet) for gate in fleet.gates if gate.sign_in in sign_ins or not sign_ins]
    return _merged([*holds, *filter(None, [_pool_hold(fleet)]), *gates])


def submitting(draft: Owner) -> Hold:
    stored = f"{draft.stored:,} of its {draft.total:,} jobs have been stored"
    message = f"Batch {draft.id} is being submitted: {stored}. It starts when all are, and is removed if that stops."
    return _hold(HoldCause.SUBMITTING, message)


def _alike(backlog: Backlog) -> Iterator[tuple[State, int, Work]]:
    """Split the jobs that no living worker has into groups that stand alike, each with its stored state."""
    work, queued = Work(owner=backlog.owner), backlog.counts.get(State.QUEUED, 0)
    for queue, length in backlog.queues.items():
        yield State.QUEUED, min(length, queued), work._replace(queue=queue)
        queued -= min(length, queued)
    yield State.QUEUED, queued, work  # these are parked, or have just been claimed
    yield State.RUNNING, min(backlog.lapsed, backlog.counts.get(State.RUNNING, 0)), work._replace(has_lapsed=True)
    if waiting := backlog.counts.get(State.WAITING, 0):
        queue, job = backlog.backing_off or (ANY_QUEUE, None)
        yield State.WAITING, waiting, work._replace(queue=queue, backoff=_backoff(job))


def _backoff(job: Job | None) -> Waiting:
    """Describe the back-off of several jobs by that of the one that is due first."""
    if not (job and job.waiting):
        return Waiting(reason=WaitReason.BACKOFF, message="Jobs are backing off after errors.")
    last = job.attempts[-1] if job.attempts else None
    after = f" after {last.outcome}" if last and last.message == job.waiting.message else ""
    return job.waiting.replace(message=f"Job {job.id} is backing off{after}: {job.waiting.message}")


def _merged(holds: Sequence[Hold]) -> list[Hold]:
    """Make one hold of those that have the same title. Of those that hold jobs, the first to end speaks for all."""
    groups: dict[tuple[int, str], list[Hold]] = {}
    for each in holds:
        groups.setdefault((_GRAVITY[each.cause], each.title), []).append(each)
    merged = []
    for _, group in sorted(groups.items()):
        first = min(group, key=lambda each: (not each.jobs, _ends(each), not each.next_try))
        first = first.replace(jobs=sum(each.jobs for each in group))
        if first.cause.is_own and (others := len({each.message for each in group}) - 1):
            first = first.replace(message=f"{first.message} The same holds for {others:,} more.")
        merged.append(first)
    return merged


def _owner_hold(owner: Owner) -> Hold | None:
    name, stored = owner.id, f"{owner.stored:,} of {owner.total:,} jobs"
    paused, resume = f"Batch {name} is paused", f"`agypool resume {name}` resumes it."
    moves = f" It was submitted under {owner.payer}, and a resume moves it to the present one." if owner.payer else ""
    resume += moves
    if owner.is_draft:
        return submitting(owner)
    match owner.pause_reason:
        case PauseReason.PAYER:
            return _hold(
                HoldCause.PAYER,
                f"It was submitted under {owner.payer}, and the pool now runs under another sign-in or use_credits "
                f"setting. Start the pool as before, or move the work with `agypool resume {name}`.",
            )
        case PauseReason.BUDGET:
            return _hold(
                HoldCause.BUDGET,
                f"{paused}, because it has reached its token budget. `agypool resume {name} --max-tokens N` sets a "
                f"new total, and `--max-tokens none` lifts it.{moves}",
            )
        case PauseReason.FAILURES:
            code = (owner.pause or "").partition(":")[2]
            message = f"{paused}, because most of its latest jobs failed, the last with {code}. {resume}"
            return _hold(HoldCause.FAILURES, message)
        case PauseReason.UNATTENDED:
            return _hold(HoldCause.UNATTENDED, f"{paused}, because the command that ran it stopped. {resume}")
        case PauseReason.CANCEL:
            message = f"Batch {name} is being cancelled. If that has stopped, `agypool cancel {name}` ends it."
            return _hold(HoldCause.CANCEL, message)
        case PauseReason.OPERATOR:
            return _hold(HoldCause.PAUSED, f"{paused}. {resume}")
    if owner.is_short:
        return _hold(HoldCause.INCOMPLETE, f"Only {stored} have been submitted. If that has stopped, submit it again.")
    return None


def _pool_hold(fleet: Fleet) -> Hold | None:
    if fleet.paused:
        return _hold(HoldCause.POOL_PAUSED, "The pool is paused. `agypool resume` resumes it.")
    return _hold(HoldCause.REDIS_FULL, REDIS_IS_FULL) if fleet.full else None


def _lack_of_workers(fleet: Fleet, queue: QueueKey) -> Hold | None:
    if not fleet.workers:
        return _hold(HoldCause.NO_WORKER, f"No worker is running. {_START_A_WORKER}")
    if queue.host and all(worker.host != queue.host for worker in fleet.workers):
        message = f"No worker is running on host {queue.host}, where this job must run. {_START_A_WORKER}"
        return _hold(HoldCause.ABSENT_HOST, message).replace(title=f"{HoldCause.ABSENT_HOST.heading} {queue.host}")
    return None


def _outage(fleet: Fleet, queue: QueueKey) -> Hold | None:
    if (errors := fleet.errors_in_a_row.get(queue.group, 0)) < ERRORS_FOR_AN_OUTAGE:
        return None
    message = f"{GROUP_NAMES[queue.group]}: the last {errors:,} attempts all met errors. The pool keeps trying."
    return _hold(HoldCause.OUTAGE, message)


def _gate(fleet: Fleet, queue: QueueKey) -> Hold | None:
    """Give the gate or the pace that the queue waits for: the last of a sign-in's, and the first sign-in's to open."""
    last = []
    for sign_in in sorted({worker.sign_in for worker in fleet.workers if queue.host in (None, worker.host)}):
        groups = (queue.group, WHOLE_SIGN_IN)
        holds = [_closed(gate, fleet) for gate in fleet.gates if gate.sign_in == sign_in and gate.group in groups]
        if not holds and sign_in in fleet.next_starts:
            pace = f"at most {fleet.per_minute} a minute" if fleet.per_minute else "slowed down after capacity errors"
            holds = [_hold(HoldCause.PACE, f"Starts are {pace}.", fleet.next_starts[sign_in])]
        if not holds:
            return None
        last.append(max(holds, key=_ends))
    return min(last, key=_ends, default=None)


def _closed(gate: Gate, fleet: Fleet) -> Hold:
    found = _hold(HoldCause(gate.reason), gate.message, gate.until)
    which = [GROUP_NAMES[gate.group]] if gate.group != WHOLE_SIGN_IN else []
    which += [gate.sign_in] if any(worker.sign_in != gate.sign_in for worker in fleet.workers) else []
    title = f"{found.title} ({', '.join(which)})" if which else found.title
    return found.replace(title=title, next_try=gate.next_try)


def _hold(cause: HoldCause, message: str, until: datetime | None = None) -> Hold:
    return Hold(cause=cause, reason=cause.reason, title=cause.heading, message=message, until=until)


def _ends(found: Hold) -> tuple[float, int]:
    return found.until.timestamp() if found.until else float("inf"), -_GRAVITY[found.cause]
