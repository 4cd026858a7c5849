import io

import pytest
from PIL import Image

from agypool.documents import pdf
from support.checking import check, doubts, table
from support.pdfs import field, make_pdf, text

TEXT = "Acme Ltd\nNet:   100.00\nTax:   19.00\nTotal: 119.00\nPaid:  119.00\n"
TOTALS = make_pdf(table(("Net", "", "", "100.00"), ("Tax", "", "", "19.00"), ("Total", "", "", "119.00")))
ACROSS = make_pdf(table(("Net", "Tax", "Total"), ("100.00", "19.00", "119.00")))


def test_a_texts_evidence_has_the_offsets_of_the_best_labelled_place():
    evidence = check({"total": 119, "settled": 119}, TEXT, hints=(("settled", "amount paid"),)).evidence
    start = TEXT.index("119.00")
    assert evidence["total"] == {"page": 1, "quote": "Total: 119.00", "start": start, "end": start + 6}
    assert evidence["settled"]["quote"] == "Paid: 119.00"


@pytest.mark.parametrize("document", [TEXT, TOTALS, ACROSS], ids=["text", "beside", "above"])
def test_a_value_from_the_wrong_line_shows_the_wrong_label(document):
    for quotes in ({}, {"total": "NET 100.00"}, {"total": "100.00"}):
        findings, evidence, _ = check({"total": 100}, document, quotes)
        assert (findings, evidence["total"]["quote"].replace(":", "")) == ([], "Net 100.00")


@pytest.mark.parametrize("document", [TEXT, TOTALS, ACROSS], ids=["text", "beside", "above"])
def test_a_quote_must_be_in_the_document_and_hold_its_value(document):
    assert doubts({"total": 119}, document, {"total": "total – 119.00"}) == []
    [invented] = doubts({"total": 100}, document, {"total": "Total 100.00"})
    assert invented == 'total 100 has a quote that is not in the document: "Total 100.00"'
    [other] = doubts({"total": 100}, document, {"total": "Total 119.00"})
    assert other == 'total 100 is not in its own quote, "Total 119.00"'


def test_a_wrong_value_points_at_its_quote():
    findings, evidence, _ = check({"total": 191}, TEXT, {"total": "Total: 119.00"})
    assert (len(findings), evidence["total"]["quote"]) == (1, "Total: 119.00")


def test_only_a_copied_text_is_held_to_its_quote():
    quotes = dict.fromkeys(["title", "summary", "paid"], "Never printed")
    findings = check({"title": "A", "summary": "B", "paid": True}, TEXT, quotes).findings
    assert [finding.fields for finding in findings] == [["title"]]
    assert check({"paid": True}, TEXT, {"paid": "Acme ... Paid"}).evidence["paid"]["quote"] == "Acme"


def test_an_items_values_are_placed_on_its_own_row():
    rows = [("Bolt", "1", "5.00", "5.00"), ("Nut", "1", "5.00", "5.00"), ("Bolt", "1", "5.00", "5.00")]
    items = [{"name": name, "price": 5, "amount": 5} for name, *_ in rows]
    evidence = check({"items": items}, make_pdf("", table(*rows))).evidence
    assert (evidence["items[1].amount"]["page"], evidence["items[1].amount"]["quote"]) == (2, "Nut 1 5.00 5.00")
    boxes = [evidence[f"items[{index}].{name}"]["box"] for index in range(3) for name in ("price", "amount")]
    assert [(box[1], box[0]) for box in boxes] == sorted({(box[1], box[0]) for box in boxes})


@pytest.mark.parametrize("page_keys", ["", "/Rotate 90", "/Rotate 270 /CropBox [50 400 500 800]"])
def test_a_box_covers_the_value_as_the_page_is_drawn(page_keys, tmp_path):
    content = text("Total", 700) + text("119.00", 700, "1 0 0 rg", x=300) + text("Net 100.00", 680)
    (path := tmp_path / "a.pdf").write_bytes(make_pdf(content, page_keys=page_keys))
    evidence = check({"total": 119}, path.read_bytes()).evidence["total"]
    picture = Image.open(io.BytesIO(pdf.picture(path, 1, 1000))).convert("HSV")
    red = picture.getchannel("S").point(lambda saturation: 255 * (saturation > 128)).getbbox()
    assert evidence["quote"] == "Total 119.00"
    assert evidence["box"] == pytest.approx(
        [at / side for at, side in zip(red, picture.size * 2, strict=True)], abs=0.012
    )


def test_a_form_value_has_its_fields_box():
    evidence = check({"total": 119}, make_pdf(text("Total:"), annotations=[field("(119.00)")])).evidence["total"]
    assert evidence["box"] == pytest.approx((130 / 595, 128 / 842, 300 / 595, 146 / 842), abs=0.001)
    assert "Total: 119.00" in evidence["quote"]


def test_a_quote_is_bounded():
    assert len(check({"total": 119}, f"{'word ' * 500}119.00{' word' * 500}").evidence["total"]["quote"]) <= 200


def test_a_kerned_word_is_one_word():
    kerned = "BT /F 12 Tf 72 700 Td [(6. J) ( ) 160 (anuar 2019)] TJ ET"
    assert check({"date": "2019-01-06"}, make_pdf(kerned)).evidence["date"]["quote"] == "6. Januar 2019"


@pytest.mark.parametrize(
    ("name", "amounts", "is_doubted"),
    [
        ("amount", (107, 59.5), False),
        ("net_amount", (107, 59.5), True),
        ("amount", (110, 56.5), True),
        ("amount", (107, 50), True),
    ],
)
def test_amounts_with_their_lines_tax_pass_only_if_they_add_up_to_a_printed_total(name, amounts, is_doubted):
    document = "Anvil  7%  100.00\nBolt  19%  50.00\nNet 150.00\nTotal 166.50"
    items = [{"name": item, name: amount} for item, amount in zip(("Anvil", "Bolt"), amounts, strict=True)]
    assert bool(check({"items": items}, document).findings) == is_doubted
