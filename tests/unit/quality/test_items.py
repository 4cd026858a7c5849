"""Each item and each record is held to its own line or page."""

import pytest

from agypool.model.finding import Answer
from agypool.quality.assess import Rules, check_answers
from support.checking import doubts, pages_of, table
from support.pdfs import make_pdf

ROWS = [("Rope", "4", "3.00", "12.00"), ("Hook", "1", "9.00", "9.00"), ("Sail", "2", "30.00", "60.00")]
TOTAL = ("Total", "", "", "81.00")
LAYOUTS = {"text": "\n".join(map(" ".join, [*ROWS, TOTAL])), "columns": make_pdf(table(*ROWS, TOTAL))}
RECEIPTS = ["Bakery\n04/20/27\nTOTAL 6.10", "Garage\n04/21/27\nTOTAL 52.00", "Cafe\n04/22/27\nTOTAL 3.75"]
BAKERY, GARAGE, CAFE = ({"vendor": it.split()[0], "total": float(it.split()[-1])} for it in RECEIPTS)


def items(*pairs):
    return {"items": [{"name": name, "amount": amount} for name, amount in pairs]}


def each(document, *records):
    checked = check_answers(Rules((), has_records=True), [Answer(it, {}) for it in records], pages_of(document))
    return [[finding.message for finding in it.findings] for it in checked]


@pytest.mark.parametrize("document", LAYOUTS.values(), ids=LAYOUTS)
def test_an_item_is_held_to_its_line(document):
    true = [("Rope", 12), ("Hook", 9), ("Sail", 60)]
    assert doubts(items(*true), document) == doubts(items(*reversed(true)), document) == []
    assert doubts(items(("Rope", 60), ("Hook", 9), ("Sail", 12)), document) == [
        "items[0].amount 60 is on another item's line, and 1 more like it"
    ]
    assert doubts(items(*true, ("Hook", 9)), document) == ["items[3] is given more often than it is printed"]
    assert doubts(items(*true, ("Advice", 81)), document) == ["items[3].amount 81 is the total, and no item"]


@pytest.mark.parametrize(
    ("document", "pairs"),
    [
        ("Tea 3.00\nTea 3.00", [("Tea", 3), ("Tea", 3)]),
        ("Tea 3.00, Tea 3.00", [("Tea", 3), ("Tea", 3)]),
        ("Tea 3.00\nTea 4.00\nBun 3.00", [("Bun", 3), ("Tea", 4), ("Tea", 3)]),
        ("Tea\n2 cups 3.00\nBun\n1 plain 4.00", [("Tea", 3), ("Bun", 4)]),
        ("Tea 3.00\nTotal Care Plan 40.00", [("Tea", 3), ("Total Care Plan", 40)]),
        ("For advice given in May\nTotal 40.00", [("Consulting", 40)]),
    ],
)
def test_true_items_raise_no_alarm(document, pairs):
    assert doubts(items(*pairs), document) == []


@pytest.mark.parametrize(
    ("line", "is_implied"),
    [
        ("Tea 6.00", True),
        ("2  Tea 2% blend  6.00", True),
        ("Tea 2 3.00 6.00", False),
        ("2 x Tea 6.00", False),
        ("Tea  2  6.00", False),
    ],
)
def test_a_quantity_of_one_is_implied_where_the_line_gives_none(line, is_implied):
    assert (doubts({"items": [{"name": "Tea", "qty": 1, "amount": 6}]}, line) == []) == is_implied


def test_a_record_is_answered_as_often_as_it_is_printed():
    assert each(RECEIPTS, BAKERY, GARAGE, CAFE) == [[], [], []]
    assert each(RECEIPTS[:1] * 2, BAKERY, BAKERY) == [[], []]
    assert each(RECEIPTS[:1], BAKERY, BAKERY) == [[], ["This record is given more often than it is printed"]]


def test_a_page_with_its_own_date_and_total_is_a_record():
    assert each(RECEIPTS, BAKERY, CAFE) == [["A record near this one seems to be missing, see page 2"], []]
    assert doubts(BAKERY, RECEIPTS) == ["The document seems to hold 3 records, see pages 2-3. Use --each"]


@pytest.mark.parametrize(
    "page", ["Details\nTOTAL 2.00", "Details\n04/20/27\nTOTAL 2.00", "Page 2\n04/21/27\nTOTAL 2.00"]
)
def test_a_later_page_with_a_total_is_no_record_by_that_alone(page):
    assert doubts(BAKERY, [RECEIPTS[0], page]) == []


@pytest.mark.parametrize(
    ("headings", "is_doubted"),
    [(("Vendor", "Ship to:"), False), (("Current bill", "Previous bill"), False), (("Vendor", "Vendor"), True)],
)
def test_labels_that_recur_under_another_heading_are_no_second_record(headings, is_doubted):
    document = "{}\nName: Orion Inc\nPhone: 555-0101\n{}\nName: Vega LLC\nPhone: 555-0202".format(*headings)
    assert bool(doubts({"name": "Orion Inc", "phone": "555-0101"}, document)) == is_doubted
