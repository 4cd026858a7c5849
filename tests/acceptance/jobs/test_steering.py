"""Cancel, pause and resume; the order of jobs; and why one waits."""

import pytest

from agypool.store.connection import connect
from support.environment import until
from support.faults import in_conversation, outcomes, seconds_until, succeeded, survivors, waits
from support.store_driver import StoreDriver, ids

STUBBORN = {"do": "hang", "ignore_term": True, "children": ["plain", "ignore_term", "setsid"]}


def test_cancel_pause_and_resume_act_within_2_s_on_another_host(fleet, record_property):
    fleet.script(STUBBORN, repeat=True)
    fleet.worker(AGY_SIM_HOME=fleet.folder / "other-host")
    pool, took = fleet.pool(), {}
    batch = pool.submit_many(["Hello"], max_attempts=1)
    handle = pool.job(next(pool.jobs()).id)
    conversation = in_conversation(handle).conversation_id
    for attempt, target in enumerate((pool, batch), 2):
        target.pause()
        took[f"pause {attempt}"] = seconds_until(lambda: not survivors(fleet))
        waits(handle, "paused")
        target.resume()
        took[f"resume {attempt}"] = seconds_until(lambda: handle.get().state == "running")
        until(lambda attempt=attempt: len(fleet.log("child")) == 3 * attempt)
    with pool._session() as store:
        store.jobs.cancel([handle.id])
    took["cancel"] = seconds_until(lambda: not survivors(fleet))
    record_property("seconds", took)
    assert max(took.values()) < 2, took
    job = handle.wait(30)
    assert (job.state, outcomes(job)) == ("cancelled", ["INTERRUPTED"] * 3)
    assert {launch["conversation_id"] for launch in fleet.launches()} == {conversation}


def test_a_job_that_waits_says_why_and_until_when(fleet):
    fleet.scenario(rules=[{"match": "Busy", "script": ["capacity"], "repeat": True}])
    pool = fleet.pool()
    handle = pool.submit("Busy")
    assert "No worker is running" in fleet.cli("status", handle.id).stdout
    worker = fleet.worker(AGYPOOL_LEASE="3s")
    waiting = waits(handle, "backoff")
    assert waiting.until > handle.get().attempts[0].started_at
    assert "503" in waiting.message
    pool.pause()
    assert "agypool resume" in waits(handle, "paused").message
    pool.resume()
    worker.kill()
    behind = pool.submit("Behind")
    waits(behind, "no_worker")


def test_workers_go_by_priority_and_batches_take_turns(fleet):
    pool = fleet.pool()
    pool.limit(1)
    low = pool.submit("low", priority="low")
    batches = [pool.submit_many([f"{name} {number}" for number in range(3)]) for name in "ab"]
    pool.submit("high", priority="high")
    fleet.worker()
    low.wait(60)
    assert "".join(launch["prompt"][0] for launch in fleet.launches()) in ("habababl", "hbababal")
    assert all(succeeded(pool, batch) for batch in batches)


@pytest.mark.long
@pytest.mark.timeout(400)
def test_a_job_behind_a_batch_of_50000_takes_the_next_free_slot(bare):
    bare.use_redis("--appendfsync", "no")
    bare.scenario(rules=[{"match": "Row", "script": ["hang"]}])
    pool = bare.pool()
    batch = pool.submit_many(f"Row {number}" for number in range(50_000))
    bare.worker()
    until(lambda: len(bare.launches()) == 4)
    single = pool.submit("Single")
    pool.job(next(pool.jobs(batch=batch.id)).id).cancel()
    assert single.wait(30).state == "succeeded"
    assert bare.launches()[4]["prompt"] == "Single"
    assert batch.get().total == 50_000


@pytest.mark.long
@pytest.mark.timeout(400)
def test_5000_finished_batches_add_no_command_to_a_claim(bare, record_property):
    server = bare.use_redis("--appendfsync", "no")
    driver = StoreDriver(connect(server.url), bare.home)
    worker = driver.worker(lease=600)

    def commands_of_a_claim():
        job_id = driver.submit()
        server.client.config_resetstat()
        leases, _ = worker.leases.claim(4)
        calls = {name: it["calls"] for name, it in server.client.info("commandstats").items()}
        assert ids(leases) == [job_id]
        worker.leases.prepare_write(leases[0], leases[0].loaded.record.cancelled(driver.fleet.read().at))()
        return calls

    commands_of_a_claim()  # loads the script
    before = commands_of_a_claim()
    for number in range(5000):
        batch = driver.batch(1)
        worker.succeed(*worker.take()) if number % 10 else driver.batches.cancel(batch)
    assert (len(driver.batches.latest(9999)), driver.batches.unended()) == (5000, [])
    record_property("commands", sum(before.values()))
    assert commands_of_a_claim() == before
    assert server.client.scard("rq:queues") == 1
