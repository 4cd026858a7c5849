import io

import pytest
from PIL import Image

from agypool.documents import pdf
from agypool.documents.ocr import has_ocr
from agypool.model.finding import Answer
from agypool.quality.assess import Rules
from agypool.reports import assessment
from agypool.reports.assessment import Part, assess
from support.checking import check, doubts
from support.pdfs import SCAN, make_pdf, text
from support.wrong_values import scanned

needs_ocr = pytest.mark.skipif(not has_ocr(), reason="needs the ocr extra")
RECEIPT = make_pdf(text("Number: RE-2041/7", 780) + text("Total: 1,524.00", 760), page_keys="/CropBox [50 700 250 820]")
TRUE = {"number": "RE-2041/7", "total": 1524}


def assessed(content, *values, **rules):
    return assess(Rules(tuple(values[0]), **rules), [Answer(value, {}) for value in values], [Part(lambda: content, 1)])


def test_findings_name_the_fields_that_they_doubt():
    answer = {"net": 1, "total": 3, "number": " ", "items": []}
    rules = Rules(tuple(answer), checks=("net == total",), require=("number", "items", "net"))
    [checked] = assess(rules, [Answer(answer, {})], [])
    found = [(finding.kind, finding.fields) for finding in checked.findings]
    assert found == [("require", ["number"]), ("require", ["items"]), ("check", ["net", "total"])]
    assert not checked.is_unchecked


def test_an_empty_answer_is_doubted_unless_it_is_for_a_part():
    assert doubts({"total": None, "items": []}, "Total 5") == ["No field was found in the document"]
    assert doubts({"total": None, "items": []}, "Total 5", is_part=True) == []


def test_parts_are_one_document_with_absolute_page_numbers():
    parts = [Part(lambda: make_pdf(text("Number: RE-2041/7")), 11), Part(lambda: make_pdf("", text("1,524.00")), 12)]
    [(findings, evidence, _)] = assess(Rules(tuple(TRUE)), [Answer(TRUE, {})], parts)
    assert (findings, evidence["number"]["page"], evidence["total"]["page"]) == ([], 11, 13)


def test_a_missing_document_is_the_callers_to_handle(tmp_path):
    with pytest.raises(FileNotFoundError):
        assess(Rules(tuple(TRUE)), [Answer(TRUE, {})], [Part((tmp_path / "absent").read_bytes, 1)])


def test_without_ocr_a_scan_is_unchecked_and_only_verify_doubts_it(monkeypatch):
    monkeypatch.setattr(assessment, "has_ocr", lambda: False)
    assert assessed(make_pdf(SCAN), TRUE) == [([], {}, True)]
    [strict] = assessed(make_pdf(SCAN), TRUE, verify=("total",))
    assert [finding.fields for finding in strict.findings] == [["total"]]


def test_a_value_may_be_on_a_scanned_page_but_not_on_a_blank_one_or_a_letterhead():
    page = text("Number: RE-2041/7")
    findings, evidence, is_unchecked = check(TRUE, make_pdf(page, SCAN))
    assert (findings, list(evidence), is_unchecked) == ([], ["number"], True)
    assert not check({"number": TRUE["number"]}, make_pdf(page, SCAN)).is_unchecked
    letter = SCAN + " " + page + "".join(text("Terms and conditions apply", 600 - 20 * line) for line in range(15))
    for document in (make_pdf(page, ""), make_pdf(letter)):
        assert doubts(TRUE, document) == ["total 1524 is not in the document"]


@needs_ocr
def test_a_scan_is_checked_by_ocr():
    true, wrong = assessed(scanned(RECEIPT), TRUE, {"number": "RE-2041", "total": 1254})
    assert (true.findings, true.is_unchecked, true.evidence["total"]["quote"]) == ([], False, "Total: 1,524.00")
    assert [finding.fields for finding in wrong.findings] == [["number"], ["total"]]


@needs_ocr
@pytest.mark.parametrize(("turn", "orientation"), [(Image.Transpose.ROTATE_90, 6), (Image.Transpose.ROTATE_180, 1)])
def test_a_photos_box_is_where_a_viewer_shows_the_value(turn, orientation):
    [drawing] = pdf.drawings(RECEIPT, [0], 400)
    exif = Image.Exif()
    exif[274] = orientation
    drawing.transpose(turn).save(photo := io.BytesIO(), "JPEG", exif=exif)
    [checked] = assessed(photo.getvalue(), TRUE)
    box = check(TRUE, RECEIPT).evidence["total"]["box"]
    shown = box if orientation == 6 else [1 - side for side in (*box[2:], *box[:2])]
    assert checked.evidence["total"]["box"] == pytest.approx(shown, abs=0.04)


@needs_ocr
@pytest.mark.parametrize("content", [make_pdf(SCAN, page_keys="/CropBox [0 0 500 50]"), b"GIF89a is no picture"])
def test_what_ocr_cannot_read_stays_unchecked(content):
    assert assessed(content, TRUE) == [([], {}, True)]
