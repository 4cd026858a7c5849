"""Files as people have them, from the command to the table."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from pydantic import BaseModel, RootModel

from agypool import InvalidInput
from support import office
from support.clients import client_of, ok, refused
from support.documents import FIELDS, invoice, put, read_csv, rule
from support.environment import shared
from support.office import docx, eml, paragraph, zipped
from support.pdfs import field, make_pdf, text
from support.s3_server import use_s3


def lines(number):
    return f"Number: INV-{number}", f"Total: {number}.50"


def printed(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_one_command_gives_a_right_row_for_each_kind_and_a_second_pays_for_none(fleet, engine):
    fleet.worker()
    files = {
        "1.docx": docx(paragraph(lines(1)[1]), header=lines(1)[0]),
        "2.html": "".join(f"<p>{line}<img src=x>" for line in lines(2)),
        "3.eml": eml("\n".join(lines(3)), {"4.pdf": invoice(4)}, transfer="base64"),
        "5.zip": zipped({"5.pptx": office.pptx(*lines(5)), "skip.png": "x"}),
        "6.pdf": make_pdf(text("Number: INV-6", 750) + text("Total:"), annotations=[field("(6.50)")]),
        "7.pdf": make_pdf(text("Total: 999", 800, "1 g") + text(lines(7)[0], 750) + text(lines(7)[1])),
    }
    for name, content in files.items():
        put(fleet.folder / "in" / name, content)
    command = ("extract", "in", "--fields", FIELDS, "--verify", "number,total", "--exclude", "*.png", "--details")
    done = fleet.cli(*command, "-o", "out.parquet")
    assert "in/2.html is read without: 2 pictures." in done.stderr
    table = pl.read_parquet(fleet.folder / "out.parquet")
    labels = ["1.docx", "2.html", "3.eml", "3.eml/4.pdf", "5.zip/5.pptx", "6.pdf", "7.pdf"]
    assert table.select("_file", "number", "total", "_status").rows() == [
        (f"in/{label}", f"INV-{number}", number + 0.5, "ok") for number, label in enumerate(labels, 1)
    ]
    assert table["_left_out"].drop_nulls().to_list() == ["2 pictures"]

    (fleet.folder / "in").rename(fleet.folder / "moved")
    again = fleet.cli("extract", "moved", *command[2:], "-o", "-")
    assert "7 reused" in again.stderr
    assert [row["total"] for row in printed(again)] == table["total"].to_list()


def test_neither_passwords_nor_a_copy_of_an_output_are_documents_and_no_source_is_replaced(fleet, pool):
    source = put(fleet.folder / "in/1.xlsx", office.xlsx([[line] for line in lines(1)]))
    put(fleet.folder / "in/passwords.txt", "sesame\n")
    command = ("extract", "in", "--fields", FIELDS, "--password-file", "in/passwords.txt", "--key", "k")
    fleet.cli(*command, "-o", "out.xlsx")
    put(fleet.folder / "in/copy.xlsx", (fleet.folder / "out.xlsx").read_bytes())
    assert [(row["_file"], row["total"]) for row in printed(fleet.cli(*command, "-o", "-"))] == [("in/1.xlsx", 1.5)]
    assert "one of the batch's documents" in fleet.cli("export", "k", "-o", source, status=2).stderr


def test_a_sample_counts_the_pages_of_a_tiff(fleet, pool):
    scan = put(fleet.folder / "a.tif", office.tiff(*[office.page()] * 6))
    report = fleet.json("extract", scan, "--fields", FIELDS, "--pages", "1", "--sample", "2")
    assert ([row["_pages"] for row in report["rows"]], report["forecast"]["jobs"]) == (["1-1", "4-4"], 4)


def test_forget_erases_an_uploaded_archive_with_its_members(fleet, pool):
    api = client_of(fleet.serve())
    upload = ok(api.post("/v1/files?name=a.zip", content=zipped({"1.docx": docx(paragraph("Total: 1"))})))["id"]
    batch = pool.batch(ok(api.post("/v1/extractions", json={"paths": [upload], "fields": "total"}))["id"])
    assert batch.wait(60).counts["succeeded"] == 1
    pool.forget(batch.id)
    assert not [path for path in (fleet.home / "files/content").rglob("*") if path.is_file()]


def test_public_office_files_are_all_read(fleet, pool):
    batch = pool.extract(shared("documents/office"), prompt="Copy the text")
    batch.wait(120)
    texts = {Path(result.row["_file"]).name: result.value for result in batch.results(status="ok")}
    expected = dict.fromkeys(["book.xls", "book.xlsx"], "| Alpha | Beta | Gamma | Delta |")
    expected |= dict.fromkeys(["paper.docx", "slides.pptx"], "AutoGen: Enabling Next-Gen")
    expected |= {"mail.msg": "body of the test email", "shift-jis.csv": "佐藤太郎", "receipt.pdf": "TOTAL"}
    assert {name: words for name, words in expected.items() if words in texts[name]} == expected


@pytest.mark.long
def test_documents_come_from_s3(fleet):
    s3 = use_s3(fleet)
    s3.pipe({"pool/in/10.pdf": invoice(10), "pool/in/a/2.zip": zipped({"2.pdf": invoice(2)}), "pool/in/.junk": b"x"})
    fleet.worker()
    for path, numbers in (("s3://pool/in", ["INV-10", "INV-2"]), ("s3://pool/in/*.pdf", ["INV-10"])):
        rows = printed(fleet.cli("extract", path, "--fields", FIELDS, "-o", "-"))
        assert [row["number"] for row in rows] == numbers
    assert rows[0]["_file"] == "s3://pool/in/10.pdf"
    assert "nothing at" in fleet.cli("extract", "s3://pool/i", "--fields", FIELDS, "-o", "-", status=2).stderr


def test_a_remote_caller_reaches_neither_s3_nor_a_password_file_outside_the_roots(fleet):
    put(fleet.folder / "root/1.pdf", invoice(1))
    api = client_of(fleet.serve("--root", fleet.folder / "root"))
    refused(api.post("/v1/extractions", json={"paths": ["s3://pool/in"], "fields": "a"}), 403, "FORBIDDEN")
    outside = {"paths": ["1.pdf"], "fields": "a", "password_file": str(put(fleet.folder / "secret", "x"))}
    refused(api.post("/v1/extractions", json=outside), 403, "FORBIDDEN")
    fleet.worker()
    body = {"jobs": ["Total: 1", "Total: 9"], "fields": "total float", "check": ["total < 5"], "pack": 2}
    batch = fleet.pool().batch(ok(api.post("/v1/batches", json=body))["id"])
    batch.wait(60)
    rows = api.get(f"/v1/batches/{batch.id}/export", params={"format": "json"}).json()
    assert [(row["total"], row["_status"]) for row in rows] == [(1, "ok"), (9, "review")]
    assert len(fleet.launches()) == 1


def test_a_batch_is_sampled_packed_and_checked_and_pays_for_each_row_once(fleet, pool):
    put(fleet.folder / "rows.csv", "id,n\n" + "".join(f"{n},{n}\n" for n in range(1, 11)) + "11,\n")
    command = ("batch", "rows.csv", "--prompt", "Total: {n}", "--fields", "total float", "--pack", "4")
    assert "tokens per row" in fleet.cli(*command, "--sample", "2").stdout
    assert len(fleet.launches()) == 1

    done = fleet.cli(*command, "--check", "total < 10", "-o", "out.csv", status=1)
    assert "nothing under 'n' on line 12" in done.stderr
    rows = [(row["total"], row["_status"]) for row in read_csv(fleet.folder / "out.csv")]
    assert rows == [*((f"{n}.0", "ok") for n in range(1, 10)), ("10.0", "review"), ("", "failed")]
    assert len(fleet.launches()) == 3

    rows = printed(fleet.cli(*command, "--check", "total > 1", "--skip-empty"))
    assert [row["_status"] for row in rows] == ["review", *["ok"] * 9]
    assert len(fleet.launches()) == 3


def test_equal_rows_stay_separate_jobs_and_a_job_that_may_edit_is_never_reused(fleet, pool):
    for count, access, launches in ((2, "read", 2), (3, "read", 3), (1, "edit", 4), (2, "edit", 6)):
        put(fleet.folder / "rows.csv", "prompt\n" + "same\n" * count)
        fleet.cli("batch", "rows.csv", "--access", access)
        assert len(fleet.launches()) == launches


class Part(BaseModel):
    price: float
    parts: list[Part] = []


def test_both_engines_take_what_pydantic_writes(fleet, engine):
    cents = {"type": "object", "properties": {"total": {"multipleOf": 0.01}, "name": {"pattern": r"^\p{L}+$"}}}
    tree = {"price": 1, "parts": [{"price": 2}]}
    cases = {
        "cents": (cents, {"total": 19.99, "name": "Zoë"}),
        "tree": (Part, tree),
        "list": (RootModel[list[Part]], {"items": [tree]}),
    }
    fleet.scenario(
        rules=[rule(f"Case {name}", {"do": "answer", "data": data}, repeat=True) for name, (_, data) in cases.items()]
    )
    fleet.worker()
    found = {}
    for name, (schema, _) in cases.items():
        batch = fleet.pool().extract(put(fleet.folder / f"{name}.txt", f"Case {name}"), schema)
        batch.wait(60)
        (result,) = batch.results()
        assert len(result.job.attempts) == 1
        found[name] = result.value
    assert found == {"cents": cases["cents"][1], "tree": Part(**tree), "list": RootModel[list[Part]]([tree])}


def test_a_missing_extra_is_named_before_anything_is_queued(fleet):
    put(fleet.folder / "rows.csv", "prompt\na\n")
    code = "import sys; sys.modules['pyarrow'] = None; from agypool.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "batch", "rows.csv", "-o", "out.parquet"]
    done = subprocess.run(command, cwd=fleet.folder, capture_output=True, text=True, check=False, timeout=60)
    assert (done.returncode, "`parquet` extra" in done.stderr, list(fleet.pool().batches())) == (2, True, [])
    with pytest.raises(InvalidInput, match="no encoding"):
        fleet.pool().extract(fleet.folder / "rows.csv", fields="a", encoding="klingon")
