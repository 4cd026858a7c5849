"""Finds a batch's columns in a table, wherever a person has moved them. Pure."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from agypool.model.batch import BatchHeader
from agypool.model.column_type import ColumnType
from agypool.model.errors import InvalidInput
from agypool.model.names import normalize_name
from agypool.model.schema_shape import choices
from agypool.reports.sheets.column import Column, day_order, is_blank
from agypool.reports.tabulator import Tabulator
from agypool.tables.structure import Table, TableRow

_OWN = ("_status", "_error", "_job", "_tokens", "_attempts", "_model", "_reviewed", "_left_out", "_extra")
WHOLE_ITEM = ""
"""This stands for the part of an item that has no parts."""


@dataclass
class Sheet:
    lines: list[TableRow]
    identity: dict[str, Column]
    """The caller's columns, which tell the rows apart, by the batch's name for them."""
    fields: dict[str, Column]
    exploded: str | None
    """The list that has a line for each item."""
    parts: dict[str, Column]
    own: dict[str, str]
    """The sheet's name for each of the pool's own columns that it has."""
    ignored: list[str]

    def cell(self, line: TableRow, own_column: str) -> str:
        """Give the text in one of the pool's own columns, such as `_status`."""
        return str(line.values.get(self.own.get(own_column, "")) or "").strip()

    def learn_dates(self, shown: Iterable[tuple[TableRow, dict[str, Any]]]) -> None:
        """Work out the order of day and month, from the lines and the values of their rows."""
        cells = []
        for line, values in shown:
            cells += [(line.values.get(column.name), values.get(name)) for name, column in self.fields.items()]
            items = items_of(values.get(self.exploded or ""))
            for part, column in self.parts.items():
                if column.kind in ("date", "date-time"):
                    cells += [(line.values.get(column.name), part_of(item, part)) for item in items[:50]]
        is_day_first = day_order(cells)
        for column in (*self.fields.values(), *self.parts.values()):
            column.notation = column.notation._replace(is_day_first=is_day_first)


def items_of(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def part_of(item: Any, part: str) -> Any:
    return item if part == WHOLE_ITEM else item.get(part) if isinstance(item, dict) else None


def known_columns(header: BatchHeader, names: Sequence[str]) -> list[str]:
    """Give those of these names that an export of the batch has. The line with the most is a table's header."""
    layout = header.layout
    known = {*map(normalize_name, (*layout.columns, *header.definitions, "_status"))}
    return [name for name in names if normalize_name(name) in known]


def sheet_of(header: BatchHeader, table: Table, more_fields: Collection[str] = ()) -> Sheet:
    """Sort a table's columns. `more_fields` are the keys of answers that the schema does not name."""
    layout, schema = header.layout, header.answer_schema or {}
    free = {normalize_name(name): name for name in table.columns}

    def take(wanted: dict[str, str], kinds: dict[str, ColumnType], inside: str | None = None) -> dict[str, Column]:
        found = {name: free.pop(key) for name, column in wanted.items() if (key := normalize_name(column)) in free}
        return {
            name: Column(it, kinds.get(name), table.medium, choices(schema, inside or name, inside and name))
            for name, it in found.items()
        }

    own = {name: free.pop(name) for name in _OWN if name in free}
    identity = take({name: name for name in layout.columns}, {})
    exploded = _exploded(header, table, free)
    tabulator, kind = Tabulator(layout, exploded), layout.types.get(exploded or "")
    item, columns = kind[0] if isinstance(kind, list) else None, tabulator.field_columns
    if exploded in columns:
        parts = take({WHOLE_ITEM: columns.pop(exploded)}, {WHOLE_ITEM: item}, exploded)
    else:
        parts = take(tabulator.part_columns, item if isinstance(item, dict) else {}, exploded)
    fields = take({name: name for name in more_fields if name != exploded} | columns, layout.types)
    used = [*fields.values(), *parts.values()]
    marks = {mark for it in used for mark in it.learn_numbers(line.values.get(it.name) for line in table.rows)}
    for column in used if len(marks) == 1 else ():
        column.notation = column.notation._replace(decimal_mark=min(marks))
    ignored = [name for key, name in free.items() if not key.endswith(("_page", "_quote"))]
    return Sheet(table.rows, identity, fields, exploded, parts, own, ignored)


def _exploded(header: BatchHeader, table: Table, free: dict[str, str]) -> str | None:
    """Name the list that was exploded: its parts have columns, or its own cells hold single items."""
    plain, counts = Tabulator(header.layout).field_columns, dict[str, int]()
    taken = set(map(normalize_name, plain.values()))
    for name, parts in header.layout.fields.items():
        column = free.get(normalize_name(plain[name]))
        if parts and not column:
            own = map(normalize_name, Tabulator(header.layout, name).part_columns.values())
            counts[name] = sum(part in free and part not in taken for part in own)
        elif parts == [] and column:
            cells = [cell for line in table.rows if not is_blank(cell := line.values.get(column))]
            counts[name] = bool(cells) and not any(str(cell).lstrip().startswith("[") for cell in cells)
    best = [name for name, count in counts.items() if count and count == max(counts.values())]
    if len(best) > 1:
        raise InvalidInput(f"Its columns could be the items of {' or of '.join(best)}. Keep the other list's column.")
    return best[0] if best else None
