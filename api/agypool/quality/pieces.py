"""Decides the cases in which a value is printed, and may still be a piece of a longer one."""

from collections.abc import Collection, Sequence
from decimal import Decimal

from agypool.quality.document import Document
from agypool.quality.labels import fit
from agypool.quality.layout import Span
from agypool.quality.plain_text import words_of
from agypool.quality.printed_numbers import readings
from agypool.quality.search import Found, numbers_of
from agypool.quality.values import Kind, Value

MOST_PIECES = 50
_ITEM_ROWS = 2
"""An item's values stand within this many rows of each other."""


def is_own_column(document: Document, value: Value, span: Span, whole: Span, beside: Sequence[Value]) -> bool:
    """Tell whether a space or comma parts two numbers, as in `2 150,00`, where it might also group thousands."""
    rest = (document.plain[whole[0] : span[0]] or document.plain[span[1] : whole[1]]).strip(" ,")
    if value.item and "." in document.plain[whole[0] : whole[1]]:
        return True  # Those who group thousands with spaces mostly write a decimal comma.
    others = [other for other in beside if other is not value]
    claimed = {number for other in others if other.kind is Kind.NUMBER for number in numbers_of(other)}
    row = document.figures_by_row.get(document.layout.row_at(span[0]), [])[:MOST_PIECES]
    products = {size * number for size in readings(rest) for number in numbers_of(value)}
    return (
        not claimed.isdisjoint(readings(rest))
        or any(words_of(other.content)[-1:] == [rest] for other in others if isinstance(other.content, str))
        or any(not products.isdisjoint(figure.sizes) for figure in row)
    )


def labelled_whole(document: Document, value: Value, found: Found, hint: str) -> Span | None:
    """Give the longer value under the field's label, if this one is printed only by chance, as a page number is."""
    if value.is_amount:
        wholes = _with_a_first_digit(document, value)
    else:
        wholes = [whole for _, whole in found.pieces] if value.kind is Kind.ID else []
    whole = next((it for it in wholes[-MOST_PIECES:] if fit(document, it, value.name, hint)), None)
    if not whole or any(fit(document, span, value.name, hint) for span in found.spans[:MOST_PIECES]):
        return None
    return whole


def whole_in_item(document: Document, value: Value, placed: Span, beside: Collection[Span]) -> Span | None:
    """Give the longer amount beside an item's other values, if this one is printed only far from them."""
    rows = [document.layout.row_at(start) for start, _ in beside]
    if not value.is_amount or any(abs(row - document.layout.row_at(placed[0])) <= _ITEM_ROWS for row in rows):
        return None
    longer = set(_longer(value))
    near = (it for row in rows for at in (row, row + 1, row - 1) for it in document.figures_by_row.get(at, ()))
    return next(((it.start, it.end) for it in near if it.decimals and not longer.isdisjoint(it.sizes)), None)


def _with_a_first_digit(document: Document, value: Value) -> list[Span]:
    figures = (it for size in _longer(value) for it in document.figures_by_size.get(size, ())[-MOST_PIECES:])
    return [(it.start, it.end) for it in figures if it.decimals]


def _longer(value: Value) -> list[Decimal]:
    """Give the amounts that become this one without their first digit. A zero may follow it, as in 105.50."""
    sizes = [number.copy_abs() for number in numbers_of(value) if number.adjusted() < 15]
    return [
        size + digit * 10 ** (max(size.adjusted(), 0) + at)
        for size in sizes
        for at in (1, 2, 3)
        for digit in range(1, 10)
    ]
