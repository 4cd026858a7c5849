from datetime import UTC, datetime, timedelta

import pytest

from agypool.model.batch import Batch
from agypool.model.fleet import Fleet, WorkerInfo
from agypool.model.forecast import forecast
from agypool.model.job import Usage, Waiting
from agypool.model.quota import QuotaWindow

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOUR = 3600
FLEET = Fleet(at=NOW, limit=4)
DONE = Batch(
    id="b-1",
    kind="extract",
    state="ended",
    total=5,
    counts={},
    ran=5,
    run_seconds=40,
    usage=Usage(total_tokens=150_000),
    created_at=NOW,
)


def window(remaining, resets_in, cost=0.01, length="5h"):
    resets_at = NOW + timedelta(seconds=resets_in)
    return QuotaWindow(group="gemini", window=length, remaining=remaining, resets_at=resets_at, cost=cost)


def ends(jobs, *windows, done=DONE, **fleet):
    found = forecast(done, jobs, FLEET.replace(**fleet), windows)
    return round((found.ends_at - NOW).total_seconds()), found.quota_resets


def test_tokens_are_the_average_so_far_and_never_guessed():
    found = forecast(DONE, 100, FLEET, [])
    assert (found.tokens_per_job, found.tokens) == (30_000, 3_000_000)
    assert forecast(DONE.replace(usage=None), 100, FLEET, []).tokens is None
    assert forecast(DONE.replace(ran=0), 100, FLEET, []) is None


def test_the_narrowest_of_limit_slots_jobs_and_rate_sets_the_pace():
    worker = WorkerInfo(name="w", host="h", hostname="", pid=1, sign_in="login", slots=2, agy_version="1")
    assert ends(100) == (200, None)
    assert ends(100, workers=[worker]) == (400, None)
    assert ends(1) == (8, None)
    assert ends(100, per_minute=6) == (1000, None)


def test_a_closed_gate_delays_the_start():
    gated = DONE.replace(waiting=Waiting(reason="quota", until=NOW + timedelta(hours=1)))
    assert ends(100, done=gated) == (HOUR + 200, None)


@pytest.mark.parametrize(
    ("jobs", "expected"), [(50, (100, 0)), (51, (HOUR + 2, 1)), (150, (HOUR + 200, 1)), (160, (6 * HOUR + 20, 2))]
)
def test_each_window_that_runs_out_is_waited_for(jobs, expected):
    assert ends(jobs, window(0.5, HOUR)) == expected


def test_the_reserve_is_not_spent():
    assert ends(50, window(0.5, HOUR), reserve=0.2) == (HOUR + 40, 1)


def test_the_weekly_window_binds_too():
    assert ends(30, window(1, HOUR), window(0.02, 48 * HOUR, 0.001, "weekly")) == (48 * HOUR + 20, 1)


def test_a_window_of_unknown_cost_is_not_counted():
    assert ends(100, window(0.1, HOUR, cost=None)) == (200, None)
