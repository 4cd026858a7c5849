"""A real Prometheus watches each state in which work cannot go on. The dashboard must say it, and an alert begin."""

import pytest

from support.environment import until
from support.faults import stop
from support.monitoring import Watch

pytestmark = pytest.mark.long


def test_work_that_cannot_go_on_shows_in_the_dashboard_and_raises_an_alert(fleet):
    fleet.scenario(rules=[{"match": "down", "script": ["offline"], "repeat": True}])
    fleet.setenv(AGYPOOL_TIME_SCALE=0.05)
    worker, watch, pool = fleet.worker(), Watch(fleet), fleet.pool()

    def shows(words, alert):
        until(lambda: watch.says("Pool") == words and alert in watch.firing(), 20)

    # Each state is graver than the one before, which can therefore stay.
    pool.submit_many([f"Job {number}" for number in range(9)], max_tokens=1).wait()
    shows("Budget spent", "AgypoolWorkStopped")

    first = pool.submit("first")
    first.wait()
    stop(worker)
    fleet.worker(AGY_SIM_HOME=fleet.folder / "other-home")
    first.reply("second")
    shows("Waiting for a host", "AgypoolHostAbsent")

    pool.submit_many([f"down {number}" for number in range(4)])
    shows("Model outage", "AgypoolOutage")
    assert "Time left at this pace" in watch.empty_panels()

    fleet.server.kill()
    shows("Redis or serve is down", "AgypoolDown")
