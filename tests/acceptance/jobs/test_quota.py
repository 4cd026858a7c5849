"""The quota gate, the reserve, the pace of starts and the sign-in."""

from datetime import UTC, datetime
from itertools import groupby

import pytest

from agypool.client.admin import Admin
from support.environment import until
from support.faults import ANSWER, CLAUDE, outcomes, stop, succeeded, waits


def prompts(count):
    return [f"Job {number}" for number in range(count)]


def actions(environment):
    return [launch["action"] for launch in sorted(environment.launches(), key=lambda it: it["launch"])]


def seconds_to(moment):
    return (moment - datetime.now(UTC)).total_seconds()


def probes(environment, what):
    return [probe for probe in environment.log("probe") if probe["what"] == what]


@pytest.mark.long
@pytest.mark.timeout(400)
def test_200_jobs_pass_the_walls_and_spend_no_attempt_on_them(fleet, record_property):
    fleet.scenario(usage_probe=False)  # with no gauge, only the errors tell of the walls
    pool = fleet.pool()
    pool.limit(8)
    fleet.worker("--slots", 8)
    # A window in which this machine, as busy as it is, could run 100 jobs.
    trial = pool.submit_many(prompts(25), model=CLAUDE).wait(100)
    window = max(3, 4 * (trial.ended_at - trial.created_at).total_seconds())
    fleet.scenario(quota={"gemini": {"runs": 50, "window": window}}, usage_probe=False)
    jobs = succeeded(pool, pool.submit_many(prompts(200), max_attempts=1), 300)
    assert [job.response.strip() for job in jobs] == [ANSWER + it for it in prompts(200)]
    walls = [len(list(run)) for action, run in groupby(actions(fleet)) if action == "quota"]
    record_property("wasted_at_each_wall", walls)
    assert 0 < sum(walls) <= 3 * 8
    assert max(walls) <= 8
    assert actions(fleet).count("answer") == 25 + 200
    assert fleet.peak() <= 8


def test_a_weeks_lockout_survives_restarts_beats_the_gauge_and_spares_other_groups(fleet):
    fleet.scenario(quota={"gemini": {"runs": 0, "window": 167 * 3600, "gauge": 0.2}})
    worker, pool = fleet.worker(), fleet.pool()
    first = pool.submit("First", max_attempts=1)
    before = waits(first, "quota")
    assert seconds_to(before.until) == pytest.approx(167 * 3600, abs=120)

    worker.kill()
    fleet.server.kill()
    fleet.server.start()
    fleet.worker()
    second = pool.submit("Second")
    Admin(pool._session).refresh_quota()
    assert pool.submit("Another group", model=CLAUDE, priority="low").wait(30).state == "succeeded"
    assert first.get().waiting == second.get().waiting == before
    assert actions(fleet) == ["quota", "answer"]
    shown = fleet.cli("quota").stdout
    assert all(part in shown for part in ("████", "20% left", "resets", "quota"))


def test_at_the_reset_one_job_goes_first(fleet):
    fleet.scenario(outage={"do": "quota", "resets_in": 1}, usage_probe=False)
    pool = fleet.pool()
    batch = pool.submit_many(prompts(6), max_attempts=1)
    fleet.worker()
    waits(batch, "quota")
    until(lambda: not pool.limit().running)  # a slow starter of the first wave would read the new scenario
    fleet.scenario(startup=0.3, usage_probe=False)
    succeeded(pool, batch)
    trial_job, follower, *_ = sorted(it["time"] for it in fleet.launches() if it["action"] == "answer")
    assert follower - trial_job > 0.3, "the others wait until the model has answered the first"


def test_with_no_reset_hint_single_probes_come_further_and_further_apart(fleet):
    fleet.scenario(outage={"do": "quota", "resets_in": None}, usage_probe=False)
    fleet.worker(AGYPOOL_TIME_SCALE=0.005)
    pool = fleet.pool()
    batch = pool.submit_many(prompts(8), max_attempts=1)
    until(lambda: len(fleet.log("end")) >= 4 + 2)
    fleet.scenario(usage_probe=False)
    succeeded(pool, batch)
    times = sorted(it["time"] for it in fleet.launches())
    assert times[5] - times[4] > 0.6
    assert times[6] - times[5] > 1.2


def test_an_old_quota_error_in_a_resumed_conversation_closes_nothing(fleet):
    fleet.script("timeout", {"do": "stale_quota", "resets_in": 3600})
    fleet.worker()
    pool = fleet.pool()
    assert outcomes(pool.submit("Hello").wait(30)) == ["TIMEOUT", "SUCCESS"]
    assert pool.quota().gates == []


def test_one_worker_of_a_sign_in_reads_the_gauge_and_an_api_key_has_none(fleet):
    workers = [fleet.worker(wait=False), fleet.worker(wait=False)]
    fleet.worker(AGYPOOL_AUTH="api-key", GEMINI_API_KEY="not-a-real-key")
    pool = fleet.pool()
    until(lambda: len(pool.overview().fleet.workers) == len(workers) + 1 and len(pool.quota().gauges) == 2)
    assert len(probes(fleet, "usage")) == 1
    Admin(pool._session).refresh_quota()
    assert len(probes(fleet, "usage")) == 2
    by_key, by_login = pool.quota().gauges
    assert (by_key.windows, by_key.unknown) == ([], "An API key has no quota gauge.")
    assert {window.remaining for window in by_login.windows} == {1}


def test_a_reserve_is_left_to_the_user(fleet):
    fleet.scenario(quota={"gemini": {"runs": 20, "window": 3600}}, delay=0.1)
    pool = fleet.pool()
    pool.limit(8)
    batch = pool.submit_many(prompts(24))
    fleet.worker("--reserve", "25%")
    assert seconds_to(waits(batch, "reserve").until) == pytest.approx(3600, abs=120)
    until(lambda: batch.get().counts["running"] == 0)
    assert actions(fleet) == ["answer"] * 15
    pool.quota(reserve=0)
    until(lambda: batch.get().counts["succeeded"] == 20)
    waits(batch, "quota")


def test_credits_are_spent_only_when_the_worker_is_told_to(fleet):
    fleet.scenario(quota={"gemini": {"runs": 0, "window": 3600, "gauge": 0.5}})
    fleet.agy_state.mkdir(parents=True)
    (fleet.agy_state / "settings.json").write_text('{"useG1Credits": true}')
    worker, pool = fleet.worker(), fleet.pool()
    handle = pool.submit("Hello")
    waits(handle, "quota")
    until(lambda: pool.quota().gauges)
    stop(worker)
    assert [launch["credits"] for launch in fleet.launches()] == [False]

    fleet.worker("--use-credits")
    assert outcomes(handle.wait(30)) == ["QUOTA", "SUCCESS"]
    assert [launch["credits"] for launch in fleet.launches()] == [False, True]


def test_starts_per_minute_hold_across_workers(fleet):
    pool = fleet.pool()
    pool.limit(per_minute=150)
    fleet.worker(wait=False)
    fleet.worker()
    submitted = datetime.now(UTC)
    starts = sorted(job.started_at for job in succeeded(pool, pool.submit_many(prompts(5))))
    assert all((at - submitted).total_seconds() >= 0.399 * number for number, at in enumerate(starts))


def test_capacity_errors_slow_the_starts_and_the_pace_recovers(fleet):
    fleet.scenario(outage="capacity")
    pool = fleet.pool()
    batch = pool.submit_many(prompts(12), max_attempts=1)
    fleet.worker(AGYPOOL_TIME_SCALE=0.2)
    assert "capacity errors" in waits(batch, "pace").message
    assert len(fleet.launches()) < 25
    fleet.scenario(delay=0.2)
    succeeded(pool, batch)
    fleet.script("hang")
    later = pool.submit_many(["A", "B", "C", "D"])
    until(lambda: later.get().counts["running"] == 4)
    assert not [field for field in fleet.server.client.hkeys("agypool:gates") if field.endswith(b"|gap")]


@pytest.mark.long
def test_an_hour_of_503s_or_of_no_network_fails_no_job(fleet):
    scale = 0.01
    fleet.scenario(rules=[{"match": it, "script": [it], "repeat": True} for it in ("capacity", "offline")])
    pool = fleet.pool()
    batch = pool.submit_many(["capacity", "offline"], max_attempts=5)
    fleet.worker(AGYPOOL_TIME_SCALE=scale)
    until(lambda: (it := fleet.launches()) and it[-1]["time"] - it[0]["time"] > 3600 * scale, 150)
    fleet.scenario()
    for job in succeeded(pool, batch):
        assert outcomes(job).count("CAPACITY") > 10


def test_a_lost_sign_in_holds_the_work_until_a_probe_passes(fleet):
    fleet.worker(AGYPOOL_TIME_SCALE=0.05)
    pool = fleet.pool()
    until(lambda: pool.quota().gauges)
    fleet.scenario(signed_in=False)
    batch = pool.submit_many(prompts(8), max_attempts=1)
    assert "Sign in again" in waits(batch, "auth").message
    asked = len(probes(fleet, "models"))
    until(lambda: len(probes(fleet, "models")) > asked)
    assert len(fleet.launches()) <= 4
    fleet.scenario()
    succeeded(pool, batch)


def test_a_sign_in_that_fails_now_and_then_fails_no_job(fleet):
    fleet.scenario(rules=[{"every": 7, "script": ["auth"], "repeat": True}])
    fleet.worker()
    pool = fleet.pool()
    succeeded(pool, pool.submit_many(prompts(14), max_attempts=1))
    assert actions(fleet).count("auth") == 2


def test_a_blocked_account_is_left_alone_until_an_operator_resumes(fleet):
    fleet.scenario(outage="blocked")
    worker, pool = fleet.worker(), fleet.pool()
    first = pool.submit("First", max_attempts=1)
    waiting = waits(first, "blocked")
    assert (waiting.until, "agypool resume" in waiting.message) == (None, True)
    fleet.scenario()
    other_group = pool.submit("Second", model=CLAUDE)
    stop(worker)
    asked = len(probes(fleet, "models"))
    fleet.worker()
    waits(other_group, "blocked")
    assert (actions(fleet), len(probes(fleet, "models"))) == (["blocked"], asked)
    fleet.cli("resume")
    assert [it.wait(30).state for it in (first, other_group)] == ["succeeded"] * 2
