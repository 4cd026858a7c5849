import json
from itertools import pairwise
from pathlib import Path

import pytest

from agypool.model.base import now
from agypool.model.errors import InvalidInput
from agypool.model.job import Job
from agypool.model.record import JobRecord, NextAttempt
from agypool.model.task import Task
from agypool_worker.engine.access_rules import rules_for
from agypool_worker.engine.base import AttemptSetup
from agypool_worker.engine.cli.binary import Capabilities
from agypool_worker.engine.cli.command import arguments, permission_settings, user_message

_FLAGS = (
    "--input-format --output-format --model --effort --print-timeout --conversation --json-schema --log-file --add-dir "
    "--disable-slash-commands --dangerously-skip-permissions --sandbox --mode --project"
)
OLD = Capabilities("1.4.5", frozenset(_FLAGS.split()))
CURRENT = Capabilities("1.5.11", OLD.flags | {"--settings", "--agent"})
BLANKETS = {"write_file(*)", "command(*)", "read_url(*)", "execute_url(*)", "mcp(*)"}
FOLDER = Path("/ws")


def words(can=CURRENT, conversation=None, **fields):
    job = Job(id="j-1", model="m", timeout_seconds=600, created_at=now())
    record = JobRecord(job=job, next_attempt=NextAttempt(timeout=1200, conversation=conversation))
    task = Task(prompt="secret", **fields)
    setup = AttemptSetup(record, task, FOLDER, Path("/own"), [], [], Path("/files"), Path("/private"), {})
    return arguments(setup, [FOLDER], task.agent, {}, can)


def settings(users=None, files=None, **fields):
    task = Task(prompt="", **fields)
    return permission_settings(rules_for(task, [FOLDER], files), task.access == "yolo", users or {})


def rules(**fields):
    return settings(**fields)["permissions"]


def test_attached_files_are_opened_by_a_rule_where_agy_takes_rules() -> None:
    assert rules(files=Path("/files"))["allow"] == ["read_file(/files/)"]
    assert ["/files" in words(can) for can in (CURRENT, OLD)] == [False, True]


def test_the_users_settings_narrow_a_job_and_do_not_widen_it() -> None:
    users = {"toolPermission": "always-proceed", "permissions": {"allow": ["command(*)"], "deny": ["read_file(/x)"]}}
    given = users | settings(users)
    assert (given["toolPermission"], given["allowNonWorkspaceAccess"]) == ("request-review", False)
    assert (given["permissions"]["allow"], given["permissions"]["deny"][-1]) == ([], "read_file(/x)")
    assert settings(users, access="yolo") == {"permissions": {}}


def test_the_prompt_goes_on_stdin_as_one_line() -> None:
    assert "secret" not in " ".join(words())
    line = user_message("a\nb é")
    assert (line.count(b"\n"), json.loads(line)) == (1, {"event": "user", "message": {"content": "a\nb é"}})


def test_a_resume_passes_every_flag_again() -> None:
    fields = {"answer_schema": {"type": "object"}, "project": "p", "agent": "a", "sandbox": True}
    first, resumed = words(**fields), words(conversation="c", **fields)
    assert [word for word in resumed if word not in ("--conversation", "c")] == first
    assert set(pairwise(resumed)) >= {
        ("--input-format", "stream-json"),
        ("--output-format", "stream-json"),
        ("--model", "m"),
        ("--print-timeout", "20m"),
        ("--conversation", "c"),
        ("--json-schema", "/private.schema.json"),
        ("--add-dir", "/ws"),
    }


def test_a_leading_slash_stays_text_unless_asked() -> None:
    assert "--disable-slash-commands" in words()
    assert "--disable-slash-commands" not in words(slash_commands=True)


def test_read_denies_by_rule() -> None:
    assert set(rules()["deny"]) >= BLANKETS
    assert rules()["allow"] == []


def test_edit_lifts_only_writes_in_the_workspace() -> None:
    given = rules(access="edit")
    assert given["allow"] == ["write_file(/ws/)"]
    assert BLANKETS - set(given["deny"]) == {"write_file(*)"}
    assert {"write_file(/ws/.agents/)", "write_file(/ws/.git/)"} <= set(given["deny"])


def test_a_rule_lifts_the_blanket_of_its_kind_alone() -> None:
    given = rules(allow=["command(pytest)"])
    assert (given["allow"], BLANKETS - set(given["deny"])) == (["command(pytest)"], {"command(*)"})


@pytest.mark.parametrize("can", [OLD, CURRENT])
@pytest.mark.parametrize("access", ["read", "edit", "yolo"])
def test_flags_by_access_and_version(can: Capabilities, access: str) -> None:
    given = words(can, access=access)
    assert ("--dangerously-skip-permissions" in given) == (access == "yolo")
    assert ("accept-edits" in given) == (access == "edit" and can is OLD)
    assert ("--settings" in given) == (can is CURRENT)


@pytest.mark.parametrize(("fields", "flag"), [({"allow": ["command(ls)"]}, "--settings"), ({"agent": "a"}, "--agent")])
def test_what_a_version_cannot_do_is_refused_by_name(fields: dict, flag: str) -> None:
    with pytest.raises(InvalidInput, match=f"has no {flag}"):
        words(OLD, **fields)
