"""One suite for the store, on fakeredis and on a real server."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import fakeredis
import pytest

from agypool.model.base import now
from agypool.model.errors import NotFound, PoolUnavailable
from agypool.model.fleet import GateClosure, PaceChange
from agypool.model.outcome import CODES, Outcome
from agypool.model.quota import QuotaReading, QuotaWindow
from agypool.model.retry import Retry
from agypool.store import Store, keys
from agypool.store.connection import connect
from agypool.store.leases import Cancelled, LeaseLost
from support.environment import Server, until
from support.store_driver import StoreDriver, ids

TEXT = {"decode_responses": True, "encoding_errors": "surrogateescape"}
CLAUDE = "claude-sonnet-4-6"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("store") / "server", "--appendfsync", "no")
    yield server
    server.kill()


@pytest.fixture(params=["fake", "real"])
def driver(request, tmp_path):
    with (
        fakeredis.FakeRedis(**TEXT)
        if request.param == "fake"
        else connect(request.getfixturevalue("server").url) as client
    ):
        client.flushall()
        yield StoreDriver(client, tmp_path)


def reason(driver, job_id):
    waiting = driver.jobs.get(job_id).waiting
    return waiting and waiting.reason


def test_a_job_goes_from_submit_to_its_whole_answer(driver):
    job_id = driver.submit("Why?", metadata={"n": 2**60})
    assert reason(driver, job_id) == "no_worker"
    worker = driver.worker()
    assert driver.jobs.get(job_id).state == "queued"
    (lease,) = worker.take()
    assert (lease.loaded.task.prompt, driver.jobs.get(job_id).state) == ("Why?", "running")
    worker.succeed(lease, "因为" * 50_000)
    job = driver.jobs.wait(job_id, 1)
    assert (job.state, job.response, job.metadata) == ("succeeded", "因为" * 50_000, {"n": 2**60})
    with pytest.raises(NotFound):
        driver.jobs.get("j-none")


def test_one_key_is_one_job_however_many_submit_it(driver):
    with ThreadPoolExecutor(8) as threads:
        (job_id,) = set(threads.map(lambda _: driver.submit(key="k"), range(20)))
    assert driver.submit("Another prompt", key="k") == job_id
    assert driver.jobs.load(job_id).task.prompt == "Hello"
    assert driver.worker().drain() == [job_id]


def test_claims_stay_under_the_limit_as_it_changes(driver):
    driver.batch(20)
    workers = [driver.worker() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        leases = [lease for taken in threads.map(lambda worker: worker.take(3), workers) for lease in taken]
    assert len(set(ids(leases))) == len(leases) == 4
    driver.fleet.set_limits(6)
    assert len(workers[0].take(8)) == 2
    driver.fleet.set_limits(5)
    workers[0].succeed(leases[0])
    assert not workers[0].take(8)
    workers[0].succeed(leases[1])
    assert len(workers[0].take(8)) == 1


def test_priority_comes_first_and_then_age(driver):
    low, first, second = driver.submit(priority="low"), driver.submit(), driver.submit()
    high = driver.submit(priority="high", model=CLAUDE)
    assert driver.worker().drain() == [high, first, second, low]


def test_batches_take_turns_and_a_newcomer_goes_next(driver):
    one, other, worker = driver.batch(5), driver.batch(5, model=CLAUDE), driver.worker()
    turns = [lease.loaded.record.job.batch for lease in worker.take(4)]
    assert turns in ([one, other] * 2, [other, one] * 2)
    driver.fleet.set_limits(5)
    single = driver.submit()
    assert ids(worker.take(4)) == [single]


def test_a_write_whose_reply_was_lost_is_applied_once(driver):
    driver.submit()
    worker = driver.worker()
    commit = worker.succeeding(*worker.take())
    commit()
    commit()
    assert driver.fleet.counters()["ended|succeeded||flash-3.8-med"] == 1


def test_after_adoption_the_old_holder_can_neither_renew_nor_settle(driver):
    job_id, old, new = driver.submit(), driver.worker(lease=0.05), driver.worker()
    (stale,) = old.take()
    (adopted,) = until(new.leases.adopt)
    assert not new.leases.adopt()
    assert old.leases.renew([stale], 0).stops == ["lost"]
    new.give_back(adopted, Outcome.WORKER_LOST)
    (lease,) = new.take()
    for _ in ("while it runs again", "and when it has ended"):
        with pytest.raises(LeaseLost):
            old.succeed(stale, "Stale")
        if driver.jobs.get(job_id).state == "running":
            new.succeed(lease, "Fresh")
    assert driver.jobs.get(job_id).response == "Fresh"


def test_a_lapsed_lease_that_nobody_adopted_still_settles(driver):
    job_id, slow, other = driver.submit(), driver.worker(lease=0.05), driver.worker()
    (lease,) = slow.take()
    until(lambda: other.leases.renew([], contact=0).lapsed)
    slow.succeed(lease)
    assert (driver.jobs.get(job_id).state, other.leases.adopt()) == ("succeeded", [])


def test_a_job_survives_a_lost_claim_and_a_dead_adopter(driver):
    job_id, dying, worker = driver.submit(), driver.worker(lease=0.05), driver.worker()
    dying.leases.claim(1)
    until(dying.leases.adopt)
    (lease,) = until(worker.leases.adopt)
    worker.leases.prepare_write(lease, lease.loaded.record)()
    assert worker.drain() == [job_id]


def test_a_quota_gate_holds_one_group_of_one_sign_in(driver):
    first, second, worker = driver.submit(), driver.submit(), driver.worker()
    worker.give_back(*worker.take(), closure=GateClosure("quota", "Used up.", 3600))
    claude = driver.submit(model=CLAUDE)
    assert worker.drain() == [claude]
    assert worker.leases.claim(1)[1] == pytest.approx(3600, abs=60)
    waiting = driver.jobs.get(second).waiting
    assert (waiting.reason, waiting.message) == ("quota", "Used up.")
    assert (waiting.until - now()).total_seconds() == pytest.approx(3600, abs=60)
    assert driver.worker(sign_in="cloud").drain() == [first, second]


def test_at_the_reset_one_job_goes_first_and_only_it_opens_the_gate(driver):
    driver.batch(8)
    worker = driver.worker()
    walled, early = worker.take(2)
    worker.give_back(walled, closure=GateClosure("quota", "Used up.", 0.05))
    (trial_job,) = until(lambda: worker.take(4))
    worker.give_back(early, Outcome.INTERRUPTED, reached_model=True)
    assert not worker.take(4)
    worker.succeed(trial_job)
    assert len(worker.take(4)) == 4


def test_a_trial_job_that_is_lost_is_replaced(driver):
    driver.batch(3)
    worker = driver.worker()
    worker.give_back(*worker.take(), closure=GateClosure("quota", "Used up.", 0.01))
    worker.give_back(*until(lambda: worker.take(4)), Outcome.WORKER_LOST)
    assert [lease.is_trial_job for lease in worker.take(4)] == [True]


def test_a_blocked_account_yields_to_an_operator_alone(driver):
    job_id, _, worker = driver.submit(), driver.submit(model=CLAUDE, priority="low"), driver.worker()
    worker.give_back(*worker.take(), closure=GateClosure("blocked", "Blocked.", None))
    worker.leases.gates.release_hold(0)
    assert (worker.take(4), reason(driver, job_id), worker.leases.gates.probe_state()) == ([], "blocked", None)
    driver.fleet.resume()
    assert ids(worker.take(4)) == [job_id]


def test_resume_has_a_quota_gate_tried_again_unless_it_ends_a_pause(driver):
    driver.batch(3)
    worker = driver.worker()
    worker.give_back(*worker.take(), closure=GateClosure("quota", "Used up.", 3600))
    driver.fleet.pause()
    driver.fleet.resume()
    assert not worker.take(4)
    driver.fleet.resume()
    assert [lease.is_trial_job for lease in worker.take(4)] == [True]


@pytest.mark.parametrize("seed", range(12))
def test_a_job_gives_a_reason_to_wait_exactly_when_a_claim_refuses_it(driver, seed):
    """Python explains what claim.lua decides, so the two must agree."""
    chance, worker = random.Random(seed), driver.worker()
    driver.fleet.set_limits(100)
    batch_id = driver.batch(30, model=chance.choice([CLAUDE, "gemini-3.8-flash-low"]))
    closures = [GateClosure(why, "Closed.", seconds) for why, seconds in (("quota", 3600), ("auth", None))]
    steps = [
        driver.fleet.pause,
        driver.fleet.resume,
        driver.fleet.resume,
        lambda: driver.batches.pause(batch_id),
        lambda: driver.batches.resume(batch_id),
        lambda: driver.fleet.set_limits(per_minute=chance.choice([0, 0, 1])),
        lambda: driver.store.quota.save(reading(chance.choice([0, 0.5]))),
        lambda: worker.leases.gates.release_hold(0),
    ]
    for _ in range(20):
        chance.choice(steps)()
        why, leases = reason(driver, f"j-{batch_id[2:]}-30"), worker.take()
        assert bool(leases) == (why is None), why
        for lease in leases:
            closure = chance.choice([*closures, None, None, None])
            worker.give_back(lease, closure=closure) if closure else worker.succeed(lease)


def reading(remaining, **fields):
    window = QuotaWindow(
        group="gemini", window="5h", remaining=remaining, resets_at=now() + timedelta(hours=1), **fields
    )
    return QuotaReading(sign_in="login", read_at=now(), windows=[window])


def test_a_full_reading_does_not_open_what_an_error_closed(driver):
    job_id, worker = driver.submit(), driver.worker()
    worker.give_back(*worker.take(), closure=GateClosure("quota", "Used up.", 3600))
    driver.store.quota.save(reading(1))
    assert (worker.take(), reason(driver, job_id)) == ([], "quota")


def test_a_reserve_holds_before_the_first_reading_and_at_its_share(driver):
    job_id, worker = driver.submit(), driver.worker()
    driver.store.quota.set_reserve(0.1)
    assert not worker.take()
    driver.store.quota.save(reading(0.1))
    assert (worker.take(), reason(driver, job_id)) == ([], "reserve")
    driver.store.quota.set_reserve(0)
    assert worker.drain() == [job_id]


def test_a_reading_counts_only_the_starts_that_have_ended(driver):
    driver.batch(3)
    driver.submit(model=CLAUDE)
    worker = driver.worker()
    worker.succeed(next(lease for lease in worker.take(4) if lease.loaded.record.queue.group == "gemini"))
    settled = worker.leases.gates.probe_state().settled
    assert (settled["gemini"], settled["3p"]) == (1, 0)


def test_starts_per_minute_space_the_claims_and_the_next_job_says_so(driver):
    _, second, worker = driver.submit(), driver.submit(), driver.worker()
    driver.fleet.set_limits(per_minute=1)
    leases, again = worker.leases.claim(4)
    assert (len(leases), again) == (1, pytest.approx(60, abs=1))
    waiting = driver.jobs.get(second).waiting
    assert (waiting.reason, (waiting.until - now()).total_seconds()) == ("pace", pytest.approx(60, abs=20))
    driver.fleet.set_limits(per_minute=0)
    assert ids(worker.take(4)) == [second]


def test_errors_in_flight_together_slow_the_pace_once(driver):
    driver.batch(6)
    worker = driver.worker()
    leases = worker.take(3)
    until(lambda: driver.fleet.read().at.timestamp() * 1000 > leases[0].claimed_at + 1)
    for lease in leases:
        worker.give_back(lease, Outcome.CAPACITY, pace=PaceChange(True, 100, 3000, halves_after=6000))
    (lease,) = worker.take(4)
    assert worker.leases.claim(4) == ([], pytest.approx(100, abs=20))
    assert {it.job.waiting.reason for it in driver.jobs.records(ids(leases)) if it.job.id != lease.loaded.id} == {
        "pace"
    }
    worker.give_back(lease, Outcome.INTERRUPTED, pace=PaceChange(False, 100, 3000, halves_after=6000))
    assert len(worker.take(4)) == 4


def test_a_back_off_ends_when_it_is_due_and_the_job_goes_to_the_front(driver):
    later, sooner, worker = driver.submit(), driver.submit(), driver.worker()
    for lease, seconds in zip(worker.take(2), (3600, 0.01), strict=True):
        worker.back_off(lease, seconds)
    newer = driver.submit()
    until(worker.wake_due)
    assert (worker.drain(), reason(driver, later)) == ([sooner, newer], "backoff")


def test_a_deadline_ends_a_job_that_waits(driver):
    job_id, worker = driver.submit(deadline=timedelta(seconds=0.05)), driver.worker()
    until(worker.wake_due)
    assert (driver.jobs.get(job_id).error.code, worker.take()) == ("DEADLINE", [])


def test_a_job_tied_to_a_host_goes_to_no_other(driver):
    job_id = driver.submit(host="h-b")
    assert not driver.worker("h-a").take()
    assert "h-b" in driver.jobs.get(job_id).waiting.message
    assert driver.worker("h-b").drain() == [job_id]


def test_turns_of_one_conversation_run_in_order_and_block_nobody_else(driver):
    first = driver.submit()
    second, third, fourth = driver.submit(follow=first), driver.submit(follow=first), driver.submit(follow=first)
    other, worker = driver.submit(), driver.worker()
    leases = worker.take(4)
    assert (ids(leases), reason(driver, second)) == ([first, other], "turn")
    driver.jobs.cancel([third])
    worker.succeed(leases[0])
    for expected in (second, fourth):
        (lease,) = worker.take(4)
        assert worker.succeed(lease) == expected
    assert not driver.redis.keys(keys.LOCK_QUEUE + "*")


def test_writers_to_one_folder_take_turns_and_readers_do_not(driver, tmp_path):
    first, second = (driver.submit(dir=tmp_path, access="edit", host="h-a") for _ in range(2))
    reader, worker = driver.submit(dir=tmp_path, host="h-a"), driver.worker()
    leases = worker.take(4)
    assert ids(leases) == [first, reader]
    worker.fail(leases[0])
    assert ids(worker.take(4)) == [second]


def test_cancel_ends_a_job_that_waits_and_flags_one_that_runs(driver):
    running, backing_off, queued, worker = driver.submit(), driver.submit(), driver.submit(), driver.worker()
    lease, other = worker.take(2)
    worker.back_off(other, 3600)
    assert driver.jobs.cancel([running, backing_off, queued]) == 3
    assert [driver.jobs.get(it).state for it in (running, backing_off, queued)] == ["running", "cancelled", "cancelled"]
    assert worker.leases.renew([lease], 0).stops == ["cancel"]
    with pytest.raises(Cancelled):
        worker.give_back(lease)
    worker.leases.prepare_write(lease, worker.closed(lease, Outcome.INTERRUPTED).cancelled(now()))()
    assert (driver.jobs.cancel([running]), worker.take(), driver.redis.zcard(keys.DUE)) == (0, [], 0)


def test_a_cancel_just_after_the_claim_stops_the_start(driver):
    job_id, worker = driver.submit(), driver.worker()
    (lease,), _ = worker.leases.claim(1)
    driver.jobs.cancel([job_id])
    with pytest.raises(Cancelled):
        worker.leases.prepare_write(lease, lease.loaded.record)()


def test_a_paused_batch_holds_only_its_own_jobs(driver):
    batch, worker = driver.batch(3), driver.worker()
    (lease,) = worker.take()
    driver.batches.pause(batch)
    assert worker.leases.renew([lease], 0).stops == ["pause"]
    worker.give_back(lease, Outcome.INTERRUPTED)
    single = driver.submit()
    assert (worker.drain(), reason(driver, lease.loaded.id)) == ([single], "paused")
    driver.batches.resume(batch)
    assert (len(worker.drain()), driver.batches.get(batch).state) == (3, "ended")


def test_counters_equal_the_jobs_own_records_through_a_retry(driver):
    batch, worker = driver.batch(4), driver.worker()
    good, bad, walled = worker.take(3)
    worker.succeed(good)
    worker.fail(bad)
    worker.give_back(walled)
    driver.batches.cancel(batch)
    ended = driver.batches.get(batch)
    assert (ended.state, ended.errors, ended.usage.total_tokens) == ("ended", {"DENIED": 1, "CANCELLED": 2}, 30)
    assert driver.jobs.retry([bad.loaded.id, good.loaded.id], Retry(CODES)) == 1
    assert worker.drain() == [bad.loaded.id]
    expected = {"queued": 0, "waiting": 0, "running": 0, "succeeded": 2, "failed": 0, "cancelled": 2}
    assert driver.fleet.counts() == driver.batches.get(batch).counts == expected
    counters = driver.fleet.counters()
    assert [counters[f"attempts|{it}|flash-3.8-med"] for it in ("SUCCESS", "DENIED", "QUOTA")] == [2, 1, 1]
    assert counters["tokens|total_tokens|flash-3.8-med"] == 40


def test_another_format_or_file_store_is_refused(driver, tmp_path):
    assert driver.store.files
    with pytest.raises(PoolUnavailable, match="file store"):
        Store(driver.redis, str(tmp_path / "other")).check_files()
    driver.redis.hset(keys.FLEET, "format", "99")
    with pytest.raises(PoolUnavailable, match="format 99"):
        Store(driver.redis, str(tmp_path))


def test_a_cancelled_batch_leaves_no_lane_for_a_claim_to_look_at(driver):
    driver.batches.cancel(driver.batch(2))
    assert not list(driver.redis.scan_iter("agypool:ring:*"))
