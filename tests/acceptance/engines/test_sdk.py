"""What is particular to the `sdk` engine. Google's real engine runs, against a loopback server alone."""

import json
import os
import signal
import uuid

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from agypool.model.errors import InvalidInput
from support.chat_client import PNG
from support.documents import FIELDS, brief, invoice, invoices, put, right_rows, rule
from support.environment import BIN, free_port, until
from support.faults import ANSWER, engine_processes, outcomes, stop, succeeded, waits
from support.gemini.server import KEY

CLI = {"AGYPOOL_ENGINE": "cli", "AGYPOOL_AGY": BIN / "agy-sim"}


@pytest.fixture
def fleet(fleet):
    fleet.use_sdk()
    return fleet


def fork_server(environment, worker):
    return until(lambda: next((child for child in engine_processes(environment) if child.ppid() == worker.pid), None))


def test_the_local_pool_extracts_with_no_agy(local):
    local.use_sdk()
    local.setenv(GEMINI_API_KEY=f"{KEY}\r")
    invoices(local.folder / "in", range(3))
    local.cli("extract", "in", "--fields", FIELDS, "-o", "out.csv")
    assert brief(local.folder / "out.csv") == right_rows(range(3))
    assert "SDK 0.1." in local.cli("status").stdout
    local.cli("down")
    assert engine_processes(local) == []


def test_a_missing_agy_names_both_ways_on_and_a_login_is_refused(local):
    local.use_sdk()
    missing = local.cli("run", "Hi", "--engine", "cli", status=3).stderr
    assert ("antigravity.google" in missing, "AGYPOOL_ENGINE=sdk" in missing) == (True, True)
    assert "cannot use agy's login" in local.cli("run", "Hi", "--auth", "login", status=2).stderr
    assert "must start with" in local.cli("run", "Hi", env={"GOOGLE_GEMINI_BASE_URL": "127.0.0.1:1"}, status=2).stderr


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, ("gemini-3.8-flash", "medium")),
        ({"tier": "pro-3.1-hi"}, ("gemini-3.1-pro-preview", "high")),
        ({"model": "gemini-4-neon", "effort": "low"}, ("gemini-4-neon", "low")),
    ],
    ids=str,
)
def test_a_tier_becomes_the_apis_model_and_thinking_level(fleet, pool, options, sent):
    succeeded(pool, pool.submit_many(["Hi"], **options))
    assert [(launch["model"], launch["thinking"]) for launch in fleet.launches()] == [sent]


def test_what_it_cannot_do_is_refused_by_name(pool):
    cases = {"agent": "mine", "slash_commands": True, "project": "p", "allow": ["mcp(a/b)"]}
    for (field, value), name in zip(cases.items(), ("agent mine", "slash_commands", "project", "mcp"), strict=True):
        with pytest.raises(InvalidInput, match=f"sdk engine has no .*{name}"):
            pool.submit("Hi", **{field: value})
    with pytest.raises(InvalidInput, match="does not have claude-sonnet-4-6"):
        pool.submit_many(["Hi"], model="claude-sonnet-4-6")
    assert list(pool.jobs()) == []
    assert pool.run("Hi", conversation=str(uuid.uuid4())).error.code == "CONVERSATION_LOST"


def test_commands_run_as_allowed_and_see_no_secret(fleet):
    lines = {"env": "env", "chain": "env; touch made.txt"}
    fleet.scenario(rules=[rule(name, {"do": "command", "line": line}) for name, line in lines.items()])
    # A proxy that is down, and that nothing on loopback may go through.
    fleet.worker(OTHER_SECRET="hidden", http_proxy=f"http://127.0.0.1:{free_port()}")
    pool = fleet.pool()
    assert pool.run("env", allow=["command(env)"]).denials == []
    (printed,) = fleet.log("call")[-1]["results"]
    assert "AGY_POOL_RUN=" in printed
    assert [word for word in ("hidden", "AGYPOOL_", KEY) if word in printed] == []
    job = pool.run("chain", allow=["command(env)"])
    assert (job.state, job.outputs, [denial.action for denial in job.denials]) == ("succeeded", [], ["command"])


def test_a_command_ends_with_its_attempt(fleet, pool):
    fleet.script({"do": "command", "line": "setsid sleep 100 & sleep 100"})
    handle = pool.submit("Sleep", access="yolo")

    def sleepers():
        return [process for process in engine_processes(fleet) if process.name() == "sleep"]

    until(lambda: len(sleepers()) == 2)
    handle.cancel()
    assert (handle.wait(30).state, sleepers()) == ("cancelled", [])


def test_images_go_in_the_message_and_other_files_are_named(fleet, pool):
    files = [
        put(fleet.folder / "a.png", PNG),
        put(fleet.folder / "b.gif", b"GIF89a"),
        put(fleet.folder / "c.txt", "Sea"),
    ]
    assert pool.run("Look", files=files).response.endswith("a.png\nb.gif\nc.txt\nSea\n")
    assert pool.run("Look", files=[put(fleet.folder / "d.bin", b"\0\1")]).state == "succeeded"
    assert [launch["tools"] for launch in fleet.launches()] == [[], ["view_file"]]


def test_a_reply_that_breaks_off_is_no_answer(fleet, pool):
    fleet.script("crash")
    job = pool.run("Job 1", max_attempts=1)
    assert (outcomes(job), job.response) == (["CAPACITY", "SUCCESS"], f"{ANSWER}Job 1\n")


@pytest.mark.parametrize("reason", [None, "OTHER", "LANGUAGE"])
def test_a_reply_that_does_not_end_with_stop_is_no_answer(fleet, pool, reason):
    fleet.gemini.finish_reasons.append(reason)
    job = pool.run("Job 1")
    assert (outcomes(job), job.response) == (["CRASH", "SUCCESS"], f"{ANSWER}Job 1\n")


def test_a_rejected_reply_stays_out_of_the_answer(fleet, pool):
    fleet.gemini.finish_reasons.append("MALFORMED_FUNCTION_CALL")
    job = pool.run("Job 1", dir=put(fleet.folder / "project/a.txt", "a").parent)
    assert (outcomes(job), job.response) == (["SUCCESS"], f"{ANSWER}Job 1\n")


def test_files_beyond_the_engines_limit_for_messages_still_reach_the_model(fleet, pool):
    def heavy(number, megabytes):
        head, marker, tail = invoice(number).rpartition(b"startxref")
        return put(fleet.folder / f"{number}.pdf", head + b"%" + b"0" * megabytes * 10**6 + b"\n" + marker + tail)

    fleet.script("no_schema")
    (job,) = succeeded(pool, pool.extract(heavy(1, 30), fields="number"))
    assert (outcomes(job), job.data) == (["SCHEMA", "SUCCESS"], {"number": "INV-1"})
    fleet.scenario()
    first = pool.submit("First", files=[heavy(2, 15)])
    last = first.reply("Second", files=[heavy(3, 15)]).wait(120)
    assert ("INV-2" in last.response, "INV-3" in last.response) == (True, True)
    assert fleet.launches()[-1]["history"][0].startswith("First")


@pytest.mark.parametrize("has_tools", [True, False])
def test_a_model_that_insists_on_a_refused_call_is_stopped(fleet, pool, has_tools):
    fleet.script("loop", repeat=True)
    job = pool.run("Job 1", dir=put(fleet.folder / "project/a.txt", "a").parent if has_tools else None)
    assert (job.error.code, len(job.attempts), len(fleet.log("call")) < 25) == ("DENIED", 1, True)


def test_a_rate_limits_hint_is_kept_and_errors_are_said_once(fleet):
    fleet.script("rate_limit")
    fleet.worker()
    handle = fleet.pool().submit("Job 1")
    waiting = waits(handle, "backoff")
    assert (waiting.until - handle.get().attempts[0].started_at).total_seconds() > 8.5
    assert (waiting.message.count("Error 429"), "map[" in waiting.message) == (1, False)


def test_a_model_that_stays_silent_is_not_asked_without_end(fleet, pool):
    fleet.script({"do": "empty", "delay": 0.3}, repeat=True)
    folder = put(fleet.folder / "project/a.txt", "a").parent
    job = pool.run("Job 1", dir=folder, max_attempts=1)
    assert (job.error.code, len(fleet.log("call"))) == ("EMPTY", 3)


def test_a_killed_engine_or_fork_server_costs_no_job(fleet):
    fleet.script("hang")
    worker, pool = fleet.worker(AGYPOOL_TIME_SCALE=0.1), fleet.pool()
    handle = pool.submit("Job 1")
    until(fleet.launches)
    os.kill(fork_server(fleet, worker).pid, signal.SIGKILL)
    next(process for process in engine_processes(fleet) if process.name() == "localharness").kill()
    job = handle.wait(60)
    assert (outcomes(job), job.response) == (["CRASH", "SUCCESS"], f"{ANSWER}Job 1\n")


def test_a_conversation_stays_with_its_engine(fleet):
    pool, on_sdk = fleet.pool(), fleet.worker()
    first = pool.submit("First")
    first.wait(60)
    fleet.worker(**CLI)
    later = [first.reply(f"Turn {number}").wait(60) for number in range(3)]
    assert {(job.state, job.attempts[0].engine, len(job.attempts)) for job in later} == {("succeeded", "sdk", 1)}
    only_cli = succeeded(pool, pool.submit_many(list("abc"), slash_commands=True))
    assert {job.attempts[0].engine for job in only_cli} == {"cli"}
    stop(on_sdk)
    orphan = first.reply("Last")
    assert "held by the sdk engine" in orphan.wait(60).error.message
    fleet.worker()
    orphan.retry()
    assert orphan.wait(60).response == f"{ANSWER}Last\n"


def test_google_cloud_signs_in_with_default_credentials(fleet):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "pool@example.invalid", "private_key": key.decode()}
    file = put(fleet.folder / "account.json", json.dumps(account | {"token_uri": f"{fleet.gemini.url}/token"}))
    fleet.setenv(AGYPOOL_AUTH="cloud", GOOGLE_APPLICATION_CREDENTIALS=file, GOOGLE_VERTEX_BASE_URL=fleet.gemini.url)
    assert "GOOGLE_CLOUD_PROJECT" in fleet.cli("worker", status=3).stderr
    fleet.worker(GOOGLE_CLOUD_PROJECT="example")
    pool = fleet.pool()
    assert succeeded(pool, pool.submit_many(["Job 1"], deadline="20s"))[0].response == f"{ANSWER}Job 1\n"
