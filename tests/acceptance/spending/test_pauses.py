"""Only `resume`, or the same command after its own interruption, ends a pause. Only a named budget changes one."""

import signal

import httpx
import pytest

from agypool import InvalidInput
from support.documents import FIELDS, invoices, notes, put, rule
from support.environment import until


def interrupted(fleet, pool, before_interrupt=lambda batch: None):
    """A batch of three rows, whose foreground command got Ctrl-C while the first hung."""
    pool.limit(1)
    fleet.scenario(rules=[rule("first", "hang")])
    put(fleet.folder / "rows.csv", "prompt\nfirst\nsecond\nthird\n")
    command = fleet.spawn("batch", "rows.csv", "-o", "out.csv")
    until(fleet.launches)
    batch = pool.batch(next(pool.batches()).id)
    before_interrupt(batch)
    command.send_signal(signal.SIGINT)
    assert command.wait(30) == 130
    until(lambda: not batch.get().counts["running"])
    return batch


def assert_holds(pool, batch, reason):
    """A job that is submitted later runs, so the batch's own jobs have had their chance."""
    before = batch.get().counts["succeeded"]
    pool.run("A bystander", priority="low").raise_for_error()
    assert (batch.get().paused, batch.get().counts["succeeded"]) == (reason, before)


def test_a_retry_leaves_an_interrupted_batch_paused(fleet, pool):
    batch = interrupted(fleet, pool)
    done = fleet.cli("retry", batch.id, "--code", "TIMEOUT")
    assert "nothing to retry" in done.stdout
    assert_holds(pool, batch, "unattended")
    assert f"agypool resume {batch.id}" in done.stderr
    fleet.cli("batch", "rows.csv", "-o", "out.csv")


def test_an_interruption_and_a_rerun_leave_an_operators_pause(fleet, pool):
    batch = interrupted(fleet, pool, lambda batch: batch.pause())
    assert f"agypool resume {batch.id}" in fleet.cli("batch", "rows.csv", "--detach").stderr
    assert_holds(pool, batch, "operator")


def test_a_retry_of_a_batch_that_paused_itself_releases_nothing(fleet, pool):
    pool.limit(1)
    fleet.scenario(outage="invalid_argument")
    batch = pool.submit_many([f"job {number}" for number in range(30)])
    assert batch.wait(120).paused == "failures"
    fleet.scenario()
    assert batch.retry(codes="INVALID_REQUEST") == 10
    assert_holds(pool, batch, "failures")
    batch.resume()
    assert batch.wait(120).counts["succeeded"] == 30


def test_only_a_named_budget_changes_a_budget(fleet, pool):
    pool.limit(1)
    folder = invoices(fleet.folder / "in", range(6))
    batch = pool.extract(folder, fields=FIELDS, max_tokens=1000)
    assert batch.wait(120).paused == "budget"

    assert "--max-tokens none" in fleet.cli("resume", batch.id).stdout
    assert pool.extract(folder, fields=FIELDS).id == batch.id
    fleet.cli("extract", folder, "--fields", FIELDS, "-o", "out.csv", status=1)
    assert_holds(pool, batch, "budget")
    assert batch.get().max_tokens == 1000

    with pytest.raises(InvalidInput, match="or none"):
        batch.resume("plenty")
    larger = batch.get().usage.total_tokens + 1
    fleet.cli("extract", folder, "--fields", FIELDS, "-o", "out.csv", "--max-tokens", larger, status=1)
    assert (batch.get().paused, batch.get().usage.total_tokens > larger) == ("budget", True)
    assert fleet.json("resume", batch.id, "--max-tokens", "none")["max_tokens"] is None
    assert batch.wait(120).counts["succeeded"] == 6


def test_a_repeated_extraction_leaves_an_operators_pause(fleet):
    pool, folder = fleet.pool(), invoices(fleet.folder / "in", [1])
    pool.extract(folder, fields=FIELDS).pause()
    assert pool.extract(folder, fields=FIELDS).get().paused == "operator"


def test_the_brake_counts_failures_of_any_code_and_some_successes_do_not_release_it(fleet, pool):
    pool.limit(1)
    fleet.scenario(rules=[rule("blocked", "content_filter"), rule("invalid", "invalid_argument")])
    kinds = ("blocked", "invalid", "blocked", "invalid", "fine")
    stopped = pool.submit_many([f"{kinds[number % 5]} {number}" for number in range(60)]).wait(120)
    assert (stopped.paused, stopped.done) == ("failures", 14)


def test_a_minority_of_failures_does_not_pause_a_batch(fleet, pool):
    fleet.scenario(rules=[rule("blocked", "content_filter")])
    ended = pool.submit_many([f"{'fine' if number % 3 else 'blocked'} {number}" for number in range(36)]).wait(120)
    assert (ended.state, ended.errors) == ("ended", {"CONTENT_BLOCKED": 12})


def test_paid_errors_stop_a_large_batch_as_soon_as_a_small_one(fleet, pool):
    fleet.script("paid_error", repeat=True)
    assert pool.submit_many([f"job {number}" for number in range(300)]).wait(120).paused == "failures"
    assert len(fleet.launches()) <= 5 * 14


def test_the_successes_of_a_pack_count_for_the_brake(fleet, pool):
    folder = notes(fleet, 60)
    for number in range(1, 60, 5):
        put(folder / f"{number}.txt", f"Number: -{number}")
    schema = {"type": "object", "properties": {"number": {"type": "integer", "minimum": 0}}}
    ended = pool.extract(folder, schema, pack=30, max_attempts=1).wait(120)
    assert (ended.state, ended.errors) == ("ended", {"SCHEMA": 12})


@pytest.mark.parametrize("command", [("extract", "notes", "--fields", "number"), ("batch", "notes/rows.csv")])
def test_a_changed_input_is_no_way_round_a_budget(fleet, pool, command):
    put(notes(fleet, 1) / "rows.csv", "prompt\na\nb\n")
    pool.limit(1)
    paused = fleet.json(*command, "--detach", "--max-tokens", 1)["id"]
    assert pool.batch(paused).wait(60).paused == "budget"
    put(fleet.folder / "notes/rows.csv", "prompt\na\nb\nc\n")
    assert (
        f"Batch {paused} of the same command has spent its budget" in fleet.cli(*command, "--detach", status=2).stderr
    )
    assert fleet.json(*command, "--detach", "--max-tokens", "none")["id"] != paused


def test_a_repeated_key_takes_a_new_budget_and_restores_no_old_one(fleet):
    pool = fleet.pool()
    batch = pool.submit_many(["a"], key="k", max_tokens=100)
    batch.resume(500)
    assert [pool.submit_many(["a"], key="k", max_tokens=it).get().max_tokens for it in (100, None, 50)] == [
        500,
        500,
        50,
    ]
    server = fleet.serve()
    with httpx.Client(
        base_url=server.url, headers={"Authorization": f"Bearer {server.token}"}, trust_env=False
    ) as http:
        assert http.post("/v1/batches/k/resume", json={"max_tokens": 10}).json()["max_tokens"] == 10
        assert http.post("/v1/batches/k/resume", json={"max_token": 10}).status_code == 422
