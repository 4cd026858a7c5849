"""Tells which of several like records or items each line of a sheet shows, after sorting, filtering and edits. Pure."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from agypool.model.column_type import as_text
from agypool.reports.sheets.alterations import tidy
from agypool.reports.sheets.column import Column, Likeness
from agypool.reports.typed_values import BOOLEANS, moments, numbers

Cells = Sequence[Any]
_MOST_COMPARED = 20
_MOST_SHARING = 200
"""A value that more records share tells little, and to follow it would take quadratic time."""
_MAY_BE_A_DATE = re.compile(r"[0-9]\W+\w+\W+[0-9]")


def loose_key(cell: Any) -> Hashable:
    """Give what a value and its cell have in common, after most of what a spreadsheet does."""
    text = tidy(as_text(cell)).removeprefix("'").casefold()
    if found := numbers(text):
        return min(found.values(), key=abs)
    if _MAY_BE_A_DATE.search(text) and (days := moments(text)):
        return days[0].day.year % 100, *sorted((days[0].day.month, days[0].day.day))
    return BOOLEANS.get(text, text)


def pair(columns: Sequence[Column], lines: Sequence[Cells], records: Sequence[Cells]) -> dict[int, int]:
    """Give the record of each line for which one is clear, both by index. No record is given twice."""
    if len(lines) == len(records) == 1:
        return {0: 0}

    def agreement(line: int, record: int) -> int:
        cells = zip(columns, lines[line], records[record], strict=True)
        return sum(column.compare(cell, value) is not Likeness.DIFFERENT for column, cell, value in cells)

    is_complete = len(lines) == len(records)
    found = {at: at for at in range(len(lines)) if is_complete and agreement(at, at) == len(columns)}
    free = {at: tuple(map(loose_key, record)) for at, record in enumerate(records) if at not in found}
    left = {at: tuple(map(loose_key, line)) for at, line in enumerate(lines) if at not in found}

    def take(line: int, record: int) -> None:
        found[line] = record
        del left[line], free[record]

    alike = defaultdict[Hashable, list[int]](list)
    for record, keys in reversed(free.items()):
        alike[keys].append(record)
    for line, keys in list(left.items()):
        nearest = reversed(alike[keys][-_MOST_COMPARED:])
        if (same := next((it for it in nearest if agreement(line, it) == len(columns)), None)) is not None:
            alike[keys].pop(len(alike[keys]) - 1 - alike[keys][-_MOST_COMPARED:][::-1].index(same))
            take(line, same)

    scores = {(line, record): agreement(line, record) for line, record in _likely(left, free)}
    for level in range(len(columns), (len(columns) - 1) // 2, -1):
        claims = [(line, it) for (line, it), score in scores.items() if score == level and line in left and it in free]
        by_line, by_record = Counter(line for line, _ in claims), Counter(record for _, record in claims)
        for line, record in claims:
            is_clear = by_line[line] == by_record[record] == 1 or level == len(columns)
            if is_clear and line in left and record in free:
                take(line, record)
        # A line that is equally like two records must not settle for a third that it is less like.
        scores = {
            (line, it): score for (line, it), score in scores.items() if line not in by_line and it not in by_record
        }

    is_in_order = bool(found) and all(line == record for line, record in found.items())
    if is_complete and (len(left) == 1 or is_in_order):
        found |= zip(left, free, strict=True)
    return found


def _likely(lines: dict[int, tuple[Hashable, ...]], records: dict[int, tuple[Hashable, ...]]) -> list[tuple[int, int]]:
    """Give each line with the few records that share most of its values."""
    if len(records) <= _MOST_COMPARED:
        return [(line, record) for line in lines for record in records]
    holders = defaultdict[tuple[int, Hashable], list[int]](list)
    for record, keys in records.items():
        for place in enumerate(keys):
            holders[place].append(record)
    likely = []
    for line, keys in lines.items():
        sharing = (holders.get(place, ()) for place in enumerate(keys))
        votes = Counter(record for each in sharing if len(each) <= _MOST_SHARING for record in each)
        likely += [(line, record) for record, _ in votes.most_common(_MOST_COMPARED)]
    return likely
