from datetime import UTC, datetime, timedelta

import pytest

from agypool.model.fleet import Fleet, Gate, WorkerInfo
from agypool.model.holds import Backlog, Owner, Work, hold, standing, with_fleet_holds
from agypool.model.job import Waiting
from agypool.model.outcome import State
from agypool.model.record import QueueKey
from agypool.model.wording import for_simulated_pool, shorten

NOW = datetime(2030, 1, 1, tzinfo=UTC)
SOON = NOW + timedelta(minutes=1)
WORKER = WorkerInfo(name="w", host="h-a", hostname="", pid=1, sign_in="login", slots=2, agy_version="1")
FLEET = Fleet(at=NOW, limit=4, workers=[WORKER])
WALL = Gate(sign_in="login", group="gemini", reason="quota", until=SOON)
BACKOFF = Waiting(reason="backoff", until=SOON, message="503")


@pytest.mark.parametrize(
    ("fleet", "work", "expected"),
    [
        ({}, {}, None),
        ({"paused": True}, {"owner": Owner("b-1", "operator", is_draft=True)}, ("submitting", False)),
        ({}, {"owner": Owner("b-1", "unattended", "login")}, ("payer", False)),
        ({}, {"owner": Owner("b-1", "failures:CRASH", "login")}, ("failures", False)),
        ({"full": True, "gates": [WALL]}, {}, ("redis_full", False)),
        ({"workers": []}, {"has_lapsed": True}, ("no_worker", False)),
        ({}, {"has_lapsed": True}, ("worker_lost", True)),
        ({}, {"queue": QueueKey(host="h-b")}, ("absent_host", False)),
        ({"gates": [WALL]}, {"backoff": BACKOFF}, ("quota", True)),
        ({"gates": [WALL.replace(until=None, next_try=SOON)]}, {}, ("quota", False)),
        ({"gates": [WALL]}, {"queue": QueueKey(group="3p")}, None),
        ({"next_starts": {"login": SOON}}, {"backoff": BACKOFF}, ("backoff", True)),
        ({"errors_in_a_row": {"gemini": 7}}, {"backoff": BACKOFF}, ("backoff", True)),
        ({"errors_in_a_row": {"gemini": 8}}, {"backoff": BACKOFF}, ("outage", False)),
        ({"errors_in_a_row": {"3p": 8}}, {}, None),
    ],
)
def test_what_holds_work_and_whether_it_has_an_end(fleet, work, expected):
    found = hold(FLEET.replace(**fleet), Work(**{"queue": QueueKey()} | work))
    assert (found and (found.cause, found.has_end)) == expected


def test_every_held_job_counts_once_and_the_gravest_hold_comes_first():
    fleet, queues = FLEET.replace(gates=[WALL]), {QueueKey(): 3, QueueKey(group="3p"): 2}
    paused = [Backlog(Owner(name, "budget"), {State.QUEUED: 5}, queues) for name in ("b-1", "b-2")]
    counts, holds = standing(fleet, [Backlog(Owner(), {State.QUEUED: 5, State.RUNNING: 2}, queues, 1), *paused])
    assert [counts[state] for state in ("queued", "waiting", "running")] == [2, 14, 1]
    assert [(it.cause, it.jobs) for it in holds] == [("budget", 10), ("quota", 3), ("worker_lost", 1)]
    assert holds[0].message.endswith("The same holds for 1 more.")
    assert with_fleet_holds(fleet, holds) == holds


def test_an_outage_lasts_while_the_only_job_tries_again():
    trying = Backlog(Owner("b-1"), {State.RUNNING: 1}, {QueueKey(): 0})
    counts, holds = standing(FLEET.replace(errors_in_a_row={"gemini": 8}), [trying])
    assert (counts["running"], [(it.cause, it.jobs) for it in holds]) == (1, [("outage", 0)])


def test_a_quoted_command_gets_the_flag_once_and_before_the_arguments_for_agy():
    message = "`agypool up`, `agypool agy -- mcp list`, `agy models` or `agypool run --help`"
    expected = "`agypool up --simulate`, `agypool agy --simulate -- mcp list`, `agy models` or `agypool run --help`"
    assert for_simulated_pool(message) == for_simulated_pool(expected) == expected


def test_a_name_is_cut_in_the_middle():
    assert [shorten("invoices-2026", longest) for longest in (13, 12, 9)] == [
        "invoices-2026",
        "invoi…s-2026",
        "invo…2026",
    ]
