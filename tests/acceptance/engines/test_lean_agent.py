"""The pool's agents on agy, and the safety net for an agy that does not work with them."""

import json
import subprocess
from pathlib import Path

import pytest

from agypool_worker.engine.agent import Agent
from agypool_worker.engine.base import AttemptSetup
from agypool_worker.engine.cli import agent_file
from support.documents import FIELDS, invoices, put
from support.environment import BIN, shared
from support.faults import outcomes, stop, succeeded


def agents(environment):
    return [launch["agent"] for launch in environment.launches()]


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        ({"custom_agents": False}, "unknown agent"),
        ({"custom_agents": False, "version": "1.3.3"}, "ran its own"),
        ({"unknown_tools": ["view_file"]}, "unknown component"),
        ({"missing_tools": ["view_file"]}, "lacks the tool view_file"),
    ],
    ids=str,
)
def test_an_agy_that_fails_the_agent_fails_no_job_and_the_pool_says_so(fleet, scenario, reason):
    fleet.scenario(**scenario)
    worker, pool = fleet.worker(AGYPOOL_TIME_SCALE=0.1), fleet.pool()
    pool.limit(1)
    jobs = succeeded(pool, pool.extract(invoices(fleet.folder / "in", range(3)), fields=FIELDS, max_attempts=1))
    assert [job.data["number"] for job in jobs] == ["INV-0", "INV-1", "INV-2"]
    assert sum(len(job.attempts) for job in jobs) <= 4
    assert reason in fleet.cli("status").stdout
    assert fleet.cli("doctor").stdout.count(reason) == 1
    stop(worker)
    assert reason in fleet.cli("doctor").stdout


def test_a_worker_warns_of_an_untested_agy_and_doctor_stays_json(fleet):
    fleet.scenario(version="1.2.9")
    worker = fleet.worker()
    warnings = worker.log.read_text().count("agy_untested")
    fleet.pool().run("Hi")
    assert worker.log.read_text().count("agy_untested") == warnings > 0
    assert "agy_untested" not in json.dumps(fleet.json("doctor"))


def test_a_refusal_holds_for_one_agent_and_one_version(fleet):
    fleet.scenario(unknown_tools=["view_file"])
    worker, pool = fleet.worker(AGYPOOL_TIME_SCALE=0.1), fleet.pool()
    file = put(fleet.folder / "a.txt", "a")
    assert [pool.run("Hi", **fields).state for fields in ({"files": [file]}, {})] == ["succeeded"] * 2
    stop(worker)
    fleet.scenario(version="1.6.0")
    fleet.worker()
    pool.run("Hi", files=[file])
    assert (agents(fleet), pool.limit().warnings) == (["agypool", None, "agypool", "agypool"], [])


def test_a_tool_that_is_missing_without_a_word_shows_in_the_retries(fleet, pool):
    fleet.scenario(missing_tools=["finish"])
    pool.limit(1)
    schema = {"type": "object", "properties": {"number": {"type": "integer"}}}
    jobs = [pool.run(f"Number: {number}", schema=schema) for number in range(4)]
    assert [job.data["number"] for job in jobs] == [0, 1, 2, 3]
    assert [len(job.attempts) for job in jobs] == [3, 3, 3, 1]
    assert "succeeded without it" in pool.limit().warnings[0]


def test_jobs_that_ask_for_agys_own_agent_get_it(fleet, pool):
    for fields in ({"agent": "default"}, {"access": "yolo"}, {"slash_commands": True}):
        assert pool.run("Hi", **fields).usage.input_tokens >= 8400
    assert not any("--agent" in launch["argv"] for launch in fleet.launches())
    assert pool.run("Hi", agent="mine").error.code == "INVALID_REQUEST"
    assert pool.limit().warnings == []


def test_a_skimmed_text_is_no_answer_and_a_resume_remembers_what_was_read(fleet, pool):
    long = put(fleet.folder / "long.txt", "Number: 7\n" + "filler\n" * 40_000)
    fleet.script("skim", repeat=True)
    batch = pool.extract(long, fields="number")
    assert batch.wait(60).errors == {"UNREAD": 1}
    assert pool.run("Sum it up", files=[long], max_attempts=1).error.code == "UNREAD"
    fleet.script("timeout")
    (job,) = succeeded(pool, pool.extract(put(long, "Number: 8\n" + "filler\n" * 2000), fields="number"))
    assert outcomes(job) == ["TIMEOUT", "SUCCESS"]


def test_a_part_does_not_take_the_place_of_a_file_with_its_name(fleet, pool):
    files = [put(fleet.folder / "a.txt", "first\n" + "filler\n" * 999), put(fleet.folder / "a.txt.part-001.txt", "own")]
    assert {"first", "own"} <= set(pool.run("Read", files=files).response.split())


@pytest.mark.parametrize("folder", ["/a", "/home/user/code", "/workspace/code"])
def test_the_agents_folder_never_becomes_the_working_directory(folder):
    setup = AttemptSetup(None, None, Path(folder), Path("/home/user/.state/j-1"), [], [], None, Path(), {})
    file = agent_file.place(Agent(True, "", (), False), setup)
    assert min(str(path) for path in (folder, file.folder, file.link) if path) in (folder, str(file.link))
    assert not file.folder.is_relative_to(folder)


def test_a_folder_that_sorts_last_is_reached_through_a_link(fleet, tmp_path):
    # Where the late folder is of no use, as for a job in /workspace.
    late = put(tmp_path / "site/sitecustomize.py", "import pathlib, agypool_worker.engine.cli.agent_file as module\n")
    late.write_text(late.read_text() + "module._LATE_FOLDER = pathlib.Path('/')\n")
    fleet.worker(PYTHONPATH=late.parent)
    fleet.script({"do": "replace", "old": "a", "new": "b"})
    file = put(fleet.folder / "z/a.txt", "a")
    assert fleet.pool().run("Change it", dir=file.parent, access="edit").denials == []
    assert (file.read_text(), list(file.parent.iterdir())) == ("b", [file])
    assert any(word.endswith("/project") for word in fleet.launches()[0]["argv"])


@pytest.mark.long
def test_runs_that_race_to_renew_a_login_all_succeed(local, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    case = subprocess.run(["sh", shared("cases/login-refresh-race/run.sh")], capture_output=True, text=True)
    assert case.returncode == 0, case.stdout
