"""Reads CSV and TSV, whatever the separator."""

import csv
import io
import re
from itertools import islice
from typing import Any

from agypool.tables import structure
from agypool.tables.structure import Line, NumberedRows, Table, TableError, Wanted, non_blank

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t]*(?:[\r\n]|$)', re.IGNORECASE)
_BAD_QUOTE = (
    "a quote is not closed, or text follows the closing quote. "
    'Put the whole cell in double quotes, and write each quote inside it as "".'
)


def read_delimited(text: str, wanted: Wanted, usual: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), structure.MAX_BYTES))
    for at in range(0, len(text) - structure.MAX_LINE, structure.MAX_LINE):
        if max(text.find(end, at, at + structure.MAX_LINE) for end in "\r\n") < 0:
            raise TableError(f"a line has more than {structure.MAX_LINE:,} characters. Check that this is a table.")
    declared = _DECLARED.match(text)
    # The text is read as bytes, because StringIO takes four bytes for each character.
    data = text.encode()
    first_lines = {
        separator: structure.top(non_blank(_rows(data, 2 if declared else 1, delimiter=separator)))
        for separator in (declared[1] if declared else usual + _SEPARATORS)
    }
    separator = max(first_lines, key=lambda separator: _score_separator(first_lines[separator], wanted))
    header = structure.require_header(first_lines[separator], wanted)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    advice = f"Put double quotes around a cell that holds {separator!r}, or name every column."

    def read(**dialect: Any) -> Table:
        lines = non_blank(_rows(data, header.number, delimiter=separator, skipinitialspace=spaced, **dialect))
        has_comments = structure.has_comments_above(first_lines[separator], header)
        return structure.build(next(lines, header), lines, advice, has_comments)

    if '"' in text and (line := _stray_quote(data, separator, header, is_tsv=separator == usual == "\t")):
        if separator == "\t":
            table = read(quoting=csv.QUOTE_NONE)
            return table._replace(notes=(*table.notes, f"Quotes are kept as text, since line {line} has a stray one."))
        raise TableError(_BAD_QUOTE, line)
    return read(strict=True)


def _stray_quote(data: bytes, separator: str, header: Line, is_tsv: bool) -> int | None:
    """Find a quote that breaks its row or swallows the next, in a file whose every line is a whole row by itself."""
    plain = non_blank(_rows(data, header.number, delimiter=separator, quoting=csv.QUOTE_NONE))
    starts = {}
    for line in plain:
        if len(line.cells) != len(header.cells):
            return None
        starts[line.number] = line.cells[0].strip()
    try:
        for number, _ in _rows(data, header.number, delimiter=separator, strict=True):
            starts.pop(number, None)
    except TableError:
        return min(starts, default=None) if separator == "\t" else None
    # A cell of several lines, such as an address, can have a comma on each. It does not start each with a row's id.
    is_row = bool if is_tsv else str.isdigit
    return min(starts) - 1 if starts and len(header.cells) > 1 and all(map(is_row, starts.values())) else None


def _score_separator(lines: list[Line], wanted: Wanted) -> tuple[int, ...]:
    """Score the lines that a separator gives: a header, then several columns, then rows as wide as the header."""
    if not lines:
        return ()
    header = structure.find_header(lines, wanted)
    if header is None:
        return (False, len(lines[0].cells))
    width = len(header.cells)
    below = [len(line.cells) for line in lines if line.number > header.number]
    if width > 1:
        return (True, True, below.count(width), width)
    # The header may be a title above a wider table. Prefer this separator then, so that `build` reports the rows.
    return (True, False, not wanted(()) and len(set(below)) == 1 and below[0] > 1)


def _rows(data: bytes, start: int, **dialect: Any) -> NumberedRows:
    with io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="") as file:
        reader, number = csv.reader(islice(file, start - 1, None), **dialect), start
        try:
            for cells in reader:
                yield number, cells
                number = start + reader.line_num
        except csv.Error:
            raise TableError(_BAD_QUOTE, number) from None
