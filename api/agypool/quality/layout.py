"""Arranges a document's words in cells and rows as the eye sees them, whatever their order in the text."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from agypool.model.page_text import Box, Page, union

Span = tuple[int, int]
"""A start and an end in the document's text, in which a line break follows each page."""
_WORD = re.compile(r"\S+")
_TEXT_CELL = re.compile(r"[^\s|](?:[^\s|]|[ \xa0\u2009\u202f](?=[^\s|]))*")
_LINE = re.compile(r"[^\r\n]+")
_COLUMN_WIDTH = 1000
"""The cells of a text's table are taken to stand this many characters apart, since nothing aligns them."""
_TEXT_HEIGHT = 2


class Cell(NamedTuple):
    """Words that follow each other on one line with no wide gap."""

    start: int
    end: int
    box: Box

    @property
    def height(self) -> float:
        return self.box[3] - self.box[1]


class Layout:
    def __init__(self, pages: Sequence[Page]) -> None:
        self.starts = list(accumulate((len(page.text) + 1 for page in pages), initial=0))
        """Holds the offset of each page, and then the end of the last."""
        self.rows: list[list[Cell]] = []
        self.first_rows = [0]
        """Holds the number of each page's first row, and then the count of all rows."""
        self._words: list[Cell] = []
        for page, offset in zip(pages, self.starts, strict=False):
            if page.boxes:
                spans = zip(_WORD.finditer(page.text), page.boxes, strict=False)
                words = [Cell(offset + word.start(), offset + word.end(), box) for word, box in spans]
                self.rows += _rows(list(_cells(words, page.text, offset)))
            else:
                self.rows += (rows := list(_text_rows(page.text, offset)))
                words = [cell for row in rows for cell in row]
            self._words += words
            self.first_rows.append(len(self.rows))
        self._word_starts = [word.start for word in self._words]
        self._cells = sorted((cell, number) for number, row in enumerate(self.rows) for cell in row)
        self._cell_starts = [cell.start for cell, _ in self._cells]

    def page_at(self, offset: int) -> int:
        """Give the index of a page."""
        return bisect_right(self.starts, offset) - 1

    def rows_in(self, pages: Span) -> range:
        return range(self.first_rows[self.page_at(pages[0])], self.first_rows[self.page_at(pages[1])])

    def cell_at(self, offset: int) -> Cell:
        return self._cells[max(bisect_right(self._cell_starts, offset) - 1, 0)][0]

    def row_at(self, offset: int) -> int:
        return self._cells[max(bisect_right(self._cell_starts, offset) - 1, 0)][1]

    def is_apart(self, one: int, other: int) -> bool:
        return self.cell_at(one) is not self.cell_at(other)

    def box(self, span: Span) -> Box:
        """Give the box around a span. Part of a word gets its share of the word's width."""
        first, last = (max(bisect_right(self._word_starts, at) - 1, 0) for at in (span[0], span[1] - 1))
        boxes = []
        for start, end, (left, top, right, bottom) in self._words[first : last + 1]:
            step = (right - left) / (end - start)
            boxes.append((left + step * max(span[0] - start, 0), top, right - step * max(end - span[1], 0), bottom))
        return union(boxes)

    def column(self, span: Span, rows: int) -> Iterator[Cell]:
        """Give the cells in so many rows below a span, or above it if negative, on its page and nearest first."""
        left, top, right, bottom = self.box(span)
        row, page, step, slack = self.row_at(span[0]), self.page_at(span[0]), 1 if rows > 0 else -1, (bottom - top) / 4
        for number in range(row + step, min(max(row + rows + step, -1), len(self.rows)), step):
            if self.page_at(self.rows[number][0].start) != page:
                return
            yield from (
                cell for cell in self.rows[number] if cell.box[0] < right + slack and cell.box[2] > left - slack
            )


def _cells(words: list[Cell], text: str, offset: int) -> Iterator[Cell]:
    first = 0
    for at, word in enumerate(words):
        if at + 1 < len(words):
            after = words[at + 1]
            # A space is narrow beside a line's height, but in a fixed-width font it is as wide as a letter.
            widest = max(0.6 * word.height, 1.2 * (word.box[2] - word.box[0]) / (word.end - word.start))
            is_level = abs(after.box[1] + after.box[3] - word.box[1] - word.box[3]) < max(word.height, after.height)
            is_close = -word.height < after.box[0] - word.box[2] < widest
            if is_level and is_close and "\n" not in text[word.end - offset : after.start - offset]:
                continue
        yield Cell(words[first].start, word.end, union([each.box for each in words[first : at + 1]]))
        first = at + 1


def _rows(cells: list[Cell]) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    for cell in sorted(cells, key=lambda cell: cell.box[1] + cell.box[3]):
        first = rows[-1][0] if rows else None
        if first and cell.box[1] + cell.box[3] - first.box[1] - first.box[3] <= min(cell.height, first.height):
            rows[-1].append(cell)
        else:
            rows.append([cell])
    return [sorted(row, key=lambda cell: cell.box[0]) for row in rows]


def _text_rows(text: str, offset: int) -> Iterator[list[Cell]]:
    for line in _LINE.finditer(text):
        row, column, last = [], 0, line.start()
        is_table = "|" in line[0] or "\t" in line[0]
        for cell in _TEXT_CELL.finditer(text, *line.span()):
            start, end = cell.span()
            column += text.count("|", last, start) + text.count("\t", last, start)
            left, last = column * _COLUMN_WIDTH if is_table else start - line.start(), start
            row.append(Cell(offset + start, offset + end, (left, 0, left + end - start, _TEXT_HEIGHT)))
        if row:
            yield row
