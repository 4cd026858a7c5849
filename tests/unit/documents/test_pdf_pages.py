"""The model and the checks get what a person sees on a page."""

from contextlib import closing

import pypdfium2
import pytest

from agypool.documents import pdf
from agypool.documents.identify import inspect
from agypool.documents.parsing import parse
from agypool.documents.pdf_visibility import looks_alike
from agypool.model.limited_process import Limits, call_limited
from support.documents import put
from support.pdfs import SCAN, darkness, field, make_pdf, raw_texts, text

SEEN = text("Total: 250.00")
HIDDEN = {
    "invisible": text("Total: 999", 600, "3 Tr"),
    "invisible under seen text": text("Total: 999", 700, "3 Tr"),
    "white": text("Total: 999", 600, "1 g"),
    "black on black": "60 590 200 30 re f " + text("Total: 999", 600),
    "covered": text("Total: 999", 600) + " q 1 g 60 590 200 30 re f Q",
    "covered and corrected": text("Total: 999") + " q 1 g 60 690 200 30 re f Q",
    "clipped": "q 0 0 10 10 re W n " + text("Total: 999", 600) + " Q",
    "off the page": text("Total: 999", 2000),
    "tiny": text("Total: 999", 600, size=0.4),
    "in a layer that is off": "/OC /Off BDC " + text("Total: 999") + " EMC",
    "inside a form object": "/Form Do",
}


def checked_text(content):
    return [page.text.strip() for page in call_limited(Limits(10), pdf.read_pages, content)]


@pytest.mark.parametrize("page_keys", ["", "/Rotate 90 /CropBox [50 400 500 800]"])
@pytest.mark.parametrize("hidden", HIDDEN)
def test_hidden_text_reaches_neither_the_model_nor_the_checks(tmp_path, hidden, page_keys):
    content = make_pdf(f"{HIDDEN[hidden]} {SEEN}", form=text("Total: 999", 600, "1 g"), page_keys=page_keys)
    path = put(tmp_path / "a.pdf", content)
    assert "999" in raw_texts(content)[0]
    assert parse(pdf.numbered_text, path, 1, 1, 1000) == (None if "invisible" in hidden else "[page 1]\nTotal: 250.00")
    assert checked_text(content) == ["Total: 250.00"]
    sent = parse(pdf.as_shown, path, 1, 1).content
    assert raw_texts(sent) == ["" if hidden == "inside a form object" else "Total: 250.00"]  # That becomes a picture.
    assert darkness(sent) == pytest.approx(darkness(content), rel=0.5)


@pytest.mark.parametrize(
    "content",
    [
        "60 690 200 30 re f " + text("Total: 250.00", style="1 g"),
        text("Total: 250.00", style="0.9 g", size=4),
        "BT /F 6 Tf 72 700 Td " + " ".join(f"({letter}) Tj" for letter in "Total: 250.00") + " ET",
        SEEN + " 60 690 200 30 re S",
        "q 0.5 0 0 0.5 100 0 cm /Form Do Q",
    ],
    ids=["white on black", "small and pale", "letter by letter", "in a frame", "in a form object"],
)
def test_text_that_can_be_seen_is_kept_and_its_file_is_sent_as_it_is(tmp_path, content):
    path = put(tmp_path / "a.pdf", make_pdf(content, form=SEEN))
    assert checked_text(path.read_bytes()) == ["Total: 250.00"]
    assert parse(pdf.as_shown, path, 1, 1) == (None, "")


@pytest.mark.parametrize("last", [1, 2])
@pytest.mark.parametrize("hidden", ["", "/Form Do"])
def test_form_values_and_notes_are_in_the_text_and_on_the_page_that_is_sent(tmp_path, last, hidden):
    annotations = [
        field("(250.00)"),
        field("(999)", 650, "/FT /Tx /F 2", "secret"),
        field("(de)", 550, "/FT /Ch /Ff 131072 /Opt [[(fr) (France)] [(de) (Germany)]]", "country"),
        "/Subtype /Text /Contents (Pay half) /Rect [10 10 30 30]",
    ]
    labels, white = text("Total:") + text("Land:", 550), text("999", 300, "1 g")
    path = put(tmp_path / "a.pdf", make_pdf(labels + hidden, text("Two"), form=white, annotations=annotations))
    shown = "Total: 250.00\nLand: Germany\nNote: Pay half\nTotal:\nLand:"
    assert parse(pdf.numbered_text, path, 1, 1, 1000) == f"[page 1]\n{shown}"
    sent = parse(pdf.as_shown, path, 1, last)
    assert sent.notes == "[page 1]\nNote: Pay half"
    assert len(pages := raw_texts(sent.content)) == last
    assert ("250.00" in pages[0], "999" in pages[0]) == (not hidden, False)
    with closing(pypdfium2.PdfDocument(sent.content)) as copy:  # as a reader that draws no fields shows it
        picture = copy[0].render(draw_annots=False, may_draw_forms=False).to_pil().convert("L")
    assert picture.crop((130, 128, 300, 146)).getextrema()[0] < 128


@pytest.mark.parametrize(
    "content",
    [text("Total: 999.99 EUR") + "q 1 g 105 690 39 30 re f Q", "q 0 0 105 842 re W n " + text("Total: 999.99") + "Q"],
    ids=["covered", "clipped"],
)
def test_a_line_that_is_partly_hidden_goes_as_a_picture(tmp_path, content):
    path = put(tmp_path / "a.pdf", make_pdf(content))
    (seen,) = checked_text(path.read_bytes())
    assert ("Total:" in seen, "99" in seen) == (True, False)
    assert parse(pdf.numbered_text, path, 1, 1, 1000) is None
    assert raw_texts(parse(pdf.as_shown, path, 1, 1).content) == [""]


def test_a_field_is_drawn_in_its_place_on_a_scaled_turned_and_cropped_page(tmp_path):
    content = make_pdf(
        "0.9 0 0 0.9 5 5 cm " + text("Total:"),
        annotations=[field("(250.00)")],
        page_keys="/Rotate 90 /CropBox [50 400 500 800]",
    )
    original = pypdfium2.PdfDocument(content)
    original.init_forms()
    pypdfium2.raw.FPDF_SetFormFieldHighlightAlpha(original.formenv, 0)
    sent = pypdfium2.PdfDocument(parse(pdf.as_shown, put(tmp_path / "a.pdf", content), 1, 1).content)
    assert looks_alike(*(each[0].render().to_pil().convert("L") for each in (original, sent)))


def test_a_layer_that_is_off_stays_off_in_a_part(tmp_path):
    content = make_pdf(f"/OC /Off BDC 0 0 300 300 re f EMC {SEEN}", text("Two"))
    assert darkness(parse(pdf.as_shown, put(tmp_path / "a.pdf", content), 1, 1).content) < 1000


@pytest.mark.parametrize(
    ("content", "annotations"),
    [
        (f"{SCAN} {text('Received, page 1')}", []),
        (f"{SCAN} {text('Total: 260.00', style='3 Tr')}", []),
        (text("7RWDO\\035 \\025\\030\\023"), []),
        (text("Page 1") + " 9 9 m " + "20 20 30 9 9 9 c " * 200 + "f", []),
        (SEEN, [field("(1980)", 500)]),
        (SEEN, [field("/Yes", more="/FT /Btn /AS /Yes")]),
        (SEEN, [field("(0.19)", more="/FT /Tx /AA << /F << /S /JavaScript /JS (AFPercent_Format) >> >>")]),
        (SEEN, ["/Subtype /Stamp /Rect [10 10 300 300]"]),
    ],
    ids=["stamped scan", "OCR layer", "garbled", "outlines", "no label", "ticked box", "formatted field", "stamp"],
)
def test_text_that_is_not_the_page_does_not_stand_for_it(tmp_path, content, annotations):
    path = put(tmp_path / "a.pdf", make_pdf(content, SEEN, annotations=annotations))
    assert parse(pdf.numbered_text, path, 1, 2, 1000) is None
    assert parse(pdf.numbered_text, path, 2, 2, 1000) == "[page 2]\nTotal: 250.00"


def test_a_dynamic_form_is_not_taken_for_its_notice(tmp_path):
    content = make_pdf(text("Please wait"), catalog="/NeedsRendering true /AcroForm << /Fields [] /XFA 6 0 R >>")
    assert "XFA" in inspect(put(tmp_path / "a.pdf", content)).problem
