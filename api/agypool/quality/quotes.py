"""Holds the words that the model quoted for a value against the document."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from agypool.model.page_text import RIGHT_TO_LEFT, Page
from agypool.quality.document import Document, inside
from agypool.quality.labels import bounded, surroundings, whole_words
from agypool.quality.layout import Span
from agypool.quality.names import find_text
from agypool.quality.plain_text import plain, words_of
from agypool.quality.search import Search
from agypool.quality.values import FIGURES, Value

_OMISSION = re.compile(r"\.{3,}|…|\n")
_SUB = re.compile(r"sub[ -]total")
_MOST_TRIES, _LONGEST = 50, 2000
_SIGNS = 2
"""A quote's span leaves out the signs at its ends, which a value's span may have."""


class Quoted(NamedTuple):
    span: Span | None = None
    """The value's place in the quote or, if it has none, the quote's own place."""
    words: str = ""
    """These are the document's own, if it has the quote in one piece and with a label."""
    is_in_document: bool = False
    has_value: bool = False


def find_quote(document: Document, value: Value, spans: Sequence[Span], quote: str, window: Span) -> Quoted:
    """Find a quote, and in it one of the `spans` at which the value is printed."""
    quote = quote[:_LONGEST]
    # Words that run upwards follow each other only in the text, as a column's last label and its first value do.
    row_at, found = document.layout.row_at, inside(document.find(quote), window)[:_MOST_TRIES]
    places = [(start, end) for start, end in found if row_at(start) <= row_at(end - 1)]
    places = [(start, end) for start, end in places if not _SUB.match(document.plain, max(start - 4, 0), start + 5)]
    for start, end in places:
        for span in inside(spans, (start - _SIGNS, end))[:1]:
            has_label = len(document.key(quote)) > len(document.key(document.words(span))) + 3
            is_short = end - start < 200
            words = document.words(whole_words(document, (start, end))) if has_label and is_short else ""
            return Quoted(span, bounded(words), is_in_document=True, has_value=True)
    own = Search(Document([Page(quote)])).find(value)
    has_value = bool(own.spans or own.pieces or own.misread)
    # A label and its value may stand side by side on the page, and far apart in its text.
    label = [document.key(word) for word in words_of(_SUB.sub("subtotal", plain(_without(quote, own.spans))))]
    for span in spans[:_MOST_TRIES] if has_value else ():
        if _has_words(document, surroundings(document, span), label):
            return Quoted(span, is_in_document=True, has_value=True)
    pieces = [inside(find_text(document, piece), window) for piece in _OMISSION.split(quote) if words_of(piece)]
    if places or (pieces and all(pieces) and not (has_value and value.kind in FIGURES)):
        span = (places or pieces[0])[0]
        return Quoted(span, bounded(document.words(whole_words(document, span))), is_in_document=True)
    # Neither OCR nor a PDF's right-to-left text is exact enough to refute a quote.
    return Quoted(is_in_document=document.is_ocr or bool(RIGHT_TO_LEFT.search(quote)), has_value=has_value)


def _has_words(document: Document, text: str, keys: Sequence[str]) -> bool:
    """Tell whether each key starts a word of the text. It may run on into the next, since a PDF may split a word."""
    words = [document.key(word) for word in words_of(_SUB.sub("subtotal", plain(text)))]
    stream, starts = "".join(words), list(accumulate(map(len, words), initial=0))
    return all(any(stream.startswith(key, at) for at in starts) for key in keys)


def _without(quote: str, spans: Sequence[Span]) -> str:
    return f"{quote[: spans[0][0]]} {quote[spans[0][1] :]}" if spans else quote
