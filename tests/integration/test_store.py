"""One suite for the store, on fakeredis and on a real server."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import fakeredis
import pytest

from agypool.model.base import now
from agypool.model.errors import Conflict, NotFound, PoolUnavailable
from agypool.model.fleet import Closure, Pace
from agypool.model.outcome import CODES, Outcome
from agypool.model.quota import Gauge, Window
from agypool.store import Store, keys
from agypool.store.connection import connect
from agypool.store.leases import Cancelled, LeaseLost
from support.environment import Server, until
from support.store_driver import Desk, ids

CLAUDE = "claude-sonnet-4-6"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("store") / "server", "--appendfsync", "no")
    yield server
    server.kill()


@pytest.fixture(params=["fake", "real"])
def desk(request, tmp_path):
    with fakeredis.FakeRedis() if request.param == "fake" else connect(request.getfixturevalue("server").url) as client:
        client.flushall()
        yield Desk(client, tmp_path)


def reason(desk, job_id):
    waiting = desk.jobs.get(job_id).waiting
    return waiting and waiting.reason


def test_a_job_goes_from_submit_to_its_whole_answer(desk):
    job_id = desk.submit("Why?", metadata={"n": 2**60})
    assert reason(desk, job_id) == "no_worker"
    worker = desk.worker()
    assert desk.jobs.get(job_id).state == "queued"
    (lease,) = worker.take()
    assert (lease.entry.task.prompt, desk.jobs.get(job_id).state) == ("Why?", "running")
    worker.succeed(lease, "因为" * 50_000)
    job = desk.jobs.wait(job_id, 1)
    assert (job.state, job.response, job.metadata) == ("succeeded", "因为" * 50_000, {"n": 2**60})
    with pytest.raises(NotFound):
        desk.jobs.get("j-none")


def test_one_key_is_one_job_however_many_submit_it(desk):
    with ThreadPoolExecutor(8) as threads:
        (job_id,) = set(threads.map(lambda _: desk.submit(key="k"), range(20)))
    with pytest.raises(Conflict):
        desk.submit("Another prompt", key="k")
    assert desk.worker().drain() == [job_id]


def test_claims_stay_under_the_limit_as_it_changes(desk):
    desk.batch(20)
    workers = [desk.worker() for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        leases = [lease for taken in threads.map(lambda worker: worker.take(3), workers) for lease in taken]
    assert len(set(ids(leases))) == len(leases) == 4
    desk.fleet.set_limits(6)
    assert len(workers[0].take(8)) == 2
    desk.fleet.set_limits(5)
    workers[0].succeed(leases[0])
    assert not workers[0].take(8)
    workers[0].succeed(leases[1])
    assert len(workers[0].take(8)) == 1


def test_priority_comes_first_and_then_age(desk):
    low, first, second = desk.submit(priority="low"), desk.submit(), desk.submit()
    high = desk.submit(priority="high", model=CLAUDE)
    assert desk.worker().drain() == [high, first, second, low]


def test_batches_take_turns_and_a_newcomer_goes_next(desk):
    one, other, worker = desk.batch(5), desk.batch(5, model=CLAUDE), desk.worker()
    turns = [lease.entry.record.job.batch for lease in worker.take(4)]
    assert turns in ([one, other] * 2, [other, one] * 2)
    desk.fleet.set_limits(5)
    single = desk.submit()
    assert ids(worker.take(4)) == [single]


def test_a_write_whose_reply_was_lost_is_applied_once(desk):
    desk.submit()
    worker = desk.worker()
    commit = worker.succeeding(*worker.take())
    commit()
    commit()
    assert desk.fleet.counters()["ended|succeeded||flash-3.8-med"] == 1


def test_after_adoption_the_old_holder_can_neither_renew_nor_settle(desk):
    job_id, old, new = desk.submit(), desk.worker(lease=0.05), desk.worker()
    (stale,) = old.take()
    (adopted,) = until(new.leases.adopt)
    assert not new.leases.adopt()
    assert old.leases.renew([stale], 0).stops == ["lost"]
    new.give_back(adopted, Outcome.WORKER_LOST)
    (lease,) = new.take()
    for _ in ("while it runs again", "and when it has ended"):
        with pytest.raises(LeaseLost):
            old.succeed(stale, "Stale")
        if desk.jobs.get(job_id).state == "running":
            new.succeed(lease, "Fresh")
    assert desk.jobs.get(job_id).response == "Fresh"


def test_a_lapsed_lease_that_nobody_adopted_still_settles(desk):
    job_id, slow, other = desk.submit(), desk.worker(lease=0.05), desk.worker()
    (lease,) = slow.take()
    until(lambda: other.leases.renew([], contact=0).lapsed)
    slow.succeed(lease)
    assert (desk.jobs.get(job_id).state, other.leases.adopt()) == ("succeeded", [])


def test_a_job_survives_a_lost_claim_and_a_dead_adopter(desk):
    job_id, dying, worker = desk.submit(), desk.worker(lease=0.05), desk.worker()
    dying.leases.claim(1)
    until(dying.leases.adopt)
    (lease,) = until(worker.leases.adopt)
    worker.leases.step(lease, lease.entry.record)()
    assert worker.drain() == [job_id]


def test_a_quota_gate_holds_one_group_of_one_sign_in(desk):
    first, second, worker = desk.submit(), desk.submit(), desk.worker()
    worker.give_back(*worker.take(), closure=Closure("quota", "Used up.", 3600))
    claude = desk.submit(model=CLAUDE)
    assert worker.drain() == [claude]
    assert worker.leases.claim(1)[1] == pytest.approx(3600, abs=60)
    waiting = desk.jobs.get(second).waiting
    assert (waiting.reason, waiting.message) == ("quota", "Used up.")
    assert (waiting.until - now()).total_seconds() == pytest.approx(3600, abs=60)
    assert desk.worker(sign_in="cloud").drain() == [first, second]


def test_at_the_reset_one_job_goes_first_and_only_it_opens_the_gate(desk):
    desk.batch(8)
    worker = desk.worker()
    walled, early = worker.take(2)
    worker.give_back(walled, closure=Closure("quota", "Used up.", 0.05))
    (scout,) = until(lambda: worker.take(4))
    worker.give_back(early, Outcome.INTERRUPTED, reached_model=True)
    assert not worker.take(4)
    worker.succeed(scout)
    assert len(worker.take(4)) == 4


def test_a_scout_that_is_lost_is_replaced(desk):
    desk.batch(3)
    worker = desk.worker()
    worker.give_back(*worker.take(), closure=Closure("quota", "Used up.", 0.01))
    worker.give_back(*until(lambda: worker.take(4)), Outcome.WORKER_LOST)
    assert [lease.is_scout for lease in worker.take(4)] == [True]


def test_a_blocked_account_yields_to_an_operator_alone(desk):
    job_id, _, worker = desk.submit(), desk.submit(model=CLAUDE, priority="low"), desk.worker()
    worker.give_back(*worker.take(), closure=Closure("blocked", "Blocked.", None))
    worker.leases.gates.let_go(0)
    assert (worker.take(4), reason(desk, job_id), worker.leases.gates.needs()) == ([], "blocked", None)
    desk.fleet.resume()
    assert ids(worker.take(4)) == [job_id]


def test_resume_has_a_quota_gate_tried_again_unless_it_ends_a_pause(desk):
    desk.batch(3)
    worker = desk.worker()
    worker.give_back(*worker.take(), closure=Closure("quota", "Used up.", 3600))
    desk.fleet.pause()
    desk.fleet.resume()
    assert not worker.take(4)
    desk.fleet.resume()
    assert [lease.is_scout for lease in worker.take(4)] == [True]


def gauge(remaining, **fields):
    window = Window(group="gemini", window="5h", remaining=remaining, resets_at=now() + timedelta(hours=1), **fields)
    return Gauge(sign_in="login", read_at=now(), windows=[window])


def test_a_full_gauge_does_not_open_what_an_error_closed(desk):
    job_id, worker = desk.submit(), desk.worker()
    worker.give_back(*worker.take(), closure=Closure("quota", "Used up.", 3600))
    desk.fleet.set_gauge(gauge(1))
    assert (worker.take(), reason(desk, job_id)) == ([], "quota")


def test_a_reserve_holds_before_the_first_reading_and_at_its_share(desk):
    job_id, worker = desk.submit(), desk.worker()
    desk.fleet.set_reserve(0.1)
    assert not worker.take()
    desk.fleet.set_gauge(gauge(0.1))
    assert (worker.take(), reason(desk, job_id)) == ([], "reserve")
    desk.fleet.set_reserve(0)
    assert worker.drain() == [job_id]


def test_a_reading_counts_only_the_starts_that_have_ended(desk):
    desk.batch(3)
    desk.submit(model=CLAUDE)
    worker = desk.worker()
    worker.succeed(next(lease for lease in worker.take(4) if lease.entry.record.lane.group == "gemini"))
    settled = worker.leases.gates.needs().settled
    assert (settled["gemini"], settled["3p"]) == (1, 0)


def test_starts_per_minute_space_the_claims_and_the_next_job_says_so(desk):
    _, second, worker = desk.submit(), desk.submit(), desk.worker()
    desk.fleet.set_limits(per_minute=1)
    leases, again = worker.leases.claim(4)
    assert (len(leases), again) == (1, pytest.approx(60, abs=1))
    waiting = desk.jobs.get(second).waiting
    assert (waiting.reason, (waiting.until - now()).total_seconds()) == ("pace", pytest.approx(60, abs=20))
    desk.fleet.set_limits(per_minute=0)
    assert ids(worker.take(4)) == [second]


def test_errors_in_flight_together_slow_the_pace_once(desk):
    desk.batch(6)
    worker = desk.worker()
    leases = worker.take(3)
    until(lambda: desk.fleet.read().at.timestamp() * 1000 > leases[0].claimed_at + 1)
    for lease in leases:
        worker.give_back(lease, Outcome.CAPACITY, pace=Pace(True, 100, 3000, halves_after=6000))
    (lease,) = worker.take(4)
    assert worker.leases.claim(4) == ([], pytest.approx(100, abs=20))
    assert {it.job.waiting.reason for it in desk.jobs.records(ids(leases)) if it.job.id != lease.entry.id} == {"pace"}
    worker.give_back(lease, Outcome.INTERRUPTED, pace=Pace(False, 100, 3000, halves_after=6000))
    assert len(worker.take(4)) == 4


def test_a_back_off_ends_when_it_is_due_and_the_job_goes_to_the_front(desk):
    later, sooner, worker = desk.submit(), desk.submit(), desk.worker()
    for lease, seconds in zip(worker.take(2), (3600, 0.01), strict=True):
        worker.back_off(lease, seconds)
    newer = desk.submit()
    until(worker.wake_due)
    assert (worker.drain(), reason(desk, later)) == ([sooner, newer], "backoff")


def test_a_deadline_ends_a_job_that_waits(desk):
    job_id, worker = desk.submit(deadline=timedelta(seconds=0.05)), desk.worker()
    until(worker.wake_due)
    assert (desk.jobs.get(job_id).error.code, worker.take()) == ("DEADLINE", [])


def test_a_job_tied_to_a_host_goes_to_no_other(desk):
    job_id = desk.submit(host="h-b")
    assert not desk.worker("h-a").take()
    assert "h-b" in desk.jobs.get(job_id).waiting.message
    assert desk.worker("h-b").drain() == [job_id]


def test_turns_of_one_conversation_run_in_order_and_block_nobody_else(desk):
    first = desk.submit()
    second, third, fourth = desk.submit(follow=first), desk.submit(follow=first), desk.submit(follow=first)
    other, worker = desk.submit(), desk.worker()
    leases = worker.take(4)
    assert (ids(leases), reason(desk, second)) == ([first, other], "turn")
    desk.jobs.cancel([third])
    worker.succeed(leases[0])
    for expected in (second, fourth):
        (lease,) = worker.take(4)
        assert worker.succeed(lease) == expected
    assert not desk.redis.keys(keys.LINE + "*")


def test_writers_to_one_folder_take_turns_and_readers_do_not(desk, tmp_path):
    first, second = (desk.submit(dir=tmp_path, access="edit", host="h-a") for _ in range(2))
    reader, worker = desk.submit(dir=tmp_path, host="h-a"), desk.worker()
    leases = worker.take(4)
    assert ids(leases) == [first, reader]
    worker.fail(leases[0])
    assert ids(worker.take(4)) == [second]


def test_cancel_ends_a_job_that_waits_and_flags_one_that_runs(desk):
    running, backing_off, queued, worker = desk.submit(), desk.submit(), desk.submit(), desk.worker()
    lease, other = worker.take(2)
    worker.back_off(other, 3600)
    assert desk.jobs.cancel([running, backing_off, queued]) == 3
    assert [desk.jobs.get(it).state for it in (running, backing_off, queued)] == ["running", "cancelled", "cancelled"]
    assert worker.leases.renew([lease], 0).stops == ["cancel"]
    with pytest.raises(Cancelled):
        worker.give_back(lease)
    worker.leases.step(lease, worker.closed(lease, Outcome.INTERRUPTED).cancelled(now()))()
    assert (desk.jobs.cancel([running]), worker.take(), desk.redis.zcard(keys.DUE)) == (0, [], 0)


def test_a_cancel_just_after_the_claim_stops_the_start(desk):
    job_id, worker = desk.submit(), desk.worker()
    (lease,), _ = worker.leases.claim(1)
    desk.jobs.cancel([job_id])
    with pytest.raises(Cancelled):
        worker.leases.step(lease, lease.entry.record)()


def test_a_paused_batch_holds_only_its_own_jobs(desk):
    batch, worker = desk.batch(3), desk.worker()
    (lease,) = worker.take()
    desk.batches.pause(batch)
    assert worker.leases.renew([lease], 0).stops == ["pause"]
    worker.give_back(lease, Outcome.INTERRUPTED)
    single = desk.submit()
    assert (worker.drain(), reason(desk, lease.entry.id)) == ([single], "paused")
    desk.batches.resume(batch)
    assert (len(worker.drain()), desk.batches.get(batch).state) == (3, "ended")


def test_counters_equal_the_jobs_own_records_through_a_retry(desk):
    batch, worker = desk.batch(4), desk.worker()
    good, bad, walled = worker.take(3)
    worker.succeed(good)
    worker.fail(bad)
    worker.give_back(walled)
    desk.batches.cancel(batch)
    ended = desk.batches.get(batch)
    assert (ended.state, ended.errors, ended.usage.total_tokens) == ("ended", {"DENIED": 1, "CANCELLED": 2}, 30)
    assert desk.jobs.retry([bad.entry.id, good.entry.id], CODES, None, None) == 1
    assert worker.drain() == [bad.entry.id]
    expected = {"queued": 0, "waiting": 0, "running": 0, "succeeded": 2, "failed": 0, "cancelled": 2}
    assert desk.fleet.counts() == desk.batches.get(batch).counts == expected
    counters = desk.fleet.counters()
    assert [counters[f"attempts|{it}|flash-3.8-med"] for it in ("SUCCESS", "DENIED", "QUOTA")] == [2, 1, 1]
    assert counters["tokens|total_tokens|flash-3.8-med"] == 40


def test_another_format_or_file_store_is_refused(desk, tmp_path):
    assert desk.store.files
    with pytest.raises(PoolUnavailable, match="file store"):
        Store(desk.redis, str(tmp_path / "other")).check_files()
    desk.redis.hset(keys.FLEET, "format", "99")
    with pytest.raises(PoolUnavailable, match="format 99"):
        Store(desk.redis, str(tmp_path))


def test_a_cancelled_batch_leaves_no_lane_for_a_claim_to_look_at(desk):
    desk.batches.cancel(desk.batch(2))
    assert not list(desk.redis.scan_iter("agypool:ring:*"))
