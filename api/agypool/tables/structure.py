"""Turns lines of cells into a table, with the header rules and limits that all formats share."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

from agypool.model.batch import MAX_JOBS
from agypool.model.errors import AgypoolError, did_you_mean
from agypool.model.names import normalize_name

MAX_BYTES = 500_000_000
MAX_COLUMNS = 1_000
MAX_LINE = 20_000_000
MAX_CELLS = 20_000_000
HEADER_WITHIN = 50

NumberedRows = Iterator[tuple[int, list[str]]]
Wanted = Callable[[Sequence[str]], Collection[str]]
"""Given a possible header, this names the columns that the caller needs, whether the header has them or not."""
Medium = Literal["text", "workbook", "data"]
"""A table is CSV or TSV, a spreadsheet's own file, or JSON or Parquet, which no spreadsheet has saved."""


class TableRow(NamedTuple):
    line: int
    values: dict[str, Any]


class Table(NamedTuple):
    columns: list[str]
    rows: list[TableRow]
    notes: tuple[str, ...] = ()
    """These say what was left out or guessed."""
    medium: Medium = "data"

    def noting(self, lines: Sequence[int], what: str) -> Table:
        """Add a note that these lines were left out, if there are any."""
        return self._replace(notes=(*self.notes, f"Left out {what}: {name_lines(lines)}.")) if lines else self


class Line(NamedTuple):
    """A row of a file that is not blank, before the header is known."""

    number: int
    cells: list[str]
    after_blank: bool

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def names(self) -> list[str]:
        """Give the names that the columns have if this is the header."""
        return [cell.strip() or f"column_{number}" for number, cell in enumerate(self.cells, 1)]


class TableError(AgypoolError):
    """A table cannot be used. `read_table` puts the file's name before the message."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f", line {line}: {problem}" if line else f": {problem}")
        self._given = problem, line

    def __reduce__(self) -> tuple[Any, ...]:
        return TableError, self._given


def name_lines(lines: Sequence[int]) -> str:
    return f"line {', '.join(map(str, lines[:5]))}" + (f" and {len(lines) - 5:,} more" if len(lines) > 5 else "")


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


def absent(wanted: Wanted, columns: Sequence[str]) -> list[str]:
    """List the wanted names that these columns lack."""
    present = set(map(normalize_name, columns))
    return sorted(name for name in wanted(columns) if normalize_name(name) not in present)


def find_header(lines: Sequence[Line], wanted: Wanted) -> Line | None:
    counts = [0 if absent(wanted, line.names) else len(wanted(line.names)) for line in lines]
    if any(counts) or wanted(()):
        return lines[counts.index(max(counts))] if any(counts) else None
    # With no name to go by, a title is only known by the blank row between it and a wider row.
    widest = 0
    for line in lines:
        if widest and line.after_blank and line.filled > widest:
            return line
        widest = max(widest, line.filled)
    return lines[0] if lines else None


def require_header(lines: Sequence[Line], wanted: Wanted) -> Line:
    if not lines:
        raise TableError("it is empty. Add a header and at least one row.")
    header = find_header(lines, wanted)
    if header is None:
        nearest = min(lines, key=lambda line: (len(absent(wanted, line.names)), _is_comment(line)))
        raise missing(wanted, nearest.cells, nearest.number)
    above = [line for line in lines if line.number <= header.number]
    for line in reversed(above):
        # A full row right above it may be the real header, and the wanted name only a value.
        if line is not header and not _is_comment(line) and line.filled > 1 and line.filled >= header.filled:
            problem = f"both this and line {header.number} look like the header. Keep only one header."
            raise TableError(problem, line.number)
        if line.after_blank:
            break
    return header


def missing(wanted: Wanted, present: Sequence[str], line: int | None) -> TableError:
    names, lacking = [name.strip()[:40] for name in present if name.strip()], absent(wanted, present)
    found = ", ".join(map(repr, names[:12])) or "nothing"
    return TableError(
        f"there is no column {' or '.join(repr(name[:80]) for name in lacking[:5])}; it has {found}."
        f"{did_you_mean(''.join(lacking[:1]), names)} Add the column, or correct its name."
        + ("" if lacking == ["prompt"] else " In a template, {{ is a brace."),
        line,
    )


def check_size(rows: int, columns: int, line: int | None = None) -> None:
    if rows > MAX_JOBS:
        raise TableError(f"there are more than {MAX_JOBS:,} rows. Split the file.", line)
    if columns > MAX_COLUMNS:
        raise TableError(f"there are more than {MAX_COLUMNS:,} columns. Remove those that are not needed.", line)
    if rows * columns > MAX_CELLS:
        raise TableError(f"there are more than {MAX_CELLS:,} cells. Split the file, or remove columns.", line)


def build(header: Line, lines: Iterable[Line], advice: str, has_comments: bool = False) -> Table:
    """Build the table under `header`. `advice` tells the user how to fix a row with too many cells."""
    width, columns = len(header.cells), header.names
    check_size(0, width, header.number)
    check_distinct(columns, header.number)
    rows: list[TableRow] = []
    comments: list[int] = []
    # The first line of each length that is at least the header's, and the first that fills an unnamed last column.
    line_of_length: dict[int, int] = {}
    named, overflow = max(index for index, cell in enumerate(header.cells, 1) if cell.strip()), 0
    for line in lines:
        number, cells = line.number, line.cells
        if _is_comment(line) and (has_comments or len(cells) == 1 < named):
            comments.append(number)
            continue
        if len(cells) >= named:
            line_of_length.setdefault(len(cells), number)
        if len(cells) > named and "".join(cells[named:]).strip():
            overflow = overflow or number
        # Some programs end every row with an empty cell. If only some rows have one, their cells have shifted.
        is_shifted = len(line_of_length) > 1 and (overflow or (width in line_of_length and max(line_of_length) > width))
        if is_shifted or (len(cells) > width and "".join(cells[width:]).strip()):
            problem = f"the row has more cells than the header on line {header.number} names ({named})."
            raise TableError(f"{problem} {advice}", line_of_length[max(line_of_length)])
        if named > 1 and cells == header.cells:
            raise TableError("the header is repeated. Remove this line.", number)
        check_size(len(rows) + 1, width, number)
        rows.append(TableRow(number, dict(zip(columns, cells + [""] * (width - len(cells)), strict=False))))
    for name, column in zip(header.cells, list(columns), strict=True):
        if not name.strip() and not any(row.values[column].strip() for row in rows):
            columns.remove(column)
            for row in rows:
                del row.values[column]
    return Table(columns, rows, medium="text").noting(comments, "comments")


def has_comments_above(lines: Sequence[Line], header: Line) -> bool:
    return any(_is_comment(line) for line in lines if line.number < header.number)


def _is_comment(line: Line) -> bool:
    return line.cells[0].startswith("# ")


def check_distinct(columns: list[str], line: int | None) -> None:
    seen: dict[str, str] = {}
    for column in columns:
        if earlier := seen.get(normalize_name(column)):
            raise TableError(f"the columns {earlier!r} and {column!r} have the same name. Rename one.", line)
        seen[normalize_name(column)] = column
