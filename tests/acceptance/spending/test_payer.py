"""On the local pool, unfinished work stays with the sign-in and `use_credits` that it was submitted under."""

import pytest

from support.documents import put
from support.environment import until

OTHERS = [{"AGYPOOL_AUTH": "api-key", "GEMINI_API_KEY": "another"}, {"AGYPOOL_USE_CREDITS": "true"}]


@pytest.fixture
def left_behind(local):
    """The ids of a batch and of a job, which a pool under a login had not finished."""
    local.scenario(outage="hang")
    put(local.folder / "rows.csv", "prompt\na\nb\n")
    ids = [local.json(*command, "--detach")["id"] for command in (("batch", "rows.csv"), ("run", "c"))]
    until(lambda: len(local.launches()) == 3)
    until(lambda: local.pool().quota().gauges)
    local.cli("down")
    local.scenario()
    return ids


@pytest.mark.parametrize("other", OTHERS)
def test_another_payer_holds_old_work_until_resume_moves_it(local, left_behind, other):
    done = local.cli("run", "new", "--priority", "low", env=other)
    assert [launch["prompt"] for launch in local.launches()[3:]] == ["new"]
    assert "2 unfinished job(s) or batch(es) were submitted under the sign-in login" in done.stderr
    for work_id in left_behind:
        assert f"agypool resume {work_id}" in local.json("status", work_id, env=other)["waiting"]["message"]
        local.cli("resume", work_id, env=other)
        local.cli("wait", work_id, env=other)


def test_held_work_goes_on_when_its_own_payer_is_back(local, left_behind):
    local.cli("run", "new", env=OTHERS[0])
    assert local.json("wait", left_behind[0], status=1)["paused"] == "payer"
    local.cli("run", "newer")
    for work_id in left_behind:
        local.cli("wait", work_id)


def test_a_reply_to_a_held_job_does_not_bar_the_way_back_and_a_pause_names_the_payer(local, left_behind):
    local.cli("pause", left_behind[0])
    reply = local.json("run", "next", "--follow", left_behind[1], "--detach", env=OTHERS[0])["id"]
    assert "submitted under the sign-in login" in local.json("status", left_behind[0])["waiting"]["message"]
    until(lambda: (local.json("status", reply)["waiting"] or {}).get("reason") == "turn")
    local.cli("run", "newer")
    local.cli("resume", reply)
    local.cli("wait", reply)


def test_work_of_format_1_stays_with_the_sign_in_whose_quota_was_last_read(local, left_behind):
    for _ in range(2):  # after which the supervisor's own record names no sign-in
        local.pool()._session.store().scripts.redis.hdel("agypool:fleet", "payer")
        local.cli("down")
    assert "submitted under the sign-in login" in local.cli("run", "new", env=OTHERS[0]).stderr
