"""`status`, the client and the metrics say what holds the work, and promise no finish time that cannot be kept."""

import re
from datetime import UTC, datetime

import pytest

from support.documents import put
from support.environment import until
from support.faults import waits
from support.monitoring import Scrape, get

HOUR = 3600


def prompts(count):
    return [f"Job {number}" for number in range(count)]


@pytest.mark.long
def test_the_jobs_of_a_dead_worker_are_not_running_and_have_no_finish_time(fleet):
    fleet.scenario(rules=[{"match": "Job", "script": ["hang"]}])
    worker, pool = fleet.worker(AGYPOOL_LEASE="4s"), fleet.pool()
    batch = pool.submit_many(["quick", *prompts(4)])
    until(lambda: (it := batch.get()).counts["running"] == 4 and it.forecast)
    worker.kill()
    until(lambda: not pool.limit().workers)

    status = fleet.json("status")
    (shown,) = status["batches"]
    assert (status["fleet"]["running"], status["counts"]["running"], status["counts"]["waiting"]) == (0, 0, 4)
    assert (shown["state"], shown["counts"]["waiting"], shown["forecast"]) == ("waiting", 4, None)
    assert [job.waiting.reason for job in pool.jobs(batch=batch.id, state="waiting")] == ["no_worker"] * 4
    assert re.search(r"No workers, 4 job.*unknown \(no workers\)", fleet.cli("status").stdout, re.S)
    assert re.search(r"state +cancelled\njobs +1 of 5 done", fleet.cli("cancel", batch.id).stdout)


def test_a_batch_that_backs_off_names_the_error_and_an_outage_has_no_finish_time(fleet):
    fleet.scenario(rules=[{"match": "Job", "script": ["capacity"], "repeat": True}])
    fleet.worker(AGYPOOL_TIME_SCALE=0.05)
    pool = fleet.pool()
    batch = pool.submit_many(["quick", *prompts(2)])
    until(lambda: (why := batch.get().waiting) and "after CAPACITY" in why.message and "503" in why.message, 15)
    seen = until(lambda: (it := batch.get()).holds and it.holds[0].cause == "outage" and it)
    assert (seen.ran, seen.forecast) == (1, None)
    fleet.scenario()
    assert batch.wait(30).counts["succeeded"] == 3
    assert pool.overview().holds == []


def test_after_a_quota_wall_the_gauge_is_read_again_and_the_forecast_counts_the_resets(fleet):
    fleet.scenario(quota={"gemini": {"runs": 4}})
    fleet.worker()
    pool = fleet.pool()
    until(lambda: pool.quota().gauges)
    batch = pool.submit_many(prompts(18))
    waits(batch, "quota")
    until(lambda: min(window.remaining for window in pool.quota().gauges[0].windows) == 0, 10)
    forecast = batch.get().forecast
    assert (forecast.jobs, forecast.quota_resets) == (14, 4)
    assert (forecast.ends_at - datetime.now(UTC)).total_seconds() == pytest.approx(20 * HOUR, abs=120)


def test_with_no_reset_hint_the_next_try_is_not_shown_as_the_reset(fleet):
    fleet.scenario(rules=[{"match": "Job", "script": [{"do": "quota", "resets_in": None}]}], usage_probe=False)
    fleet.worker("--slots", 1)
    batch = fleet.pool().submit_many(["quick", *prompts(2)])
    assert waits(batch, "quota").until is None
    assert (batch.get().ran, batch.get().forecast) == (1, None)
    assert re.search(r"next try \d.*gave no reset time", fleet.cli("status").stdout)


def test_the_overview_has_the_running_batch_among_many_open_ones(fleet):
    fleet.script("hang")
    pool = fleet.pool()
    batches = [pool.submit_many([prompt]) for prompt in prompts(27)]
    # Neither among the newest, nor among the first by id.
    running = max(batches[:7], key=lambda batch: batch.id)
    while sum(batch.id < running.id for batch in batches) < 20:
        batches.append(pool.submit_many(["more"]))
    for batch in batches:
        if batch is not running:
            batch.pause()
    fleet.worker()
    until(lambda: running.get().counts["running"])
    assert pool.overview().batches[0].id == running.id
    assert f"and {len(batches) - 20} more that have not ended" in fleet.cli("status").stdout


def test_only_the_pools_own_resumes_are_counted(fleet):
    fleet.scenario(rules=[{"match": "slow", "script": ["timeout"]}])
    fleet.worker(wait=False)
    server, pool = fleet.serve(), fleet.pool()
    first = pool.submit("plain")
    assert [job.wait().state for job in (first, first.reply("and then?"), pool.submit("slow"))] == ["succeeded"] * 3
    assert Scrape(get(f"{server.url}/metrics", server.token).text)("resumes_total") == 1


@pytest.mark.long
def test_a_simulated_pool_quotes_its_own_commands_and_leaves_answers_alone(local):
    local.setenv(AGYPOOL_AGY=None, AGYPOOL_AUTH=None)
    assert local.cli("run", "Try `agypool down`", "--simulate").stdout.strip().endswith("Try `agypool down`")
    assert "`agypool resume --simulate`" in local.cli("pause", "--simulate").stdout
    assert "`agypool pause --simulate`" in local.cli("limit", 0, "--simulate", status=2).stderr
    put(local.folder / "rows.csv", "prompt\na\n")
    batch_id = local.json("batch", "rows.csv", "--detach", "--simulate")["id"]
    paused = local.json("pause", batch_id, "--simulate")
    assert f"`agypool resume {batch_id} --simulate`" in paused["waiting"]["message"]
    assert "--simulate" not in local.cli("limit", 0, status=2).stderr
