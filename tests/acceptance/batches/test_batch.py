import json

import pytest
from python_calamine import CalamineWorkbook

from agypool import Conflict, InvalidInput, JobSpec
from agypool.submit.row_file import RowFile, from_file
from support.documents import put, read_csv, rule
from support.environment import preparer_of, until


def test_a_template_batch_keeps_the_callers_columns_and_order_in_every_format(fleet, pool):
    put(fleet.folder / "rows.csv", "Id;Title;Tier;Access\n007;=1+1;PRO-3.1-hi;yolo\n008;Refuse;;\n009;-8.79;;\n")
    fleet.scenario(rules=[rule("Refuse", "content_filter"), rule("1\\+1", {"do": "answer", "delay": 0.5})])
    command = ("batch", "rows.csv", "--prompt", "Sum up {title}", "--tier", "flash-3.8-lo", "-o", "out.csv")
    assert "Kept as data: Tier." in fleet.cli(*command, "--dry-run").stderr
    command += ("--option-columns", "tier")
    done = fleet.cli(*command, "--json", status=1)
    rows = read_csv(fleet.folder / "out.csv")
    assert list(rows[0]) == ["Id", "Title", "Tier", "Access", "response", "_status", "_error"]
    assert [(row["Id"], row["Title"], row["response"].strip(), row["_status"]) for row in rows] == [
        ("007", "'=1+1", "Simulated answer to: Sum up =1+1", "ok"),
        ("008", "Refuse", "", "failed"),
        ("009", "-8.79", "Simulated answer to: Sum up -8.79", "ok"),
    ]
    assert rows[1]["_error"].startswith("CONTENT_BLOCKED")
    assert sorted(it["model"] for it in fleet.launches()) == ["gemini-3.1-pro-high", *["gemini-3.8-flash-low"] * 2]
    assert not any("skip-permissions" in word for launch in fleet.launches() for word in launch["argv"])

    batch = pool.batch(json.loads(done.stdout)["id"])
    fleet.cli("export", batch.id, "-o", "out.xlsx", "--details")
    book = CalamineWorkbook.from_path(fleet.folder / "out.xlsx")
    sheet = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert (sheet[1][:2], sheet[0][-3], sheet[1][-3]) == (["007", "=1+1"], "_attempts", 1)
    batch.export(fleet.folder / "out.jsonl")
    assert json.loads((fleet.folder / "out.jsonl").read_text().splitlines()[0])["Title"] == "=1+1"


def test_one_bad_row_queues_nothing_and_neither_does_a_dry_run(fleet):
    good = '{"prompt": "a", "key": "k"}\n\n{"prompt": "b", "timeout": "90s"}\n'
    put(fleet.folder / "rows.jsonl", good + '{"prompt": "c", "key": "k"}\n')
    assert "rows.jsonl, line 4: The key 'k' is also on line 1" in fleet.cli("batch", "rows.jsonl", status=2).stderr
    put(fleet.folder / "rows.jsonl", good)
    jobs = fleet.json("batch", "rows.jsonl", "--dry-run")["jobs"]
    assert [(job["prompt"], job.get("key"), job.get("timeout")) for job in jobs] == [
        ("a", "k", None),
        ("b", None, "1m30s"),
    ]
    assert fleet.server.client.dbsize() == 0


def test_submit_many_takes_every_form_of_job_and_its_key_names_the_batch(fleet, pool):
    schema = {"type": "object", "properties": {"total": {"type": "number"}}}
    note = put(fleet.folder / "note.txt", "Total: -7")
    jobs = ["plain", JobSpec(prompt="spec", key="k", metadata=[1]), {"prompt": "x", "files": [note], "schema": schema}]
    batch = pool.submit_many(iter(jobs), key="nightly", metadata={"run": 1})
    assert len({job.id for job in batch.as_completed(120)}) == 3
    assert [(it.job.key, it.job.metadata) for it in batch.results()] == [
        (None, {"run": 1}),
        ("k", [1]),
        (None, {"run": 1}),
    ]
    assert [(row["total"], bool(row["response"])) for row in batch.rows()] == [(None, True), (None, True), (-7, False)]
    assert pool.submit_many(jobs, key="nightly", metadata={"run": 1}).id == pool.batch("nightly").id == batch.id
    with pytest.raises(Conflict, match="belongs to another batch"):
        pool.submit_many(jobs[:2], key="nightly")
    assert len(fleet.launches()) == 3


def test_a_templates_row_cannot_lead_its_job_into_an_earlier_jobs_folder(fleet):
    pool = fleet.pool()
    in_folder, in_scratch = pool.submit("a", dir=fleet.folder), pool.submit("b")
    rows = put(fleet.folder / "rows.csv", f"title,follow\nx,{in_scratch.id}\ny,{in_folder.id}\n")
    with pytest.raises(InvalidInput, match="line 3: That conversation works in a folder"):
        from_file(preparer_of(pool), RowFile(rows, "Rewrite {title}", ["follow"]), {"access": "edit"})


def test_a_detached_batch_on_the_local_pool_still_writes_its_output(local):
    put(local.folder / "rows.csv", "prompt\nfirst\nsecond\n")
    batch_id = local.cli("batch", "rows.csv", "--detach", "-o", "out.csv").stdout.strip()
    until((local.folder / "out.csv").exists, 90)
    assert [row["_status"] for row in read_csv(local.folder / "out.csv")] == ["ok", "ok"]
    assert local.pool().batch(batch_id).get().state == "ended"


def test_a_slow_reader_of_results_outlasts_the_server_and_one_that_stops_harms_no_other(fleet):
    batch = fleet.pool().submit_many([{"prompt": "a", "key": str(number)} for number in range(900)])
    stopped, slow = batch.results(), batch.results()
    keys = [next(stopped).job.key, next(slow).job.key]
    stopped.close()
    assert batch.get().total == 900
    fleet.server.kill()
    fleet.server.start()
    assert keys[1:] + [result.job.key for result in slow] == list(map(str, range(900)))
