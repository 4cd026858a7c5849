"""Ways round the grants, and ways to lose a file or pay twice, that cut across the doors."""

import asyncio

import httpx
import pytest

from agypool import InvalidInput
from agypool.http.openai.answer_format import answer_format_of
from agypool.http.openai.request import ToolOptions
from agypool.model.errors import Forbidden
from agypool.remote.granted_pool import Remote
from agypool.remote.grants import Grants
from support.clients import client_of, ok, refused
from support.documents import invoices
from support.environment import until

SLOW = {"type": "object", "properties": {"name": {"type": "string", "pattern": "^(a+)+$"}}}


def test_the_callers_token_opens_no_action_of_the_console_and_no_folder_that_holds_the_home(fleet):
    job = fleet.pool().submit("Anything", access="yolo")
    job.cancel()
    server = fleet.serve("--root", fleet.folder)
    with client_of(server) as web:
        assert web.post(f"/console/jobs/{job.id}/retry", headers={"Origin": server.url}).status_code == 401
        refused(web.post("/v1/jobs", json={"prompt": "Read the token", "dir": "."}), 403, "FORBIDDEN")
    assert [it.state for it in fleet.pool().jobs()] == ["cancelled"]

    other = fleet.serve(AGYPOOL_HOME=fleet.folder / "other-home", AGYPOOL_TOKEN=server.token)
    assert httpx.get(other.console.replace(other.url, server.url), trust_env=False).status_code == 401


def test_a_catastrophic_pattern_fails_only_its_own_job(fleet, pool):
    fleet.scenario(rules=[{"match": "Slow", "script": [{"do": "answer", "data": {"name": "a" * 60 + "!"}}]}])
    with client_of(fleet.serve()) as web:
        slow = pool.job(ok(web.post("/v1/jobs", json={"prompt": "Slow", "schema": SLOW, "max_attempts": 1}))["id"])
        until(fleet.launches)
        assert ok(web.post("/v1/jobs?wait=60", json={"prompt": "Another"}))["state"] == "succeeded"
    assert slow.wait(90).state == "failed"
    assert pool.run("And another").state == "succeeded"


def test_a_chat_keeps_a_tools_patterns_unless_python_cannot_compile_them():
    patterns = {name: {"type": "string", "pattern": text} for name, text in (("a", "^.+@.+$"), ("b", r"^\p{L}+$"))}
    tool = {"type": "function", "function": {"name": "find", "parameters": {"properties": patterns}}}
    kept = answer_format_of(ToolOptions.model_validate({"tools": [tool]})).tools["find"]["properties"]
    assert kept == {"a": patterns["a"], "b": {"type": "string"}}


@pytest.mark.parametrize("kind", ["job", "batch"])
def test_an_operation_on_work_beyond_the_grants_is_refused_unless_it_only_reads_or_stops(fleet, kind):
    reads = {"id", "get", "wait", "events", "as_completed", "results", "rows", "export", "forecast", "comparison"}
    reads |= {"output", "save_outputs", "patch", "raw_events", "score"}
    starts_nothing = {"pause", "cancel", "decide", "correct"}
    pool = fleet.pool()
    work = pool.submit("One", access="yolo") if kind == "job" else pool.submit_many(["One"], access="yolo")

    async def main():
        handle = await Remote(pool.settings, Grants()).find(work.id)
        for name in {name for name in dir(handle) if not name.startswith("_")} - reads - starts_nothing:
            with pytest.raises(Forbidden):
                await (handle.reply("Two", access="yolo") if name == "reply" else getattr(handle, name)())

    asyncio.run(main())


def test_a_repeated_key_undoes_no_cancel_and_no_budget(fleet):
    pool = fleet.pool()
    pool.submit_many(["One", "Two"], key="k", max_tokens=5).cancel()
    again = pool.submit_many(["One", "Two"], key="k").get()
    assert (again.counts["cancelled"], again.max_tokens) == (2, 5)


def test_an_export_never_overwrites_a_document(fleet, pool, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "note.md").write_text("The original")
    batch = pool.extract(notes, prompt="Shorten it")
    batch.wait()
    with pytest.raises(InvalidInput, match="one of the batch's documents"):
        batch.export(notes)
    assert (notes / "note.md").read_text() == "The original"


def test_forgetting_a_later_batch_leaves_the_earlier_answers_to_reuse(fleet, pool, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name in ("a", "b", "c"):
        (folder / f"{name}.txt").write_text(f"Vendor: {name}")
        latest = pool.extract(folder, fields="vendor").wait()
    pool.forget(latest.id)
    assert (pool.extract(folder, fields="vendor").wait().reused, len(fleet.launches())) == (2, 4)


def test_uploads_of_one_name_get_rows_that_differ(fleet, pool, tmp_path):
    with client_of(fleet.serve()) as web:
        uploads = [ok(web.post("/v1/files", params={"name": "a.txt"}, content=text))["id"] for text in ("one", "two")]
        batch = pool.batch(ok(web.post("/v1/extractions?wait=30", json={"paths": uploads, "prompt": "Copy it"}))["id"])
    batch.export(tmp_path / "texts")
    assert [row["_file"] for row in batch.rows()] == ["a.txt", "2/a.txt"]
    assert len(list((tmp_path / "texts").rglob("*.md"))) == 2


def test_an_old_batch_never_overwrites_a_newer_ones_output(local):
    local.scenario(rules=[{"match": "Old", "script": ["hang"]}])
    for name in ("Old", "New"):
        (local.folder / f"{name}.csv").write_text(f"prompt\n{name}\n")
    old = local.pool().batch(local.json("batch", "Old.csv", "-o", "out.csv", "--detach")["id"])
    until(local.launches)
    local.cli("batch", "New.csv", "-o", "out.csv")
    old.pause()
    until(lambda: not old.get().counts["running"])
    old.resume()
    assert old.wait().counts["succeeded"] == 1
    assert "Old" not in (local.folder / "out.csv").read_text()


def test_a_reserve_holds_on_a_local_pool_that_is_already_up(local):
    local.pool().run("One")
    local.pool(reserve="50%").run("Two")
    assert local.pool().quota().reserve == 0.5


def test_a_retry_waits_for_a_later_turn_and_asks_its_own_question_again(fleet, pool):
    fleet.scenario(rules=[{"match": "First", "script": ["timeout", {"do": "answer", "delay": 1}]}], delay=1)
    first = pool.submit("First", max_attempts=1)
    first.wait()
    first.reply("Second")
    first.retry()
    assert first.wait().state == "succeeded"
    assert ([launch["prompt"] for launch in fleet.launches()], fleet.peak()) == (["First", "Second", "First"], 1)


def test_a_paused_batch_does_not_hold_its_folder(fleet, pool, tmp_path):
    (folder := tmp_path / "project").mkdir()
    fleet.scenario(rules=[{"match": "Row 0", "script": ["hang"]}])
    batch = pool.submit_many([f"Row {number}" for number in range(3)], dir=folder, access="edit")
    until(fleet.launches)
    other = pool.submit("Other", dir=folder, access="edit")
    until(lambda: other.get().waiting)
    batch.pause()
    assert other.wait(30).state == "succeeded"
    batch.resume()
    assert (batch.wait(30).counts["succeeded"], fleet.peak()) == (3, 1)


def test_a_workspace_that_cannot_be_rebuilt_fails_the_job_and_a_wrong_path_setting_is_named(fleet, pool, tmp_path):
    fleet.script({"do": "write", "path": "files", "text": "in the way"})
    (tmp_path / "a.txt").write_text("a")
    job = pool.submit("Write", access="edit").reply("Read", files=[tmp_path / "a.txt"]).wait(30)
    assert (job.error.code, "files/a.txt" in job.error.message) == ("INVALID_REQUEST", True)
    with pytest.raises(InvalidInput, match="~"):
        fleet.pool(agy="~no-such-user/agy")


def test_a_job_whose_outputs_cannot_be_stored_can_still_be_cancelled(fleet, pool):
    fleet.script({"do": "write", "path": "note.txt", "text": "Mine"})
    (fleet.home / "files/content").write_text("in the way")
    handle = pool.submit("Write", access="edit")
    until(lambda: "outputs_not_stored" in fleet.processes[0].log.read_text())
    handle.cancel()
    assert handle.wait(30).state == "cancelled"


def test_a_repeated_key_starts_neither_way_of_a_comparison_again(fleet):
    pool, folder = fleet.pool(), invoices(fleet.folder / "in", [1])
    for _ in range(2):
        pool.extract(folder, fields="total", sample=1, compare=True, key="k")
    assert len(list(pool.batches())) == 2
