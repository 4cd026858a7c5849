"""The local pool: started by the first command that needs it, and gone when it is idle."""

import json
import os
import signal
import stat
import sys
from pathlib import Path

import psutil
import pytest

from support.environment import alive, free_port, until
from support.local_pool import processes, supervisor


def test_commands_that_start_at_once_share_one_private_pool(local):
    local.home /= "a long name, with ü and spaces " * 5
    local.setenv(AGYPOOL_HOME=local.home)
    commands = [local.spawn("run", f"Job {number}") for number in range(3)]
    assert [command.communicate()[0].strip() for command in commands] == [
        f"Simulated answer to: Job {number}" for number in range(3)
    ]
    assert (local.home / "pool/pool.log").read_text().count("pool_started") == 1
    assert stat.S_IMODE(local.home.stat().st_mode) == 0o700
    server = psutil.Process(processes(local)[1])
    assert not server.net_connections("inet")
    config = local.pool()._session.store().scripts.redis.config_get("appendfsync", "appendonly", "maxmemory-policy")
    assert config == {"appendfsync": "always", "appendonly": "yes", "maxmemory-policy": "noeviction"}


def test_an_idle_pool_goes_and_a_report_brings_back_no_worker(local):
    local.setenv(AGYPOOL_IDLE="1s")
    pool = local.pool()
    handle = pool.submit("Hello")
    pids = processes(local)
    job = handle.wait()
    until(lambda: not any(map(alive, pids)))

    local.setenv(AGYPOOL_IDLE="1m")
    assert local.json("status", job.id) == job.model_dump(mode="json")
    assert local.json("status")["fleet"]["workers"] == []
    assert pool.run("Again").state == "succeeded"


def test_a_job_that_waits_for_quota_keeps_the_pool_up(local):
    local.setenv(AGYPOOL_IDLE="500ms")
    local.script({"do": "quota", "resets_in": 3})
    job_id = local.json("run", "Hello", "--detach")["id"]
    until(lambda: len(local.log("end")) == 2)
    assert local.json("wait", job_id)["state"] == "succeeded"


def test_down_keeps_the_jobs_and_up_resumes_them(local):
    local.script("hang")
    job_id = local.cli("run", "Hello", "--detach").stdout.strip()
    until(lambda: local.pool().job(job_id).get().conversation_id)
    pids = [*processes(local), local.launches()[0]["pid"]]
    local.cli("down")
    until(lambda: not any(map(alive, pids)), 5)

    assert "/console/sign-in?key=" in local.json("up", "--port", 0)["console"]
    job = local.json("wait", job_id)
    assert [(it["outcome"], it["resumed"]) for it in job["attempts"]] == [("INTERRUPTED", False), ("SUCCESS", True)]


def test_a_command_that_differs_restarts_an_idle_pool_and_names_the_difference_to_a_busy_one(local):
    by_key = {"AGYPOOL_AUTH": "api-key", "GEMINI_API_KEY": "a-secret-key"}
    local.cli("run", "One")
    local.script("hang")
    local.cli("run", "Two", "--detach", env=by_key)
    assert "a-secret-key" not in json.dumps(supervisor(local))
    refusal = local.cli("run", "Three", status=3).stderr
    assert all(word in refusal for word in ("sign-in", "api-key", "login", "agypool down"))


def test_the_supervisor_restarts_a_killed_server(local):
    pool = local.pool()
    local.scenario(delay=1)
    handle = pool.submit("One")
    os.kill(processes(local)[1], signal.SIGKILL)
    assert handle.wait().state == "succeeded"


def test_simulated_work_is_apart_and_says_so(local):
    reply = local.cli("--simulate", "run", "Hello", "--json", env={"AGYPOOL_REDIS_URL": f"unix://{local.folder}/none"})
    assert "Simulated" in reply.stderr
    job_id = json.loads(reply.stdout)["id"]
    assert "--simulate" in local.cli("status", job_id, status=2).stderr
    assert not local.agy_state.exists()


def test_offline_with_no_server_names_the_packages(bare):
    # Any download would go to this closed port of our own.
    closed = {name: f"http://127.0.0.1:{free_port()}" for name in ("HTTPS_PROXY", "https_proxy")} | {
        "NO_PROXY": "",
        "no_proxy": "",
    }
    env = closed | {"PATH": Path(sys.executable).parent, "XDG_CACHE_HOME": bare.folder / "cache", "HOME": bare.folder}
    message = bare.cli("run", "Hello", status=3, env=env).stderr
    assert all(word in message for word in ("apt install", "brew install", "AGYPOOL_REDIS_URL"))


@pytest.mark.long
def test_with_no_server_on_path_one_is_fetched_once(bare):
    env = {"PATH": Path(sys.executable).parent, "XDG_CACHE_HOME": bare.folder / "cache", "HOME": bare.folder}
    assert "fetching valkey-server" in bare.cli("run", "One", env=env).stderr
    bare.cli("down")
    assert bare.cli("run", "Two", env=env).stderr == ""


def test_up_keeps_its_port_through_a_restart_and_refuses_another(local):
    port = free_port()
    url = local.json("up", "--port", port)["url"]
    assert url in local.cli("up", "--port", port + 1, status=3).stderr
    first = supervisor(local)["pid"]
    # Another Cloud project is another account, so the idle pool starts anew.
    local.setenv(GOOGLE_CLOUD_QUOTA_PROJECT="other")
    local.cli("run", "Hello")
    assert supervisor(local)["pid"] != first
    assert local.json("up")["url"] == url
