import datetime
import json
from pathlib import Path

import pytest
from pydantic import BaseModel, field_validator

from agypool import InvalidInput
from support.documents import FIELDS, brief, invoice, invoices, pdf, put, read_csv, right_rows, rule
from support.environment import ROOT, shared

PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)


def finished(batch):
    batch.wait(120)
    return {Path(row["_file"]).name: row for row in batch.rows()}


def test_one_command_turns_the_examples_into_their_table(local):
    fields = "vendor, number, date date, currency, net float, tax float, total float: amount due"
    trust = ("--check", "abs(net + tax - total) < 0.02", "--verify", "number,date,total")
    done = local.cli("extract", ROOT / "examples/invoices", "--fields", fields, *trust, "-o", "out.csv", "--simulate")
    assert done.stdout == ""
    assert "5 ok" in done.stderr
    expected = read_csv(ROOT / "examples/invoices.expected.csv")
    for row, truth in zip(read_csv(local.folder / "out.csv"), expected, strict=True):
        assert (Path(row.pop("_file")).name, row.pop("_status"), row.pop("_error")) == (truth.pop("file"), "ok", "")
        assert row == truth | {name: str(float(truth[name])) for name in ("net", "tax", "total")}


def test_real_documents_give_the_right_row_or_the_right_reason(local):
    folder, fields = shared("documents"), "currency: Währung, total float: Bruttosumme"
    local.cli("extract", folder / "invoices", "--fields", fields, "-o", "out.csv", "--simulate")
    found = [(Path(it["_file"]).name, it["currency"], float(it["total"])) for it in read_csv(local.folder / "out.csv")]
    assert found == [(it["file"], it["currency"], float(it["total"])) for it in read_csv(folder / "invoices.truth.csv")]

    local.cli("extract", folder / "awkward", "--fields", fields, "-o", "out.csv", "--simulate", status=1)
    rows = {Path(row["_file"]).stem: row for row in read_csv(local.folder / "out.csv")}
    assert "locked with a password" in rows.pop("libreoffice-writer-password")["_error"]
    assert [(row["_status"], row["_error"]) for row in rows.values()] == [
        ("review", "No field was found in the document")
    ] * 4


def test_every_kind_of_input_gets_its_own_row_and_no_name_reaches_agy(fleet, pool):
    folder = fleet.folder / "in"
    put(folder / ".agents/hooks.json", "{}")
    put(folder / "a/same.pdf", invoice(1))
    put(folder / "b/same.pdf", invoice(2))
    put(folder / "broken.pdf", invoice(3)[:100])
    put(folder / "empty.txt", "")
    put(folder / "GEMINI.md", "Number: INV-4\nTotal: 4.50\n" + "filler\n" * 30_000)
    put(folder / "note.txt", "Number: INV-5\nTotal: 5.50".encode("utf-16"))
    put(folder / "scan.png", PNG)
    batch = pool.extract([folder, folder / "*/same.pdf"], fields=FIELDS)
    batch.wait(120)
    rows = [(it["_file"].removeprefix(f"{folder}/"), it["number"], it["_status"]) for it in batch.rows()]
    assert rows == [
        ("a/same.pdf", "INV-1", "ok"),
        ("b/same.pdf", "INV-2", "ok"),
        ("broken.pdf", None, "failed"),
        ("empty.txt", None, "failed"),
        ("GEMINI.md", "INV-4", "ok"),
        ("note.txt", "INV-5", "ok"),
        ("scan.png", None, "review"),
    ]
    assert batch.get().errors == {"UNREADABLE": 2}
    assert len(fleet.launches()) == 5
    for launch in fleet.launches():
        assert not any(name in launch["prompt"] for name in ("GEMINI", "same.pdf", "note.txt", "scan.png"))
        assert not any("skip-permissions" in word or "accept-edits" in word for word in launch["argv"])
    # Text that fits is in the prompt, and so costs one model call.
    tokens = {Path(it.row["_file"]).name: it.job.usage and it.job.usage.total_tokens for it in batch.results()}
    assert tokens["note.txt"] < 2_000 < tokens["same.pdf"]


def test_a_pydantic_model_gives_instances_and_its_own_validators_count(fleet, pool):
    class Invoice(BaseModel):
        date: datetime.date
        total: float

        @field_validator("total")
        @classmethod
        def small(cls, total):
            assert total < 2, "too much"
            return total

    paths = [put(fleet.folder / f"{number}.pdf", invoice(number, "Date: 05.03.2018")) for number in (1, 2)]
    batch = pool.extract(paths, Invoice, prompt="Dates are German.")
    batch.wait(120)
    good, doubtful = batch.results()
    assert good.value == Invoice(date=datetime.date(2018, 3, 5), total=1.5)
    assert (doubtful.status, doubtful.value) == ("review", None)
    assert "too much" in doubtful.error
    assert all(launch["prompt"].startswith("Dates are German.") for launch in fleet.launches())


def test_doubtful_rows_are_marked_and_the_model_never_hears_why(fleet, pool):
    invented = {"do": "answer", "data": {"number": "INV-2", "total": 9.99}}
    scanned = {"do": "answer", "data": {"number": "X", "total": 1}}
    fleet.scenario(rules=[rule("INV-2", invented), rule("document.png", scanned)])
    folder = invoices(fleet.folder / "in", [1, 2, 300])
    put(folder / "400.pdf", pdf([["Dear reader"]]))
    put(folder / "500.png", PNG)
    trust = ("--check", "total < 123.45", "--verify", "number,total")
    done = fleet.cli("extract", "in", "--fields", FIELDS, *trust, "-o", "out.csv")
    assert "1 ok, 4 review" in done.stderr
    assert [row["_error"] for row in read_csv(fleet.folder / "out.csv")] == [
        "",
        "total 9.99 is not in the document",
        "check 'total < 123.45' failed (total=300.5)",
        "No field was found in the document",
        "There is no text to verify number against; There is no text to verify total against",
    ]
    assert len(fleet.launches()) == 5
    assert "123.45" not in json.dumps([(it["prompt"], it["argv"]) for it in fleet.launches()])


def test_no_invalid_unread_or_refused_answer_becomes_a_row(fleet, pool):
    missing = {"do": "bad_schema", "data": {"number": "INV-1"}}
    with_document = {"do": "no_schema", "text": '```json\n{"number": "INV-1", "tot'}
    fleet.scenario(
        rules=[
            rule("INV-1", missing, "bad_schema", with_document),
            rule("INV-2", "unread"),
            rule("INV-3", "unread", repeat=True),
            rule("INV-4", "content_filter"),
        ]
    )
    batch = pool.extract(invoices(fleet.folder / "in", range(1, 5)), fields=FIELDS, max_attempts=4)
    rows = finished(batch)
    assert [row["total"] for row in rows.values()] == [1.5, 2.5, None, None]
    assert [[attempt.outcome for attempt in it.job.attempts] for it in batch.results()] == [
        ["SCHEMA", "SCHEMA", "SCHEMA", "SUCCESS"],
        ["UNREAD", "SUCCESS"],
        ["UNREAD"] * 4,
        ["CONTENT_BLOCKED"],
    ]


def test_lists_explode_and_one_that_stops_short_is_marked(fleet, pool):
    lines = [f"Item: Hinge type {'ABCD'[n % 4]}{n}x | {n} | 3.50" for n in range(1, 201)]
    put(fleet.folder / "in/long.pdf", pdf([["Number: LONG", *lines[:2]], lines[2:100], lines[100:]]))
    put(fleet.folder / "in/none.pdf", pdf([["Number: NONE"]]))
    put(fleet.folder / "in/whole.pdf", pdf([["Number: WHOLE", *lines[:30]]]))
    three = [{"description": f"Hinge type {'ABCD'[n % 4]}{n}x", "qty": n, "price": 3.5} for n in (1, 2, 3)]
    fleet.scenario(rules=[rule("LONG", {"do": "answer", "data": {"number": "LONG", "items": three}})])
    batch = pool.extract(
        fleet.folder / "in", fields='number: "Number, or id", items[description, qty int, price float]'
    )
    rows = finished(batch)
    assert [row["_status"] for row in rows.values()] == ["review", "ok", "ok"]
    assert "items may be incomplete: 197 more lines" in rows["long.pdf"]["_error"]
    exploded = [(row["number"], row["qty"]) for row in batch.rows(explode="items")]
    assert exploded == [*(("LONG", n) for n in (1, 2, 3)), ("NONE", None), *(("WHOLE", n) for n in range(1, 31))]


def test_a_long_pdf_becomes_one_text_and_only_its_missing_parts_are_redone(fleet, pool):
    put(fleet.folder / "in/book.pdf", pdf([[f"Leaf {number}"] for number in range(1, 6)]))
    put(fleet.folder / "in/old/book.txt", "A short book")
    fleet.scenario(rules=[rule("Leaf 3", "empty", repeat=True)])
    command = ("extract", "in", "--prompt", "To Markdown", "--pages", 2, "--max-attempts", 1, "-o", "md")
    fleet.cli(*command, status=1)
    assert not (fleet.folder / "md/book.md").exists()
    assert [row["_pages"] for row in read_csv(fleet.folder / "md/_unfinished.csv")] == ["3-4"]
    assert any("pages 3 to 4 of 5" in launch["prompt"] for launch in fleet.launches())

    fleet.scenario()
    fleet.cli(*command)
    assert len(fleet.launches()) == 5
    assert {it.name for it in (fleet.folder / "md").iterdir()} == {"book.md", "old"}
    assert "A short book" in (fleet.folder / "md/old/book.md").read_text()
    text = (fleet.folder / "md/book.md").read_text()
    places = [
        text.index(it) for it in ("pages 1-2 -->", "Leaf 2", "pages 3-4 -->", "Leaf 3", "pages 5-5 -->", "Leaf 5")
    ]
    assert places == sorted(places)


def test_read_text_saves_a_call_and_sends_the_file_where_a_page_has_no_text(fleet, pool):
    folder = invoices(fleet.folder / "in", [1])
    put(folder / "2.pdf", pdf([["Number: INV-2", "Total: 2.50"], []]))
    batch = pool.extract(folder, fields=FIELDS, read="text", verify="total")
    batch.wait(120)
    batch.export(fleet.folder / "out.csv")
    assert brief(fleet.folder / "out.csv") == right_rows([1, 2])
    as_text, as_file = (result.job for result in batch.results())
    assert (len(as_text.attempts[0].tool_calls), len(as_file.attempts[0].tool_calls)) == (0, 1)
    assert as_text.usage.total_tokens * 1.9 < as_file.usage.total_tokens

    # Only the answer that came from the file serves a run that asks for files.
    finished(pool.extract(folder, fields=FIELDS))
    assert len(fleet.launches()) == 3

    parts = pool.extract(put(folder / "3.pdf", pdf([["Total: 1"], ["Total: 2"]])), fields=FIELDS, read="text", pages=1)
    parts.wait(120)
    assert [(row["_pages"], row["total"]) for row in parts.rows()] == [("1-1", 1), ("2-2", 2)]
    assert sum("[page 2]\nTotal: 2" in launch["prompt"] for launch in fleet.launches()) == 1


def test_compare_shows_where_the_two_ways_differ_and_what_each_costs(fleet, pool):
    folder = invoices(fleet.folder / "in", range(1, 7))
    put(folder / "5.pdf", pdf([["Number: INV-5"], []]))
    misread = {"do": "answer", "data": {"number": "INV-3", "total": 350}}
    fleet.scenario(rules=[rule(r"\[page 1\]\nNumber: INV-3", misread)])
    shown = fleet.cli("extract", "in", "--fields", FIELDS, "--sample", 3, "--compare").stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert {"number 2 of 2", "total 1 of 2", "in/3.pdf total 3.5 350"} <= set(lines)
    assert len(fleet.launches()) == 5

    comparison = pool.extract(folder, fields=FIELDS, sample=3, compare=True).comparison(120)
    assert (comparison.documents, comparison.agreement) == (2, {"number": 2, "total": 1})
    assert comparison.text.tokens_per_document < 1_800 < 3_600 < comparison.file.tokens_per_document
    assert comparison.text.seconds_per_document > 0
    assert len(fleet.launches()) == 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fields": None}, "Say what to extract"),
        ({"schema": {"type": "object"}}, "not both"),
        ({"fields": None, "schema": {"type": "object"}}, "no properties"),
        ({"access": "yolo"}, "takes no access"),
        ({"dir": "."}, "takes no dir"),
        ({"allow": ["command(ls)"]}, "takes no allow"),
        ({"check": "totl > 0"}, "Did you mean 'total'"),
        ({"verify": "numbr"}, "Did you mean 'number'"),
        ({"pages": 0}, "pages: Input should be greater than or equal to 1"),
        ({"sample": 0}, "sample: Input should be greater than or equal to 1"),
        ({"max_tokens": 0}, "1 or more, or none"),
        ({"read": "ocr"}, "'file' or 'text'"),
        ({"compare": True}, "needs a `sample`"),
        ({"compare": True, "sample": 1}, "nothing to compare"),
    ],
)
def test_a_wrong_request_is_refused_before_any_pool_starts(bare, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        bare.pool().extract(put(bare.folder / "a.txt", "Total: 1"), **{"fields": FIELDS} | options)
    assert not list(bare.home.glob("**/pool"))


def test_an_output_that_cannot_be_written_is_refused_before_anything_is_paid_for(bare):
    put(bare.folder / "a.csv", "Total: 1")
    for output, cause in (("a.csv", "also an input"), ("gone/out.csv", "does not exist")):
        assert cause in bare.cli("extract", "a.csv", "--fields", FIELDS, "-o", output, status=2).stderr
    assert not list(bare.home.glob("**/pool"))
