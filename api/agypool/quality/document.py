"""A document's text, indexed so that finding a value does not take longer in a long one."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from itertools import accumulate, chain

from agypool.model.finding import Evidence
from agypool.model.page_text import Page, transformed
from agypool.quality.decimal_mark import decimal_mark
from agypool.quality.layout import Cell, Layout, Span
from agypool.quality.loose_dates import loose_dates
from agypool.quality.plain_text import TOKEN, plain, token_key, words_of
from agypool.quality.printed_dates import PrintedDate, dates
from agypool.quality.printed_numbers import Figure, figures
from agypool.quality.spelled_numbers import spelled_numbers

_INDEXED_CHARACTERS = 48
_LOOK_ALIKES = str.maketrans("oil", "011")
"""OCR cannot tell these letters from digits."""


class Document:
    """Each index is built when it is first needed."""

    def __init__(self, pages: Sequence[Page]) -> None:
        self.pages = pages
        self.text = "".join(f"{page.text}\n" for page in pages)
        self.plain = plain(self.text)
        self.is_ocr = any(page.is_ocr for page in pages)
        self._found: dict[str, list[Span]] = {}

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.pages)

    @cached_property
    def figures(self) -> list[Figure]:
        # OCR takes a comma for a point too often.
        return list(figures(self.plain, self.layout.is_apart, None if self.is_ocr else decimal_mark(self.plain)))

    @cached_property
    def figures_by_row(self) -> dict[int, list[Figure]]:
        """Give each row's numbers, in their likeliest reading."""
        rows = defaultdict(list)
        for figure in self.figures:
            if figure.is_main:
                rows[self.layout.row_at(figure.start)].append(figure)
        return dict(rows)

    @cached_property
    def figures_by_size(self) -> dict[Decimal, list[Figure]]:
        sizes = defaultdict(list)
        for figure in sorted(chain(self.figures, spelled_numbers(self.plain)), key=lambda figure: figure.start):
            for size in figure.sizes:
                sizes[size].append(figure)
        return dict(sizes)

    @cached_property
    def dates(self) -> list[PrintedDate]:
        return sorted(dates(self.plain), key=lambda date: date.start)

    @cached_property
    def dates_by_day(self) -> dict[tuple[int | None, int | None, int], list[PrintedDate]]:
        days = defaultdict(list)
        for date in chain(self.dates, loose_dates(self.plain, self.dates)):
            days[date.year, date.month, date.day].append(date)
        return dict(days)

    def key(self, text: str) -> str:
        """Reduce a text to its letters and digits, by which it is compared."""
        key = "".join(words_of(text))
        return key.translate(_LOOK_ALIKES) if self.is_ocr else key

    def find(self, text: str) -> list[Span]:
        """Find a text's words, whatever their case, spacing and punctuation. The spans are in order."""
        if (key := self.key(text)) not in self._found:
            spans, stream, offsets, heads, order = self._index
            head, found = key[:_INDEXED_CHARACTERS], []
            for first in order[bisect_left(heads, head) : bisect_right(heads, head + "\U0010ffff")] if key else ():
                last = bisect_left(offsets, end := offsets[first] + len(key))
                if stream.startswith(key, offsets[first]) and offsets[last] == end:
                    found.append((spans[first][0], spans[last - 1][1]))
            self._found[key] = sorted(found)
        return self._found[key]

    def words(self, *cells: Cell | Span) -> str:
        """Give the document's own words in these places, on one line."""
        return " ".join(word for cell in cells for word in self.text[cell[0] : cell[1]].split())

    def page_of(self, offset: int) -> Page:
        return self.pages[self.layout.page_at(offset)]

    def window(self, numbers: tuple[int, int] | None) -> Span:
        """Give the span of these pages, or of all if it has none of them."""
        first, last = numbers or (0, 0)
        start = bisect_left(self.pages, first, key=lambda page: page.number)
        end = bisect_right(self.pages, last, key=lambda page: page.number)
        return (self.layout.starts[start], self.layout.starts[end]) if start < end else (0, len(self.text))

    def evidence(self, span: Span, quote: str) -> Evidence:
        index = self.layout.page_at(span[0])
        page, offset = self.pages[index], self.layout.starts[index]
        start, end = span[0] - offset, min(span[1] - offset, len(page.text))
        evidence = Evidence(page=page.number, quote=quote, start=start, end=end)
        if page.boxes:
            shown = transformed(self.layout.box((span[0], offset + end)), page.to_shown)
            left, top, right, bottom = (round(min(max(side, 0), 1), 4) for side in shown)
            evidence["box"] = (left, top, right, bottom)
        return evidence

    @cached_property
    def _index(self) -> tuple[list[Span], str, list[int], list[str], list[int]]:
        """Give the tokens' spans, their keys joined, their offsets in that, and a suffix array over those offsets."""
        spans = [found.span() for found in TOKEN.finditer(self.plain)]
        keys = [token_key(self.plain[start:end]) for start, end in spans]
        stream = "".join(keys).translate(_LOOK_ALIKES) if self.is_ocr else "".join(keys)
        offsets = list(accumulate(map(len, keys), initial=0))
        heads = [stream[at : at + _INDEXED_CHARACTERS] for at in offsets[:-1]]
        order = sorted(range(len(heads)), key=heads.__getitem__)
        return spans, stream, offsets, [heads[at] for at in order], order


def inside(spans: Sequence[Span], window: Span) -> Sequence[Span]:
    """Give those of these ordered spans that start in a window."""
    start, end = bisect_left(spans, (window[0],)), bisect_left(spans, (window[1],))
    return spans if end - start == len(spans) else spans[start:end]
