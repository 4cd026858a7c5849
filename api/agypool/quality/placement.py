"""Chooses, of the places where a document prints a value, the one that it was taken from."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from agypool.quality.document import Document
from agypool.quality.labels import fit
from agypool.quality.layout import Span
from agypool.quality.values import Value

_MOST_COMPARED, _MOST_ANCHORS, _MOST_NEIGHBOURS = 40, 6, 6
_FAR = 8
"""A value this many rows from its item is no nearer than any other."""
_Place = tuple[int, Span]
"""A row, and a span in it."""


def best_labelled(document: Document, value: Value, spans: Sequence[Span], hint: str) -> Span:
    """Choose the place whose label best fits the field. Totals come last in a document, and all else first."""
    some = spans if len(spans) <= 2 * _MOST_COMPARED else [*spans[:_MOST_COMPARED], *spans[-_MOST_COMPARED:]]
    in_order = some[::-1] if value.is_amount else some
    return some[0] if len(some) == 1 else max(in_order, key=lambda span: fit(document, span, value.name, hint))


class ItemPlacer:
    """Places the items of a list in turn. An item's values stand near each other, and after the item before."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._places: dict[int, tuple[Sequence[Span], list[_Place]]] = {}
        self._used: set[Span] = set()
        self._row = -1

    def place(self, spans: Mapping[Value, Sequence[Span]]) -> dict[Value, Span]:
        places = {value: self._by_row(each) for value, each in spans.items() if each}
        if not places:
            return {}
        rarest = min(places.values(), key=len)
        at = bisect_left(rarest, (self._row + 1,))
        anchors = rarest[at : at + _MOST_ANCHORS] + rarest[max(at - 2, 0) : at]
        costs = [{value: self._nearest(value, each, row) for value, each in places.items()} for row, _ in anchors]
        index = min(range(len(anchors)), key=lambda index: sum(cost for cost, _ in costs[index].values()))
        self._row, chosen = anchors[index][0], {}
        for value, each in places.items():
            self._used.add(span := self._nearest(value, each, self._row)[1])
            chosen[value] = span
        return chosen

    def _nearest(self, value: Value, places: list[_Place], row: int) -> tuple[float, Span]:
        def cost(place: _Place) -> float:
            is_bare = value.is_amount and self._document.words(place[1]).isdigit()
            return min(abs(place[0] - row), _FAR) + 2.5 * (place[1] in self._used) + 0.5 * is_bare

        at = bisect_left(places, (row,))
        near = places[max(at - _MOST_NEIGHBOURS, 0) : at + _MOST_NEIGHBOURS]
        # Where a price and its line's amount are equal, the amount is the one on the right.
        best = min(near[::-1] if value.is_amount and "price" not in value.name else near, key=cost)
        return cost(best), best[1]

    def _by_row(self, spans: Sequence[Span]) -> list[_Place]:
        # Thousands of items may share one value's places, which are sorted only once.
        if id(spans) not in self._places:
            self._places[id(spans)] = spans, sorted((self._document.layout.row_at(span[0]), span) for span in spans)
        return self._places[id(spans)][1]
