import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.checking import check, doubts, page_texts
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
    (108.43, "108.43|108.43 crates", "$108.43 cr"),
    (1250.5, "١٢٥٠٫٥٠|۱٬۲۵۰٫۵|१२५०.५०|１２５０．５円|a,7,1250.50,b", "١٢٥٠"),
    (234.56, "1  234,56|Nr. 1\n234,56|1 234,56 and 1.000,00", "Total 1 234,56|1 234.56|1'234.56"),
    (0.19, "19%|19 %|0.19", "19"),
    (1200000, "$1.2 million|1,2 Mio.|1.2M", "1.2 miles"),
    (42, "forty-two|x42|Net-42", "forty|A42|2024-42-01"),
    (471102, "Nr. 471102", "TX-471102|RE-2020/471102"),
    ("EUR", "12,00 €|12 Euro|EUR", "$12|Europe"),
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
    return not doubts({"v": value}, text, verify=("v",))


@pytest.mark.parametrize(("value", "hits", "misses"), CASES, ids=[str(case[0]) for case in CASES])
def test_spellings_are_found_and_near_misses_are_not(value, hits, misses):
    assert [text for text in hits.split("|") if not holds(value, text)] == []
    assert [text for text in misses.split("|") if holds(value, text)] == []


def test_lists_are_verified_leaf_by_leaf_and_nulls_and_booleans_skipped():
    data = {"items": [{"name": "Tea", "qty": 2}, {"name": None, "qty": 3}], "paid": True, "tip": None, "other": 9}
    assert doubts(data, "2 tea 9", verify=("items", "paid", "tip")) == ["items[1].qty 3 is not in the document"]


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
        assert doubts(row, text, verify=tuple(row)) == []
        assert holds(total, text)
        for wrong in (-total, round(total + 0.01, 2), row["number"][:-1], "2017" + row["date"][4:]):
            assert not holds(wrong, text), wrong


@pytest.mark.parametrize(
    ("field", "value", "text"),
    [
        ("summary", "Two boxes of 12 nails were sold in 2024 for 99.50", "Total 5.00"),
        ("currency", "USD", "Total 5.00"),
        ("category", "HW-2024", "Total 5.00"),
        ("title", "An invoice", "Total 5.00"),
        ("time", "14:32", "2:32 PM"),
        ("terms", "30 days", "Net 30"),
        ("discount", 5.6, "Discount -5,60"),
        ("year", 2018, "05.03.2018"),
        ("phone", "+49891234567", "Tel. (089) 123 45 67"),
        ("tax_id", "123456789", "SSN 123-45-6789"),
        ("iban", "DE89370400440532013000", "IBAN DE89 3704 0044 0532 0130 00 BIC X"),
        ("number", "INV-7", "Acme,INV-7,2024-01-05"),
        ("number", "1042", "Invoice 1042 12 March 2024"),
        ("total", "1234.50", "Total 1.234,50 €"),
        ("total", "€1,234.50", "Total 1,234.50 €"),
        ("total", 500, "Total 500\nBefore: 1,500.00"),
        ("date", "5 March 2018", "05.03.2018"),
        ("date", "2018-03-05T10:00:00Z", "05.03.2018 10:00"),
        ("date", "2024-01-05", "Statement 2024\nJan 5 Coffee 3.50"),
        ("date", "2024-01-05", "Auszug 31.01.24\n05.01. Kaffee 3,50"),
        ("date", "2024-03-05", "5 marca 2024"),
        ("vendor", "Acme", "Acme Ltd"),
        ("vendor", "Acme Ltd", "Supplier Acme Ltd Invoice 5"),
        ("vendor", "Acme Tools", "between Acme Tools and the buyer"),
        ("customer_name", "John Smith", "Dear Mr SMITH, John"),
        ("vendor_country", "Germany", "Deutschland"),
    ],
)
def test_by_default_a_true_value_raises_no_alarm(field, value, text):
    assert doubts({field: value}, text) == []


@pytest.mark.parametrize(
    ("field", "value", "text", "reason"),
    [
        ("total", 259.87, "Total 529,87", "is not in the document"),
        ("total", 234.56, "Total 1 234,56", 'is only part of "1 234,56"'),
        ("total", 2.0, "Total 22.00\nPage 2", 'is only part of "22.00"'),
        ("total", 0.0, "Total 2,000.00\nTax 0.00", 'is only part of "2,000.00"'),
        ("total", 8.79, "Total -8,79", "has the other sign"),
        ("number", "20201121", "RE-20201121/508 of 2020-11-21", 'is only part of "RE-20201121/508"'),
        ("number", "RE-20201121", "RE-20201121/508", "is only part of"),
        ("number", "471102", "TX-471102", "is only part of"),
        ("number", "2017", "Invoice FA-2017-0009\n(c) 2017", "is only part of"),
        ("iban", "DE89 3704", "DE89 3704 0044", "is only part of"),
        ("email", "a@acme.org", "b@acme.org", "is not in the document"),
        ("date", "2018-05-03", "05.03.2018", "swaps the day and month of 05.03.2018"),
        ("date", "2017-05-11", "05/11/2017, due 13/12/2017", "swaps"),
        ("date", "2017-11-05", "05/11/2017, due 12/13/2017", "swaps"),
        ("date", "2017-05-11", "05/11/2017 12,50 €", "swaps"),
        ("date", "2017-11-05", "Austin, TX 78701 05/11/2017", "swaps"),
        ("date", "2023-01-05", "Statement 2024\nJan 5", "is not in the document"),
        ("vendor", "Apex Ltd", "Acme Ltd", "is not in the document"),
        ("vendor", "Spiel GmbH", "Bei Spiel GmbH", 'is only part of "Bei Spiel GmbH"'),
        ("vendor", "Au bon", "Au bon moulin SARL", "is only part of"),
    ],
)
def test_by_default_a_value_must_be_printed_whole(field, value, text, reason):
    [finding] = check({field: value}, text).findings
    assert finding.fields == [field]
    assert finding.message.startswith(field)
    assert reason in finding.message


def test_a_space_parts_two_numbers_where_the_item_shows_it():
    assert doubts({"items": [{"qty": 2, "price": 150.0}]}, "Bolt 2 150,00") == []
    assert doubts({"items": [{"price": 150.0}]}, "Bolt 2 150,00 300,00") == []
    assert doubts({"items": [{"price": 150.0}]}, "Bolt 2 150,00") != []


def test_a_nested_value_is_doubted_under_its_top_level_field():
    [finding] = check({"seller": {"name": "Acme", "tax_id": "DE21", "staff": [4, 5]}}, "Acme DE12 and 4").findings
    assert finding.fields == ["seller"]
    assert finding.message == 'seller.tax_id "DE21" is not in the document, and 1 more like it'


def test_computed_fields_and_choices_are_not_looked_for():
    assert len(doubts({"tax": 1.9, "stars": 4}, "Total 11.90")) == 2
    assert doubts({"tax": 1.9, "stars": 4}, "Total 11.90", no_verify=("tax",), choices=("stars",)) == []
