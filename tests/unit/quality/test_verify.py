import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.documents.pdf import page_texts
from agypool.quality.verify import unverified
from support.environment import ROOT

SHARED = ROOT.parent / "shared" / "documents"

# For each value: texts that hold it, and near misses.
CASES = [
    (
        2000,
        "2.000,00|2,000.00|2 000,00|2\u202f000|2'000.00|2’000|2000,-|2.000,–|EUR2000|$2,000.|Total...2000|1000-2000",
        "12000|2000,50|20,00|-2000|RK2000|2 000 000|2000-|1.2000",
    ),
    (
        -8.79,
        "-8,79|−8.79|–8,79|8,79-|(8.79)|($8.79)|-€8.79|EUR-8,79|-EUR 8.79|- 8,79|8.79 CR",
        "8,79|-18,79|-8,791|1-8,79|(8.79%)|---8,79",
    ),
    (8.79, "3 8,79|Total - 8.79|8,7900|8.79€", "-8,79|8,79-|(8.79)|−\xa08.79|8,79 €-"),
    (29.87, "x 29,87.", "529,87|1.029,87|1\xa0029,87|1 029,87|29.87.1"),
    (1234567.5, "12,34,567.50|1 234 567,5", "1 234\n567,5"),
    (0.5, "$.50|0,500", "50"),
    ("-8.79", "-8,79", "8.79"),
    ("8.79", "8,79", "-8.79|18.79"),
    (
        "2018-03-05",
        "2018-03-05T10:00|05.03.2018|5.3.18|03/05/2018|05/03/2018|5 March 2018|March 5th, 2018|5. März 2018|"
        "5 mars 2018|5 de marzo de 2018|5 maart 2018|05-MAR-18|2018年3月5日|20180305|01.03.2018-05.03.2018|1.-5.3.18",
        "15.03.2018|03.05.2018|05.03.2019|5.3.1918|5 May 2018|March 2018|March 15, 2018|05.03.20181|1.5.3.18",
    ),
    ("471102", "Nr. 471102.|#471102|Nr.471102", "4711021|A471102|471102,5"),
    ("Office Müller GmbH", "OFﬁCE  Mu\u0308ller\r\nGmbH|Of-\nfice Müller GmbH", "Backoffice Müller GmbH|Office GmbH"),
    ("DE89370400", "DE89 3704 00", "DE89 3704 001"),
    ("山田商事", "株式会社山田商事御中", "山田工業"),
]


def holds(value, text):
    return not unverified({"v": value}, ["v"], text)


@pytest.mark.parametrize(("value", "hits", "misses"), CASES, ids=[str(case[0]) for case in CASES])
def test_spellings_are_found_and_near_misses_are_not(value, hits, misses):
    assert [text for text in hits.split("|") if not holds(value, text)] == []
    assert [text for text in misses.split("|") if holds(value, text)] == []


def test_lists_are_verified_leaf_by_leaf_and_nulls_and_booleans_skipped():
    data = {"items": [{"name": "Tea", "qty": 2}, {"name": None, "qty": 3}], "paid": True, "tip": None, "other": 9}
    assert unverified(data, ["items", "paid", "tip"], "2 tea") == ["items[1].qty 3 is not in the document's text"]


@settings(derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12).filter(bool), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_any_amount_is_found_to_the_cent_and_the_sign(cents, marks):
    text = f"Total: {cents / 100:,.2f} EUR".translate(str.maketrans(",.", marks))
    assert holds(cents / 100, text)
    assert not holds(-cents / 100, text)
    assert not holds((cents + 1) / 100, text)


@settings(derandomize=True, deadline=None)
@given(st.text(), st.text() | st.floats() | st.integers() | st.dates().map(str))
def test_nothing_raises(text, value):
    holds(value, text)


@pytest.mark.parametrize("truth", [ROOT / "examples" / "invoices.expected.csv", SHARED / "invoices.truth.csv"])
def test_invoices(truth):
    if not truth.exists():
        pytest.skip("the third-party invoices in ../shared are absent")
    for row in csv.DictReader(truth.read_text("utf-8").splitlines()):
        text = "\n".join(page_texts((truth.parent / "invoices" / row.pop("file")).read_bytes()))
        total = float(row["total"])
        assert unverified(row, row, text) == []
        assert holds(total, text)
        for wrong in (-total, round(total + 0.01, 2), row["number"][:-1], "2017" + row["date"][4:]):
            assert not holds(wrong, text), wrong
