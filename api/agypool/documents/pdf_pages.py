"""Gives the text of a PDF's page, and copies of its pages, with only what a person sees on them."""

import re
from contextlib import closing
from typing import Any, NamedTuple

from pypdfium2 import PdfDocument, raw

from agypool.documents.pdf_annotations import Annotations, keep_only_fields, read_annotations
from agypool.documents.pdf_visibility import Hidden, PageView, address, looks_alike
from agypool.documents.pdf_words import HYPHENS, Words, levelled, read_words
from agypool.documents.pictures import append_picture
from agypool.model.limited_process import extend_limit
from agypool.model.page_text import RIGHT_TO_LEFT, Page

_SECONDS_FOR_A_PAGE = 0.1
_SECONDS_FOR_A_COPY = 1.0
_NO_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd]")
_MOST_GARBLED = 0.05
"""A font without a map to Unicode gives more than this share of characters that are none."""
_MOST_PICTURED = 0.2
"""Pictures on more than this share of a page may be a scan, or a pasted table."""
_MOST_SEGMENTS_FOR_A_CHARACTER, _FEW_SEGMENTS = 10, 300
"""Letters that were turned into outlines take about twenty segments each."""
_FEW_CHARACTERS, _BACKGROUND = 300, 0.9
_DOTS_PER_INCH, _LONGEST_SIDE = 200, 3500


class PageText(NamedTuple):
    page: Page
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


def page_text(pdf: Any, number: int, with_boxes: bool = False) -> PageText:
    with closing(pdf[number - 1]) as page:
        view = PageView(page)
        hidden = view.hidden()
        words = _seen_text(page, view, hidden, with_boxes)
        with view.without(hidden.objects):
            annotations = read_annotations(page)
        text = re.sub(f"[{HYPHENS}]", "-\n", words.text.replace("\r\n", "\n"))
        is_garbled = len(_NO_CHARACTER.findall(text)) > _MOST_GARBLED * len(text)
        is_doubtful = is_garbled or hidden.has_undrawn or hidden.characters or RIGHT_TO_LEFT.search(text)
        characters, areas = sum(map(str.isalnum, text)), _picture_areas(view)
        is_drawn = _segments(view) > max(_FEW_SEGMENTS, _MOST_SEGMENTS_FOR_A_CHARACTER * characters)
        is_mostly_text = characters > 0 and not is_drawn and sum(areas) <= _MOST_PICTURED
    extend_limit(_SECONDS_FOR_A_PAGE)
    if is_garbled:
        text, words = "", Words("")
    lines = [*annotations.fields, *annotations.notes]
    boxes, to_shown = levelled(lines, words, view.to_shares)
    is_unread = is_garbled or is_drawn or _may_be_scan(areas, characters)
    return PageText(
        Page("\n".join(filter(None, [*(line.text for line in lines), text])), boxes, to_shown, is_unread),
        is_whole=not is_doubtful and annotations.is_in_words and is_mostly_text,
        pictures=sum(each.kind == raw.FPDF_PAGEOBJ_IMAGE and not each.is_tiny for each in view.objects),
    )


def _seen_text(page: Any, view: PageView, hidden: Hidden, with_boxes: bool) -> Words:
    # The indexes of hidden characters count those of the hidden objects too.
    with view.without(() if hidden.characters else hidden.objects), closing(page.get_textpage()) as layer:
        text = _blanked(layer, view, hidden) if hidden.characters else str(layer.get_text_range())
        return read_words(layer, text) if with_boxes else Words(text)


def _blanked(layer: Any, view: PageView, hidden: Hidden) -> str:
    objects, characters = {address(view.objects[index].handle) for index in hidden.objects}, set(hidden.characters)
    return "".join(
        " "
        if at in characters or address(raw.FPDFText_GetTextObject(layer, at)) in objects
        else chr(raw.FPDFText_GetUnicode(layer, at))
        for at in range(layer.count_chars())
    )


def _picture_areas(view: PageView) -> list[float]:
    """Give the share of the page that each picture covers."""
    boxes = [each.box for each in view.objects if each.kind == raw.FPDF_PAGEOBJ_IMAGE]
    return [(right - left) * (bottom - top) / (view.size[0] * view.size[1]) for left, top, right, bottom in boxes]


def _segments(view: PageView) -> int:
    paths = [raw.FPDFPath_CountSegments(each.handle) for each in view.objects if each.kind == raw.FPDF_PAGEOBJ_PATH]
    return sum(count for count in paths if count > 5)


def _may_be_scan(areas: list[float], characters: int) -> bool:
    """Tell whether pictures may hold the page's words. One that fills a page of much text is its letterhead."""
    if characters < _FEW_CHARACTERS:
        return sum(areas) > (_MOST_PICTURED if characters else 0)
    return sum(area for area in areas if area < _BACKGROUND) > _MOST_PICTURED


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
