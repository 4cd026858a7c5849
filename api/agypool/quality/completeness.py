"""Tells whether a list in an answer stops short of the table that it was taken from."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

from agypool.model.page_text import Box
from agypool.quality.document import Document
from agypool.quality.layout import Span
from agypool.quality.printed_numbers import Figure
from agypool.quality.values import Kind, Value
from agypool.quality.vocabulary import CHARGE_LINE, TOTAL_LINE

_LEAST_EXTRA_SHARE = 0.2
_LEAST_IF_SUMMED, _LEAST_IF_PLAIN = 3, 5
"""More lines must look like items if the answer's own add up to a total, or if each has only one figure."""
_DETAIL_ROWS = 4
_MOST_MODELS, _MOST_FIGURES, _LONGEST_ROW = 8, 12, 400
_NUMBER = re.compile(r"[-−]?[0-9](?:[0-9.,'/:-]*[0-9])?")
_WORDS = re.compile(r"[^\W\d][\w'.,&/-]*(?:\s+[^\W\d][\w'.,&/-]*)*")
_NOT_A_COUNT = re.compile(r"[.,][0-9]{2}\Z|[0-9][./-][0-9]+[./-][0-9]")
_RATE = re.compile(r" ?%")


class Gap(NamedTuple):
    lines: int
    """So many more lines look like items."""
    offset: int
    """The first of them starts here."""


class _Row(NamedTuple):
    number: int
    figures: list[Figure]
    amount: Figure
    """This is the last figure with decimals, or else the last."""
    shape: str
    has_words: bool
    is_total: bool
    is_charge: bool

    @property
    def value(self) -> Decimal:
        return max(self.amount.sizes).copy_sign(self.amount.signs[0])


class Tables:
    """Holds the rows of a document that have figures."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._boxes: dict[int, Box] = {}

    def gap(self, items: Sequence[Mapping[Value, Span]], taken: Collection[int], within: range) -> Gap | None:
        """Look for more rows like these items'. The `taken` rows hold some value of the answer."""
        rows = [self._rows[number] for number in within if number in self._rows]
        own = set(placed := self.rows_of(items))
        listed = [row for row in rows if row.number in own]
        if not listed or 2 * len(listed) < len(items):
            return None
        models = list({row.shape: row for row in listed}.values())[:_MOST_MODELS]
        shapes, least = {row.shape for row in listed}, min(2, *(len(row.figures) for row in listed))
        others = [row for row in rows if row.number not in own]
        free = [row for row in others if row.number not in taken and not (row.is_total or row.is_charge)]
        alike = [row for row in free if ("#" in row.shape and row.shape in shapes) or self._has_columns(row, models)]
        in_column = [row for row in others if any(self._is_aligned(row.amount, model.amount) for model in models)]
        similar = {row.number for row in free if len(row.figures) >= least and _is_like(row, models)}
        similar = similar & {row.number for row in in_column} | {row.number for row in alike}
        extra = _summed(listed, rows, similar, {row.number for row in in_column})
        if not extra:
            total = sum(row.value for row in listed)
            closing = next((it for it in others if it.is_total and it.value == total and len(listed) > 1), None)
            if closing:  # The lines among items that add up are their details, such as a unit price.
                alike = [row for row in alike if not listed[0].number - _DETAIL_ROWS < row.number < closing.number]
            needed = _LEAST_IF_PLAIN if least < 2 else _LEAST_IF_SUMMED if closing else 1
            extra = alike if len(alike) >= max(needed, _LEAST_EXTRA_SHARE * (len(alike) + len(listed))) else []
        # An item that is put in other words has a row too, though nobody can tell which.
        lines = len(extra) - (len(items) - len(placed))
        return Gap(lines, extra[0].amount.start) if lines > 0 else None

    def rows_of(self, items: Sequence[Mapping[Value, Span]]) -> list[int]:
        return [number for item in items if (number := self._row_of(item)) is not None]

    def is_one_row(self, item: Mapping[Value, Span]) -> bool:
        """Tell whether a record is a row of a table: several of its values stand on one line, or it has only one."""
        rows = Counter(self._document.layout.row_at(span[0]) for span in item.values())
        return max(rows.values(), default=0) >= min(2, len(item))

    @cached_property
    def _rows(self) -> dict[int, _Row]:
        document, rows = self._document, {}
        for number, figures in document.figures_by_row.items():
            cells = document.layout.rows[number]
            text = " ".join(document.plain[start:end] for start, end, _ in cells)
            if len(figures) <= _MOST_FIGURES and len(text) <= _LONGEST_ROW:
                figures = sorted(figures, key=lambda it: (document.layout.cell_at(it.start).box[0], it.start))
                amounts = [it for it in figures if not _RATE.match(document.plain, it.end)] or figures
                amount = next((it for it in reversed(amounts) if it.decimals), amounts[-1])
                # What follows an item's figures, such as its kind of tax, does not say what the row is.
                label = found[0] if (found := _WORDS.search(text)) else ""
                kinds = (bool(kind.search(label)) for kind in (TOTAL_LINE, CHARGE_LINE))
                is_first = bool(found) and not _NOT_A_COUNT.search(text[: found.start() if found else 0].strip())
                is_total, is_charge = (kind and is_first for kind in kinds)
                rows[number] = _Row(number, figures, amount, _shape(text), len(label) > 3, is_total, is_charge)
        return rows

    def _row_of(self, item: Mapping[Value, Span]) -> int | None:
        """Give the row that holds most of an item's figures, or else the row of its text."""
        rows: Counter[int] = Counter()
        for value, span in item.items():
            if (number := self._document.layout.row_at(span[0])) in self._rows and not self._rows[number].is_total:
                is_amount = span[0] == self._rows[number].amount.start
                rows[number] += 1 + is_amount if value.kind is Kind.NUMBER else 1
        return rows.most_common(1)[0][0] if rows else None

    def _has_columns(self, row: _Row, models: list[_Row]) -> bool:
        """Tell whether a row has its amount, and most of its other figures, in the columns of an item's."""
        for model in models:
            if row.amount.decimals == model.amount.decimals > 0 and self._is_aligned(row.amount, model.amount):
                shared = sum(any(self._is_aligned(one, other) for other in row.figures) for one in model.figures)
                if shared >= max(2, 0.6 * min(len(model.figures), len(row.figures)), 0.5 * len(model.figures)):
                    return True
        return False

    def _is_aligned(self, one: Figure, other: Figure) -> bool:
        (left, top, right, bottom), (other_left, _, other_right, _) = self._box(one), self._box(other)
        offsets = (left - other_left, right - other_right, (left + right - other_left - other_right) / 2)
        return min(map(abs, offsets)) < 0.5 * (bottom - top)

    def _box(self, figure: Figure) -> Box:
        if figure.start not in self._boxes:
            self._boxes[figure.start] = self._document.layout.box((figure.start, figure.end))
        return self._boxes[figure.start]


def _is_like(row: _Row, models: Iterable[_Row]) -> bool:
    return any((row.amount.decimals, row.has_words) == (it.amount.decimals, it.has_words) for it in models)


def _summed(listed: list[_Row], rows: list[_Row], similar: set[int], in_column: set[int]) -> list[_Row]:
    """Give the similar rows, among the listed ones and next to them, with which these add up to a printed total."""
    first, last = listed[0].number, listed[-1].number
    after = [row for row in rows if row.number > last and row.number in similar]
    before = [row for row in reversed(rows) if row.number < first and row.number in similar]
    among = [row for row in rows if first < row.number < last and row.number in similar]
    totals = {row.value for row in rows if row.is_total or (row.number in in_column and row.number > last)}
    own = sum(row.value for row in listed)
    # A row that repeats the sum so far is a total under a label that is not known here.
    after = list(takewhile(lambda row: len(listed) == 1 or row.value != own, after))
    for fixed, growing in ((among, after), (among, before), (before + among, after)):
        sums = accumulate((row.value for row in growing), initial=own + sum(row.value for row in fixed))
        for count, total in enumerate(sums):
            if total > own and total in totals:
                return sorted(fixed + growing[:count], key=lambda row: row.number)
    return []


def _shape(line: str) -> str:
    """Reduce a line to its layout: `Brass hinge 12 3.50` becomes `a9#`, where `#` is an amount or a date."""
    marked = _NUMBER.sub(lambda found: "#" if _NOT_A_COUNT.search(found[0]) else "9", _WORDS.sub("a", line))
    return "".join(marked.split())
