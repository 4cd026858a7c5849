"""Looks for each value of an answer in its document, and gives its evidence or the reason to doubt it."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agypool.model.finding import Answer, Evidence, Finding
from agypool.model.page_text import RIGHT_TO_LEFT
from agypool.quality.document import Document, inside
from agypool.quality.expressions import show
from agypool.quality.item_lines import Item, is_implied_one, misplaced_amounts
from agypool.quality.labels import line_quote
from agypool.quality.layout import Span
from agypool.quality.pieces import MOST_PIECES, is_own_column, labelled_whole, whole_in_item
from agypool.quality.placement import ItemPlacer, best_labelled
from agypool.quality.plain_text import words_of
from agypool.quality.quotes import Quoted, find_quote
from agypool.quality.repeats import repeats
from agypool.quality.rules import Rules
from agypool.quality.search import Found, Search
from agypool.quality.taxed_amounts import adding_up, before_tax
from agypool.quality.values import FIGURES, Kind, Value, values_of


@dataclass
class Verified:
    window: Span
    """The part of the document that the answer is for."""
    places: dict[Value, Span] = field(default_factory=dict)
    lists: dict[tuple[str, str], list[dict[Value, Span]]] = field(default_factory=dict)
    """Holds the places of each item of a list of objects, by the list's field and path."""
    evidence: dict[str, Evidence] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    is_unchecked: bool = False
    """A value was not found, and may be on a page that has no text."""


class _Scope(NamedTuple):
    window: Span
    scalars: Sequence[Value]
    """Holds the answer's values that are in no list."""
    placed: Mapping[Value, Span]
    quotes: Mapping[str, str]


class Verifier:
    def __init__(self, document: Document, rules: Rules) -> None:
        self._document, self._rules, self._hints = document, rules, dict(rules.hints)
        self._search = Search(document, rules)
        self._placers: dict[str, ItemPlacer] = defaultdict(lambda: ItemPlacer(document))
        self._spans: dict[tuple[int, Span], Sequence[Span]] = {}

    def verify(self, answer: Answer, shared: Collection[str] = ()) -> Verified:
        """Check one answer. The `shared` fields of a record may stand outside its pages, as in a common heading."""
        document, rules = self._document, self._rules
        verified = Verified(document.window(answer.pages))
        first, last = (document.layout.page_at(at) for at in (verified.window[0], verified.window[1] - 1))
        is_partly_unread = any(page.is_unread for page in document.pages[first : last + 1])
        values = self._values(answer.value)
        scalars = [value for each in values.values() for value in each if not value.item]
        # A record is placed as an item is: its values together, and after the record before it.
        placed = self._placers[""].place(self._candidates(scalars, verified.window)) if rules.has_records else {}
        for name, each in values.items():
            window = document.window(None) if name in shared else verified.window
            problems = list(self._field(each, _Scope(window, scalars, placed, answer.quotes), verified))
            if problems and is_partly_unread and name not in rules.verify:
                verified.is_unchecked = True
            elif problems:
                verified.is_unchecked |= is_partly_unread
                more = f", and {len(problems) - 1:,} more like it" if len(problems) > 1 else ""
                verified.findings.append(Finding(kind="verify", message=problems[0] + more, fields=[name]))
        return verified

    def repeated_records(self, records: Sequence[Mapping[str, Any]]) -> Iterator[int]:
        """Give the index of each record that is answered more often than it is printed."""
        values = [[it for each in self._values(record).values() for it in each] for record in records]
        return repeats(self._document, values, lambda value: self._find(value).spans)

    def _values(self, data: Mapping[str, Any]) -> dict[str, list[Value]]:
        fields = (name for name in data if name not in self._rules.no_verify)
        return {name: list(values_of(name, data[name], name in self._rules.choices)) for name in fields}

    def _field(self, values: list[Value], scope: _Scope, verified: Verified) -> Iterator[str]:
        """Place the values of one field, and say what is wrong with them."""
        document, items = self._document, defaultdict(list)
        for value in values:
            items[value.item].append(value)
        is_strict = bool(values) and values[0].field in self._rules.verify
        may_be_taxed = () if is_strict else adding_up(document, values)
        lists = defaultdict(list)
        for item, together in items.items():
            candidates = self._candidates(together, scope.window, together if item else scope.scalars)
            placed = self._placers[together[0].field].place(candidates) if item else scope.placed
            for value, spans in candidates.items():
                if not is_strict and is_implied_one(document, value, placed):
                    continue
                if not spans and value.name in may_be_taxed and (net := before_tax(document, value, placed.values())):
                    verified.evidence[value.path] = document.evidence(net, line_quote(document, net, value))
                    verified.places[value] = net
                    continue
                quote = scope.quotes.get(value.path, "") if value.path == value.field else ""
                span, words, problem = self._value(value, spans, placed, quote, scope.window)
                if span:
                    verified.evidence[value.path] = document.evidence(span, words or line_quote(document, span, value))
                if problem:
                    yield f"{value.path} {show(value.content)} {problem}"
                elif span and spans:
                    verified.places[value] = span
            if item and item.count("[") == 1 and item != together[0].path:
                places = {value: verified.places[value] for value in together if value in verified.places}
                verified.lists.setdefault((together[0].field, item.partition("[")[0]), []).append(places)
                lists[item.partition("[")[0]].append(Item(together, places))
        for each in lists.values():
            yield from self._list(each, scope.window)

    def _list(self, items: Sequence[Item], window: Span) -> Iterator[str]:
        """Say what is wrong with a list whose values are each printed somewhere."""
        values = [item.values for item in items]
        for index in repeats(self._document, values, lambda value: self._candidates([value], window)[value]):
            yield f"{values[index][0].item} is given more often than it is printed"
        for value, problem in misplaced_amounts(self._document, items):
            yield f"{value.path} {show(value.content)} {problem}"

    def _value(
        self, value: Value, spans: Sequence[Span], placed: Mapping[Value, Span], quote: str, window: Span
    ) -> tuple[Span | None, str, str | None]:
        """Give a value's place, its quote if that is the model's, and its problem. A wrong value may have a place."""
        document, hint = self._document, self._hints.get(value.field, "")
        quoted = find_quote(document, value, spans, quote, window) if words_of(quote) else Quoted(None, "", True, True)
        is_strict = value.field in self._rules.verify and not isinstance(value.content, bool)
        may_be_reversed = value.kind is Kind.NAME and RIGHT_TO_LEFT.search(value.content)
        if not spans and (is_strict or (value.must_be_printed and not may_be_reversed)):
            problem, near = self._miss(value, window)
            return quoted.span or near, quoted.words, problem
        if not quoted.has_value and value.kind in FIGURES:
            return quoted.span or spans[0], quoted.words, f"is not in its own quote, {show(quote)}"
        span = quoted.span or placed.get(value) or (best_labelled(document, value, spans, hint) if spans else None)
        if not quoted.is_in_document and value.kind is not Kind.COMPOSED:
            return span, "", f"has a quote that is not in the document: {show(quote)}"
        if span and not quoted.span:
            if value.item:
                beside = [it for other, it in placed.items() if other is not value]
                whole = whole_in_item(document, value, span, beside)
            else:
                whole = labelled_whole(document, value, self._find(value), hint)
            if whole:
                return whole, "", _part_of(document, whole)
        return span, quoted.words, None

    def _find(self, value: Value) -> Found:
        return self._search.find(value, is_strict=value.field in self._rules.verify)

    def _candidates(
        self, values: list[Value], window: Span, beside: Sequence[Value] = ()
    ) -> dict[Value, Sequence[Span]]:
        candidates = {}
        for value in values:
            found = self._find(value)
            if (key := (id(found), window)) not in self._spans:
                self._spans[key] = inside(found.spans, window)
            pieces = found.pieces if value.kind is Kind.NUMBER and not self._spans[key] else ()
            own = [
                span
                for span, whole in pieces[:MOST_PIECES]
                if is_own_column(self._document, value, span, whole, beside)
            ]
            candidates[value] = self._spans[key] or inside(own, window)
        return candidates

    def _miss(self, value: Value, window: Span) -> tuple[str, Span | None]:
        """Say why a value does not count as printed, and give the place that it was likely misread from."""
        document, found = self._document, self._find(value)
        if found.spans:
            first = found.spans[0]
            return f"is on page {document.page_of(first[0]).number}, outside its record's pages", first
        for _, whole in found.pieces[:MOST_PIECES]:
            if window[0] <= whole[0] < window[1]:
                return _part_of(document, whole), whole
        if found.misread and value.kind is Kind.DATE:
            return f"swaps the day and month of {document.words(found.misread)}", found.misread
        return (
            ("has the other sign in the document", found.misread) if found.misread else ("is not in the document", None)
        )


def _part_of(document: Document, whole: Span) -> str:
    return f"is only part of {show(document.words(whole))}"


def shared_fields(records: Sequence[Mapping[str, Any]]) -> set[str]:
    """Give the fields whose value is the same in all of several records."""
    first, *others = records or [{}]
    return {name for name, content in first.items() if others and all(it.get(name) == content for it in others)}
