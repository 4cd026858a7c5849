"""Later turns of a conversation."""

import subprocess

import pytest

from agypool import InvalidInput
from support.environment import BIN, until


def test_turns_queued_early_run_in_order_each_with_its_own_usage(fleet, pool):
    fleet.scenario(delay=0.2)
    handles = [pool.submit("Turn 0", tier="pro-3.1-lo")]
    for number in (1, 2, 3):
        handles.append(handles[-1].reply(f"Turn {number}"))
    jobs = [handle.wait() for handle in handles]
    assert [job.response.strip() for job in jobs] == [f"Simulated answer to: Turn {n}" for n in range(4)]
    assert [launch["prompt"] for launch in fleet.launches()] == [f"Turn {n}" for n in range(4)]
    assert len({(it["conversation_id"], it["cwd"], it["model"]) for it in fleet.launches()}) == fleet.peak() == 1
    assert [job.usage.total_tokens for job in jobs] == [end["tokens"] for end in fleet.log("end")]


def test_a_turn_by_conversation_id_waits_for_the_job_that_is_in_it(fleet, pool):
    fleet.script("hang")
    first = pool.submit("First")
    conversation = until(lambda: first.get().conversation_id)
    fleet.scenario()
    second = pool.submit("Second", conversation=conversation)
    assert until(lambda: second.get().waiting).reason == "turn"
    first.cancel()
    assert (second.wait().state, second.get().conversation_id, fleet.peak()) == ("succeeded", conversation, 1)


def test_a_follow_up_inherits_the_workspace_and_files_but_never_the_access(fleet, pool, tmp_path):
    (tmp_path / "brief.txt").write_text("the brief")
    fleet.script({"do": "write", "path": "draft.txt", "text": "the draft"})
    first = pool.submit("Draft it", access="edit", files=[tmp_path / "brief.txt"])
    assert first.wait().outputs
    until(lambda: not list(fleet.home.glob("work/*/*")))

    fleet.scenario(
        rules=[
            {"match": "Read the draft", "script": [{"do": "read", "path": "draft.txt"}]},
            {"match": "Read the brief", "script": [{"do": "read", "path": "files/brief.txt"}]},
            {"match": "Change", "script": [{"do": "write", "path": "draft.txt", "text": "changed"}]},
        ]
    )
    for prompt in ("Read the draft", "Read the brief"):
        assert [call.error for call in first.reply(prompt).wait().attempts[0].tool_calls] == [None]
    changing = first.reply("Change it").wait()
    assert ([denial.action for denial in changing.denials], changing.outputs) == (["write_file"], [])


def test_following_a_cancelled_job_fails_without_a_launch(fleet):
    pool = fleet.pool()
    first = pool.submit("First")
    second = first.reply("Second")
    first.cancel()
    fleet.worker()
    assert (second.wait().error.code, fleet.launches()) == ("CONVERSATION_LOST", [])
    with pytest.raises(InvalidInput, match="no job"):
        pool.submit("Third", follow="j-0")


def test_a_conversation_from_outside_resumes_and_an_unknown_one_fails(fleet, pool):
    subprocess.run([BIN / "agy-sim", "-p", "By hand"], check=True, capture_output=True)
    conversation = fleet.launches()[0]["conversation_id"]
    job = pool.run("Go on", conversation=conversation)
    assert (job.conversation_id, job.usage.total_tokens) == (conversation, fleet.log("end")[-1]["tokens"])

    lost = pool.run("Go on", conversation="11111111-2222-4333-8444-555555555555")
    assert (lost.error.code, len(lost.attempts), lost.conversation_id) == ("CONVERSATION_LOST", 1, None)


def test_continue_follows_the_last_run_from_this_folder(fleet, pool, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    first = fleet.json("run", "First")
    assert "nothing to --continue" in fleet.cli("run", "Next", "--continue", cwd=elsewhere, status=2).stderr
    fleet.cli("run", "Other", cwd=elsewhere)
    assert fleet.json("run", "Next", "--continue")["conversation_id"] == first["conversation_id"]
    assert not {"--continue", "-c"} & set(fleet.launches()[-1]["argv"])


def test_a_job_is_followed_by_its_key_as_by_its_id(fleet, pool):
    first = pool.submit("First", key="-my first job")
    second = pool.submit("Second", follow="-my first job", key="second")
    assert second.wait("1m").conversation_id == first.get().conversation_id
    assert pool.submit("Second", follow=first.id, key="second").id == second.id


def test_a_row_that_names_a_key_of_its_batch_follows_no_other_job_with_that_key(fleet):
    pool = fleet.pool()
    pool.submit("Another matter", key="1")
    with pytest.raises(InvalidInput, match="Job 1: '1' is a key of this batch"):
        pool.submit_many([{"prompt": "Second", "follow": "1"}, {"prompt": "First", "key": "1"}])
