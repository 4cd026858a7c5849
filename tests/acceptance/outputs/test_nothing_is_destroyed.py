"""An output replaces only what the pool wrote and nobody has edited, and is never an input."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agypool import InvalidInput
from support.clients import client_of, repository
from support.documents import FIELDS, invoices, put, read_csv


def contents(folder, pattern="*"):
    return {path.name: path.read_text() for path in folder.glob(pattern)}


def finished(pool, *prompts):
    batch = pool.submit_many(prompts)
    batch.wait(60)
    return batch


def test_a_corrected_table_is_kept_under_the_next_free_number(fleet, pool):
    put(fleet.folder / "rows.csv", "prompt\nOne\n")
    put(fleet.folder / "out.1.csv", "Taken")
    fleet.cli("batch", "rows.csv", "-o", "out.csv")
    written = (fleet.folder / "out.csv").read_text()
    put(fleet.folder / "out.csv", "Corrected")
    said = fleet.cli("batch", "rows.csv", "-o", "out.csv").stderr
    assert contents(fleet.folder, "out*") == {"out.csv": written, "out.1.csv": "Taken", "out.2.csv": "Corrected"}
    assert "out.csv as out.2.csv, since it has been edited" in said


@pytest.mark.parametrize("ending", [".csv", ".xlsx"])
def test_the_pools_own_file_is_replaced_and_an_equal_one_is_left_alone(fleet, pool, ending):
    first, out = finished(pool, "One"), put(fleet.folder / f"to/out{ending}", "Mine")
    first.export(out)
    before = out.stat().st_ino, out.read_bytes()
    fleet.cli("export", first.id, "-o", out)
    assert (out.stat().st_ino, out.read_bytes()) == before
    pool.forget(first.id)
    finished(pool, "Two").export(out)
    assert out.read_bytes() != before[1]
    assert [path.read_text() for path in out.parent.iterdir() if path != out] == ["Mine"]


def test_a_sample_keeps_a_finished_table_and_replaces_an_earlier_sample(fleet, pool):
    folder, out = invoices(fleet.folder / "in", range(3)), fleet.folder / "out.csv"
    command = ("extract", "in", "--fields", FIELDS, "-o", "out.csv")
    fleet.cli(*command)
    said = fleet.cli(*command, "--sample", 1).stderr
    assert {path.name: len(read_csv(path)) for path in fleet.folder.glob("out*")} == {"out.csv": 1, "out.1.csv": 3}
    assert "a sample or a part of a batch would replace it" in said
    for sample in (2, None, 1):
        (batch := pool.extract(folder, fields=FIELDS, sample=sample)).wait(60)
        batch.export(out)
    assert [len(read_csv(path)) for path in sorted(fleet.folder.glob("out*"))] == [3, 3, 1]


def test_a_folder_of_texts_keeps_the_users_own_files(fleet, pool):
    for name, text in {"in/a.txt": "A", "md/a.md": "My notes", "md/_unfinished.csv": "My list"}.items():
        put(fleet.folder / name, text)
    fleet.cli("extract", "in", "--prompt", "Copy it", "-o", "md")
    found = contents(fleet.folder / "md")
    assert found == {"a.md": found["a.md"], "a.1.md": "My notes", "_unfinished.csv": "My list"}


def test_a_jobs_patch_files_and_record_keep_what_was_there(fleet, pool):
    fleet.script({"do": "write", "path": "made.txt", "text": "Made"})
    repository(fleet.folder / "repo")
    for name in ("change.patch", "job.json", "made.txt"):
        put(fleet.folder / "to" / name, "Mine")
    fleet.cli("delegate", "Edit", "--repo", "repo", "-o", "to/change.patch")
    (handle := pool.submit("Write", access="edit")).wait(60)
    fleet.cli("export", handle.id, "-o", "to/job.json")
    for _ in range(2):
        handle.save_outputs(fleet.folder / "to")
    found = contents(fleet.folder / "to")
    assert {name for name in found if found[name] == "Mine"} == {"change.1.patch", "job.1.json", "made.1.txt"}
    assert (len(found), found["made.txt"], "+Made" in found["change.patch"]) == (6, "Made", True)


def test_writers_at_once_keep_the_users_file_once_and_none_of_their_own(fleet, pool):
    batches, out = [finished(pool, prompt) for prompt in "abc"], put(fleet.folder / "to/out.csv", "Mine")
    commands = [fleet.spawn("export", batch.id, "-o", out) for batch in batches]
    with ThreadPoolExecutor(6) as threads:
        while any(command.poll() is None for command in commands):
            list(threads.map(lambda batch: batch.export(out), batches * 2))
    assert [command.returncode for command in commands] == [0] * 3
    assert contents(out.parent) == {"out.csv": out.read_text(), "out.1.csv": "Mine"}


def test_a_lost_or_damaged_record_destroys_nothing(fleet, pool):
    out, texts = put(fleet.folder / "to/out.csv", "Mine"), {"Mine"}
    for prompt in ("a", "b", "c"):
        finished(pool, prompt).export(out)
        texts.add(out.read_text())
        for record in fleet.home.glob("outputs/*.sqlite"):
            record.write_bytes(b"" if prompt == "a" else b"damaged" * 1000)
    assert set(contents(out.parent).values()) == texts


def test_a_download_is_not_recorded(fleet, pool):
    with client_of(fleet.serve()) as web:
        assert "One" in web.get(f"/v1/batches/{finished(pool, 'One').id}/export").text
    assert not (fleet.home / "outputs").exists()


SCHEMA = '{"type": "object", "properties": {"total": {"type": "number"}}}'
EXTRACT = ("extract", "--fields", FIELDS)


@pytest.mark.parametrize(
    "command",
    [
        (*EXTRACT, "in", "-o", "in/prices.csv"),
        (*EXTRACT, "in/*.csv", "-o", "link.csv"),
        (*EXTRACT, "links", "-o", "in/prices.csv"),
        ("extract", ".", "--prompt", "Copy it", "-o", "in"),
        ("extract", "in/a.txt", "--schema", "schema.jsonl", "-o", "schema.jsonl"),
        ("batch", "rows.csv", "-o", "in/prices.csv"),
        ("batch", "rows.csv", "--schema", "schema.jsonl", "-o", "schema.jsonl"),
        ("delegate", "Edit", "--repo", "in", "--file", "in/a.txt", "-o", "in/a.txt"),
    ],
    ids=" ".join,
)
def test_an_output_that_is_an_input_is_refused(bare, command):
    files = {"in/a.txt": "A", "in/prices.csv": "Total: 1", "in/more.csv": "Total: 2"}
    files |= {"rows.csv": "prompt,files\nRead,\nRead,link.csv\n", "schema.jsonl": SCHEMA}
    work = bare.folder / "work"
    for name, text in (files | {"links/b.txt": "B"}).items():
        put(work / name, text)
    for link in ("link.csv", "links/link.csv"):
        (work / link).symlink_to(work / "in/prices.csv")
    dry_run = () if command[0] == "delegate" else ("--dry-run",)
    assert " an input (" in bare.cli(*command, *dry_run, cwd=work, status=2).stderr


def test_a_later_export_does_not_replace_a_document(fleet, pool):
    document = put(fleet.folder / "prices.csv", "Total: 1")
    (batch := pool.extract(document, fields=FIELDS)).wait(60)
    with pytest.raises(InvalidInput, match="one of the batch's documents"):
        batch.export(document)
    assert contents(fleet.folder, "prices*") == {"prices.csv": "Total: 1"}
