"""Gives the text of a PDF's page, and copies of its pages, with only what a person sees on them."""

import re
from contextlib import closing
from typing import Any, NamedTuple

from pypdfium2 import PdfDocument, raw

from agypool.documents.pdf_annotations import Annotations, keep_only_fields, read_annotations
from agypool.documents.pdf_visibility import Hidden, PageView, address, looks_alike
from agypool.documents.pictures import append_picture
from agypool.model.limited_process import extend_limit

_SECONDS_FOR_A_PAGE = 0.05
_SECONDS_FOR_A_COPY = 1.0
_NO_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
"""pdfium often gives such letters in the wrong order."""
_MOST_GARBLED = 0.05
"""A font without a map to Unicode gives more than this share of characters that are none."""
_MOST_PICTURED = 0.2
"""Pictures on more than this share of a page may be a scan, or a pasted table."""
_MOST_SEGMENTS_FOR_A_CHARACTER, _FEW_SEGMENTS = 10, 300
"""Letters that were turned into outlines take about twenty segments each."""
_DOTS_PER_INCH, _LONGEST_SIDE = 200, 3500


class PageText(NamedTuple):
    text: str
    is_whole: bool
    """The text can stand for the page."""
    pictures: int


class Inspected(NamedTuple):
    """What a page has that its file does not show plainly."""

    annotations: Annotations
    hidden: Hidden

    @property
    def is_plain(self) -> bool:
        return not (self.hidden.objects or self.hidden.characters or self.annotations.hidden)


def page_text(pdf: Any, number: int) -> PageText:
    with closing(pdf[number - 1]) as page:
        view = PageView(page)
        hidden = view.hidden()
        text = _seen_text(page, view, hidden)
        with view.without(hidden.objects):
            annotations = read_annotations(page)
        # pdfium gives a hyphen at the end of a line as a control character, and drops the break.
        text = re.sub("[\x02\ufffe]", "-\n", text.replace("\r\n", "\n"))
        is_garbled = len(_NO_CHARACTER.findall(text)) > _MOST_GARBLED * len(text)
        is_doubtful = is_garbled or hidden.has_undrawn or hidden.characters or _RIGHT_TO_LEFT.search(text)
        is_whole = not is_doubtful and annotations.is_in_words and _is_mostly_text(view, text)
    extend_limit(_SECONDS_FOR_A_PAGE)
    lines = [*annotations.fields, *annotations.notes, "" if is_garbled else text]
    pictures = sum(each.kind == raw.FPDF_PAGEOBJ_IMAGE and not each.is_tiny for each in view.objects)
    return PageText("\n".join(filter(None, lines)), is_whole, pictures)


def _seen_text(page: Any, view: PageView, hidden: Hidden) -> str:
    if not hidden.characters:
        with view.without(hidden.objects), closing(page.get_textpage()) as layer:
            return str(layer.get_text_range())
    # The characters' indexes count those of the hidden objects too.
    objects, characters = {address(view.objects[index].handle) for index in hidden.objects}, set(hidden.characters)
    with closing(page.get_textpage()) as layer:
        return "".join(
            " "
            if at in characters or address(raw.FPDFText_GetTextObject(layer, at)) in objects
            else chr(raw.FPDFText_GetUnicode(layer, at))
            for at in range(layer.count_chars())
        )


def _is_mostly_text(view: PageView, text: str) -> bool:
    boxes = [each.box for each in view.objects if each.kind == raw.FPDF_PAGEOBJ_IMAGE]
    pictured = sum((right - left) * (bottom - top) for left, top, right, bottom in boxes)
    paths = [raw.FPDFPath_CountSegments(each.handle) for each in view.objects if each.kind == raw.FPDF_PAGEOBJ_PATH]
    segments, characters = sum(count for count in paths if count > 5), sum(map(str.isalnum, text))
    is_drawn = segments > max(_FEW_SEGMENTS, _MOST_SEGMENTS_FOR_A_CHARACTER * characters)
    return characters > 0 and not is_drawn and pictured <= _MOST_PICTURED * view.size[0] * view.size[1]


def inspect_page(pdf: Any, number: int) -> Inspected:
    with closing(pdf[number - 1]) as page:
        inspected = Inspected(read_annotations(page), PageView(page).hidden())
    extend_limit(_SECONDS_FOR_A_PAGE)
    return inspected


def draw_fields(pdf: Any, pages: dict[int, Inspected]) -> None:
    """Cut a form down to these pages, and also draw each field into its page, since not every reader draws fields.

    This changes the whole file, because a page that is copied out of it loses the form that holds its values.
    """
    for number, inspected in pages.items():
        with closing(pdf[number - 1]) as page:
            _remove_annotations(page, inspected)
            if inspected.annotations.has_fields:
                with closing(_fields_alone(pdf, number)) as fields, closing(fields.page_as_xobject(0, pdf)) as drawing:
                    page.insert_obj(drawing.as_pageobject())
                page.gen_content()
        extend_limit(_SECONDS_FOR_A_COPY)
    for number in range(len(pdf), 0, -1):
        if number not in pages:
            pdf.del_page(number - 1)


def _fields_alone(pdf: Any, number: int) -> Any:
    """Make a PDF whose one page is a drawing of this page's fields, at the same coordinates."""
    alone = PdfDocument.new()
    alone.import_pages(pdf, [number - 1])
    with closing(alone[0]) as page:
        _, _, right, top = page.get_bbox()
        page.set_rotation(0)
        page.set_mediabox(0, 0, right, top)
        page.set_cropbox(0, 0, right, top)
        keep_only_fields(page)
        for each in list(page.get_objects(max_depth=1)):
            page.remove_obj(each)
            each.close()
        page.gen_content()
        raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    return alone


def copy_pages(source: Any, pages: dict[int, Inspected]) -> Any:
    """Make a PDF of these pages without what is hidden. A page that would then look different becomes a picture."""
    copy = PdfDocument.new()
    copy.import_pages(source, [number - 1 for number in pages])
    for index, (number, inspected) in enumerate(pages.items()):
        is_clean = _remove_hidden(copy, index, inspected)
        with closing(source[number - 1]) as original, closing(copy[index]) as page:
            # A copy loses what the file keeps outside its pages, such as which layers are off.
            if not (is_clean and looks_alike(PageView(original).picture(), PageView(page).picture())):
                scale = min(_DOTS_PER_INCH / 72, _LONGEST_SIDE / max(original.get_size()))
                append_picture(
                    copy, original.render(scale, may_draw_forms=False).to_pil(), (72 * scale, 72 * scale), index
                )
                page.close()
                copy.del_page(index + 1)
        extend_limit(_SECONDS_FOR_A_COPY)
    return copy


def _remove_hidden(copy: Any, index: int, inspected: Inspected) -> bool:
    """Take the hidden things off a copied page, and tell whether they are gone."""
    if inspected.is_plain:
        return True
    with closing(copy[index]) as page:
        _remove_annotations(page, inspected)
        objects = PageView(page).objects
        hidden = [objects[at] for at in inspected.hidden.objects]
        # pdfium can remove neither a part of a text object, nor one inside a form object.
        if inspected.hidden.characters or any(each.form for each in hidden):
            return False
        for each in hidden:
            if raw.FPDFPage_RemoveObject(page, each.handle):
                raw.FPDFPageObj_Destroy(each.handle)
        if hidden:
            page.gen_content()
    return True


def _remove_annotations(page: Any, inspected: Inspected) -> None:
    for index in reversed(inspected.annotations.hidden):
        raw.FPDFPage_RemoveAnnot(page, index)
