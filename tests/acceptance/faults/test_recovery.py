"""Workers that are killed, frozen or shut down."""

import signal
import time

import psutil
import pytest

from support.environment import alive, until
from support.faults import ANSWER, folders, in_conversation, logged, outcomes, seconds_until, stop, survivors

STUBBORN = {"do": "hang", "ignore_term": True, "children": ["plain", "ignore_term", "setsid"]}


def guard_of(worker):
    return next(it for it in psutil.Process(worker.pid).children() if "agypool_worker.guard" in it.cmdline())


@pytest.mark.long
def test_after_kill_9_nothing_is_left_in_2_s_and_the_jobs_resume_in_15_s(fleet, record_property):
    fleet.script(STUBBORN, {"do": "answer", "delay": 1})
    victim, pool = fleet.worker(), fleet.pool()
    handles = [pool.submit(f"Job {number}", max_attempts=1) for number in range(4)]
    conversations = [in_conversation(handle).conversation_id for handle in handles]
    assert len(survivors(fleet)) == 16

    killed = time.time()
    victim.kill()
    gone = seconds_until(lambda: not survivors(fleet))
    fleet.worker()
    jobs = [handle.wait(40) for handle in handles]
    resumes = fleet.launches()[4:]
    again = max(launch["time"] for launch in resumes) - killed
    record_property("seconds", {"gone": gone, "running again": again})
    assert gone < 2
    assert again < 15
    assert {(it["conversation_id"], it["resumed"]) for it in resumes} == {(it, True) for it in conversations}
    for number, job in enumerate(jobs):
        assert (outcomes(job), job.response.strip()) == (["WORKER_LOST", "SUCCESS"], f"{ANSWER}Job {number}")


@pytest.mark.long
def test_a_frozen_workers_agy_ends_before_adoption_and_it_cannot_write_when_it_wakes(fleet):
    fleet.setenv(AGYPOOL_LEASE="4s")
    fleet.script(STUBBORN, {"do": "answer", "text": "The new result"})
    frozen, pool = fleet.worker(), fleet.pool()
    handle = pool.submit("Hello")
    in_conversation(handle)
    fleet.worker()
    frozen.send_signal(signal.SIGSTOP)
    until(lambda: handle.get().attempts[0].outcome or not survivors(fleet))
    assert not [pid for pid in survivors(fleet) if pid != fleet.launches()[-1]["pid"] or len(fleet.launches()) == 1]
    job = handle.wait(30)
    assert (outcomes(job), job.response.strip()) == (["WORKER_LOST", "SUCCESS"], "The new result")

    frozen.send_signal(signal.SIGCONT)
    logged(frozen, "lease_lost")
    assert handle.get() == job


def test_a_lone_worker_that_slept_resumes_its_own_job(fleet):
    fleet.script("hang")
    worker = fleet.worker(AGYPOOL_LEASE="3s")
    handle = fleet.pool().submit("Hello", max_attempts=1)
    in_conversation(handle)
    worker.send_signal(signal.SIGSTOP)
    until(lambda: not survivors(fleet))
    worker.send_signal(signal.SIGCONT)
    job = handle.wait(30)
    assert (outcomes(job), job.attempts[1].resumed) == (["INTERRUPTED", "SUCCESS"], True)


@pytest.mark.long
def test_the_adopter_ends_runs_whose_guard_died_with_the_worker(fleet):
    fleet.setenv(AGYPOOL_LEASE="3s")
    fleet.script(STUBBORN)
    victim = fleet.worker()
    handle = fleet.pool().submit("Hello")
    in_conversation(handle)
    victim.send_signal(signal.SIGSTOP)
    guard_of(victim).kill()
    victim.kill()
    fleet.worker()
    assert outcomes(handle.wait(30)) == ["WORKER_LOST", "SUCCESS"]
    until(lambda: not survivors(fleet))


@pytest.mark.long
def test_a_run_longer_than_three_leases_is_launched_once(fleet):
    fleet.setenv(AGYPOOL_LEASE="3s")
    fleet.scenario(delay=10)
    fleet.worker(wait=False)
    fleet.worker()
    assert outcomes(fleet.pool().submit("Hello").wait(40)) == ["SUCCESS"]
    assert len(fleet.launches()) == 1


def test_children_do_not_outlive_a_success_or_a_timeout(fleet):
    fleet.script(STUBBORN, STUBBORN | {"do": "answer"})
    fleet.worker(AGYPOOL_TIME_SCALE=0.05)
    assert outcomes(fleet.pool().submit("Hello", timeout="1s").wait(30)) == ["TIMEOUT", "SUCCESS"]
    assert len(fleet.log("child")) == 6
    until(lambda: not survivors(fleet))


@pytest.mark.long
def test_a_job_that_kills_its_workers_fails_after_three(fleet):
    fleet.setenv(AGYPOOL_LEASE="3s")
    fleet.scenario(rules=[{"match": "Poison", "script": [{"do": "hang", "kill_parent": True}], "repeat": True}])
    pool = fleet.pool()
    poison = pool.submit("Poison")
    for _ in range(3):
        assert fleet.worker(wait=False).wait(40) == -signal.SIGKILL
    fleet.worker()
    job = poison.wait(30)
    assert (job.error.code, outcomes(job)) == ("WORKER_LOST", ["WORKER_LOST"] * 3)
    assert pool.submit("Harmless").wait(30).state == "succeeded"
    until(lambda: not folders(fleet.home))


def test_the_first_signal_drains_and_the_second_interrupts(fleet):
    rules = [{"match": "Short", "script": [{"do": "answer", "delay": 1.5}]}, {"match": "Long", "script": [STUBBORN]}]
    fleet.scenario(rules=rules)
    pool = fleet.pool()
    long, short = pool.submit("Long", max_attempts=1), pool.submit("Short")
    worker = fleet.worker()
    conversation = in_conversation(long).conversation_id
    worker.terminate()
    logged(worker, "worker_draining")
    late = pool.submit("Late")
    assert outcomes(short.wait(30)) == ["SUCCESS"]
    assert (long.get().state, late.get().attempts) == ("running", [])
    stop(worker)
    assert (survivors(fleet), pool.overview().fleet.workers) == ([], [])

    fleet.worker()
    job = long.wait(30)
    assert (outcomes(job), job.conversation_id) == (["INTERRUPTED", "SUCCESS"], conversation)


def test_runs_are_interrupted_when_the_drain_time_is_over(fleet):
    fleet.script("hang")
    worker, pool = fleet.worker("--drain", "2s"), fleet.pool()
    handle = pool.submit("Long")
    in_conversation(handle)
    guard = guard_of(worker)
    stop(worker)
    job = handle.get()
    assert (outcomes(job), job.waiting.reason) == (["INTERRUPTED"], "no_worker")
    assert job.attempts[0].duration_seconds >= 2
    assert not alive(guard.pid)


def test_the_sweep_takes_the_workspaces_of_ended_jobs_and_no_others(fleet):
    fleet.script("hang")
    victim, pool = fleet.worker(AGYPOOL_LEASE="3s"), fleet.pool()
    ended, open_job = pool.submit("Cancelled meanwhile"), pool.submit("Paused meanwhile")
    for handle in (ended, open_job):
        in_conversation(handle)
    victim.kill()
    pool.pause()
    with pool._session() as store:
        store.jobs.cancel([ended.id])
    fleet.worker(AGYPOOL_LEASE="3s", AGYPOOL_TIME_SCALE=0.1)
    assert ended.wait(30).state == "cancelled"
    until(lambda: [folder.name for folder in folders(fleet.home)] == [open_job.id])
