"""Finds the row that each line of an export stands for, by the caller's columns and then by its values. Pure."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from agypool.model.column_type import as_text
from agypool.model.ids import batch_of, row_number
from agypool.model.row import first_of_document
from agypool.reports.sheets.column import Likeness, is_blank
from agypool.reports.sheets.pairing import loose_key, pair
from agypool.reports.sheets.sheet import Sheet, items_of, part_of
from agypool.reports.sheets.shown_rows import ShownRow
from agypool.tables.structure import TableRow

_ROW_JOB = re.compile(r"j-[0-9a-f]+-[0-9]{1,12}(-[0-9]+)?")
_IDS = ("key", "id")
_COMPARISONS_A_LINE = 50
"""Lines whose columns cannot be looked up are compared with rows, and this bound keeps that linear."""
_Key = Callable[[Any], Hashable]


class Matches(NamedTuple):
    found: list[tuple[ShownRow, list[TableRow]]]
    """The rows that have lines, in the batch's order."""
    unknown: list[TableRow]
    unclear: list[TableRow]
    """These lines could each be several rows."""


def _skeleton(cell: Any) -> str:
    """Give what is left of a text in any encoding."""
    return re.sub(r"[^A-Za-z0-9]", "", as_text(cell))


class RowFinder:
    """Finds the rows that have a line's `_job`, or its values in the caller's columns."""

    def __init__(self, sheet: Sheet, batch_id: str, named: Iterable[tuple[dict[str, Any], ShownRow]]) -> None:
        """Take each row with its columns. A row may come again, with those that it had before a rename."""
        self._sheet, self._batch_id, self._columns = sheet, batch_id, list(sheet.identity.values())
        self._rows = defaultdict[tuple[str, ...], list[ShownRow]](list)
        self._by_job = defaultdict[int, dict[int, ShownRow]](dict)
        for columns, shown in named:
            self._rows[tuple(as_text(columns.get(name)) for name in sheet.identity)].append(shown)
            number = shown.row.number
            self._by_job[first_of_document(number) if shown.row.record else number][number] = shown
        self._indexes: dict[tuple[_Key, tuple[int, ...]], dict[Hashable, list[tuple[str, ...]]]] = {}
        self._allowance = _COMPARISONS_A_LINE * (len(sheet.lines) + len(self._rows)) + 100_000

    def clue(self, line: TableRow) -> Hashable:
        """Give all that `rows` goes by, so that lines which are alike in it are looked up once."""
        return self._job(line), *(as_text(line.values.get(column.name)) for column in self._columns)

    def rows(self, line: TableRow) -> list[ShownRow]:
        of_job = self._by_job.get(self._job(line) or 0)
        if of_job and len(of_job) == 1:
            return list(of_job.values())
        cells = [line.values.get(column.name) for column in self._columns]
        named = [shown for identity in self._identities(cells) for shown in self._rows[identity]]
        found = {shown.row.number: shown for shown in named if not of_job or shown.row.number in of_job}
        return list((found or of_job or {}).values())

    def _job(self, line: TableRow) -> int | None:
        job_id = self._sheet.cell(line, "_job")
        return row_number(job_id) if _ROW_JOB.fullmatch(job_id) and batch_of(job_id) == self._batch_id else None

    def _identities(self, cells: Sequence[Any]) -> list[tuple[str, ...]]:
        for candidates in self._candidates(cells):
            self._allowance -= len(candidates)
            if len(candidates) > _COMPARISONS_A_LINE and self._allowance < 0:
                break
            if found := [each for each in candidates if self._agrees(cells, each)]:
                return found
        # A row with an id of its own is still known when a person has edited its other columns.
        ids = [at for at, name in enumerate(self._sheet.identity) if name.lower() in _IDS and not is_blank(cells[at])]
        found = self._look_up(loose_key, cells, ids[:1]) if ids else []
        return found if len(found) == 1 else []

    def _candidates(self, cells: Sequence[Any]) -> Iterator[list[tuple[str, ...]]]:
        every = range(len(cells))
        yield self._look_up(loose_key, cells, every)
        yield self._look_up(_skeleton, cells, every)
        known = [at for at in every if self._look_up(loose_key, cells, [at])]
        yield self._look_up(loose_key, cells, known)
        for left_out in known:
            yield self._look_up(loose_key, cells, [at for at in known if at != left_out])

    def _look_up(self, key: _Key, cells: Sequence[Any], places: Iterable[int]) -> list[tuple[str, ...]]:
        places = tuple(places)
        if (key, places) not in self._indexes:
            index = self._indexes[key, places] = {}
            for identity in self._rows:
                index.setdefault(tuple(key(identity[at]) for at in places), []).append(identity)
        return self._indexes[key, places].get(tuple(key(cells[at]) for at in places), [])

    def _agrees(self, cells: Sequence[Any], identity: Sequence[str]) -> bool:
        pairs = zip(self._columns, cells, identity, strict=True)
        return all(column.compare(cell, text) is not Likeness.DIFFERENT for column, cell, text in pairs)


def match(sheet: Sheet, clue: Callable[[TableRow], Hashable], rows_of: Callable[[TableRow], list[ShownRow]]) -> Matches:
    """Give each row its lines. Those with the same `clue` may be the same rows, and are told apart by their values."""
    alike = defaultdict[Hashable, list[TableRow]](list)
    for line in sheet.lines:
        alike[clue(line)].append(line)
    found, matches = dict[int, tuple[ShownRow, list[TableRow]]](), Matches([], [], [])
    for lines in alike.values():
        rows = rows_of(lines[0])
        own = _tell_apart(sheet, lines, rows) if len(rows) > 1 else dict.fromkeys(range(len(lines) * len(rows)), 0)
        for at, line in enumerate(lines):
            if at in own:
                found.setdefault(rows[own[at]].row.number, (rows[own[at]], []))[1].append(line)
            else:
                (matches.unclear if rows else matches.unknown).append(line)
    return matches._replace(found=[found[number] for number in sorted(found)])


def _tell_apart(sheet: Sheet, lines: Sequence[TableRow], rows: Sequence[ShownRow]) -> dict[int, int]:
    columns, owners, records = [*sheet.fields.values(), *sheet.parts.values()], list[int](), []
    for at, shown in enumerate(rows):
        for item in items_of(shown.values.get(sheet.exploded or "")) or [None]:
            owners.append(at)
            records.append([*map(shown.values.get, sheet.fields), *(part_of(item, part) for part in sheet.parts)])
    cells = [[line.values.get(column.name) for column in columns] for line in lines]
    found = {line: owners[record] for line, record in pair(columns, cells, records).items()}
    # A copied line, or a new item, belongs with the lines that have the same fields.
    fields, by_fields = [as_text(each[: len(sheet.fields)]) for each in cells], defaultdict[str, set[int]](set)
    for line, owner in found.items():
        by_fields[fields[line]].add(owner)
    return {line: min(by_fields[key]) for line, key in enumerate(fields) if len(by_fields[key]) == 1} | found
