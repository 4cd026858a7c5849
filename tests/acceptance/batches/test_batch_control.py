import pytest

from agypool import InvalidInput
from support.documents import FIELDS, invoices, put, read_csv, rule
from support.environment import alive, until


def test_a_sample_forecasts_quota_resets_and_is_kept(fleet, pool):
    fleet.scenario(quota={"gemini": {"runs": 10}})
    folder = invoices(fleet.folder / "in", range(1, 25))
    shown = fleet.cli("extract", "in", "--fields", FIELDS, "--sample", 2).stdout
    assert "INV-1 " in shown
    assert "INV-13" in shown
    assert "tokens per document" in shown
    # 8 runs are left in this window, then come 10, and then the last 4.
    assert "22 to go" in shown
    assert "after 2 quota resets" in shown
    pool.pause()
    assert pool.extract(folder, fields=FIELDS).get().reused == 2


def test_a_budget_pauses_the_batch_until_it_is_raised(fleet, pool):
    pool.limit(1)
    put(fleet.folder / "rows.csv", "prompt\na\nb\nc\nd\n")
    done = fleet.cli("batch", "rows.csv", "--max-tokens", 700, "-o", "out.csv", status=1)
    assert "reached its token budget" in done.stderr
    assert len(fleet.launches()) == 2
    assert [row["_status"] for row in read_csv(fleet.folder / "out.csv")][2:] == ["pending", "pending"]
    batch = pool.batch(pool.overview().batches[0].id)
    with pytest.raises(InvalidInput, match="1 or more"):
        batch.resume(max_tokens=0)
    assert batch.resume(max_tokens=800).paused == "budget"
    batch.resume(max_tokens=1_000_000)
    assert batch.wait(120).counts["succeeded"] == 4


def test_a_budget_stops_an_agent_that_loops(fleet, pool):
    fleet.script("loop", repeat=True)
    stopped = pool.submit_many(["a"], max_tokens=100_000).wait(120)
    assert (stopped.paused, stopped.done) == ("budget", 0)
    assert stopped.usage.total_tokens >= 100_000


def test_ten_failures_of_one_kind_pause_the_batch_and_status_says_why(fleet, pool):
    fleet.scenario(outage="invalid_argument")
    batch = pool.submit_many([f"job {number}" for number in range(500)])
    assert batch.wait(120).paused == "failures"
    assert 10 <= len(fleet.launches()) <= 14
    shown = fleet.cli("status", batch.id).stdout
    assert "most of its latest jobs failed, the last with INVALID_REQUEST" in shown
    assert f"{batch.get().done} INVALID_REQUEST" in shown
    cancelled = batch.cancel()
    assert (cancelled.state, cancelled.done) == ("ended", 500)


def test_status_lists_batches_and_says_that_no_worker_runs(fleet):
    batch = fleet.pool().submit_many(["a", "b"])
    assert batch.id in fleet.cli("status").stdout
    status = fleet.json("status", batch.id)
    assert (status["state"], status["waiting"]["reason"], status["counts"]["waiting"]) == ("waiting", "no_worker", 2)


def test_retry_takes_a_code_a_tier_and_a_timeout(fleet, pool):
    denied = {"do": "command", "line": "ls"}
    fleet.scenario(rules=[rule("slow", "timeout"), rule("refused", "content_filter"), rule("curious", denied)])
    batch = pool.submit_many(["slow", "refused", "curious"], max_attempts=1)
    ended = batch.wait(120)
    assert (ended.errors, ended.denials) == ({"TIMEOUT": 1, "CONTENT_BLOCKED": 1}, {"command": 1})

    assert fleet.json("retry", batch.id, "--code", "timeout", "--timeout", "1h")["retried"] == 1
    assert batch.wait(120).errors == {"CONTENT_BLOCKED": 1}
    assert batch.retry(tier="pro-3.1-hi") == 1
    assert batch.wait(120).errors == {}
    slow, refused, _ = (result.job for result in batch.results())
    assert (slow.attempts[1].resumed, slow.attempts[1].timeout_seconds) == (True, 3600)
    assert (refused.attempts[1].resumed, fleet.launches()[-1]["model"]) == (False, "gemini-3.1-pro-high")


def test_pause_resume_and_cancel_reach_running_jobs(fleet, pool):
    pool.limit(1)
    fleet.scenario(rules=[rule("first", "hang"), rule("second", "hang")])
    batch = pool.submit_many(["first", "second", "third"])
    until(lambda: next(batch.results()).job.conversation_id)
    assert fleet.json("pause", batch.id)["state"] == "paused"
    until(lambda: not batch.get().counts["running"])
    assert [alive(launch["pid"]) for launch in fleet.launches()] == [False]

    fleet.cli("resume", batch.id)
    until(lambda: len(fleet.launches()) == 3)
    assert fleet.launches()[1]["resumed"]
    fleet.cli("cancel", batch.id)
    batch.wait(60)
    assert [result.job.state for result in batch.results()] == ["succeeded", "cancelled", "cancelled"]
    assert [alive(launch["pid"]) for launch in fleet.launches()] == [False] * 3


def test_a_retry_is_checked_by_the_client_and_so_for_every_door(fleet):
    batch = fleet.pool().submit_many(["a"], tier="pro-3.1-hi")
    batch.cancel()
    with pytest.raises(InvalidInput, match="Did you mean 'TIMEOUT'"):
        batch.retry(codes=["timeuot"])
    with pytest.raises(InvalidInput, match="needs the model"):
        batch.retry(effort="medium")
    assert (batch.retry(codes="timeout"), batch.retry(codes="schema, cancelled")) == (0, 1)
    assert "Name the batch" in fleet.cli("resume", "--max-tokens", 5, status=2).stderr


def test_a_batch_takes_a_key_through_every_door(fleet):
    pool, rows = fleet.pool(), put(fleet.folder / "rows.csv", "prompt\na\nb\n")
    assert fleet.json("batch", rows, "--key", "rows", "--detach")["id"] == pool.batch("rows").id
    assert [job.key for job in pool.jobs(batch="rows")] == [None, None]
    assert pool.extract(rows, fields="a", key="documents").id == fleet.json("status", "documents")["id"]
    assert "CONFLICT" in fleet.cli("extract", rows, "--fields", "b", "--key", "rows", "--detach", status=2).stderr
    assert [batch.kind for batch in pool.batches()] == ["extract", "jobs"]
