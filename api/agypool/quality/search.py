"""Finds where a document prints a value as a whole, and says why a near miss is none."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from agypool.quality.document import Document
from agypool.quality.labels import is_labelled
from agypool.quality.layout import Span
from agypool.quality.names import cut_name, find_name, find_text
from agypool.quality.plain_text import UNSPACED, plain
from agypool.quality.printed_dates import MONTHS, dates
from agypool.quality.printed_numbers import figures
from agypool.quality.rules import Rules
from agypool.quality.signs import Signs
from agypool.quality.values import ISO_DATE, Kind, Value, is_computed
from agypool.quality.vocabulary import CURRENCY_SIGNS, DATE_PARTS, ID_FIELDS, ID_LABELS, PHONE_FIELDS, ZERO

_PART = rf"[^\W_{UNSPACED}]"
_ID_GOES_ON = re.compile(rf"(?:{_PART}|[-/_](?={_PART})|(?<=[0-9])(?:\.(?=[0-9])|,(?=[0-9]{{1,2}}(?!\S))))+")
_AMOUNT_OR_DATE = re.compile(r"[0-9]+[.,][0-9]{1,2}|[0-9]{4}(?:[-./][0-9]{2}){2}|(?:[0-9]{1,2}[-./]){2}[0-9]{4}")
_LONGEST_REST, _PHONE_DIGITS = 40, 7
_SPACED_GROUP = re.compile(r"[0-9]{2,4}(?![\w.,:/-])")

_PREFIX_AND_YEAR = re.compile(r"\b([A-Z]{2,4}) (?:19|20)[0-9]{2} \Z")
_MOST_LABELS = 200
_NO_RULES = Rules(())


class Found(NamedTuple):
    spans: Sequence[Span] = ()
    pieces: Sequence[tuple[Span, Span]] = ()
    """Holds the places where it may be only a piece of a longer value, each with that value's span."""
    misread: Span | None = None
    """The document has it here with the other sign, or with day and month the other way round."""


class Search:
    def __init__(self, document: Document, rules: Rules = _NO_RULES) -> None:
        self._document, self._is_part = document, rules.is_part
        self._signs = Signs(document, dict(rules.hints))
        self._found: dict[tuple[Any, ...], Found] = {}

    def find(self, value: Value, is_strict: bool = False) -> Found:
        """Find a value. With `is_strict`, a number needs its sign whatever the field."""
        key = (value.content, value.kind, value.field, value.name, bool(value.item), is_strict)
        if key not in self._found:
            self._found[key] = self._find(value, is_strict)
        return self._found[key]

    def _find(self, value: Value, is_strict: bool) -> Found:
        document, text = self._document, plain(str(value.content)).strip()
        if isinstance(value.content, bool) or not document.layout.rows:
            return Found()
        match value.kind:
            case Kind.NUMBER:
                return self._number(value, is_strict)
            case Kind.COMPOSED if is_computed(value.name, value.content):
                found = self._number(value, is_strict)
                return found if is_strict else Found(self._labelled(value, found.spans))
            case Kind.DATE:
                return self._date(text)
            case Kind.ID:
                found = self._id(value, text)
                # A field with no type gives 2.000,00 as "2000".
                may_be_amount = text.isdigit() and value.name[-1] not in ID_FIELDS and not found.spans
                return number if may_be_amount and (number := self._number(value, is_strict)).spans else found
            case Kind.NAME:
                spans = find_name(document, value.content)
                whole = None if value.item else cut_name(document, value.content, spans)
                return Found(pieces=[(spans[0], whole)]) if whole else Found(spans)
        spans = find_text(document, str(value.content))
        if not spans and text in CURRENCY_SIGNS:
            return Found([found.span() for found in re.finditer(CURRENCY_SIGNS[text], document.plain)])
        return Found(spans)

    def _number(self, value: Value, is_strict: bool) -> Found:
        spans, pieces, misread = set[Span](), [], None
        for number in numbers_of(value):
            for figure in self._document.figures_by_size.get(number.copy_abs(), ()):
                span = figure.start, figure.end
                if not self._signs.fit(value, number, figure, is_strict):
                    misread = misread or span
                elif figure.within:
                    pieces.append((span, figure.within))
                else:
                    spans.add(span)
            if not number:
                spans.update(self._zeros if value.item else self._labelled(value, self._zeros))
            if value.name[-1] in DATE_PARTS:
                spans.update(self._date_parts.get((value.name[-1], number), ()))
        return Found(sorted(spans), sorted(pieces), misread)

    def _labelled(self, value: Value, spans: Sequence[Span]) -> list[Span]:
        return [span for span in spans[:_MOST_LABELS] if is_labelled(self._document, span, value.name)]

    @cached_property
    def _zeros(self) -> list[Span]:
        return [found.span() for found in ZERO.finditer(self._document.plain)]

    def _date(self, text: str) -> Found:
        document = self._document
        if iso := ISO_DATE.fullmatch(text):
            meant = [(int(iso[1]), int(iso[2]), int(iso[3]))]
        else:
            meant = [(it.year, it.month, it.day) for it in dates(text) if it.year and it.month and not it.is_swapped]
        printed = [
            date
            for year, month, day in meant
            for its_year, its_month in ((year, month), (year % 100, month), (year, None), (None, month))
            if its_year is not None or self._is_near(year)
            for date in document.dates_by_day.get((its_year, its_month, day), ())
        ]
        # A date with no year, or with a month of unknown name, stands in only for want of a better one.
        sure = [date for date in printed if date.year is not None and date.month]
        spans = {(date.start, date.end) for date in sure or printed if not date.is_swapped}
        if not spans and not iso:
            return Found(document.find(text))
        return Found(sorted(spans), misread=next(((it.start, it.end) for it in printed if it.is_swapped), None))

    def _is_near(self, year: int) -> bool:
        """Tell whether the document names this year, so that a date without one can be in it."""
        if self._is_part:  # The year may be on pages that the part does not have.
            return True
        return bool(self._document.find(str(year))) or ("year", Decimal(year)) in self._date_parts

    @cached_property
    def _date_parts(self) -> dict[tuple[str, Decimal], list[Span]]:
        parts: dict[tuple[str, Decimal], list[Span]] = {}
        for date in self._document.dates:
            year = date.year + 2000 if date.year is not None and date.year < 100 else date.year
            for part, number in zip(DATE_PARTS, (year, date.month, date.day), strict=True):
                if number and not date.is_swapped:
                    parts.setdefault((part, Decimal(number)), []).append((date.start, date.end))
        return parts

    def _id(self, value: Value, text: str) -> Found:
        document, layout = self._document, self._document.layout
        if not PHONE_FIELDS.isdisjoint(value.name) or text.startswith("+"):
            return Found(document.find(text) or self._phone(text))
        spans, pieces = [], []
        for start, end in document.find(text):
            # The digits of an amount or a date are no id, nor are those of two columns.
            is_other = _AMOUNT_OR_DATE.fullmatch(document.plain, start, end) or (
                layout.is_apart(start, end - 1) and layout.row_at(start) == layout.row_at(end - 1)
            )
            if is_other and text.isdigit():
                continue
            if (whole := self._whole_id(start, end, may_have_spaces=not value.item)) == (start, end):
                spans.append(whole)
            else:
                pieces.append(((start, end), whole))
        return Found(spans, pieces)

    def _whole_id(self, start: int, end: int, may_have_spaces: bool) -> Span:
        text, layout = self._document.plain, self._document.layout
        before = _ID_GOES_ON.match(text[max(start - _LONGEST_REST, 0) : start + 1][::-1], 1)
        after = _ID_GOES_ON.match(text, end, end + _LONGEST_REST)
        first = start - len(before[0]) if before and not self._is_word(start - len(before[0]), start) else start
        last = after.end() if after and not self._is_word(end, after.end()) else end
        if (first, last) != (start, end) or not may_have_spaces:
            return first, last
        head = _PREFIX_AND_YEAR.search(self._document.text, max(layout.cell_at(start).start, start - 10), start)
        if head and text[start:end].isdigit() and head[1].lower() not in MONTHS:
            return head.start(), end
        # An id that is printed in groups, as an IBAN is, goes on with the next group.
        group = _SPACED_GROUP.match(text, end + 1) if re.search(r" [0-9]{2,4}\Z", text[start:end]) else None
        return (start, group.end()) if group and not layout.is_apart(end - 1, end + 1) else (start, end)

    def _is_word(self, start: int, end: int) -> bool:
        """Tell whether what touches an id is only its label, or a word whose space OCR has lost."""
        text = self._document.text[start:end]
        is_word = self._document.is_ocr and text.isalpha() and len(text) > 1 and text[1:].islower()
        return is_word or plain(text).rstrip("-") in ID_LABELS

    def _phone(self, text: str) -> list[Span]:
        """Find a phone number by its last digits, since a model may add or drop the prefixes."""
        digits = re.sub("[^0-9]", "", text)
        tails = (digits[at:] for at in range(len(digits) - _PHONE_DIGITS + 1) if at <= 4)
        return next(
            (spans for tail in tails for each in (tail, f"0{tail}") if (spans := self._document.find(each))), []
        )


def numbers_of(value: Value) -> Iterator[Decimal]:
    """Give what a number could be. One that is given as a text can have several readings."""
    if not isinstance(value.content, str):
        yield from filter(Decimal.is_finite, [Decimal(str(value.content))])
        return
    for figure in figures(plain(value.content)):
        if figure.is_main:
            yield from (size.copy_sign(sign) for size in figure.sizes for sign in figure.signs)
