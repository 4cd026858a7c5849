"""On the local pool an output follows its batch, and a failed write is kept and shown."""

import json
import shutil
from contextlib import suppress

import psutil
import pytest
import redis

from agypool.settings import Settings
from support.documents import put, read_csv, rule
from support.environment import LocalPool, until
from support.leftovers import leftover_keys


def statuses(path):
    return [row["_status"] for row in read_csv(path)] if path.exists() else None


def detach(local, prompts, *options):
    put(local.folder / "rows.csv", "".join(f"{line}\n" for line in ("prompt", *prompts)))
    return local.pool().batch(local.json("batch", "rows.csv", "--detach", *options)["id"])


def server_of(local):
    return redis.Redis(unix_socket_path=str(LocalPool(Settings(home=local.home)).paths.socket))


def test_an_output_follows_retries_and_a_correction_gives_way_only_to_news(local):
    local.scenario(rules=[rule("bad", "content_filter")])
    out, pool = local.folder / "out.csv", local.pool()
    put(local.folder / "rows.csv", "prompt\nbad 1\nbad 2\n")
    batch = pool.batch(local.json("batch", "rows.csv", "-o", out, status=1)["id"])
    pool.job(next(batch.results()).job.id).retry()
    until(lambda: statuses(out) == ["ok", "failed"], 10)

    put(out, "Corrected")
    batch.cancel()
    assert out.read_text() == "Corrected"
    batch.retry()
    said = local.cli("wait", batch.id).stderr
    assert (statuses(out), (local.folder / "out.1.csv").read_text()) == (["ok", "ok"], "Corrected")
    assert "out.csv as out.1.csv" in said

    pool.forget(batch.id)
    assert leftover_keys(server_of(local)) == []


def test_an_output_follows_a_spent_budget_a_cancel_and_a_retry(local):
    local.pool().limit(1)
    out = put(local.folder / "out.csv", "_status\nmine\n")
    batch = detach(local, "abc", "-o", out, "--max-tokens", 1)
    until(lambda: statuses(out) == ["ok", "pending", "pending"], 15)
    batch.cancel()
    assert statuses(out) == ["ok", "failed", "failed"]
    batch.resume("none")
    batch.retry()
    until(lambda: statuses(out) == ["ok"] * 3)
    assert [statuses(path) for path in local.folder.glob("out.*.csv")] == [["mine"]]


def test_a_retry_rewrites_its_own_text_and_leaves_an_edited_one(local):
    local.scenario(rules=[rule("Second", "content_filter")])
    for name in ("First", "Second"):
        put(local.folder / f"in/{name}.txt", name)
    batch_id = local.json("extract", "in", "--prompt", "Copy it", "-o", "md", status=1)["id"]
    edited = put(local.folder / "md/First.md", "Corrected")
    (batch := local.pool().batch(batch_id)).retry()
    batch.wait(60)
    assert ({path.name for path in edited.parent.iterdir()}, edited.read_text()) == (
        {"First.md", "Second.md"},
        "Corrected",
    )


def test_each_path_has_the_batch_of_the_latest_command_that_named_it(local):
    pool = local.pool()
    (other := pool.submit_many(["Other"])).wait(60)
    pool.pause()
    for name in ("one.csv", "two.csv", "taken.csv"):
        batch = detach(local, "a", "-o", name)
    other.export(local.folder / "taken.csv")
    pool.resume()
    batch.wait(60)
    assert [statuses(local.folder / name) for name in ("one.csv", "two.csv")] == [["ok"], ["ok"]]
    assert "Other" in (local.folder / "taken.csv").read_text()


def test_a_rerun_that_changes_no_row_leaves_the_other_outputs_alone(local):
    put(local.folder / "rows.csv", "prompt\na\n")
    local.cli("batch", "rows.csv", "-o", "first.csv")
    (local.folder / "first.csv").unlink()
    local.cli("batch", "rows.csv", "-o", "second.csv")
    assert (statuses(local.folder / "first.csv"), statuses(local.folder / "second.csv")) == (None, ["ok"])


@pytest.mark.long
def test_a_submit_that_fails_takes_no_path(local):
    pool = local.pool()
    pool.pause()
    first = detach(local, "a", "-o", "out.csv")
    last = put(local.folder / "last.txt", "before")
    put(local.folder / "many.csv", "prompt,files\n" + "Row,\n" * 10_000 + "Last,last.txt\n")
    command = local.spawn("batch", "many.csv", "-o", "out.csv", "--detach")
    until(lambda: len(list(pool.batches())) == 2)
    last.write_text("after!")
    assert command.wait(60) == 2
    pool.resume()
    until(lambda: statuses(local.folder / "out.csv") == ["ok"], 15)
    assert first.get().state == "ended"


def test_a_failed_write_is_kept_until_an_export_succeeds(local):
    pool, out = local.pool(), put(local.folder / "to/out.csv", "")
    pool.pause()
    batch = detach(local, "a", "-o", out)
    shutil.rmtree(out.parent)
    pool.resume()
    until(lambda: batch.get().state == "ended")
    (error,) = local.json("wait", batch.id, status=1)["export_errors"].values()
    assert "does not exist" in error
    assert f"`agypool export {batch.id} -o {out}` tries again" in error
    out.parent.mkdir()
    local.cli("wait", batch.id, status=1)
    assert not out.exists()
    local.cli("export", batch.id, "-o", out)
    assert (local.json("wait", batch.id)["export_errors"], statuses(out)) == ({}, ["ok"])


def test_a_cell_over_excels_limit_fails_the_wait_and_leaves_the_old_file(local):
    out = put(local.folder / "out.xlsx", "Last week")
    batch = detach(local, ["x" * 40_000], "-o", out)
    until(lambda: batch.get().state == "ended")
    assert "an Excel cell holds" in local.json("wait", batch.id, status=1)["export_errors"][str(out)]
    assert "an Excel cell holds" in local.cli("batch", "rows.csv", "-o", out, status=2).stderr
    assert [path.read_text() for path in local.folder.glob("out*")] == ["Last week"]
    local.cli("batch", "rows.csv", "-o", "out.csv")


def test_an_exporter_that_keeps_dying_is_given_up(local):
    pool, out = local.pool(), local.folder / "out.xlsx"
    pool.pause()
    batch, killed = detach(local, ["a" * 200] * 4000, "-o", out), set()
    supervisor = psutil.Process(server_of(local).info()["process_id"]).parent()
    with pool._session() as store:  # since `cancel` would wait, and so write the file itself
        store.batches.cancel(batch.id)

    def kill_writers():
        for child in supervisor.children():
            with suppress(psutil.Error):
                if any(file.path.startswith(f"{local.folder}/.agypool-") for file in child.open_files()):
                    child.kill()
                    killed.add(child.pid)
        return out.exists() or batch.get().export_errors

    assert "died twice" in until(kill_writers)[str(out)]
    assert len(killed) == 2
    batch.export(out)
    assert batch.get().export_errors == {}


def test_an_export_that_format_1_scheduled_is_written(local):
    (batch := local.pool().submit_many(["a"])).wait(60)
    target = {"path": str(local.folder / "out.csv"), "explode": None, "details": False}
    server_of(local).hset("agypool:batches:exports", batch.id, json.dumps(target))
    until(lambda: statuses(local.folder / "out.csv") == ["ok"])
