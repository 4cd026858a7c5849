import pytest
from pydantic import BaseModel

from agypool import InvalidInput
from support.documents import FIELDS, forced, pdf, put, read_csv, rule
from support.leftovers import leftover_keys, stored_files

ITEMS = "items[name, price float]"
STATEMENT = [
    ["Number: S-1", "Total: 60.00", "Item: Anvil | 10.00"],
    ["Item: Bolt | 20.00"],
    ["Item: Chain | 30.00"],
]
THREE = [
    ["Number: A-1", "Item: Anvil | 10.00", "Total: 10.00"],
    ["Number: B-2", "Item: Bolt | 20.00"],
    ["Item: Chain | 30.00", "Total: 50.00"],
    ["Number: C-3", "Item: Drill | 40.00", "Total: 40.00"],
]


class Item(BaseModel):
    name: str
    price: float


class Statement(BaseModel):
    number: str
    total: float
    items: list[Item]


def test_merged_parts_are_one_row_and_checks_see_the_whole(fleet, pool):
    path = put(fleet.folder / "s.pdf", pdf(STATEMENT))
    fleet.scenario(rules=[rule("Bolt", "crash")])
    options = {"pages": 1, "merge": True, "check": "sum(it.price for it in items) == total", "max_attempts": 1}
    batch = pool.extract(path, Statement, **options)
    assert (batch.wait(60).rows["failed"], next(batch.results()).error[:5]) == (1, "CRASH")
    assert pool.extract(path, Statement, **options).wait(60).rows == {"ok": 1, "review": 0, "failed": 0, "pending": 0}
    (result,) = batch.results()
    assert (result.row, [item.name for item in result.value.items]) == (
        {"_file": str(path)},
        ["Anvil", "Bolt", "Chain"],
    )
    assert [row["price_page"] for row in batch.rows("items", cite=True)] == [1, 2, 3]
    assert len(fleet.launches()) == 4


def test_parts_that_disagree_are_doubted_and_unmerged_answers_are_reused(fleet, pool):
    path = put(fleet.folder / "s.pdf", pdf([["Number: S-1", "Total: 10.00"], ["Total: 60.00"]]))
    pool.extract(path, fields=FIELDS, pages=1).wait(60)
    batch = pool.extract(path, fields=FIELDS, pages=1, merge=True)
    assert batch.wait(60).reused == 2
    assert "total is 10.0, and pages 2-2 give 60.0" in next(batch.results()).error


def test_a_merged_text_is_one_text(fleet, pool):
    put(fleet.folder / "s.pdf", pdf(STATEMENT))
    fleet.cli("extract", "s.pdf", "--prompt", "Convert", "--pages", 2, "--merge", "-o", "out.csv")
    (row,) = read_csv(fleet.folder / "out.csv")
    assert row["response"].index("Anvil") < row["response"].index("<!-- pages 3-3 -->") < row["response"].index("Chain")


@pytest.mark.parametrize("pages", [None, 1, 2, 3])
def test_each_record_is_a_row_however_the_pages_fall(fleet, pool, pages):
    paths = [put(fleet.folder / "three.pdf", pdf(THREE)), put(fleet.folder / "one.pdf", pdf(STATEMENT))]
    batch = pool.extract(paths, fields=f"{FIELDS}, {ITEMS}", each="invoice", pages=pages)
    assert batch.wait(60).rows["ok"] == 4
    assert [(row["number"], row["total"], len(row["items"]), row["_pages"]) for row in batch.rows()] == [
        ("A-1", 10, 1, "1-1"),
        ("B-2", 50, 2, "2-3"),
        ("C-3", 40, 1, "4-4"),
        ("S-1", 60, 3, "1-3"),
    ]


def test_records_are_counted_paged_decided_and_read_again_one_by_one(fleet, pool):
    path = put(fleet.folder / "three.pdf", pdf(THREE))
    right = [
        {"number": number, "total": total, "_first_page": first, "_last_page": last}
        for number, total, first, last in (("A-1", 10, 1, 1), ("B-2", 50, 2, 3), ("C-3", 40, 4, 4))
    ]
    # The second total is printed, but in another invoice.
    fleet.scenario(rules=[forced("A-1", [right[0], right[1] | {"total": 40}, right[2] | {"total": 4.7}], right)])
    batch = pool.extract(path, fields=FIELDS, each="invoice")
    assert batch.wait(60).rows == {"ok": 1, "review": 2, "failed": 0, "pending": 0}
    second, third = batch.results(status="review")
    assert [result.value["number"] for result in batch.results(second.number, 1)] == ["C-3"]
    batch.decide([{"row": third.number, "values": {"total": 41}}])
    assert (batch.retry(review=True, tier="pro-3.1-hi"), batch.wait(60).rows["ok"]) == (1, 3)
    assert [(row["total"], row["_reviewed"]) for row in batch.rows(details=True)] == [
        (10, None),
        (50, None),
        (41, "corrected"),
    ]
    pool.forget(batch.id)
    assert (leftover_keys(fleet.server.client), stored_files(fleet)) == ([], [])


def test_a_document_with_no_record_keeps_a_row_and_wrong_options_are_named(fleet, pool):
    path = put(fleet.folder / "blank.txt", "Nothing here")
    batch = pool.extract(path, fields=FIELDS, each="invoice")
    batch.wait(60)
    assert [(result.status, result.value) for result in batch.results()] == [
        ("review", {"number": None, "total": None})
    ]
    for options, cause in (
        ({"fields": FIELDS, "merge": True}, "Add `pages`"),
        ({"prompt": "Convert", "each": "letter"}, "needs fields"),
        ({"fields": FIELDS, "escalate": "flash-3.8-med"}, "stronger tier"),
        ({"fields": FIELDS, "no_verify": "totl"}, "Did you mean"),
        ({"schema": {"type": "object", "properties": {"a": {}}, "minProperties": 1}, "each": "a"}, "only lists"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            pool.extract(path, **options)


def test_a_decision_stays_with_its_record_or_says_that_it_is_lost(fleet, pool):
    path = put(fleet.folder / "a.txt", "\n".join(f"Number: T-{n}\nTotal: {n}0.00" for n in (1, 2, 3)))
    one, two, three = ({"number": f"T-{n}", "total": 10 * n} for n in (1, 2, 3))
    answers = [one | {"total": 11}, two], [three, two, one | {"total": 12}], [two, three]
    fleet.scenario(rules=[forced("T-1", *answers)])
    batch = pool.extract(path, fields=FIELDS, each="ticket")
    batch.wait(60)
    batch.decide([{"row": 1, "values": {"total": 10}}])
    batch.retry(review=True, rows=[1], tier="pro-3.1-hi")
    batch.wait(60)
    assert [(it.value, it.reviewed) for it in batch.results()] == [(three, None), (two, None), (one, "corrected")]
    later = pool.extract(path, fields=FIELDS, each="ticket", fresh=True)
    later.wait(60)
    assert [it.value for it in later.results()] == [two, three]
    assert "lost_decision" in [finding.kind for finding in next(later.results()).findings]
    other = pool.extract(path, fields=FIELDS, each="payment")
    assert other.wait(60).reviewed == 0


def test_what_was_typed_for_a_failed_document_finds_its_record(fleet, pool):
    path = put(fleet.folder / "three.pdf", pdf(THREE))
    fleet.script("content_filter")
    batch = pool.extract(path, fields=FIELDS, each="invoice")
    batch.wait(60)
    assert batch.decide([{"row": 1, "values": {"number": "C-3", "total": 41}}])[0].status == "ok"
    later = pool.extract(path, fields=FIELDS, each="invoice", fresh=True)
    later.wait(60)
    assert [it.value["total"] for it in later.results()] == [10, 50, 41]


def test_long_texts_of_parts_are_joined_and_a_full_stop_is_no_difference(fleet, pool):
    terms = [f"Terms: {word} " + "and so on " * 4 for word in ("Pay", "Deliver")]
    path = put(fleet.folder / "s.pdf", pdf([["Vendor: Aa Ltd", terms[0]], ["Vendor: AA LTD.", terms[1]]]))
    batch = pool.extract(path, fields="vendor, terms", pages=1, merge=True)
    assert batch.wait(60).rows["ok"] == 1
    assert [text.split()[0] for text in next(batch.results()).value["terms"].split("\n\n")] == ["Pay", "Deliver"]


def test_records_of_packed_documents_stay_with_their_document(fleet, pool):
    texts = {"a": "Number: A-1\nTotal: 1.50\nNumber: A-2\nTotal: 2.50", "b": "Number: B-1\nTotal: 3.50"}
    paths = [put(fleet.folder / f"{name}.txt", text) for name, text in texts.items()]
    batch = pool.extract(paths, fields=FIELDS, each="invoice", pack=2)
    assert (batch.wait(60).rows["ok"], len(fleet.launches())) == (3, 1)
    assert [(row["_file"][-5], row["number"]) for row in batch.rows()] == [("a", "A-1"), ("a", "A-2"), ("b", "B-1")]
