"""A real Prometheus, with the configuration that we ship, watches simulated work."""

import re

import pytest
import yaml

from agypool.client.admin import Admin
from support.environment import ROOT, until
from support.monitoring import OPS, Watch, get, promtool, recorded

pytestmark = pytest.mark.long

FAULTS = [
    {"match": "timeout", "script": ["timeout"]},
    {"match": "unsafe", "script": ["content_filter"]},
    {"match": "shell", "script": [{"do": "command", "line": "ls"}]},
    {"match": "busy", "script": ["capacity", "crash"]},
    {"match": "stuck", "script": ["hang"]},
    {"match": "spent", "script": [{"do": "quota", "resets_in": 3600}]},
]
NEED_A_GAUGE = {"Quota left", "Quota over time"}
NONE_WHILE_HELD = {"Time left at this pace"}


def await_gate(watch, empty):
    """Wait until the dashboard shows a closed gate, and check that just the panels in `empty` have no data."""
    until(lambda: watch.panel("Time gated"))
    # A graph is read in steps of a second and a rate needs two scrapes, so they fill later than a single value.
    until(lambda: watch.empty_panels() <= empty)
    assert watch.empty_panels() == empty


def test_every_panel_has_data_and_totals_equal_the_records_after_a_worker_is_killed(fleet):
    fleet.setenv(AGYPOOL_TIME_SCALE=0.1, AGYPOOL_LEASE="4s")
    fleet.scenario(rules=FAULTS, quota={"gemini": {"runs": 200}})
    watch, pool = Watch(fleet), fleet.pool()
    assert watch.says("Pool") == "No workers"

    doomed = fleet.worker()
    stuck = pool.submit("stuck")
    until(lambda: stuck.get().conversation_id)
    fleet.worker()
    doomed.kill()
    prompts = [f"{kind} {number}" for kind in ("plain", "timeout", "unsafe", "shell", "busy") for number in range(2)]
    pool.submit_many([*prompts, {"prompt": "timeout again", "tier": "pro-3.1-hi", "max_attempts": 1}]).wait()
    pool.extract(ROOT / "examples/invoices", fields="vendor").wait()
    assert stuck.wait().attempts[0].outcome == "WORKER_LOST"
    Admin(pool._session).refresh_quota()

    jobs = list(pool.jobs())
    until(lambda: watch.value("sum(agypool_jobs_ended_total)") == len(jobs))
    for labels, totals in recorded(jobs).items():
        assert totals
        assert watch.by(*labels) == totals
    assert watch.value("sum(agypool_attempts_total)") == len(fleet.launches())
    assert watch.value("agypool_resumes_total") == sum(it.resumed for job in jobs for it in job.attempts) > 0
    assert watch.value('sum(agypool_jobs_ended_total{state="failed"})') == 3
    left = 'agypool_quota_remaining_ratio{group="gemini", window="5h"}'
    until(lambda: watch.value(left) == pytest.approx(1 - len(fleet.launches()) / 200), 60)
    assert promtool("check", "metrics", input=get(f"{watch.server.url}/metrics", watch.server.token).text) == ""

    assert "Time left at this pace" not in watch.empty_panels()
    pool.submit("spent")
    await_gate(watch, empty=NONE_WHILE_HELD)
    assert (watch.says("Pool"), watch.says("Quota gauge")) == ("Waiting for quota", "Read from agy")
    # promtool's tests make up their series, and would not notice a name or a label that the pool does not have.
    for rule in yaml.safe_load((OPS / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]:
        for selector in re.findall(r"\b(?:up|agypool_\w+)(?:\{.*?\})?", rule["expr"]):
            assert watch.query(selector), selector


def test_with_an_api_key_the_dashboard_says_why_and_shows_tokens_errors_and_time_gated(fleet):
    fleet.setenv(AGYPOOL_AUTH="api-key", GEMINI_API_KEY="a-key-for-the-simulator")
    fleet.scenario(rules=FAULTS)
    watch, pool = Watch(fleet), fleet.pool()
    fleet.worker()
    pool.submit_many(["plain", "unsafe", "shell"]).wait()
    pool.submit("spent")
    await_gate(watch, empty=NEED_A_GAUGE | NONE_WHILE_HELD)

    assert 3400 < watch.panel("Resets in") < 3602
    assert watch.says("Quota gauge").startswith("An API key has no quota gauge")
    assert watch.panel("Tokens used") > 0
    assert watch.panel("Quota errors") > 0
    until(lambda: "AgypoolQuotaOut" in watch.firing())
    assert "a-key-for" not in get(f"{watch.server.url}/metrics", watch.server.token).text
