from string import ascii_lowercase

import pytest

from agypool.model.finding import Answer
from agypool.quality.assess import Rules, check_answers
from support.checking import check, doubts, pages_of, table
from support.pdfs import make_pdf

ITEMS = [("Design", "2", "80.00", "160.00"), ("Balloons", "400", "0.79", "316.00"), ("Hot air", "8", "2.50", "20.00")]
TOTALS = [("Subtotal", "", "", "496.00"), ("Shipping", "", "", "4.00"), ("VAT", "19%", "500.00", "95.00")]
WRAPPED = [line for row in ITEMS for line in (row, ("in two lines",), ("Serial 4711",))]
LAYOUTS = {
    "columns": make_pdf(table(*WRAPPED, *TOTALS)),
    "no totals": make_pdf(table(*WRAPPED)),
    "two pages": make_pdf(table(*ITEMS[:2], ("Carried forward", "", "", "476.00")), table(*ITEMS[2:], *TOTALS)),
    "amounts alone": make_pdf(table(*((row[0], "", "", row[3]) for row in (*ITEMS, ("Yhteensa", 0, 0, "496.00"))))),
    "markdown": "\n".join(f"| {' | '.join(row)} |" for row in (*ITEMS, *TOTALS)),
    "text": "\n".join(" ".join(row) for row in (*ITEMS, *TOTALS)),
}


def listed(rows):
    return {"items": [{"name": row[0], "amount": float(row[3])} for row in rows]}


@pytest.mark.parametrize("document", LAYOUTS.values(), ids=LAYOUTS)
def test_a_short_list_is_doubted_and_a_whole_one_is_not(document):
    assert doubts(listed(ITEMS), document) == []
    for rows in (ITEMS[:1], ITEMS[:2], ITEMS[1:], ITEMS[::2]):
        [finding] = check(listed(rows), document).findings
        assert (finding.kind, finding.fields) == ("incomplete", ["items"])


def test_the_details_of_items_that_add_up_are_no_items():
    rows = [
        line
        for name, qty, price, amount in ITEMS
        for line in ((name,), (f"{qty} @", "", "", price), ("", "", "", amount))
    ]
    assert doubts(listed(ITEMS), make_pdf(table(*rows, *TOTALS))) == []


def test_an_items_cut_amount_is_doubted_though_those_digits_are_elsewhere():
    document = make_pdf(table(("Pay in 16 days",), *[("-",)] * 4, *ITEMS))
    [message] = doubts({"items": [{"name": "Balloons", "amount": 16}]}, document)
    assert message == 'items[0].amount 16 is only part of "316.00"'


def invoice(number, total="10.00", heading="Invoice No:"):
    return f"Acme Ltd\n{heading} {number}\nDate: 2026-01-12\nTotal: {total}"


@pytest.mark.parametrize(
    ("pages", "answer"),
    [
        ([invoice("A-100"), invoice("A-101")], {"number": "A-100", "total": 10}),
        ([invoice("A-100"), invoice("A-101", "20.00")], {"total": 10}),
        ([invoice("A-100"), "Rechnung Nr. 4711\nSumme 5,00"], {"number": "A-100"}),
        (
            ["Patient: Ann Lee\nBorn: 1990-01-02\n\nPatient: Bo Ek\nBorn: 1980-03-04"],
            {"patient": "Ann Lee", "born": "1990-01-02"},
        ),
    ],
)
def test_several_records_are_doubted_where_one_was_asked_for(pages, answer):
    [finding] = check(answer, pages).findings
    assert (finding.kind, finding.fields) == ("records", [])
    assert "2 records" in finding.message
    assert "--each" in finding.message


@pytest.mark.parametrize(
    "pages",
    [
        [invoice("A-100", "4.00"), invoice("A-100")],
        [invoice("A-100"), "Earlier invoices\nInvoice A-098 5.00\nInvoice A-099 6.00"],
        [invoice("A-100", heading="Number:") + "\nBuyer\nNumber: 7781"],
    ],
)
def test_a_repeated_heading_or_label_is_no_second_record(pages):
    assert doubts({"number": "A-100", "date": "2026-01-12", "total": 10}, pages) == []


def each(document, *records):
    answers = [Answer(value, {}, pages) for value, pages in records]
    checked = check_answers(Rules(tuple(records[0][0]), has_records=True), answers, pages_of(document))
    return [[finding.message for finding in it.findings] for it in checked]


def test_each_record_is_held_to_its_own_pages_and_none_may_be_missing():
    pages = ["Account 5550\n" + invoice("A-100"), invoice("A-101", "20.00"), invoice("A-102", "30.00")]
    first, second, third = (
        ({"account": "5550", "number": f"A-10{at}", "total": 10 * at + 10}, (at + 1,) * 2) for at in range(3)
    )
    assert each(pages, first, second, third) == [[], [], []]
    assert each(pages, first, third) == [["A record near this one seems to be missing, see page 2"], []]
    assert each(pages, first, second, (third[0] | {"total": 20}, (3, 3)))[2] == [
        "total 20 is on page 2, outside its record's pages"
    ]


def test_records_that_are_a_tables_rows_may_not_stop_short():
    records = [(item, None) for item in listed(ITEMS)["items"]]
    assert each(LAYOUTS["columns"], *records) == [[], [], []]
    assert each(LAYOUTS["columns"], *records[:2]) == [[], ["A record near this one seems to be missing"]]


PROSE = ["Annual report\n" + " ".join(page + word for word in ascii_lowercase) for page in "abcde"]


def test_a_conversion_is_doubted_for_the_pages_that_it_skips():
    assert doubts("\n\n# ".join(PROSE), PROSE) == []
    assert doubts("\n".join([PROSE[0], PROSE[3]]), PROSE) == ["The text lacks pages 2-3, 5"]
    assert doubts("Annual report: a summary in other words, which quotes ab ac alone.", PROSE) == []


def test_each_item_of_a_long_list_is_found_on_its_own_page():
    rows = [(f"Spare part {at:06}", "2", "4.50", f"{at}.25") for at in range(500)]
    document = pages_of(make_pdf(*(table(*rows[at : at + 25]) for at in range(0, len(rows), 25))))
    items = [{"name": name, "qty": 2, "price": 4.5, "amount": float(amount)} for name, *_, amount in rows]
    findings, evidence, _ = check({"items": items}, document)
    assert (findings, [evidence[f"items[{at}].qty"]["page"] for at in (0, 260, 499)]) == ([], [1, 11, 20])


def test_an_item_in_other_words_is_not_missing():
    assert doubts({"items": [{"name": it} for it in ("Design", "Balloons", "Warm air")]}, LAYOUTS["text"]) == []
    assert doubts({"items": [{"name": it} for it in ("Design", "Balloons")]}, LAYOUTS["text"]) != []


def test_a_records_list_ends_where_the_next_record_starts():
    lines = [" ".join(row) for row in ITEMS]
    document = "\n".join(["Order: A-100", *lines[:2], "Order: A-101", lines[2]])
    first, second = ({"order": "A-100"} | listed(ITEMS[:2]), None), ({"order": "A-101"} | listed(ITEMS[2:]), None)
    assert each(document, first, second) == [[], []]
    short = each(document, (first[0] | listed(ITEMS[:1]), None), second)
    assert short == [["items may be incomplete: 1 more line looks like an item"], []]
