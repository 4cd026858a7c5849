"""agy-sim, driven as an orchestrator drives it: through the executable."""

import csv
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import psutil
import pytest

from support.environment import ROOT

SHARED = ROOT.parent / "shared"
EXECUTABLE = str(Path(sys.executable).with_name("agy-sim"))
STREAMS = ["--input-format", "stream-json", "--output-format", "stream-json"]
TOTAL = json.dumps({"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]})


def message(prompt):
    return json.dumps({"event": "user", "message": {"content": prompt}}).encode() + b"\n"


class Run:
    def __init__(self, code, stdout, stderr):
        self.code, self.stdout, self.stderr = code, stdout, stderr.decode(errors="replace")
        self.events = [json.loads(line) for line in stdout.splitlines() if line.startswith(b'{"event":"')]
        self.steps = [event["step_update"] for event in self.events if event["event"] == "step_update"]
        self.step_types = [step["step_type"] for step in self.steps]
        self.results = [event["result"] for event in self.events if event["event"] == "result"]
        self.result = self.results[-1] if self.results else {}
        self.id = self.result.get("conversation_id")


class Sim:
    def __init__(self, folder):
        self.home, self.workspace, self.scenario_file = folder / "home", folder / "work", folder / "scenario.json"
        self.state = self.home / ".gemini" / "antigravity-cli"
        self.env = os.environ | {"AGY_SIM_HOME": str(self.home), "AGY_SIM_SCENARIO": str(self.scenario_file)}
        self.env.pop("AGY_SIM_STATE", None)
        self.env.pop("AGY_CLI_DISABLE_AUTO_UPDATE", None)
        self.workspace.mkdir()
        self.processes = []
        self.scenario()

    def scenario(self, **keys):
        self.scenario_file.write_text(json.dumps(keys))

    def script(self, *actions, **keys):
        self.scenario(rules=[{"script": actions}], **keys)

    def file(self, name, text):
        (self.workspace / name).write_text(text)
        return self.workspace / name

    def call(self, *argv, stdin=b"", cwd=None, command=(EXECUTABLE,)):
        done = subprocess.run(
            [*command, *map(str, argv)], input=stdin, capture_output=True, cwd=cwd or self.workspace, env=self.env
        )
        return Run(done.returncode, done.stdout, done.stderr)

    def ask(self, prompt, *argv, **options):
        return self.call(*STREAMS, *argv, stdin=message(prompt), **options)

    def start(self, prompt, until):
        """Start a run, read up to the line that holds `until`, and give the process and the conversation's id."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen([EXECUTABLE, *STREAMS], cwd=self.workspace, env=self.env, bufsize=0, **pipes)
        self.processes.append(process)
        process.stdin.write(message(prompt))
        line = process.stdout.readline()
        conversation = json.loads(line)["conversation_id"]
        assert until in line or any(until in later for later in process.stdout)
        return process, conversation

    def gauges(self):
        groups = json.loads(self.call("-p", "/usage", "--output-format", "json").stdout)["command"]["data"]["groups"]
        return {bucket["id"]: bucket for group in groups for bucket in group["buckets"]}

    def log(self, event):
        entries = map(json.loads, (self.home / "launches.jsonl").read_text().splitlines())
        return [entry for entry in entries if entry["event"] == event]

    def actions(self):
        return [entry["action"] for entry in self.log("start")]


@pytest.fixture
def sim(tmp_path):
    sim = Sim(tmp_path)
    yield sim
    for process in sim.processes:
        with process:
            process.kill()


def test_help_and_version_follow_the_simulated_release(sim):
    assert sim.call("--version", command=(sys.executable, "-m", "agypool_sim")).stdout == b"1.5.19\n"
    run = sim.call("--help")
    assert (run.code, run.stdout) == (0, b"")
    assert "simulator" in run.stderr
    assert "  --settings " in run.stderr
    sim.scenario(version="1.4.5")
    assert "--settings" not in sim.call("--help").stderr
    assert sim.ask("hi", "--settings", "{}").code == 2
    assert [probe["what"] for probe in sim.log("probe")] == ["version", "help", "help"]


@pytest.mark.parametrize(
    ("argv", "code", "text"),
    [
        (["-p", "--output-format", "json"], 2, "as its prompt"),
        (["-p", "hi", "--print-timeout", "90"], 2, "-print-timeout"),
        (["--input-format", "stream-json"], 2, "requires --output-format"),
        (["-p", "hi", "--json-schema", "missing.json"], 1, "invalid --json-schema"),
        (["-p", "hi", "--model", "nope"], 1, "invalid model selection"),
        (["-p", "hi", "--model", "gemini-3.8-flash-low", "--effort", "high"], 1, "conflicts with --effort=high"),
    ],
)
def test_misuse_is_refused_with_agys_exit_code(sim, argv, code, text):
    run = sim.call(*argv)
    assert (run.code, run.stdout) == (code, b"")
    assert text in run.stderr


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"dealy": 1}, "unknown key 'dealy'"),
        ({"delay": "1"}, "'delay' in the scenario must be"),
        ({"rules": [{"script": ["explode"]}]}, "unknown action 'explode' in rules[0].script[0]"),
    ],
)
def test_a_bad_scenario_says_what_is_wrong(sim, keys, text):
    sim.scenario(**keys)
    run = sim.ask("hi")
    assert run.code == 2
    assert text in run.stderr


def test_a_run_is_answered_and_logged(sim):
    run = sim.call(
        "-p", "hi", "--model", "gemini-3.1-pro", "--effort", "low", "--print-timeout=1m30s", "--log-file=log"
    )
    assert run.stdout == b"Simulated answer to: hi\n"
    assert (sim.workspace / "log").exists()
    (start,), (end,) = sim.log("start"), sim.log("end")
    assert (start["launch"], start["model"], start["print_timeout"]) == (1, "gemini-3.1-pro-low", 90)
    assert (end["pid"], end["exit"], end["tokens"]) == (start["pid"], 0, 8_407)
    assert (sim.state / "conversations" / f"{start['conversation_id']}.db").is_file()
    assert (sim.state / "brain" / start["conversation_id"]).is_dir()


def test_a_long_prompt_loses_its_tail_silently(sim):
    run = sim.ask("字" * 70_000)
    assert (run.code, run.stderr, run.result["response"].count("字")) == (0, "", 64_000)


def test_each_line_of_input_is_a_turn_and_usage_adds_up(sim):
    run = sim.call(*STREAMS, stdin=message("one") + message("two") + b"{oops\n")
    first, second, refusal = run.results
    assert (second["response"], second["num_turns"]) == ("Simulated answer to: two\n", 2)
    assert second["usage"]["total_tokens"] == sum(
        step["usage"]["total_tokens"] for step in run.steps if "usage" in step
    )
    assert (first["status"], refusal["status"], run.code) == ("SUCCESS", "ERROR", 1)


@pytest.mark.parametrize(
    ("version", "code", "status", "reason", "tool"),
    [
        ("1.3.5", 0, "SUCCESS", None, "view_file"),
        ("1.4.12", 0, "SUCCESS", "print_timeout", "read_file"),
        ("1.5.19", 3, "ERROR", "print_timeout", "read_file"),
    ],
)
def test_a_timed_out_request_is_answered_on_resume(sim, version, code, status, reason, tool):
    sim.script("timeout", version=version)
    prompt = f"Read {sim.file('my notes.txt', 'marker')}."
    first = sim.ask(prompt, "--print-timeout", "10m")
    assert (first.code, first.result["status"], first.result.get("finished_reason")) == (code, status, reason)
    assert "[agy] print timeout after 10m0s" in first.stderr
    assert {step["tool_name"] for step in first.steps if "tool_name" in step} == {tool}
    second = sim.ask("Go on", "--conversation", first.id)
    assert second.result["response"] == f"Simulated answer to: {prompt}\nmarker\n"
    assert "tool" not in second.step_types
    assert second.result["usage"]["total_tokens"] == sum(end["tokens"] for end in sim.log("end"))


def test_time_spent_counts_towards_the_delay(sim):
    sim.scenario(delay=0.5)
    first = sim.ask("hi", "--print-timeout", "300ms")
    assert first.code == 3
    assert first.result["usage"]["input_tokens"] >= 8_400
    assert sim.ask("Go on", "--print-timeout", "450ms", "--conversation", first.id).code == 0


def test_a_lost_conversation_gives_the_wrong_answer(sim):
    sim.script("timeout", "lose_conversation")
    first = sim.ask("hi")
    second = sim.ask("Go on", "--conversation", first.id)
    assert f'warning: conversation "{first.id}" not found' in second.stderr
    assert second.id != first.id
    assert second.result["response"] == "Simulated answer to: Go on\n"


def test_sigterm_gives_a_result_and_an_end_line(sim):
    sim.script("hang")
    process, _ = sim.start("hi", until=b"user_input")
    process.terminate()
    output = process.communicate()
    assert Run(process.returncode, *output).result["finished_reason"] == "interrupted"
    assert process.returncode == sim.log("end")[0]["exit"] == 1


@pytest.mark.parametrize(("action", "until"), [("hang_after_result", b'"result"'), ("loop", b'"step_index":9')])
def test_endless_runs_last_until_a_signal(sim, action, until):
    sim.script(action)
    process, _ = sim.start("hi", until=until)
    process.terminate()
    process.communicate()
    assert process.returncode == 1


def test_a_hang_before_init_prints_nothing_until_a_signal(sim):
    sim.script("hang_before_init")
    process = subprocess.Popen(
        [EXECUTABLE, "-p=hi", "--output-format=stream-json"], env=sim.env, stdout=subprocess.PIPE
    )
    sim.processes.append(process)
    log = sim.home / "launches.jsonl"
    while process.poll() is None and not (log.exists() and log.stat().st_size):
        time.sleep(0.01)
    process.terminate()
    (event,) = Run(0, process.communicate()[0], b"").events
    assert event["result"]["error"] == "context canceled"


def test_a_run_killed_after_init_resumes(sim):
    sim.script("hang")
    process, conversation = sim.start("hi", until=b"init")
    process.kill()
    process.wait()
    assert sim.ask("Go on", "--conversation", conversation).result["response"] == "Simulated answer to: hi\n"


def test_a_stubborn_run_and_its_children_outlast_sigterm(sim):
    sim.script({"do": "slow", "delay": 0.3, "ignore_term": True, "children": ["plain", "ignore_term", "setsid"]})
    process, _ = sim.start("hi", until=b"user_input")
    plain, stubborn, detached = children = [psutil.Process(child["pid"]) for child in sim.log("child")]
    try:
        for target in (process, plain, stubborn):
            target.terminate()
        process.communicate()
        assert process.returncode == 0
        assert stubborn.status() != psutil.STATUS_ZOMBIE
        assert os.getsid(detached.pid) == detached.pid
    finally:
        for child in children:
            if child.is_running():
                child.kill()


def test_kill_parent_kills_the_direct_parent(sim):
    sim.script({"do": "answer", "kill_parent": True})
    parent = (sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", EXECUTABLE)
    assert sim.ask("hi", command=parent).code == -signal.SIGKILL


def test_each_failure_has_its_exit_code_and_words(sim):
    failures = {
        "quota": (3, "Resets in 2s."),
        "quota_as_timeout": (3, "Individual quota reached"),
        "capacity": (3, "No capacity available"),
        "eligibility": (1, "Eligibility check failed"),
        "rate_limit": (3, "Resets in 0s."),
        "paid_error": (3, "code 500"),
        "offline": (3, "network is unreachable"),
        "auth": (1, "authentication failed or timed out"),
        "blocked": (3, "Terms of Service"),
        "content_filter": (3, "content safety filters"),
        "invalid_argument": (3, "INVALID_ARGUMENT"),
    }
    sim.script(*failures, "crash")
    for name, (code, text) in failures.items():
        run = sim.ask("hi")
        assert (run.code, "AGY_ERROR: " in run.stderr, bool(run.id)) == (code, code == 3, code == 3), name
        assert text in run.result["error"]
    assert [event["event"] for event in sim.ask("hi").events] == ["init", "step_update"]
    assert sim.ask("hi").code == 0


def test_good_answers_survive_old_errors_and_noise(sim):
    sim.script("recovered", "stale_quota", "noise", {"do": "flood", "megabytes": 1})
    runs = [sim.ask("hi") for _ in range(4)]
    assert {(run.code, run.result["response"]) for run in runs} == {(0, "Simulated answer to: hi\n")}
    assert [run.result["status"] for run in runs] == ["ERROR", "ERROR", "SUCCESS", "SUCCESS"]
    assert not any("AGY_ERROR" in run.stderr for run in runs)
    assert len(runs[2].stdout) > 2_000_000
    assert len(runs[3].stdout) > 1 << 20


def test_unsound_answers_leave_the_request_open(sim):
    sim.script("empty", "no_schema", "bad_schema", "stale_schema", {"do": "answer", "data": {"total": "x"}})
    runs = [sim.ask("Total: 12.50", "--json-schema", TOTAL)]
    runs += [sim.ask("Again", "--json-schema", TOTAL, "--conversation", runs[0].id) for _ in range(5)]
    assert [(run.result.get("structured_output"), "finish" in run.step_types) for run in runs] == [
        (None, False),
        (None, False),
        ({"total": ["wrong"]}, True),
        ({"total": 0}, False),
        ({"total": "x"}, True),
        ({"total": 12.5}, True),
    ]


def test_a_soft_denial_ends_the_turn_and_a_deny_rule_does_not(sim):
    sim.scenario(rules=[{"script": [{"do": "command", "line": "touch made"}], "repeat": True}])
    soft = sim.ask("hi")
    assert (soft.code, soft.result["response"], soft.result["denied_actions"][0]["action"]) == (0, "", "command")
    sim.state.joinpath("settings.json").write_text('{"permissions": {"allow": ["command(touch)"]}}')
    assert "ERROR" not in [step["state"] for step in sim.ask("hi").steps]
    assert not (sim.workspace / "made").exists()
    hard = sim.ask("hi", "--dangerously-skip-permissions", "--settings", '{"permissions":{"deny":["command(*)"]}}')
    assert b"Matches user-configured deny rule." in hard.stdout
    assert hard.result["response"] == "Simulated answer to: hi\n"


def test_writes_and_outside_reads_need_permission(sim, tmp_path):
    (tmp_path / "outside.txt").write_text("marker")
    actions = {
        "write": {"do": "write", "path": "out.txt", "text": "new"},
        "read": {"do": "read", "path": str(tmp_path / "outside.txt")},
    }
    sim.scenario(rules=[{"match": name, "script": [action], "repeat": True} for name, action in actions.items()])
    assert sim.ask("write").result["denied_actions"][0]["action"] == "write_file"
    assert not (sim.workspace / "out.txt").exists()
    sim.ask("write", "--mode", "accept-edits")
    assert (sim.workspace / "out.txt").read_text() == "new"
    assert sim.ask("read").result["denied_actions"][0]["action"] == "read_file"
    assert "marker" in sim.ask("read", "--add-dir", tmp_path).result["response"]


def test_quota_is_exact_under_parallel_launches(sim):
    sim.scenario(quota={"gemini": {"runs": 4, "window": 600}})
    with ThreadPoolExecutor(10) as threads:
        runs = list(threads.map(sim.ask, map(str, range(10))))
    assert sorted(run.code for run in runs) == [0] * 4 + [3] * 6
    assert sorted(start["launch"] for start in sim.log("start")) == list(range(1, 11))
    gauges = sim.gauges()
    assert (gauges["gemini-5h"]["remaining_fraction"], gauges["3p-5h"]["remaining_fraction"]) == (0, 1)
    assert 500 < datetime.fromisoformat(gauges["gemini-5h"]["reset_time"]).timestamp() - time.time() <= 601
    assert sim.ask("hi", "--model", "claude-sonnet-4-6").code == 0
    assert sim.ask("hi", "--settings", '{"useG1Credits": true}').code == 0
    assert sim.log("start")[-1]["credits"] is True


def test_quota_comes_back_after_its_window(sim):
    sim.scenario(quota={"gemini": {"runs": 1, "window": 0.3}})
    assert sim.ask("hi").code == 0
    assert any(sim.ask("hi").code == 0 for _ in range(200))


def test_refused_launches_do_not_advance_a_script(sim):
    sim.script("capacity", signed_in=False)
    sim.ask("hi")
    assert sim.call("models").code == sim.call("-p", "/usage").code == 1
    sim.script("capacity", outage="offline")
    sim.ask("hi")
    sim.script("capacity", quota={"gemini": {"runs": 0, "hint": False, "gauge": 0.2}})
    assert "Resets in" not in sim.ask("hi").result["error"]
    assert sim.gauges()["gemini-5h"]["remaining_fraction"] == 0.2
    sim.script("capacity", usage_probe=False)
    sim.ask("hi")
    assert sim.gauges() == {}
    assert sim.actions() == ["auth", "offline", "quota", "capacity"]


def test_a_script_follows_its_job_from_folder_to_folder(sim, tmp_path):
    sim.scenario(rules=[{"every": 4, "script": ["auth"]}, {"match": "poison", "script": ["crash", "unread"]}])
    for name, text in [("a", "poison"), ("b", "poison"), ("c", "more poison"), ("d", "poison"), ("e", "fine")]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "in.txt").write_text(text)
        sim.ask(f"Read {tmp_path / name}/in.txt", cwd=tmp_path / name)
    assert sim.actions() == ["crash", "unread", "crash", "auth", "answer"]


def test_only_the_word_true_stops_the_update(sim):
    sim.scenario(version="1.4.5", update={"after": 0, "version": "1.5.19"})
    for value, version in [("1", b"1.5.19\n"), ("true", b"1.4.5\n")]:
        sim.env["AGY_CLI_DISABLE_AUTO_UPDATE"] = value
        assert sim.call("--version").stdout == version


def extracted(sim, prompt, properties, *argv, **keys):
    schema = json.dumps({"type": "object", "properties": properties, **keys})
    return sim.ask(prompt, "--json-schema", schema, *argv).result["structured_output"]


def test_values_are_converted_by_their_type(sim):
    number, date = {"type": ["number", "null"]}, {"type": "string", "format": "date"}
    cases = {
        "german": (number, "German: 2.000,00 €", 2000),
        "english": (number, "English $1,234.50", 1234.5),
        "refund": ({"anyOf": [{"type": "number"}, {"type": "null"}]}, "Refund: EUR -8,79", -8.79),
        "total": ({"type": "integer", "description": "amount due"}, "Total: 1\nAmount due: 1,200", 1200),
        "due_date": (date, "Due date: 05.03.2018", "2018-03-05"),
        "sent": (date, "Sent 5 March 2018", "2018-03-05"),
        "paid": ({"type": "boolean"}, "Paid: yes", True),
        "kind": ({"$ref": "#/$defs/Kind"}, "Kind: BILL", "bill"),
        "seller": ({"type": "object", "properties": {"city": {"type": "string"}}}, "City: Ulm", {"city": "Ulm"}),
        "tags": ({"type": "array", "items": {"type": "string"}}, "Tag: a\nTag: b", ["a", "b"]),
        "net": (number, "Network: 5", None),
        "note": ({"type": "string"}, "", ""),
    }
    prompt = "\n".join(line for _, line, _ in cases.values())
    properties = {name: schema for name, (schema, _, _) in cases.items()}
    data = extracted(sim, prompt, properties, **{"$defs": {"Kind": {"enum": ["receipt", "bill"]}}})
    assert data == {name: value for name, (_, _, value) in cases.items()}


def test_the_example_invoices_give_their_expected_values(sim):
    text, number = {"type": "string"}, {"type": "number"}
    item = {"type": "object", "properties": {"what": text, "quantity": {"type": "integer"}, "price": number}}
    properties = dict.fromkeys(["vendor", "number", "currency"], text) | {
        "date": text | {"format": "date"},
        "net": number,
        "tax": number,
        "total": number | {"description": "amount due"},
        "items": {"type": "array", "items": item},
    }
    folder = ROOT / "examples" / "invoices"
    rows = list(csv.DictReader(folder.with_suffix(".expected.csv").read_text("utf-8").splitlines()))
    assert [row["file"] for row in rows] == sorted(path.name for path in folder.iterdir())
    for row in rows:
        data = extracted(sim, f"Read {folder / row.pop('file')}", properties, "--add-dir", folder)
        assert sum(item["quantity"] * item["price"] for item in data.pop("items")) == pytest.approx(data["net"])
        assert data == row | {name: float(row[name]) for name in ("net", "tax", "total")}


def test_generated_pdfs_are_read_and_broken_ones_fail_their_step(sim):
    pdf = runpy.run_path(str(ROOT / "examples" / "make_invoices.py"))["pdf"]
    (sim.workspace / "good.pdf").write_bytes(pdf([["één (1)", "two"], ["three"]]))
    run = sim.ask(f"{sim.file('bad.pdf', 'junk')} and {sim.workspace}/good.pdf")
    assert run.result["response"].endswith("\néén (1)\ntwo\nthree\n")
    assert [step["state"] for step in run.steps if "tool_name" in step] == ["ACTIVE", "ERROR", "ACTIVE", "DONE"]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the German invoices in ../shared are not here")
def test_real_german_invoices_give_their_true_values(sim):
    folder = SHARED / "documents" / "invoices"
    properties = {
        "currency": {"type": "string", "description": "Währung"},
        "total": {"type": "number", "description": "Bruttosumme"},
    }
    for row in csv.DictReader(folder.with_suffix(".truth.csv").read_text().splitlines()):
        data = extracted(sim, f"Read {folder / row['file']}", properties, "--add-dir", folder)
        assert data == {"currency": row["currency"], "total": float(row["total"])}


@pytest.mark.skipif(not SHARED.is_dir(), reason="the captures of the real agy in ../shared are not here")
@pytest.mark.parametrize(
    ("action", "capture"),
    [
        ("answer", "success-with-checkpoint"),
        ("quota", "quota-midrun"),
        ("timeout", "timeout-turn"),
        ("auth", "signed-out"),
        ("command", "denied-command"),
    ],
)
def test_results_have_the_keys_of_real_ones(sim, action, capture):
    sim.script(action)
    real = Run(0, (SHARED / "agy" / "captures" / f"{capture}.ndjson").read_bytes(), b"").result
    result = sim.ask("hi").result
    assert (list(result), list(result["usage"]), result["status"]) == (list(real), list(real["usage"]), real["status"])
