from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.model.duration import CEILING
from agypool.model.fleet import WorkerInfo
from agypool.model.job import Job
from agypool.model.outcome import Outcome, State
from agypool.model.record import JobRecord, NextAttempt
from agypool.model.task import Task
from agypool_worker.decisions import policy, record_attempt
from agypool_worker.decisions.policy import PolicyContext
from agypool_worker.decisions.verdict import Progress, Verdict

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
NOW = datetime(2030, 1, 1, tzinfo=UTC)
CALM = PolicyContext(NOW)
TASK = Task(prompt="hi")
WORKER = WorkerInfo(name="w", host="h-1", hostname="h", pid=1, sign_in="s", slots=1, agy_version="1.5.11")
OUTAGE = [Outcome.QUOTA, Outcome.CAPACITY, Outcome.AUTH, Outcome.ACCOUNT_BLOCKED, Outcome.INTERRUPTED]


def new(max_attempts: int = 3, timeout: float = 600) -> JobRecord:
    job = Job(id="j-1", model="m", timeout_seconds=timeout, created_at=NOW)
    return JobRecord(job=job, next_attempt=NextAttempt(timeout=timeout), max_attempts=max_attempts)


def attempt(
    record: JobRecord, outcome: Outcome, at: PolicyContext = CALM, task: Task = TASK, began: bool = True
) -> JobRecord:
    conversation = record.next_attempt.conversation or f"c{len(record.job.attempts) + 1}"
    progress = Progress(conversation, delivered=True, reached_model=True) if began else Progress()
    verdict = Verdict(outcome, "why", progress)
    record = record_attempt.note(record_attempt.begin(record, WORKER, "1.5.11", NOW), progress, WORKER.host)
    return policy.decide(record_attempt.close(record, verdict, NOW), task, verdict, at)


# The next state, attempts spent, whether the conversation is resumed, and the gate that closes.
TABLE = {
    "SUCCESS": ("succeeded", 0, None, None),
    "TIMEOUT": ("queued", 1, True, None),
    "STALLED": ("queued", 1, True, None),
    "SCHEMA": ("queued", 1, True, None),
    "EMPTY": ("queued", 1, True, None),
    "UNREAD": ("queued", 1, False, None),
    "CRASH": ("waiting", 1, True, None),
    "QUOTA": ("queued", 0, True, "quota"),
    "CAPACITY": ("waiting", 0, True, None),
    "AUTH": ("queued", 0, True, "auth_check"),
    "ACCOUNT_BLOCKED": ("queued", 0, True, "blocked"),
    "INTERRUPTED": ("waiting", 0, True, None),
    "WORKER_LOST": ("queued", 0, True, None),
    "CONVERSATION_LOST": ("queued", 1, False, None),
    "DENIED": ("failed", 1, None, None),
    "CONTENT_BLOCKED": ("failed", 1, None, None),
    "INVALID_MODEL": ("failed", 1, None, None),
    "INVALID_REQUEST": ("failed", 1, None, None),
}


@pytest.mark.parametrize("outcome", Outcome)
def test_what_follows_each_outcome(outcome: Outcome) -> None:
    record, closure = attempt(new(), outcome), policy.account_update(Verdict(outcome), CALM).closure
    resumes = None if record.job.state.ended else record.next_attempt.conversation == "c1"
    assert (record.job.state, record.attempts_used, resumes, closure and closure.reason) == TABLE[outcome]
    assert record.next_attempt.timeout == (1200 if outcome is Outcome.TIMEOUT else 600)
    assert bool(record.next_attempt.message) == (bool(record.next_attempt.conversation) and outcome != "SUCCESS")


@seeded
@given(st.lists(st.tuples(st.sampled_from(Outcome), st.booleans()), max_size=20), st.integers(1, 5))
def test_no_sequence_spends_more_than_it_may(outcomes: list[tuple[Outcome, bool]], most: int) -> None:
    record = new(most)
    for outcome, began in outcomes:
        before, record = record.attempts_used, attempt(record, outcome, began=began)
        assert record.attempts_used == before + TABLE[outcome][1]
        if record.job.state.ended:
            assert record.attempts_used <= most
            assert (record.job.error.code if record.job.error else "SUCCESS") == outcome
            break
        assert record.attempts_used < most


@seeded
@given(st.lists(st.sampled_from(OUTAGE), min_size=25, max_size=30))
def test_an_outage_that_costs_nothing_never_fails_a_job(outcomes: list[Outcome]) -> None:
    record = new(max_attempts=1)
    for outcome in outcomes:
        record = attempt(record, outcome, replace(CALM, successes=7), began=False)
        assert (record.job.state.ended, record.attempts_used, record.free_retries) == (False, 0, 0)


@pytest.mark.parametrize(
    ("outcome", "at", "attempts"),
    [
        (Outcome.CAPACITY, CALM, 5),
        (Outcome.AUTH, CALM, 5),
        (Outcome.INTERRUPTED, CALM, 5),
        (Outcome.QUOTA, replace(CALM, quota_closures=1), 20),
        (Outcome.QUOTA, CALM, None),
        (Outcome.INTERRUPTED, replace(CALM, stopped_by_pool=True), None),
    ],
)
def test_paid_attempts_are_bounded_unless_a_wall_or_the_pool_ended_them(outcome, at, attempts) -> None:
    record = new()
    while not record.job.state.ended and len(record.job.attempts) < 30:
        record = attempt(record, outcome, at)
    assert (len(record.job.attempts) if record.job.error else None) == attempts


@pytest.mark.parametrize("stopped_by_pool", [False, True])
def test_free_retries_are_bounded_while_others_succeed_unless_the_pool_caused_them(stopped_by_pool: bool) -> None:
    record = new()
    for successes in range(policy.MAX_FREE_RETRIES + 1):
        assert not record.job.state.ended
        at = replace(CALM, successes=successes, stopped_by_pool=stopped_by_pool)
        record = attempt(record, Outcome.INTERRUPTED, at, began=stopped_by_pool)
    assert record.job.state is (State.QUEUED if stopped_by_pool else State.FAILED)


@seeded
@given(st.integers(1, int(CEILING)), st.integers(1, 8))
def test_timeouts_double_up_to_the_ceiling_on_one_conversation(first: int, most: int) -> None:
    record = new(most, first)
    for _ in range(most):
        record = attempt(record, Outcome.TIMEOUT)
    assert [it.timeout_seconds for it in record.job.attempts] == [min(first * 2**n, CEILING) for n in range(most)]
    assert {it.conversation_id for it in record.job.attempts} == {"c1"}
    assert record.job.state is State.FAILED


def test_a_last_timeout_suggests_the_next() -> None:
    error = attempt(new(max_attempts=1), Outcome.TIMEOUT).job.error
    assert error
    assert (error.timeout_seconds, error.conversation_id, error.suggested_next_timeout) == (600, "c1", "20m")


def test_without_a_conversation_the_first_prompt_is_sent_again() -> None:
    assert attempt(new(), Outcome.TIMEOUT, began=False).next_attempt == NextAttempt(timeout=1200)


def test_a_repair_carries_the_validators_words() -> None:
    assert (attempt(new(), Outcome.SCHEMA).next_attempt.message or "").startswith("why.")


def test_a_callers_conversation_is_never_replaced() -> None:
    assert attempt(new(), Outcome.CONVERSATION_LOST, task=TASK.replace(conversation="c1")).job.state is State.FAILED


def test_a_job_that_outlives_three_workers_fails() -> None:
    twice = attempt(attempt(new(), Outcome.WORKER_LOST), Outcome.WORKER_LOST)
    assert (twice.job.state, attempt(twice, Outcome.WORKER_LOST).job.state) == (State.QUEUED, State.FAILED)


@pytest.mark.parametrize(("cancel", "code"), [(True, "CANCELLED"), (False, "DEADLINE")])
def test_a_halt_ends_retries_but_keeps_an_answer(cancel: bool, code: str) -> None:
    record, at = new().replace(deadline=NOW - timedelta(seconds=1)), replace(CALM, cancel=cancel)
    error = attempt(record, Outcome.QUOTA, at).job.error
    assert (error and error.code) == code
    assert attempt(record, Outcome.SUCCESS, at).job.state is State.SUCCEEDED


@pytest.mark.parametrize(
    ("hint", "closures", "seconds"), [(9592, 0, 9593), (None, 0, 60), (None, 2, 240), (None, 99, 1800)]
)
def test_how_long_a_quota_gate_stays_closed(hint: int | None, closures: int, seconds: int) -> None:
    closure = policy.account_update(
        Verdict(Outcome.QUOTA, resets_in=hint), replace(CALM, quota_closures=closures)
    ).closure
    assert (closure and closure.seconds) == seconds


@pytest.mark.parametrize(("backoffs", "jitter", "seconds"), [(0, 0, 1), (0, 1, 2), (3, 1, 16), (5000, 1, 300)])
def test_back_off_doubles_to_a_bound(backoffs: int, jitter: float, seconds: int) -> None:
    assert policy.backoff_seconds(new().replace(backoffs=backoffs), replace(CALM, jitter=jitter)) == seconds
