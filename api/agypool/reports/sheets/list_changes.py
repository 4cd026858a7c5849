"""Works out which items of a list the lines of an exploded export keep, remove and add. Pure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agypool.reports.sheets.column import Likeness, is_blank
from agypool.reports.sheets.pairing import pair
from agypool.reports.sheets.sheet import Sheet, part_of
from agypool.tables.structure import TableRow


class ListChanges(NamedTuple):
    paired: dict[int, TableRow]
    removed: list[int]
    added: list[TableRow]
    unclear: list[TableRow]
    size: int
    """How many cells would have been edited."""


def list_changes(sheet: Sheet, lines: Sequence[TableRow], items: Sequence[Any], removed: int = 0) -> ListChanges:
    """Pair lines with items. So many empty lines have `removed` their items already."""
    columns = list(sheet.parts.values())
    filled = [line for line in lines if not all(is_blank(line.values.get(column.name)) for column in columns)]
    records = {at: [part_of(item, part) for part in sheet.parts] for at, item in enumerate(items)}
    shown = [at for at, record in records.items() if not all(map(is_blank, record))]
    cells = [[line.values.get(column.name) for column in columns] for line in filled]
    found = {line: shown[at] for line, at in pair(columns, cells, [records[at] for at in shown]).items()}
    empty = max(len(lines) - len(filled) - (len(items) - len(shown)) - removed, 0)
    free, left = sorted({*shown} - {*found.values()}), [line for at, line in enumerate(filled) if at not in found]
    edited = sum(
        column.compare(cell, value) is Likeness.DIFFERENT
        for line, at in found.items()
        for column, cell, value in zip(columns, cells[line], records[at], strict=True)
    )
    paired = {at: filled[line] for line, at in found.items()}
    if len(free) in (0, empty):
        return ListChanges(paired, free, left, [], edited + len(columns) * (len(free) + len(left)))
    unclear = left or [line for line in lines if empty and line not in filled][:1]
    return ListChanges(paired, [], [], unclear, edited + len(columns) * len(unclear))
