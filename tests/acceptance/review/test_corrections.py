"""An export that a person has edited gives decisions, and one that a spreadsheet has only saved gives none."""

import datetime
import json

import pytest
from xlsxwriter import Workbook

from agypool import Conflict, InvalidInput
from support.clients import shared_environment
from support.documents import forced, invoices, pdf, put, read_csv
from support.sheets import ANVIL, BOLT, ITEMS, counts, documents, exported, extracted, save, values


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with shared_environment(tmp_path_factory) as environment:
        environment.client = environment.pool()
        yield environment


@pytest.fixture(scope="module")
def untouched(site):
    """A batch for the tests that store nothing."""
    return extracted(site.client, documents(site))


@pytest.fixture
def batch(site):
    return extracted(site.client, documents(site))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet", "json", "jsonl"])
def test_an_unedited_export_changes_nothing(untouched, tmp_path, ending):
    for index, options in enumerate([{}, {"explode": "items"}, {"explode": "items", "cite": True, "details": True}]):
        untouched.export(path := tmp_path / f"{index}.{ending}", **options)
        done = untouched.correct(path)
        assert (counts(done), done.notes) == ((0, 0, 3), [])


def test_a_csv_from_a_german_excel_gives_only_the_edits(untouched, out):
    a, b, c = exported(untouched, out)
    a |= {"vendor": "Müller", "number": "4711", "date": "04.03.26", "paid": "WAHR", "total": "12,35"}
    b |= {"number": "1,23457E+16", "date": "31.12.26", "paid": "FALSCH", "total": "1.234,50"}
    c |= {"number": "02. Jan", "total": "2.000,00"}
    rows = [{"Notes": "seen"} | dict(reversed(row.items())) for row in (c, a, b)]
    rows.append(dict.fromkeys(rows[0]) | {"_file": "Summe", "total": "3.246,85"})
    done = untouched.correct(save(out, rows, ";", "cp1252"))
    assert counts(done) == (0, 0, 3)
    assert all(word in " ".join(done.notes) for word in ("line 5", "'Notes'", "'02. Jan' for '1-2'"))

    rows[0] |= {"date": "01.02.2026", "paid": "ja", "total": "1.500"}
    done = untouched.correct(save(out, rows, ";", "cp1252"), dry_run=True)
    assert {it.field: it.after for it in done.changes} == {"date": "2026-02-01", "paid": True, "total": 1500}
    assert untouched.get().reviewed == 0


def test_a_workbook_counts_as_it_is_stored_and_not_as_it_is_shown(untouched, out):
    a, b, _ = (row["_file"] for row in exported(untouched, out))
    with Workbook(path := out.with_suffix(".xlsx")) as book:
        book.add_worksheet("Pivot").write_row(0, 0, ["Sum", 3])
        sheet, whole = book.add_worksheet(), book.add_format({"num_format": "#,##0"})
        sheet.write_row(0, 0, ["_file", "Number", "total", "date"])
        for line, cells in enumerate([(a, 4711, 12.345), (b, 12345678901234500.0, 1234.4)], 1):
            sheet.write_row(line, 0, cells, whole)
        sheet.write_datetime(1, 3, datetime.date(2026, 3, 4), book.add_format({"num_format": "mmm yy"}))
        sheet.write_datetime(2, 3, datetime.date(2026, 12, 31), book.add_format({"num_format": "d/m/yy"}))
        sheet.set_row(2, options={"hidden": True})
    done = untouched.correct(path, dry_run=True)
    assert (counts(done), [(it.line, it.field, it.after) for it in done.changes]) == ((1, 0, 1), [(3, "total", 1234.4)])


def test_each_wrong_cell_is_named_and_nothing_is_stored(untouched, out):
    a, b, c = exported(untouched, out)
    rows = [a | {"total": "twelve", "vendor": "Right"}, b | {"_status": "fine"}, c | {"date": "03/04/2026"}]
    with pytest.raises(InvalidInput) as refusal:
        untouched.correct(save(out, [*rows, a | {"_file": "other.txt"}]))
    causes = ["line 2, column 'total': 'twelve' is not a number", "line 3, column '_status': 'fine'"]
    causes += ["line 4, column 'date': '03/04/2026' could be", "line 5: batch", "Nothing was stored"]
    assert [cause in line for cause, line in zip(causes, refusal.value.message.splitlines(), strict=True)] == [True] * 5
    with pytest.raises(InvalidInput, match=r"out.csv, line 3 .*\$\.items\[0\]"):
        untouched.correct(save(out, [a | {"vendor": "Right"}, b | {"items": "[5]"}]))
    with pytest.raises(InvalidInput, match="no column '_file'"):
        untouched.correct(save(out, [{"total": "5"}]))
    assert untouched.get().reviewed == 0


def test_edits_correct_and_accept_once_and_may_be_edited_again(batch, out):
    a, b, c = exported(batch, out, details=True)
    rows = [c | {"_status": "OK"}, b | {"total": "123.45", "vendor": ""}, a | {"_reviewed": "accepted"}]
    assert counts(batch.correct(save(out, rows))) == (1, 2, 0)
    assert batch.get().rows == {"ok": 3, "review": 0, "failed": 0, "pending": 0}
    before = [(it.reviewed, it.version) for it in batch.results()]
    assert [reviewed for reviewed, _ in before] == ["accepted", "corrected", "accepted"]
    assert (values(batch, "total")["b"], values(batch, "vendor")["b"]) == (123.45, None)
    assert counts(batch.correct(out)) == (0, 0, 3)
    assert [(it.reviewed, it.version) for it in batch.results()] == before

    rows[1]["total"] = "124.5"
    assert counts(batch.correct(save(out, rows))) == (1, 0, 2)
    batch.decide([{"row": 3, "action": "undo"}])
    assert (counts(batch.correct(out)), batch.get().rows["review"]) == ((0, 0, 3), 1)


def test_a_stale_sheet_undoes_nothing_and_a_clash_is_reported(batch, out, tmp_path):
    a, b, c = exported(batch, out)
    batch.decide([{"row": 2, "values": {"total": 99}}, {"row": 3, "values": {"total": 20}}])
    between = exported(batch, tmp_path / "between.csv")
    batch.decide([{"row": 3, "action": "undo"}])
    assert counts(batch.correct(tmp_path / "between.csv")) == (0, 0, 3)
    done = batch.correct(save(out, [a, b | {"vendor": "Beta"}, c]))
    assert (counts(done), values(batch, "total")) == ((1, 0, 2), {"a": 12.345, "b": 99, "c": 2000})
    assert "line 3, column 'total': '1234.5' has since become '99'" in done.notes[0]

    save(out, [a | {"vendor": "Alpha"}, b | {"total": "98", "vendor": "Beta"}])
    with pytest.raises(Conflict, match=r"line 3, column 'total': total is '98.0' here, and was decided as '99'"):
        batch.correct(out)
    assert values(batch, "vendor")["a"] == "Müller"
    assert (counts(batch.correct(out, overwrite=True)), values(batch, "total")["b"]) == ((2, 0, 0), 98)
    with pytest.raises(Conflict, match=r"decided as 'Beta' in out.csv"):
        batch.correct(save(tmp_path / "theirs.csv", [between[1] | {"vendor": "Gamma"}]))


def test_a_sheet_from_before_a_stronger_tier_keeps_what_that_read(site, out):
    batch = extracted(site.client, documents(site, b={"total": 123.45}, c={"total": 3000.0}))
    a, b, c = exported(batch, out)
    assert batch.retry(review=True, tier="neon-4-hi") == 2
    batch.wait(60)
    assert (counts(batch.correct(out)), values(batch, "total")) == ((0, 0, 3), {"a": 12.345, "b": 123.45, "c": 3000})
    with pytest.raises(Conflict, match=r"'2000.0' has since become '3000.0', which is in doubt"):
        batch.correct(save(out, [a, b, c | {"_status": "ok"}]))


def test_the_value_of_a_second_reading_can_be_typed_in(site, out):
    batch = extracted(site.client, documents(site, a={"total": 21.0}), readings=2)
    first, *_ = exported(batch, out)
    other = ({12.345, 21.0} - {float(first["total"])}).pop()
    assert (counts(batch.correct(save(out, [first | {"total": other}]))), values(batch, "total")["a"]) == (
        (1, 0, 0),
        other,
    )


def test_a_sheet_fits_a_later_batch_of_renamed_documents(site, out):
    folder = documents(site, a={"total": 5000.0})
    a, b, c = exported(extracted(site.client, folder), out)
    for old, new in ("cd", "bc"):
        (folder / f"{old}.txt").rename(folder / f"{new}.txt")
    later = extracted(site.client, folder, tier="neon-4-hi")
    assert counts(later.correct(save(out, [a, b | {"total": "12"}, c | {"vendor": "Apex"}]))) == (2, 0, 1)
    assert (values(later, "total"), values(later, "vendor")["d"]) == ({"a": 5000, "c": 12, "d": 2000}, "Apex")
    assert later.get().rows["review"] == 1


def test_an_exploded_sheet_edits_adds_and_removes_items(batch, out):
    anvil, bolt, b, c = exported(batch, out, explode="items")
    assert counts(batch.correct(save(out, [bolt]))) == (0, 0, 1)
    with pytest.raises(InvalidInput, match="line 2 gives this row another value"):
        batch.correct(save(out, [anvil | {"total": "1"}, bolt | {"total": "2"}]))
    none, chain = dict.fromkeys(ANVIL, ""), {"name": "Chain", "qty": 2, "price": 4.5}
    rows = [c | chain, bolt | {"qty": "21", "total": "14"}, b | none, anvil, anvil | chain]
    assert counts(batch.correct(save(out, rows))) == (3, 0, 0)
    assert values(batch, "items") == {"a": [ANVIL, BOLT | {"qty": 21}, chain], "b": [], "c": [chain]}
    assert (values(batch, "total")["a"], counts(batch.correct(out))) == (14, (0, 0, 3))


def test_an_exploded_sheet_leaves_a_list_that_has_changed(batch, out):
    anvil, bolt, *_ = exported(batch, out, explode="items")
    batch.decide([{"row": 1, "values": {"items": [ANVIL | {"qty": 5}]}}])
    assert counts(batch.correct(out)) == (0, 0, 3)
    with pytest.raises(Conflict, match="the list items has changed"):
        batch.correct(save(out, [anvil, bolt | {"qty": "7"}]))


def test_records_on_one_page_are_told_apart_by_their_values(site, out):
    records = [{"number": number, "total": total} for number, total in (("A", 10.0), ("A", 100.0), ("B", 10.0))]
    site.scenario(rules=[forced("Three records", records)])
    path = put(site.folder / "records.pdf", pdf([["Three records"]]))
    batch = site.client.extract(path, fields="number, total float", each="invoice", no_verify="number,total")
    batch.wait(60)
    first, second, third = (row | {"_pages": "01-Jan"} if row["_pages"] else row for row in exported(batch, out))
    with pytest.raises(InvalidInput, match="line 2: it could be any of several rows"):
        batch.correct(save(out, [first | {"total": "7"}]))
    assert counts(batch.correct(save(out, [third, second | {"total": "7"}, first]))) == (1, 0, 2)
    assert [result.value["total"] for result in batch.results()] == [10, 7, 10]


def test_a_batchs_own_columns_find_its_rows_also_when_mangled(site, out):
    table = put(site.folder / "in.csv", "code,day,text\n007,2026-03-04,Größe\n7,2026-03-05,REFUSED\n08,2026-03-04,x\n")
    site.scenario(rules=[{"match": "REFUSED", "script": ["content_filter"], "repeat": True}])
    ended = site.json("batch", table, "--prompt", "Say {code} {text}", "-o", out, status=1)
    batch, (first, second, third) = site.client.batch(ended["id"]), read_csv(out)
    first |= {"code": "7", "day": "3/4/26", "text": "GrÃ¶ÃŸe", "response": "Mine"}
    rows = [third | {"code": "8", "day": "3/4/26"}, second | {"day": "3/5/26", "response": "Typed"}, first]
    assert counts(batch.correct(save(out, rows))) == (2, 0, 1)
    assert [(it.status, it.value) for it in batch.results()] == [
        ("ok", it) for it in ("Mine", "Typed", third["response"])
    ]


def test_rows_with_no_columns_of_their_own_go_by_their_order(site, out):
    batch = site.client.submit_many([f"Describe {number}." for number in range(4)])
    batch.wait(60)
    rows = exported(batch, out)
    rows[1]["response"], rows[2]["response"] = "One", "Two"
    assert counts(batch.correct(save(out, rows))) == (2, 0, 2)
    assert [result.value for result in batch.results(1, 2)] == ["One", "Two"]


def test_the_command_corrects_the_output_itself_and_keeps_what_was_typed(local):
    invoices(local.folder / "in", [1, 2])
    batch_id = local.json("extract", "in", "--fields", "number, total float", "-o", "out.csv")["id"]
    out = local.folder / "out.csv"
    first, second = (row | {"Remark": "mine"} for row in read_csv(out))
    typed = save(out, [first | {"total": "9,75"}, second]).read_bytes()
    assert local.json("correct", batch_id, out, "--dry-run")["corrected"] == 1
    assert out.read_bytes() == typed
    done = local.cli("correct", batch_id, "out.csv")
    assert ("1 corrected, 0 accepted, 1 unchanged" in done.stdout, "as out.1.csv" in done.stderr) == (True, True)
    assert ([row["total"] for row in read_csv(out)], (local.folder / "out.1.csv").read_bytes()) == (
        ["9.75", "2.5"],
        typed,
    )
    local.pool().batch(batch_id).decide([{"row": 2, "values": {"total": "3"}}])
    assert read_csv(out)[1]["total"] == "3.0"
    shown = local.cli(
        "score", batch_id, "--truth", put(local.folder / "truth.csv", "file,total\n1.pdf,9.75\n2,2.5")
    ).stdout
    assert "1 of 2 ok rows are wrong: 50.0% (95% interval: 9.5% to 90.5%)" in shown


def test_a_score_measures_the_run_and_not_the_corrections(batch, tmp_path):
    batch.decide([{"row": 2, "values": {"total": 123.45}}])
    truth = {
        "a.txt": {"vendor": "MÜLLER", "date": "4.3.2026", "total": 12.35, "items": ITEMS["a"], "tax": 1},
        "b.txt": {"vendor": "=Sum", "date": "2026-12-31", "total": "123,45", "items": []},
        "z.txt": {"vendor": "None"},
    }
    score = batch.score(put(tmp_path / "truth.json", json.dumps(truth, indent=1)))
    assert {name: it.accuracy for name, it in score.fields.items()} == {
        "vendor": 1,
        "date": 1,
        "total": 0,
        "items": 0.5,
    }
    assert (score.ok_rows, score.wrong_ok_rows, score.wrong_review_rows, score.decided_rows) == (1, 1, 1, 1)
    assert [(it.status, it.expected, it.found) for it in score.differences[:2]] == [
        ("ok", 12.35, 12.345),
        ("review", 123.45, 1234.5),
    ]
    assert (score.truth_without_row.first, score.rows_without_truth.first[0][-5:]) == (["z.txt"], "c.txt")
    assert (score.ignored_columns, score.fields_without_truth) == (["tax"], ["number", "paid"])
    with pytest.raises(InvalidInput, match="line 2, column 'Total': 'much' is not a number"):
        batch.score(put(tmp_path / "truth.csv", "File Name;Total\na.txt;much\n"))
    with pytest.raises(InvalidInput, match="none of its rows is in the batch"):
        batch.score(put(tmp_path / "truth.csv", "file,total\nelsewhere/a.txt,1\n"))


def test_without_a_truth_the_spot_checks_give_the_score(batch):
    assert (batch.score().error_rate, batch.score().interval) == (None, (0, 1))
    batch.decide([{"row": 1, "values": {"paid": "no"}, "spot_check": True}, {"row": 2, "spot_check": True}])
    score = batch.score()
    assert (score.ok_rows, score.error_rate, score.fields["paid"].right, score.fields["total"].right) == (1, 1, 0, 1)
