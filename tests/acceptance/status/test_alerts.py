"""A real Prometheus watches each state in which work cannot go on. The dashboard must say it, and an alert begin."""

import shutil

import httpx
import pytest

from support.documents import put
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


def test_a_failed_export_and_work_held_for_another_payer_show_at_every_door(local):
    pool, out = local.pool(), put(local.folder / "to/out.csv", "")
    pool.pause()
    put(local.folder / "rows.csv", "prompt\na\n")
    batch_id = local.json("batch", "rows.csv", "-o", out, "--detach")["id"]
    shutil.rmtree(out.parent)
    pool.resume()
    assert str(out) in local.cli("wait", batch_id, status=1).stdout
    assert str(out) in local.cli("status").stdout
    watch = Watch(local)
    until(lambda: watch.says("Pool") == "Export failed" and "AgypoolExportFailed" in watch.firing(), 20)
    with httpx.Client(follow_redirects=True, trust_env=False) as visitor:
        for address in (watch.server.console, f"{watch.server.url}/console/batches/{batch_id}"):
            assert "Export failed." in visitor.get(address).text

    local.scenario(outage="hang")
    pool.submit("left behind")
    watch.server.kill()
    local.cli("down")
    local.scenario()
    local.setenv(AGYPOOL_USE_CREDITS="true")
    local.cli("run", "new")
    assert "Held for another sign-in, 1 job(s)" in local.cli("status").stdout
    local.serve("--port", watch.instance.rpartition(":")[2])
    until(lambda: watch.says("Pool") == "Held for another sign-in" and "AgypoolWorkStopped" in watch.firing(), 20)
