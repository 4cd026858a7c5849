"""The command line: what goes to stdout, and the exit status."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from support.environment import alive, preparer_of, until

BAD_INPUT = {
    "tier": (["run", "Hi", "--tier", "flash-3.5-hi"], "INVALID_TIER", "flash-3.8-hi"),
    "timeout": (["run", "Hi", "--timeout", "90"], "INVALID_TIMEOUT", "90s"),
    "schema file": (["run", "Hi", "--schema", "none.json"], "INVALID_SCHEMA", "none.json"),
    "schema root": (["run", "Hi", "--schema", "list.json"], "INVALID_SCHEMA", '"type": "object"'),
    "missing file": (["run", "Hi", "--file", "none.pdf"], "FILE_NOT_FOUND", "none.pdf"),
    "tier and model": (["run", "Hi", "--tier", "pro-3.1-hi", "--model", "x"], "INVALID_REQUEST", "not both"),
    "empty prompt": (["run", " "], "INVALID_REQUEST", "empty"),
    "oversize prompt": (["run", "-"], "PROMPT_TOO_LARGE", "--file"),
    "unknown option": (["run", "--detatch"], "INVALID_REQUEST", "--detatch"),
    "hooks": (["run", "Hi", "--dir", "."], "UNTRUSTED_WORKSPACE", "trust_workspace"),
    "setting": (["run", "Hi", "--auth", "maybe"], "INVALID_SETTING", "api-key"),
    "fields": (["extract", ".", "--fields", "total flaot", "-o", "o.csv"], "INVALID_", "float"),
    "password": (["status", "--redis-url", "redis://:ab/cd@127.0.0.1:1"], "INVALID_SETTING", "percent-encoding"),
    "limit": (["limit", "0"], "INVALID_REQUEST", "pause"),
}


@pytest.mark.parametrize(("arguments", "code", "fix"), BAD_INPUT.values(), ids=BAD_INPUT)
def test_bad_input_gets_one_message_and_starts_nothing(bare, arguments, code, fix):
    (bare.folder / "list.json").write_text('{"title": "Anything"}')
    (bare.folder / ".agents").mkdir()
    (bare.folder / ".agents/hooks.json").write_text("{}")
    reply = bare.cli(*arguments, status=2, stdin="字" * 70_000 if "-" in arguments else "")
    (message,) = reply.stderr.splitlines()
    assert (code in message, fix in message, reply.stdout) == (True, True, ""), message
    assert not (bare.home / "pool").exists()


def test_settings_come_from_the_option_then_the_environment_then_the_file(bare):
    bare.home.mkdir()
    (bare.home / "config.toml").write_text('\ufeffslots = 3\ndrain = "5s"\n[tiers.mine]\nmodel = "m"\ntimeout = "1h"\n')
    bare.setenv(AGYPOOL_SLOTS=5)
    assert (bare.pool().settings.slots, bare.pool(slots=7).settings.slots) == (5, 7)
    assert bare.pool().settings.drain.total_seconds() == 5
    assert preparer_of(bare.pool()).spec({"prompt": "Hi", "tier": "mine"}).tier == "mine"
    (bare.home / "config.toml").write_text("slotz = 3\n")
    assert "'slots'" in bare.cli("status", status=2).stderr


def test_sign_in_has_no_default_even_with_a_key_at_hand(bare):
    bare.setenv(AGYPOOL_AUTH=None, GEMINI_API_KEY="inherited-key")
    message = bare.cli("run", "Hi", status=2).stderr
    assert all(word in message for word in ("api-key", "cloud", "login", "suspend", "training"))
    assert not bare.launches()


def test_sign_in_is_asked_once_on_a_terminal(bare):
    bare.setenv(AGYPOOL_AUTH=None)
    ours, theirs = pty.openpty()
    os.write(ours, b"what?\ncloud\n")
    subprocess.run([sys.executable, "-m", "agypool", "models"], stdin=theirs, stderr=theirs, check=True, timeout=60)
    assert b"may suspend the account" in os.read(ours, 10_000)
    os.close(ours)
    os.close(theirs)
    assert bare.pool().settings.auth == "cloud"


def test_help_loads_neither_redis_nor_pydantic():
    imported = subprocess.run([sys.executable, "-X", "importtime", "-m", "agypool", "--help"], capture_output=True)
    assert b"extract" in imported.stdout
    assert not [name for name in (b" redis", b" pydantic", b" fastapi") if name in imported.stderr]


def test_no_agy_and_no_redis_exit_3(bare):
    assert "AGY_NOT_FOUND" in bare.cli("run", "Hi", "--agy", "/nowhere/agy", status=3).stderr
    url = f"unix://:hunter2secret@{bare.folder}/none.sock"
    reply = bare.cli("status", "--json", "--redis-url", url, status=3)
    assert json.loads(reply.stdout)["error"]["code"] == "REDIS_UNAVAILABLE"
    assert "hunter2secret" not in reply.stderr + reply.stdout


def test_a_worker_without_a_usable_agy_refuses_to_start_and_fails_no_job(fleet):
    handle = fleet.pool().submit("Hi")
    assert "AGY_NOT_FOUND" in fleet.cli("worker", "--agy", "/nowhere/agy", status=3).stderr
    assert "1.1.15" in fleet.cli("worker", "--agy", "true", status=3).stderr
    assert handle.get().state == "waiting"


def test_stdout_gets_the_result_once_and_the_status_tells_how_it_ended(fleet, pool):
    assert fleet.cli("run", "-", stdin="- a list\r\n").stdout.strip() == "Simulated answer to: - a list"
    job_id = fleet.cli("run", "Later", "--detach").stdout.strip()
    assert fleet.json("wait", job_id) == fleet.json("status", job_id) == pool.job(job_id).get().model_dump(mode="json")
    assert "SUCCESS after" in fleet.cli("logs", job_id).stdout
    raw = [json.loads(line)["event"] for line in fleet.cli("logs", job_id, "--raw").stdout.splitlines()]
    assert (raw[0], raw[-1]) == ("init", "result")

    fleet.script("content_filter")
    failed = fleet.cli("run", "Blocked", status=1)
    assert (failed.stdout, "CONTENT_BLOCKED" in failed.stderr) == ("", True)
    assert "NOT_FOUND" in fleet.cli("status", "j-0", status=2).stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP, pytest.param(signal.SIGKILL, marks=pytest.mark.long)])
def test_a_foreground_job_ends_with_its_command(fleet, pool, number):
    fleet.script("hang")
    command = fleet.spawn("run", "Hang")
    (launch,) = until(fleet.launches)
    command.send_signal(number)
    assert command.wait() == (-number if number == signal.SIGKILL else 130)
    until(lambda: list(pool.jobs("cancelled")))
    assert not alive(launch["pid"])


def test_leaving_wait_changes_nothing(fleet):
    handle = fleet.pool().submit("Hi")
    command = fleet.spawn("wait", handle.id)
    until(lambda: "No worker" in command.log.read_text())
    command.send_signal(signal.SIGINT)
    assert (command.wait(), handle.get().state) == (130, "waiting")


def test_a_foreground_command_gives_up_with_no_worker_and_leaves_nothing_to_spend(fleet):
    assert "NO_WORKER" in fleet.cli("run", "Hi", status=3, env={"AGYPOOL_TIME_SCALE": 0.02}).stderr
    assert [job.state for job in fleet.pool().jobs()] == ["cancelled"]


def test_doctor_calls_no_model_and_lists_what_jobs_inherit(fleet, pool):
    (fleet.agy_state / "settings.json").write_text('{"permissions": {"allow": ["command(rm)"]}}')
    (fleet.agy_state / "hooks.json").write_text("{}")
    checks = {check["name"]: check for check in fleet.json("doctor")["checks"]}
    assert {checks[name]["status"] for name in ("agy", "flags", "sign-in", "models", "redis")} == {"ok"}
    assert all(it in checks["inherited"]["detail"] for it in ("allow command(rm)", "hooks.json"))
    assert not fleet.launches()

    assert fleet.json("doctor", "--probe")["checks"][-1]["status"] == "ok"
    assert len(fleet.launches()) == 1
    fleet.scenario(signed_in=False)
    assert "fail sign-in" in fleet.cli("doctor", status=3).stdout


def test_models_lists_tiers_and_what_the_sign_in_has(bare):
    listed = bare.json("models")
    assert {"tier": "pro-3.1-hi", "model": "gemini-3.1-pro-high", "timeout": "15m", "available": True} in listed[
        "tiers"
    ]
    assert "claude-sonnet-4-6" in [model["id"] for model in listed["models"]]


def test_agy_runs_with_a_workers_environment(bare):
    script = bare.folder / "agy"
    script.write_text('#!/bin/sh\necho "$@"; /usr/bin/env; exit 7\n')
    script.chmod(0o755)
    reply = bare.cli("agy", "--agy", script, "--", "mcp", "--json", "--help", status=7, env={"OTHER_SECRET": "x"})
    assert reply.stdout.startswith("mcp --json --help\n")
    assert "AGY_CLI_DISABLE_AUTO_UPDATE=true" in reply.stdout
    assert not [name for name in ("OTHER_SECRET", "AGYPOOL_") if name in reply.stdout]


def test_the_home_cannot_be_set_from_inside_itself(bare):
    bare.home.mkdir()
    (bare.home / "config.toml").write_text('home = "elsewhere"')
    assert "Set AGYPOOL_HOME" in bare.cli("status", status=2).stderr
