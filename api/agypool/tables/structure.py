"""Turns lines of cells into a table, with the header rules and limits that all formats share."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from agypool.model.batch import MAX_JOBS
from agypool.model.errors import AgypoolError, did_you_mean

MAX_BYTES = 500_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 20_000_000
HEADER_WITHIN = 50

NumberedRows = Iterator[tuple[int, list[str]]]


class TableRow(NamedTuple):
    line: int
    values: dict[str, Any]


class Table(NamedTuple):
    columns: list[str]
    rows: list[TableRow]


class Line(NamedTuple):
    """A row of a file that is not blank, before the header is known."""

    number: int
    cells: list[str]
    after_blank: bool

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class TableError(AgypoolError):
    """A table cannot be used. `read_table` puts the file's name before the message."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f", line {line}: {problem}" if line else f": {problem}")
        self._given = problem, line

    def __reduce__(self) -> tuple[Any, ...]:
        return TableError, self._given


def normalize_name(name: str) -> str:
    """Normalise a column name for comparison: `Due Date`, `due-date` and `due_date` are one name."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip(" \t\r\n\ufeff\u200b")
    return re.sub(r"[\s_-]+", "_", folded)


def non_blank(rows: NumberedRows) -> Iterator[Line]:
    after_blank = False
    for number, cells in rows:
        blank = not "".join(cells).strip()
        if not blank:
            yield Line(number, cells, after_blank)
        after_blank = blank


def top(lines: Iterable[Line]) -> list[Line]:
    """Return the first lines, among which the header must be."""
    return list(islice(lines, HEADER_WITHIN))


def find_header(lines: Sequence[Line], wanted: Collection[str]) -> Line | None:
    if wanted:
        names = set(map(normalize_name, wanted))
        return next((line for line in lines if names.issubset(map(normalize_name, line.cells))), None)
    # With no name to go by, a title is only known by the blank row between it and a wider row.
    widest = 0
    for line in lines:
        if widest and line.after_blank and line.filled > widest:
            return line
        widest = max(widest, line.filled)
    return lines[0] if lines else None


def require_header(lines: Sequence[Line], wanted: Collection[str]) -> Line:
    if not lines:
        raise TableError("it is empty. Add a header and at least one row.")
    header = find_header(lines, wanted)
    if header is None:
        names = set(map(normalize_name, wanted))
        nearest = max(
            lines, key=lambda line: (len(names.intersection(map(normalize_name, line.cells))), line is lines[0])
        )
        raise missing(wanted, nearest.cells, nearest.number)
    above = [line for line in lines if line.number <= header.number]
    for line in reversed(above):
        # A full row right above it may be the real header, and the wanted name only a value.
        if line is not header and line.filled > 1 and line.filled >= header.filled:
            problem = f"both this and line {header.number} look like the header. Keep only one header."
            raise TableError(problem, line.number)
        if line.after_blank:
            break
    return header


def missing(wanted: Collection[str], present: Iterable[str], line: int) -> TableError:
    names = {normalize_name(name): name.strip()[:40] for name in present if name.strip()}
    absent = sorted(name for name in wanted if normalize_name(name) not in names)
    found = ", ".join(map(repr, islice(names.values(), 12))) or "nothing"
    return TableError(
        f"there is no column {' or '.join(map(repr, absent))}; it has {found}."
        f"{did_you_mean(absent[0], names.values())} Add the column, or correct its name.",
        line,
    )


def check_size(rows: int, columns: int, line: int | None = None) -> None:
    if rows > MAX_JOBS:
        raise TableError(f"there are more than {MAX_JOBS:,} rows. Split the file.", line)
    if columns > MAX_COLUMNS:
        raise TableError(f"there are more than {MAX_COLUMNS:,} columns. Remove those that are not needed.", line)
    if rows * columns > MAX_CELLS:
        raise TableError(f"there are more than {MAX_CELLS:,} cells. Split the file, or remove columns.", line)


def build(header: Line, lines: Iterable[Line], advice: str) -> Table:
    """Build the table under `header`. `advice` tells the user how to fix a row with too many cells."""
    names = [cell.strip() for cell in header.cells]
    while not names[-1]:
        names.pop()
    width = len(names)
    check_size(0, width, header.number)
    columns = [name or f"column_{number}" for number, name in enumerate(names, 1)]
    _check_distinct(columns, header.number)
    rows: list[TableRow] = []
    exact_line = longer_line = 0
    for number, cells, _ in lines:
        if len(cells) == len(header.cells):
            exact_line = number
        elif len(cells) > len(header.cells):
            longer_line = longer_line or number
        # Some programs end every row with an empty cell. If only some rows have one, their cells have shifted.
        shifted = exact_line and longer_line
        if shifted or (len(cells) > width and "".join(cells[width:]).strip()):
            problem = f"the row has more cells than the header on line {header.number} names ({width})."
            raise TableError(f"{problem} {advice}", longer_line if shifted else number)
        if width > 1 and cells == header.cells:
            raise TableError("the header is repeated. Remove this line.", number)
        check_size(len(rows) + 1, width, number)
        rows.append(TableRow(number, dict(zip(columns, cells + [""] * (width - len(cells)), strict=False))))
    for name, column in zip(names, list(columns), strict=True):
        if not name and not any(row.values[column].strip() for row in rows):
            columns.remove(column)
            for row in rows:
                del row.values[column]
    return Table(columns, rows)


def _check_distinct(columns: list[str], line: int) -> None:
    seen: dict[str, str] = {}
    for column in columns:
        if earlier := seen.get(normalize_name(column)):
            raise TableError(f"the columns {earlier!r} and {column!r} have the same name. Rename one.", line)
        seen[normalize_name(column)] = column
