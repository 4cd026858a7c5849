"""Holds the values of a list's item to that item's own line."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

from agypool.quality.document import Document
from agypool.quality.layout import Span
from agypool.quality.search import numbers_of
from agypool.quality.values import Kind, Value
from agypool.quality.vocabulary import QUANTITY_FIELDS, TOTAL_LINE

_MOST_FIGURES, _MOST_CELLS, _LONGEST_CELL = 12, 30, 200
_TIMES = re.compile(r" ?(?:[@×*]|x\b|x(?=[0-9])|pcs\b)")
_CENT = Decimal("0.01")


class Item(NamedTuple):
    values: Sequence[Value]
    places: Mapping[Value, Span]


class _Amount(NamedTuple):
    value: Value
    size: Decimal
    row: int
    texts: list[str]
    """Holds the texts of its item, printed or not."""
    text_rows: set[int]


def is_implied_one(document: Document, value: Value, placed: Mapping[Value, Span]) -> bool:
    """Tell whether this is the quantity 1 of an item whose line gives no quantity."""
    if not value.item or value.name[-1] not in QUANTITY_FIELDS or value.content not in (1, "1"):
        return False
    row_at = document.layout.row_at
    rows = {row_at(start) for other, (start, _) in placed.items() if other is not value}
    if not rows or (value in placed and row_at(placed[value][0]) in rows):
        return False
    return not any(_has_quantity(document, row) for row in rows)


def misplaced_amounts(document: Document, items: Sequence[Item]) -> Iterator[tuple[Value, str]]:
    """Give each amount that was taken from another item's line or from the total's, and say which."""
    columns, row_at = defaultdict(list), document.layout.row_at
    for values, places in items:
        texts = [value for value in values if value.kind in (Kind.TEXT, Kind.NAME)]
        rows = {row_at(places[text][0]) for text in texts if text in places}
        for value, (start, _) in places.items():
            if value.is_amount and texts:
                size = next(numbers_of(value), Decimal(0)).copy_abs()
                columns[value.name].append(_Amount(value, size, row_at(start), [it.content for it in texts], rows))
    for amounts in columns.values():
        yield from ((it.value, "is on another item's line") for it in _swapped(document, amounts))
        yield from ((it.value, "is the total, and no item") for it in _totals(document, amounts))


def _swapped(document: Document, amounts: list[_Amount]) -> Iterator[_Amount]:
    """Give the amounts that stand beside another item's text, while their own text stands beside another amount."""
    with_text, with_amount = {row for it in amounts for row in it.text_rows}, {it.row for it in amounts}
    for amount in amounts:
        if amount.row in with_text:
            own = (it for row in amount.text_rows for it in document.figures_by_row.get(row, [])[:_MOST_FIGURES])
            is_displaced = amount.row not in amount.text_rows and not with_amount.isdisjoint(amount.text_rows)
            if is_displaced and not any(amount.size in it.sizes for it in own) and not _is_named(document, amount):
                yield amount


def _totals(document: Document, amounts: list[_Amount]) -> list[_Amount]:
    """Give the amount on a total's line below all other items, if it is at least their sum."""
    *others, last = sorted(amounts, key=lambda amount: amount.row)
    on_totals = {it.row for it in amounts if TOTAL_LINE.search(_line(document, it.row))}
    is_total = on_totals == {last.row} and 0 < sum(it.size for it in others) <= last.size
    return [last] if is_total and not last.text_rows and not _is_named(document, last) else []


def _is_named(document: Document, amount: _Amount) -> bool:
    line = document.key(_line(document, amount.row))
    return any(document.key(text) in line for text in amount.texts)


def _line(document: Document, row: int) -> str:
    cells = document.layout.rows[row][:_MOST_CELLS]
    return " ".join(document.plain[start : min(end, start + _LONGEST_CELL)] for start, end, _ in cells)


def _has_quantity(document: Document, row: int) -> bool:
    """Tell whether a line has a number that is marked `x` or `@`, has its own column, or makes a price its amount."""
    figures, cells = document.figures_by_row.get(row, [])[:_MOST_FIGURES], document.layout.rows[row]
    # A number in the first column may be the line's own.
    columns = {(start, end) for start, end, _ in cells[1:_MOST_CELLS]}
    counts = [it for it in figures if not it.decimals and 1 < min(it.sizes) < 1000]
    return any(_TIMES.match(document.plain, it.end) or (it.start, it.end) in columns for it in counts) or any(
        abs(count * price - amount) < _CENT
        for count, price, amount in combinations((min(it.sizes) for it in figures), 3)
        if 1 not in (count, price) and amount
    )
