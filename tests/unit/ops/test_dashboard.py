"""The dashboard and the alerts, as files. tests/acceptance/operations/test_prometheus.py runs their queries."""

import re
from itertools import combinations

import yaml

from agypool.model.reasons import HoldCause
from support.environment import ROOT
from support.monitoring import DASHBOARD, OPS, QUERIES, promtool

PANELS = DASHBOARD["panels"]
RULES = yaml.safe_load((OPS / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def test_panels_and_queries_have_ids_of_their_own():
    assert len({panel["id"] for panel in PANELS}) == len({panel["title"] for panel in PANELS}) == len(PANELS)
    for panel in (panel for panel in PANELS if panel["type"] != "row"):
        assert panel["description"]
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"]) > 0
        assert all(it["datasource"]["uid"] == "${datasource}" for it in (panel, *panel["targets"]))


def test_panels_fit_the_grid_and_do_not_overlap():
    boxes = [panel["gridPos"] for panel in PANELS]
    assert all(box["x"] + box["w"] <= 24 for box in boxes)
    for a, b in combinations(boxes, 2):
        assert any(a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in ("xw", "yh")), (a, b)


def test_every_query_reads_one_pool_so_that_two_servers_do_not_double_a_total():
    for title, expression in QUERIES:
        assert not re.search(r'agypool_\w+\b(?!\{instance="\$instance")', expression), title


def test_failure_panels_count_jobs_and_not_attempts():
    failures = [expression for title, expression in QUERIES if title.startswith("Failed")]
    assert len(failures) == 3
    assert all(set(re.findall(r"agypool_\w+", it)) == {"agypool_jobs_ended_total"} for it in failures)


def test_every_alert_has_a_test_a_first_step_and_a_line_in_the_manual():
    tests = yaml.safe_load((OPS / "prometheus/alerts.test.yml").read_text())["tests"]
    fired = {case["alertname"] for test in tests for case in test["alert_rule_test"] if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in RULES}
    for rule in RULES:
        assert rule["labels"]["severity"] in ("info", "warning", "critical")
        assert rule["annotations"]["description"]
        assert f"`{rule['alert']}`" in (ROOT / "docs/monitoring.md").read_text()


def test_every_cause_that_holds_work_is_in_the_headline_and_has_an_alert():
    def named(expression):
        # These two are read from the pool's own gauges, which also tell of them while no job waits.
        gauges = {"agypool_workers": HoldCause.NO_WORKER, "agypool_redis_memory_used_bytes": HoldCause.REDIS_FULL}
        labels = "|".join(re.findall(r'(?:cause|reason)=~?"(.*?)"', expression)).split("|")
        return {*labels, *(cause for gauge, cause in gauges.items() if gauge in expression)}

    assert set(HoldCause) - named(" ".join(rule["expr"] for rule in RULES)) == {HoldCause.TURN, HoldCause.PACE}
    assert set(HoldCause) - named(dict(QUERIES)["Pool"]) == {
        HoldCause.TURN,
        HoldCause.POOL_PAUSED,
    }  # the last is agypool_paused


def test_alerts_fire_when_they_should_and_only_then():
    assert "SUCCESS" in promtool("test", "rules", OPS / "prometheus/alerts.test.yml")
