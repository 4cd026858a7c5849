"""The default checks on real invoices, and through a real run. tests/bench/trust.py prints the same rates."""

from collections import defaultdict

import pytest

from agypool.documents.ocr import has_ocr
from support.documents import FIELDS, forced, invoice, pdf, put
from support.environment import shared
from support.wrong_values import TRUE, TRUE_IN_FULL, WRONG_LINE, assess_all, scanned, truths


def test_true_values_pass_and_wrong_ones_are_doubted():
    folder, findings = shared("documents/more-invoices"), defaultdict(list)
    for name, truth in truths(folder).items():
        for kind, checked in assess_all((folder / name).read_bytes(), truth):
            findings[kind].append([finding.message for finding in checked.findings])
    assert not any(findings.pop(TRUE))
    assert not any(findings.pop(TRUE_IN_FULL))
    del findings[WRONG_LINE]
    # Two of the made-up dates happen to be printed on their invoice, as the ends of a holiday.
    assert {kind: rows.count([]) for kind, rows in findings.items() if [] in rows} == {"An invented value": 2}


def test_a_run_doubts_cut_values_short_lists_and_several_records(fleet, pool):
    items = [f"Item: Part {name} | 10.00" for name in "ABCD"]
    put(fleet.folder / "in/1.pdf", invoice(1, *items, "Sum: 40.00"))
    put(fleet.folder / "in/2.pdf", invoice(22))
    put(fleet.folder / "in/3.pdf", invoice(3, *items, "Sum: 40.00"))
    put(fleet.folder / "in/4.pdf", pdf([[f"Number: INV-{it}", f"Total: {it}.50"] for it in (41, 42)]))
    half = [{"name": f"Part {name}", "amount": 10} for name in "AB"]
    cut, short = {"number": "22", "total": 2.5, "items": []}, {"number": "INV-3", "total": 3.5, "items": half}
    fleet.scenario(rules=[forced("INV-22", cut), forced("INV-3", short)])
    batch = pool.extract(fleet.folder / "in", fields=f"{FIELDS}, items[name, amount float]")
    batch.wait(120)
    assert [row["_error"] or row["_status"] for row in batch.rows()] == [
        "ok",
        'number "22" is only part of "INV-22"; total 2.5 is not in the document',
        "items may be incomplete: 2 more lines look like items",
        "The document seems to hold 2 records, see page 2. Use --each",
    ]


@pytest.mark.skipif(not has_ocr(), reason="needs the ocr extra")
def test_a_run_checks_a_scan(fleet, pool):
    path = put(fleet.folder / "scan.pdf", scanned(invoice(12)))
    fleet.scenario(rules=[forced("", {"number": "INV-12", "total": 21.5})])
    batch = pool.extract(path, fields=FIELDS)
    batch.wait(120)
    [row] = batch.rows(cite=True)
    assert (row["number_quote"], row["_error"]) == ("Number: INV-12", "total 21.5 is not in the document")
