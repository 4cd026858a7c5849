"""Recognises an item's amount that is given with its tax, where its line prints the amount and the rate apart."""

from collections.abc import Collection, Sequence
from decimal import Decimal

from agypool.quality.document import Document
from agypool.quality.layout import Span
from agypool.quality.search import numbers_of
from agypool.quality.values import Value

_ROWS_AROUND = 2
"""An item's name may run over several rows, and its figures stand beside only one."""
_HALF_A_CENT = Decimal("0.005")


def adding_up(document: Document, values: Sequence[Value]) -> set[tuple[str, ...]]:
    """Name the amounts of a list's items whose sum the document prints. A net amount never has tax in it."""
    columns: dict[tuple[str, ...], list[Decimal]] = {}
    for value in values:
        if value.item and value.is_amount and "net" not in value.name:
            columns.setdefault(value.name, []).append(next(numbers_of(value), Decimal(0)))
    return {name for name, amounts in columns.items() if amounts[1:] and abs(sum(amounts)) in document.figures_by_size}


def before_tax(document: Document, value: Value, beside: Collection[Span]) -> Span | None:
    """Find, on the line of the item's other values, the amount that a percentage there makes this one."""
    rows = {
        document.layout.row_at(start) + off for start, _ in beside for off in range(-_ROWS_AROUND, _ROWS_AROUND + 1)
    }
    for figures in (document.figures_by_row.get(row, []) for row in sorted(rows)):
        rates = [size for it in figures if document.plain[it.end : it.end + 2].strip()[:1] == "%" for size in it.sizes]
        for figure in reversed(figures):
            taxed = (size * (1 + rate / 100) for size in figure.sizes for rate in rates)
            if any(abs(amount - number) <= _HALF_A_CENT for amount in taxed for number in numbers_of(value)):
                return figure.start, figure.end
    return None
