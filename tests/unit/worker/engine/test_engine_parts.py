"""The pure decisions of the engines, and their one interface."""

import json
from pathlib import Path

import pytest

from agypool.model.extract_spec import ExtractSpec
from agypool.model.reuse import request_hash
from agypool.model.task import Task
from agypool.settings.loading import load_settings
from agypool.submit.extraction_base_job import BaseJob
from agypool.submit.prepare import JobPreparer
from agypool_worker.engine.access_rules import rules_for
from agypool_worker.engine.agent import agent_for
from agypool_worker.engine.causes import cause_of_text
from agypool_worker.engine.judge import TurnRequest
from agypool_worker.engine.read_tracker import ReadTracker
from agypool_worker.engine.schemas import for_engine
from agypool_worker.engine.sdk.permissions import permits
from support.agy_output import SCHEMA, result, say, step, tokens, turn, verdict_of

SEARCHING = {"view_file", "list_dir", "find_by_name", "grep_search"}
EDITING = {"write_to_file", "replace_file_content"}


@pytest.mark.parametrize(
    ("fields", "tools"),
    [
        ({}, set()),
        ({"answer_schema": SCHEMA}, {"finish"}),
        ({"access": "edit"}, {"view_file", *EDITING}),
        ({"dir": "/ws"}, SEARCHING),
        ({"dir": "/ws", "access": "edit", "allow": ["command(ls)"]}, {*SEARCHING, *EDITING, "run_command"}),
        ({"allow": ["read_url(example.com)"]}, {"view_file", "read_url_content"}),
        ({"allow": ["read_url(*)"]}, {"view_file", "read_url_content", "search_web"}),
    ],
)
def test_a_job_gets_the_tools_that_it_may_use(fields, tools):
    agent = agent_for(Task(prompt="", **fields), Path("/ws"), [])
    assert (set(agent.tools), agent.coding) == (tools, "dir" in fields)


def allows(folder, tool, parameters, **fields):
    return permits(rules_for(Task(prompt="", **fields), [folder], None), [folder], tool, parameters)


@pytest.mark.parametrize(
    "line",
    ["pytest", "pytest -q tests/*.py", "pytest -k 'a or (b; c)' 2>&1", 'pytest -k "a b" && git status', "make a1"],
)
def test_an_allowed_command_runs(line):
    rules = ["command(pytest)", "command(git status)", r"command(regex:make \w+)"]
    assert allows(Path("/ws"), "run_command", {"CommandLine": line, "Cwd": "/ws/src"}, allow=rules)


@pytest.mark.parametrize(
    "line",
    [
        *("", "rm x", "pytest2", "git push", "X=1 pytest", "pytest; rm x", "pytest | sh", "pytest & rm x"),
        *("pytest\nrm x", "pytest $(rm x)", "pytest `rm x`", 'pytest "$(rm x)"', "pytest > x", "pytest <(rm x)"),
        *("pytest () ( rm x ); pytest", "pytest #'\nrm x\n#'", r"pytest \'; rm x; \'", "pytest 2>&1x", "pytest {a,b}"),
    ],
)
def test_no_other_command_rides_on_an_allowed_one(line):
    rules = ["command(pytest)", "command(git status)"]
    assert not allows(Path("/ws"), "run_command", {"CommandLine": line, "Cwd": "/ws"}, allow=rules)


@pytest.mark.parametrize("more", [{"Cwd": "/etc"}, {"RunPersistent": True}, {"commandline": "rm x"}])
def test_a_command_stays_in_the_workspace_and_leaves_no_shell(more):
    assert not allows(Path("/ws"), "run_command", {"CommandLine": "pytest"} | more, allow=["command(pytest)"])


def test_writes_stay_in_the_workspace(tmp_path):
    (folder := tmp_path / "ws").mkdir()
    (folder / "out").symlink_to(tmp_path)
    (folder / "deep").symlink_to(folder / "a/b")
    paths = ("a/b.txt", "../x", "../ws2/x", "out/x", "deep/../../x", ".git/hooks/x", ".GIT/x", ".agents/hooks.json")
    paths += ("..\\x", ".git\\hooks\\x", ".. ")
    found = [allows(folder, "write_to_file", {"TargetFile": f"{folder}/{path}"}, access="edit") for path in paths]
    assert found == [True] + [False] * 10
    assert not allows(folder, "write_to_file", {"TargetFile": f"file://{folder}/a"}, access="edit")


def test_a_url_rule_names_a_site():
    urls = ("https://docs.example.com/a", "https://badexample.com", "https://example.com@other.org", "file:///etc")
    found = [allows(Path("/ws"), "read_url_content", {"Url": url}, allow=["read_url(example.com)"]) for url in urls]
    assert found == [True, False, False, False]
    assert not allows(Path("/ws"), "run_workflow", {}, allow=["command(*)"])


def test_only_patterns_that_go_lacks_leave_the_schema():
    good, bad = {"type": "string", "pattern": r"^\d+$"}, {"type": "string", "pattern": "^(?!a)"}
    plain = {"type": "object", "properties": {"pattern": good, "b": {"oneOf": [good, {"type": "null"}]}}}
    assert json.loads(for_engine(plain)) == plain
    mixed = {"properties": {"not": good, "b": {"oneOf": [bad, good]}, "c": {"not": bad}, "d": {"const": bad}}}
    described = {"type": "string", "description": "Must match the regular expression ^(?!a)"}
    expected = {"not": good, "b": {"anyOf": [described, good]}, "c": {}, "d": {"const": bad}}
    assert json.loads(for_engine(mixed)) == {"properties": expected}


def test_the_engine_is_no_stricter_than_the_pool_about_letters():
    schema = {"oneOf": [{"pattern": r"^\w+$"}], "properties": {"a": {"$ref": "#/oneOf/0"}}}
    loose = json.loads(for_engine(schema))
    assert (list(loose["anyOf"][0]), loose["properties"]["a"]["$ref"]) == (["description"], "#/anyOf/0")


@pytest.mark.parametrize(
    ("calls", "whole"),
    [
        ([(0, 0, "")], True),
        ([(0, 0, "701 lines, 9000 bytes")], True),
        ([(1, 5, "701 lines, 9000 bytes")], False),
        ([(0, 0, "5 lines, 60 bytes")], False),
        ([(1, 300, ""), (301, 0, "")], True),
        ([(1, 300, ""), (302, 0, "")], False),
    ],
)
def test_a_text_is_read_when_every_line_was_shown(calls, whole):
    reading = ReadTracker({"a.txt": 700})
    for call in calls:
        reading.add({"a.txt"}, *call)
    assert (reading.read == {"a.txt"}) == whole


@pytest.mark.parametrize(("context", "outcome"), [(1000, "SUCCESS"), (240_000, "UNREAD")])
def test_a_document_that_was_summarised_away_was_not_read(context, outcome):
    events = turn(say(1, usage=tokens(context)), step(2, "checkpoint"), say(3, "4"), result("4"))
    assert verdict_of(events, asked=TurnRequest(must_read=True)).outcome == outcome
    cut_short = verdict_of([*events[:-1], result(finished_reason="print_timeout")], asked=TurnRequest(must_read=True))
    assert cut_short.outcome == outcome.replace("SUCCESS", "TIMEOUT")


def test_the_tool_calls_own_keys_stay_out_of_the_data_unless_asked_for():
    given = {"total": 1, "toolAction": "a", "toolSummary": "b"}
    events = turn(step(1, "finish"), result("", structured_output=given))
    strict = SCHEMA | {"additionalProperties": False}
    own = {"type": "object", "properties": {"toolAction": {"type": "string"}}}
    assert verdict_of(events, asked=TurnRequest(schema=strict)).data == {"total": 1}
    assert verdict_of(events, asked=TurnRequest(schema=own)).data == {"total": 1, "toolAction": "a"}


def test_only_a_bare_retirement_notice_is_one():
    notice = "Claude Opus 4.5 is no longer available. Please switch to Claude Opus 4.6."
    texts = (notice, f"It says:\n{notice}", "The blue one is no longer available. Please switch to red.")
    found = [verdict_of(turn(say(1, text), result(text))).outcome for text in texts]
    assert found == ["INVALID_MODEL", "SUCCESS", "SUCCESS"]


def test_the_models_own_words_in_an_error_close_no_gate():
    error = (
        "model output error: invalid tool call error (invalid_signature) arguments do not match schema: jsonschema "
        "validation failed with 'schema://schema.json#'\n- at '/a': 'quota reached, Error 401' does not match pattern"
    )
    assert cause_of_text(error).outcome == "SCHEMA"


def test_stored_answers_keep_their_keys(bare):
    """The hashes are those that format 1 gave."""
    preparer = JobPreparer(load_settings(), None)
    specs = [
        ExtractSpec(paths="a", fields="number, total float", prompt="Mind"),
        ExtractSpec(paths="a", prompt="Sum up"),
    ]
    tasks = [BaseJob(preparer, spec).reuse_task for spec in specs]
    assert [request_hash(task, "gemini-3.8-flash-medium", None) for task in tasks] == [
        "4f1971bc179db201ada9",
        "1e90b3f1fdee1eb2e27f",
    ]
