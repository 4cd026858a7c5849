"""The retry policy: from an outcome to what the job and the fleet do next. It reads no clock and no Redis."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from agypool.model.duration import format_duration, next_timeout
from agypool.model.fleet import AccountUpdate, GateClosure, PaceChange
from agypool.model.job import Job, JobError, Waiting
from agypool.model.outcome import Outcome, State
from agypool.model.reasons import WaitReason
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool_worker.decisions import packs
from agypool_worker.decisions.answers import answered
from agypool_worker.decisions.verdict import Verdict

MAX_WORKERS_LOST = 3
MAX_FREE_RETRIES = 20
"""The bound on one job's free retries while others succeed. Luck alone must fail no job when 40% of calls do."""
MAX_PAID_RETRIES = 5
"""The bound on attempts that paid for a model call and then met an error, whatever other jobs do."""
SIGN_IN_ERRORS_TO_CONFIRM = 3
_WAITS_FOR_A_TOKEN = (2, 8)
"""Seconds after the first sign-in errors. While one run renews a token, the others are refused."""

FINAL = (Outcome.DENIED, Outcome.CONTENT_BLOCKED, Outcome.INVALID_MODEL, Outcome.INVALID_REQUEST)
GATED = (Outcome.QUOTA, Outcome.AUTH, Outcome.ACCOUNT_BLOCKED)
FREE = (*GATED, Outcome.CAPACITY, Outcome.INTERRUPTED, Outcome.WORKER_LOST)

_REPAIR = "{} Give the complete answer again as structured output that matches the schema. Do not invent values."
_ASK_AGAIN = "Your last turn ended without an answer. Give the complete final answer to the task now."
_SIGN_IN_HELP = (
    "Sign in again (renew the key or credentials, or run `agy` for a login); jobs go on when a probe passes."
)
_BLOCKED_HELP = "Nothing starts until you have sorted this out with Google and run `agypool resume`."


@dataclass(frozen=True)
class PolicyContext:
    now: datetime
    cancel: bool = False
    stopped_by_pool: bool = False
    successes: int = 0
    """How many jobs this model had finished, fleet-wide, when the attempt began."""
    quota_closures: int = 0
    """How often in a row the gate had closed, if this was its trial job; otherwise 0."""
    sign_in_closures: int = 0
    jitter: float = 0.5
    """A random number from 0 to 1."""
    scale: float = 1


def decide(record: JobRecord, task: Task, verdict: Verdict, at: PolicyContext) -> JobRecord:
    """Give the job's next state, from its record with the attempt written in."""
    return packs.after_run(_decide(record, task, verdict, at), task, at.now)


def _decide(record: JobRecord, task: Task, verdict: Verdict, at: PolicyContext) -> JobRecord:
    outcome = verdict.outcome
    if outcome is Outcome.SUCCESS:
        record = record.with_next_attempt(message=None)  # there is none, and the text takes room in Redis
        if record.leads_pack:
            return record.with_job(state=State.SUCCEEDED, ended_at=at.now, data=verdict.data)
        return answered(record, task, verdict.data, verdict.response, at.now)
    if ended_early := record.ended_early(at.cancel, at.now):
        return ended_early
    record = _count_attempt(record, verdict, at)
    if outcome in FINAL or (outcome is Outcome.CONVERSATION_LOST and task.continues):
        return _fail(record, verdict, at)
    # Planned before the job may fail, so that `retry` goes on from the same place.
    record = _plan_next_attempt(record, task, verdict)
    if (
        record.attempts_used >= record.max_attempts
        or record.free_retries >= MAX_FREE_RETRIES
        or record.paid_retries >= MAX_PAID_RETRIES
        or record.workers_lost >= MAX_WORKERS_LOST
    ):
        return _fail(record, verdict, at)
    if delay := _delay(record, verdict, at):
        return back_off(record, delay, verdict.message, at.now)
    return record.replace(backoffs=0).queued()


def account_update(verdict: Verdict, at: PolicyContext) -> AccountUpdate:
    """Say what the attempt means for other jobs of this sign-in."""
    closure = _closure(verdict, at)
    pace = None
    if verdict.outcome in (Outcome.CAPACITY, Outcome.SUCCESS):
        pace = PaceChange(
            verdict.outcome is Outcome.CAPACITY, 0.25 * at.scale, 30 * at.scale, halves_after=60 * at.scale
        )
    trial_job = bool(at.quota_closures or at.sign_in_closures)
    return AccountUpdate(trial_job and verdict.progress.reached_model and not closure, closure, pace)


def signed_out(message: str, in_a_row: int, confirmed: bool) -> GateClosure:
    # A probe may pass on a key that the model's server refuses, so repeated errors confirm too.
    confirmed = confirmed or in_a_row >= SIGN_IN_ERRORS_TO_CONFIRM
    advice = _SIGN_IN_HELP if confirmed else "Checking the sign-in."
    return GateClosure(
        WaitReason.AUTH if confirmed else WaitReason.AUTH_CHECK, f"{message.rstrip('.')}. {advice}", None, in_a_row
    )


def after_probe(in_a_row: int, scale: float) -> float:
    """Give the seconds from a probe that passed until one job tries again."""
    if in_a_row < SIGN_IN_ERRORS_TO_CONFIRM:
        return _WAITS_FOR_A_TOKEN[max(in_a_row - 1, 0)] * scale
    return _doubling(15, in_a_row - SIGN_IN_ERRORS_TO_CONFIRM, 300) * scale


def backoff_seconds(record: JobRecord, at: PolicyContext) -> float:
    return _doubling(2, record.backoffs, 300) * (0.5 + at.jitter / 2) * at.scale


def back_off(record: JobRecord, seconds: float, message: str, now: datetime) -> JobRecord:
    waiting = Waiting(reason=WaitReason.BACKOFF, until=now + timedelta(seconds=seconds), message=message)
    return record.replace(backoffs=record.backoffs + 1).waiting(waiting)


def as_duplicate(record: JobRecord, duplicate: Job, now: datetime) -> JobRecord:
    """Take the answer of the job that has the same document and options, or wait for that answer."""
    if duplicate.state is State.SUCCEEDED:
        return record.reusing(duplicate, now)
    return back_off(record, _doubling(0.25, record.backoffs, 15), f"Job {duplicate.id} has the same document.", now)


def for_other_engine(record: JobRecord, engine: str, now: datetime) -> JobRecord:
    """Hand back a job that needs a running worker with another engine."""
    return back_off(record, _doubling(0.1, record.backoffs, 2), f"It waits for a worker on the {engine} engine.", now)


def for_later_release(record: JobRecord, unsupported: str, now: datetime) -> JobRecord:
    """Hand back a job that a later release submitted with something that this one does not know."""
    message = f"It needs a later agypool, since a worker does not know its {unsupported[:80]!r}. Upgrade the workers."
    return back_off(record, _doubling(1, record.backoffs, 30), message, now)


def when_due(record: JobRecord, task: Task | None, cancel: bool, host_gone: bool, now: datetime) -> JobRecord:
    """Decide what becomes of a due job that no worker holds. Gives the same record if nothing changes."""
    if ended_early := record.ended_early(cancel, now):
        return ended_early
    if host_gone and may_move(record, task):
        record = record.started_again(None)
    waiting = record.job.waiting
    return record.queued() if waiting and waiting.until and waiting.until <= now else record


def may_move(record: JobRecord, task: Task | None) -> bool:
    """Tell whether only the pool's own resume ties the job to a host."""
    return bool(record.queue.host and task and not task.host and not task.continues)


def _count_attempt(record: JobRecord, verdict: Verdict, at: PolicyContext) -> JobRecord:
    outcome, has_paid = verdict.outcome, verdict.progress.reached_model
    if outcome not in FREE:
        return record.replace(attempts_used=record.attempts_used + 1)
    if outcome is Outcome.WORKER_LOST:
        return record.replace(workers_lost=record.workers_lost + 1)
    # Any job in flight meets a wall. Only one that went first through the gate may itself be the cause.
    if at.stopped_by_pool or (outcome is Outcome.QUOTA and not at.quota_closures):
        return record
    if has_paid and outcome is not Outcome.QUOTA:
        return record.replace(paid_retries=record.paid_retries + 1)
    # In an outage nothing succeeds or is paid for, and nothing is held against the job.
    others_succeeded = record.successes_seen is not None and at.successes > record.successes_seen
    return record.replace(
        free_retries=record.free_retries + (has_paid or others_succeeded), successes_seen=at.successes
    )


def _plan_next_attempt(record: JobRecord, task: Task, verdict: Verdict) -> JobRecord:
    outcome, next_attempt = verdict.outcome, record.next_attempt
    if outcome is Outcome.TIMEOUT:
        next_attempt = next_attempt.replace(timeout=next_timeout(next_attempt.timeout))
    elif outcome is Outcome.SCHEMA:
        next_attempt = next_attempt.replace(message=_REPAIR.format(verdict.message.rstrip(".") + "."))
    elif outcome is Outcome.EMPTY:
        next_attempt = next_attempt.replace(message=_ASK_AGAIN)
    if outcome in (Outcome.SCHEMA, Outcome.EMPTY) and not verdict.progress.conversation_id:
        next_attempt = record.next_attempt
    record = record.replace(next_attempt=next_attempt, default_agent=record.default_agent or verdict.default_agent)
    # A new conversation that the model never answered in holds nothing worth a resume, or a tie to its host.
    refused = outcome in (*GATED, Outcome.CAPACITY) and not verdict.progress.reached_model
    # A conversation may keep the agent that it began with.
    worthless = outcome in (Outcome.UNREAD, Outcome.CONVERSATION_LOST) or verdict.default_agent
    worthless |= refused and not record.job.attempts[-1].resumed
    if not next_attempt.conversation or (worthless and not task.continues):
        return record.started_again(task.host)
    return record.replace(queue=record.queue.replace(host=record.host or record.queue.host))


def _delay(record: JobRecord, verdict: Verdict, at: PolicyContext) -> float:
    outcome = verdict.outcome
    if outcome in (Outcome.CRASH, Outcome.CAPACITY) or (outcome is Outcome.INTERRUPTED and not at.stopped_by_pool):
        return max(backoff_seconds(record, at), (verdict.resets_in or 0) * at.scale)
    # A job that went first and closed the gate again may itself be the cause: let another go first next time.
    if (closure := _closure(verdict, at)) and closure.in_a_row > 1:
        return (closure.seconds or after_probe(closure.in_a_row, at.scale)) + 2 * at.scale
    return 0


def _closure(verdict: Verdict, at: PolicyContext) -> GateClosure | None:
    if verdict.outcome is Outcome.QUOTA:
        # agy drops the fraction of a second from its hint.
        hinted = verdict.resets_in and verdict.resets_in + 1
        seconds = hinted or _doubling(60, at.quota_closures, 1800) * at.scale
        return GateClosure(WaitReason.QUOTA, verdict.message, seconds, at.quota_closures + 1, is_guess=not hinted)
    if verdict.outcome is Outcome.AUTH:
        return signed_out(verdict.message, at.sign_in_closures + 1, confirmed=False)
    if verdict.outcome is Outcome.ACCOUNT_BLOCKED:
        return GateClosure(WaitReason.BLOCKED, f"{verdict.message.rstrip('.')}. {_BLOCKED_HELP}", None)
    return None


def _fail(record: JobRecord, verdict: Verdict, at: PolicyContext) -> JobRecord:
    error, attempt = JobError(code=verdict.outcome, message=verdict.message), record.job.attempts[-1]
    if verdict.outcome is Outcome.TIMEOUT:
        suggested = format_duration(record.next_attempt.timeout)
        error = error.replace(
            message=f"No answer within {format_duration(attempt.timeout_seconds)}. A retry resumes with {suggested}.",
            timeout_seconds=attempt.timeout_seconds,
            duration_seconds=attempt.duration_seconds,
            conversation_id=record.next_attempt.conversation,
            suggested_next_timeout=suggested,
        )
    return record.failed(error, at.now)


def _doubling(first: float, times: int, most: float) -> float:
    return min(first * 2.0 ** min(times, 20), most)
