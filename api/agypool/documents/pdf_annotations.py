"""Reads what a PDF's page shows outside its text layer: the values of form fields, and annotations."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from pypdfium2 import raw

from agypool.documents.pdf_visibility import utf16
from agypool.model.page_text import Box

_HIDDEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_SILENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)
_ALL_IN_WORDS = (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_HIGHLIGHT, raw.FPDF_ANNOT_UNDERLINE)
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)
_NO_FORM = -1
"""This is the kind of a field whose file has no form, as after pages were merged."""
_LONGEST_LABEL = 80


class Line(NamedTuple):
    label: str
    value: str
    box: Box
    """This is where the value stands, in the page's own space."""

    @property
    def text(self) -> str:
        return f"{self.label}: {self.value}" if self.label else self.value


class Annotations(NamedTuple):
    fields: list[Line]
    """Holds the label and value of each filled field."""
    notes: list[Line]
    hidden: list[int]
    has_fields: bool
    is_in_words: bool
    """These lines say all that the page shows. A stamp, a ticked box or a field without a label needs the picture."""


def read_annotations(page: Any) -> Annotations:
    notes, hidden, is_in_words = [], [], True
    boxes: dict[int, Any] = {}
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        with _opened(page, index) as annotation:
            kind = raw.FPDFAnnot_GetSubtype(annotation)
            raw.FPDFAnnot_GetRect(annotation, box := raw.FS_RECTF())
            if kind in _SILENT:
                continue
            if raw.FPDFAnnot_GetFlags(annotation) & _HIDDEN or not _is_on_page(page, box):
                hidden.append(index)
            elif kind == raw.FPDF_ANNOT_WIDGET:
                boxes[index] = box
            else:
                is_in_words &= kind in _ALL_IN_WORDS
                if note := _entry(annotation, b"Contents"):
                    notes.append(Line("" if kind == raw.FPDF_ANNOT_FREETEXT else "Note", note, _sides(box)))
    fields, layer, form = [], page.get_textpage() if boxes else None, page.formenv
    for index, box in boxes.items():
        with _opened(page, index) as field:
            kind = raw.FPDFAnnot_GetFormFieldType(form, field) if form else _NO_FORM
            is_in_words &= kind not in (_NO_FORM, raw.FPDF_FORMFIELD_SIGNATURE, *_TICKED)
            if value := _value(form, field, kind):
                label = _text_before(layer, box, boxes.values())
                fields.append(Line(label, value, _sides(box)))
                is_in_words &= bool(label) and not (form and _is_formatted(form, field))
    return Annotations(fields, notes, hidden, bool(boxes), is_in_words)


def keep_only_fields(page: Any) -> None:
    for index in reversed(range(raw.FPDFPage_GetAnnotCount(page))):
        with _opened(page, index) as annotation:
            is_field = raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_WIDGET
        if not is_field:
            raw.FPDFPage_RemoveAnnot(page, index)


def _sides(box: Any) -> Box:
    return box.left, box.bottom, box.right, box.top


def _entry(annotation: Any, key: bytes) -> str:
    return _plain_lines(utf16(raw.FPDFAnnot_GetStringValue, annotation, key))


def _plain_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines())


def _is_formatted(form: Any, field: Any) -> bool:
    """Tell whether a script shows the value otherwise than it is stored, such as 0.19 as 19%."""
    return bool(utf16(raw.FPDFAnnot_GetFormAdditionalActionJavaScript, form, field, raw.FPDF_ANNOT_AACTION_FORMAT))


@contextmanager
def _opened(page: Any, index: int) -> Iterator[Any]:
    annotation = raw.FPDFPage_GetAnnot(page, index)
    try:
        yield annotation
    finally:
        raw.FPDFPage_CloseAnnot(annotation)


def _is_on_page(page: Any, box: Any) -> bool:
    left, bottom, right, top = page.get_bbox()
    (x0, x1), (y0, y1) = sorted((box.left, box.right)), sorted((box.bottom, box.top))
    return bool(x0 < x1 and y0 < y1 and x1 > left and x0 < right and y1 > bottom and y0 < top)


def _value(form: Any, field: Any, kind: int) -> str:
    if kind == _NO_FORM:
        return _entry(field, b"V")
    if kind in _CHOSEN:
        options = range(raw.FPDFAnnot_GetOptionCount(form, field))
        if chosen := [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, field, index)]:
            return ", ".join(utf16(raw.FPDFAnnot_GetOptionLabel, form, field, index) for index in chosen)
    elif (
        kind != raw.FPDF_FORMFIELD_TEXTFIELD
        or raw.FPDFAnnot_GetFormFieldFlags(form, field) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
    ):
        return ""
    return _plain_lines(utf16(raw.FPDFAnnot_GetFormFieldValue, form, field))


def _text_before(layer: Any, box: Any, boxes: Iterable[Any]) -> str:
    """Give the words between a field and the one before it on its line."""
    bottom, top = sorted((box.bottom, box.top))
    middle, margin = (bottom + top) / 2, (top - bottom) / 4
    beside = (other.right for other in boxes if min(other.bottom, other.top) < middle < max(other.bottom, other.top))
    left = max((right for right in beside if right <= box.left + 1), default=0)
    text: str = layer.get_text_bounded(left, bottom + margin, box.left, top - margin)
    return " ".join(text.split()).rstrip(": ._")[-_LONGEST_LABEL:]
