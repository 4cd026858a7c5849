"""Finds the items or records that an answer gives more often than its document prints them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from agypool.quality.document import Document
from agypool.quality.layout import Span
from agypool.quality.values import Kind, Value

_PLACES_IN_A_ROW = 4
"""One line prints a value at most this often, as its price and its amount with and without tax."""


def repeats(
    document: Document, items: Sequence[Sequence[Value]], find: Callable[[Value], Sequence[Span]]
) -> Iterator[int]:
    """Give the index of each item that repeats an earlier one, where the document has too few of them."""
    alike = defaultdict(list)
    for index, values in enumerate(items):
        alike[tuple((it.name, it.content) for it in values if it.kind is not Kind.COMPOSED)].append(index)
    for first, *others in alike.values():
        if others:
            printed = {it: spans for it in items[first] if it.kind is not Kind.COMPOSED and (spans := find(it))}
            yield from others if _has_fewer(document, printed, len(others) + 1) else ()


def _has_fewer(document: Document, printed: dict[Value, Sequence[Span]], times: int) -> bool:
    if len(printed) < 2 or all(len(spans) >= times for spans in printed.values()):
        return False
    scarce = {
        value
        for value, spans in printed.items()
        if len({document.layout.row_at(start) for start, _ in spans[: _PLACES_IN_A_ROW * times]}) < times
    }
    # Equal lines may share a heading, such as their day, but each prints its own amount.
    amounts = {value for value in printed if value.is_amount}
    return 2 * len(scarce) > len(printed) or (bool(amounts) and amounts <= scarce)
