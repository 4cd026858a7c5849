"""Finds the label of a value on its page, and words the quote that shows both."""

import re
from collections.abc import Iterable
from functools import lru_cache

from agypool.quality.document import Document
from agypool.quality.layout import Cell, Span
from agypool.quality.plain_text import UNSPACED, plain, words_of
from agypool.quality.printed_numbers import CURRENCY
from agypool.quality.values import FIGURES, Value
from agypool.quality.vocabulary import LABELS

LONGEST_QUOTE = 200
_CONTEXT, _LONGEST_ROW = 80, 1000
_ROWS_TO_A_LABEL, _ROWS_TO_A_HEADING = 3, 60
_NO_LABEL = re.compile(rf"{CURRENCY}(?![a-z])")
_LABEL_WORD = re.compile(rf"[^\W\d_]{{2}}|[{UNSPACED}]|#")
_DIGIT = re.compile("[0-9]")
_WORD_START, _WORD_END = re.compile(r"\S+\Z"), re.compile(r"\S{0,20}(?: [$€£¥%](?!\S))?")
_FILLERS = frozenset(["the", "and", "for", "with", "that", "this", "not", "its"])


def label_of(document: Document, span: Span) -> list[Span]:
    """Give the words to the left of a value, back to the first cell with a word, or else the heading above it."""
    layout, label = document.layout, list[Span]()
    own, row = layout.cell_at(span[0]), layout.rows[layout.row_at(span[0])]
    at = row.index(own) if len(row) < LONGEST_QUOTE else 0
    for start, end in [(own.start, span[0]), *((cell.start, cell.end) for cell in reversed(row[:at]))]:
        label.insert(0, (max(start, end - _CONTEXT), end))
        if _is_label(document.plain[label[0][0] : end]):
            return label
    above = layout.column(span, -_ROWS_TO_A_LABEL)
    return next(([(cell.start, cell.end)] for cell in above if _is_heading(document, cell)), [])


def line_quote(document: Document, span: Span, value: Value) -> str:
    """Quote a value with its label. A value of a list's item is quoted with its whole row."""
    layout = document.layout
    number = layout.row_at(span[0])
    row = layout.rows[number][:LONGEST_QUOTE]
    if value.item and number == layout.row_at(span[1] - 1) and sum(it.end - it.start + 1 for it in row) < LONGEST_QUOTE:
        return document.words(*row)
    start, end = span[0], max(min(layout.cell_at(span[1] - 1).end, span[1] + _CONTEXT // 2), span[1])
    label = label_of(document, span)
    # What stands above a text is as likely the line before it as its label.
    is_above = label and layout.row_at(label[0][0]) != number
    if is_above and value.kind not in FIGURES and not document.words(*label).endswith(":"):
        label = []
    # The label's last word and the value may touch, as in `Total:$5`.
    start = label.pop()[0] if label and label[-1][1] == start else max(layout.cell_at(start).start, start - _CONTEXT)
    return bounded(
        f"{document.words(*label)[-_CONTEXT:]} {document.words(whole_words(document, (start, end)))}".strip()
    )


def whole_words(document: Document, span: Span) -> Span:
    """Widen a span to the spaces around it, so that it keeps its signs and shows what it was cut from."""
    before = _WORD_START.search(document.text, max(span[0] - 20, 0), span[0])
    after = _WORD_END.match(document.text, span[1])
    return before.start() if before else span[0], after.end() if after else span[1]


def surroundings(document: Document, span: Span) -> str:
    """Give all the words that a reader could take for a value's label: its row, and the headings near it."""
    layout = document.layout
    number, label = layout.row_at(span[0]), label_of(document, span)
    near = [*layout.column(span, -_ROWS_TO_A_HEADING), *layout.column(span, 1)]
    if label and layout.row_at(label[0][0]) == number:  # A label beside its value may wrap.
        near += [
            cell
            for row in layout.rows[max(number - 1, 0) : number + 2]
            if _has_no_figure(document, row)
            for cell in row
        ]
    own = [(start, min(end, start + _LONGEST_ROW)) for start, end, _ in layout.rows[number][:LONGEST_QUOTE]]
    return document.words(*own, *label, *(cell for cell in near if _is_heading(document, cell)))


def fit(document: Document, span: Span, name: tuple[str, ...], hint: str) -> float:
    """Score how well a value's label fits its field. Of equal labels, the one with fewer other words fits better."""
    label = words_of(document.words(*label_of(document, span)))
    own, related = _wanted(name, hint)
    score = sum(2 if _has(word, own) else 1 if _has(word, related) else 0 for word in set(label))
    return score + score / (2 * len(label) + 2)


def is_labelled(document: Document, span: Span, name: tuple[str, ...]) -> bool:
    """Tell whether a value's label, or the word that follows the value, names its field."""
    following = words_of(document.text[span[1] : min(document.layout.cell_at(span[1] - 1).end, span[1] + 20)])[:1]
    return bool(fit(document, span, name, "")) or any(_has(word, name) for word in following)


def bounded(quote: str) -> str:
    return quote if len(quote) <= LONGEST_QUOTE else f"{quote[: LONGEST_QUOTE - 1]}…"


@lru_cache(maxsize=256)
def _wanted(name: tuple[str, ...], hint: str) -> tuple[frozenset[str], frozenset[str]]:
    own = frozenset(name) | {word for word in words_of(hint) if len(word) > 2 and word not in _FILLERS}
    return own, frozenset(label for names, labels in LABELS if not names.isdisjoint(name) for label in labels)


def _has(word: str, wanted: Iterable[str]) -> bool:
    """Tell whether a word is wanted. A longer one may be part of a compound, as `datum` is of `Rechnungsdatum`."""
    return any(
        each == word or (len(each) > 4 and each in word) or (len(each) > 2 and word.startswith(each)) for each in wanted
    )


def _is_label(text: str) -> bool:
    return bool(_LABEL_WORD.search(_NO_LABEL.sub("", text)))


def _is_heading(document: Document, cell: Cell) -> bool:
    return (
        cell.end - cell.start <= _CONTEXT
        and _has_no_figure(document, [cell])
        and _is_label(plain(document.words(cell)))
    )


def _has_no_figure(document: Document, cells: list[Cell]) -> bool:
    return not any(_DIGIT.search(document.plain, start, end) for start, end, _ in cells)
