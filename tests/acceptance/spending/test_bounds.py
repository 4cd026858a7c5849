"""Every job has a bound on what it can spend, and nothing is paid for twice."""

import pytest

from support.documents import FIELDS, invoices, notes, put, read_csv, rule
from support.faults import outcomes


def test_a_lone_job_whose_paid_calls_keep_failing_ends(fleet, pool):
    fleet.scenario(rules=[rule("cursed", "paid_error", repeat=True)])
    batch = pool.submit_many(["fine", "cursed"])
    assert batch.wait(60).errors == {"CAPACITY": 1}
    assert outcomes(list(batch.results())[1].job) == ["CAPACITY"] * 5


def test_a_jobs_own_budget_stops_it_and_only_a_larger_one_revives_it(fleet, pool):
    fleet.script("loop")
    handle = pool.submit("Go round", max_tokens=20_000)
    job = handle.wait(60)
    assert (job.state, job.error.code, len(job.attempts)) == ("failed", "BUDGET", 1)
    assert job.usage.total_tokens >= 20_000
    assert "larger --max-tokens" in fleet.cli("retry", job.id).stderr
    assert (handle.retry(), handle.retry(max_tokens=10)) == (0, 0)
    assert fleet.json("retry", job.id, "--max-tokens", "none")["retried"] == 1
    assert handle.wait(60).raise_for_error().attempts[1].resumed


def test_an_answer_that_crosses_the_budget_is_kept(fleet, engine):
    fleet.worker()
    schemas = [None, {"type": "object", "properties": {"n": {"type": "integer"}}}] * 2
    for handle in [fleet.pool().submit("N: 1", max_tokens=1, schema=schema) for schema in schemas]:
        assert handle.wait(60).raise_for_error().usage.total_tokens > 1


def test_a_pack_has_the_budget_of_all_its_documents(fleet, pool):
    fleet.script("timeout")
    ended = pool.extract(notes(fleet, 8), fields="number", pack=8, options={"max_tokens": 1200}).wait(60)
    assert (ended.counts["succeeded"], len(fleet.launches())) == (8, 2)


def test_a_rerun_cannot_seem_to_change_the_budget_of_each_job(fleet):
    put(fleet.folder / "rows.csv", "prompt\na\n")
    command = ("batch", "rows.csv", "--detach", "--max-job-tokens")
    assert fleet.json(*command, 9000) == fleet.json(*command, 9000) == fleet.json(*command[:-1])
    assert "--max-tokens N" in fleet.cli(*command, 2000, status=2).stderr


def test_a_document_that_is_retried_on_another_model_takes_no_answer_of_its_old_pack(fleet, pool):
    batch = pool.extract(notes(fleet, 3), fields="number", pack=3, max_tokens=1)
    assert batch.wait(60).done == 1
    batch.cancel()
    batch.retry(tier="pro-3.1-hi")
    batch.resume("none")
    assert batch.wait(60).counts["succeeded"] == 3
    assert [launch["model"] for launch in fleet.launches()[1:]] == ["gemini-3.1-pro-high"] * 2


def test_each_job_of_a_batch_can_have_a_budget(fleet, pool):
    fleet.scenario(rules=[rule("round", "loop")])
    put(fleet.folder / "rows.csv", "prompt\nround\nstraight\n")
    done = fleet.cli("batch", "rows.csv", "--max-job-tokens", 5000, "-o", "out.csv", status=1)
    assert "1 BUDGET (left as they are" in done.stderr
    assert [row["_status"] for row in read_csv(fleet.folder / "out.csv")] == ["failed", "ok"]


@pytest.mark.parametrize(
    "table", ["model,text\ngemini-3.1-pro-high,a\n", "model,text\nGolf,a\n", "tier,priority,text\ngold,P1,a\n"]
)
def test_with_a_template_columns_are_data(fleet, pool, table):
    put(fleet.folder / "rows.csv", table)
    fleet.cli("batch", "rows.csv", "--prompt", "Sum up {text}", "--tier", "flash-3.8-lo", "-o", "out.csv")
    assert [launch["model"] for launch in fleet.launches()] == ["gemini-3.8-flash-low"]


def test_named_columns_are_options(fleet):
    put(fleet.folder / "rows.csv", "Tier,timeout,access,text,key\npro-3.1-hi,5m,yolo,a,k\n")
    command = ("batch", "rows.csv", "--prompt", "Sum up {text}", "--dry-run", "--option-columns")
    (job,) = fleet.json(*command, "tier, timeout")["jobs"]
    assert (job["tier"], job["timeout"], job["key"], job.get("access")) == ("pro-3.1-hi", "5m", "k", None)
    assert "cannot take 'access'" in fleet.cli(*command, "access", status=2).stderr
    assert "no such column" in fleet.cli(*command, "model", status=2).stderr


def test_a_rerun_gives_each_retried_row_its_own_timeout(fleet, pool):
    fleet.scenario(rules=[rule("short", "crash")])
    put(fleet.folder / "rows.csv", "prompt,timeout\nlong,2h\nshort,1m\n")
    fleet.cli("batch", "rows.csv", "--max-attempts", 1, "-o", "out.csv", status=1)
    fleet.cli("batch", "rows.csv", "--max-attempts", 1, "-o", "out.csv")
    assert [job.attempts[-1].timeout_seconds for job in pool.jobs(batch=next(pool.batches()).id)] == [7200, 60]


def test_a_retry_on_another_tier_takes_its_timeout_and_its_answer_is_reused(fleet, pool):
    fleet.script("content_filter")
    folder = invoices(fleet.folder / "in", [1])
    batch, chosen = pool.extract(folder, fields=FIELDS), pool.submit("Hello", timeout="7m")
    assert (batch.wait(60).done, chosen.wait(60).state) == (1, "failed")
    assert batch.retry(tier="pro-3.1-hi") == chosen.retry(tier="pro-3.1-hi") == 1
    batch.wait(60)
    assert next(batch.results()).job.attempts[-1].timeout_seconds == 900
    assert chosen.wait(60).attempts[-1].timeout_seconds == 420
    assert pool.extract(folder, fields=FIELDS, tier="pro-3.1-hi").wait(60).reused == 1
