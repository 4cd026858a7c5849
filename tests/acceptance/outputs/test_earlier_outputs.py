"""An earlier output that lies among the documents is not extracted, unless it is named."""

from pathlib import Path

from support.clients import client_of, ok
from support.documents import FIELDS, put


def documents(fleet, *paths):
    jobs = fleet.json("extract", *paths, "--fields", FIELDS, "--dry-run")["jobs"]
    return [job["row"]["_file"] for job in jobs]


def test_last_weeks_outputs_are_skipped_through_every_interface(fleet, pool):
    folder = put(fleet.folder / "in/a.txt", "Total: 1").parent
    (table := pool.extract(folder, fields=FIELDS)).wait(60)
    (texts := pool.extract(folder, prompt="Copy it")).wait(60)
    for batch, output, edited in ((table, "out.csv", "out.csv"), (texts, "md", "md/a.md")):
        batch.export(folder / output)
        put(folder / edited, "Corrected")
        batch.export(folder / output)
    table.export(folder / "book.xlsx")
    table.export(fleet.folder / "moved.jsonl")
    (fleet.folder / "moved.jsonl").rename(folder / "moved.jsonl")
    pool.forget(table.id)

    assert [Path(row["_file"]).name for row in pool.extract(folder, fields=FIELDS).rows()] == ["a.txt"]
    with client_of(fleet.serve("--root", fleet.folder)) as web:
        assert ok(web.post("/v1/extractions", json={"paths": ["in"], "fields": FIELDS}))["total"] == 1
    said = fleet.cli("extract", "in/**/*", "--fields", FIELDS, "-o", "in/out.csv").stderr
    assert "1 jobs" in said
    assert "earlier output: in/book.xlsx, in/md/a.1.md, in/md/a.md, in/moved.jsonl, in/out.1.csv and 1 more." in said
    assert documents(fleet, "in", "in/out.csv") == ["in/a.txt", "in/out.csv"]


def test_texts_are_documents_where_their_folder_is_named_unless_their_sources_are_there(fleet, pool):
    folder = put(fleet.folder / "in/a.txt", "Total: 1").parent
    (texts := pool.extract(folder, prompt="Copy it")).wait(60)
    texts.export(fleet.folder / "md")
    texts.export(folder)
    assert documents(fleet, "md") == documents(fleet, "md/*.md") == ["md/a.md"]
    assert documents(fleet, "in") == ["in/a.txt"]
