"""Reads tables as people save them: CSV, TSV, XLSX and JSON Lines."""

import csv
import io
import re
import stat
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from agypool.model.errors import InvalidInput
from agypool.model.limited_process import Limits, OverLimit, call_limited
from agypool.system.text import NotText, decode
from agypool.tables import structure
from agypool.tables.jsonl import read_json
from agypool.tables.structure import Line, NumberedRows, Table, TableError, non_blank, normalize_name
from agypool.tables.xlsx import read_workbook

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t]*(?:[\r\n]|$)', re.IGNORECASE)
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_WORKBOOK_EXPANSION = 100
"""A cell takes about 3 bytes in the file, and up to 300 in memory."""
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".pdf", ".docx", ".parquet", ".zip", ".gz"}


def read_table(path: Path, wanted: Collection[str]) -> Table:
    """Read every row of a file. `wanted` names the columns that it must have, by which its header is found."""
    try:
        table = _read(path, wanted)
        _check_rows(table, wanted)
    except TableError as error:
        raise InvalidInput(f"{path}{error}") from None
    except OverLimit as error:
        raise InvalidInput(f"{path} is too complex: reading it {error}. Split it, or save it as .csv.") from None
    except MemoryError:
        raise InvalidInput(f"{path} does not fit in memory. Split it.") from None
    except NotText as error:
        raise InvalidInput(f"{path} {error}.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    return table


def _check_rows(table: Table, wanted: Collection[str]) -> None:
    if not table.rows:
        raise TableError("it has a header and no rows. Add at least one.")
    names = set(map(normalize_name, wanted))
    needed = [column for column in table.columns if normalize_name(column) in names]
    for line, values in table.rows:
        # Such a row is a total, a note or a mistake, and would be paid for as a job.
        if needed and all(values[column] is None or not str(values[column]).strip() for column in needed):
            shown = " or ".join(map(repr, needed))
            raise TableError(f"the row has nothing under {shown}. Fill it in, or remove it.", line)


def _read(path: Path, wanted: Collection[str]) -> Table:
    ending, status = path.suffix.lower(), path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise TableError("it is not a regular file. Name a .csv, .tsv, .xlsx or .jsonl file.")
    if status.st_size > structure.MAX_BYTES:
        raise TableError(f"it is over {structure.MAX_BYTES // 1_000_000} MB. Split it.")
    if ending in _OTHER_FORMATS:
        raise TableError(f"{ending} files are not read as tables. Save it as .xlsx or .csv.")
    if ending in (".xlsx", ".xlsm"):
        limits = Limits.for_file(status.st_size, _WORKBOOK_EXPANSION)
        return call_limited(limits, read_workbook, path.absolute(), list(wanted))
    # Text needs no limited process: nothing in it is packed, and Python survives running out of memory.
    text = decode(path.read_bytes())
    if text.startswith("```"):
        raise TableError("it starts with a Markdown fence. Remove the lines of backticks around the table.", 1)
    if ending in (".jsonl", ".ndjson", ".json") or _JSON.match(text):
        return read_json(text, wanted)
    return _read_delimited(text, wanted, usual="\t" if ending in (".tsv", ".tab") else ",")


def _read_delimited(text: str, wanted: Collection[str], usual: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), structure.MAX_BYTES))
    declared = _DECLARED.match(text)
    # The text is read as bytes, because StringIO takes four bytes for each character.
    data = text.encode()
    first_lines = {
        separator: structure.top(non_blank(_csv_rows(data, separator, start=2 if declared else 1)))
        for separator in (declared[1] if declared else usual + _SEPARATORS)
    }
    separator = max(first_lines, key=lambda separator: _score_separator(first_lines[separator], wanted))
    header = structure.require_header(first_lines[separator], wanted)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    lines = non_blank(_csv_rows(data, separator, start=header.number, strict=True, spaced=spaced))
    advice = f"Put double quotes around a cell that holds {separator!r}, or name every column."
    return structure.build(next(lines, header), lines, advice)


def _score_separator(lines: list[Line], wanted: Collection[str]) -> tuple[int, ...]:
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
    return (True, False, not wanted and len(set(below)) == 1 and below[0] > 1)


def _csv_rows(data: bytes, separator: str, start: int, strict: bool = False, spaced: bool = False) -> NumberedRows:
    with io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="") as file:
        reader = csv.reader(islice(file, start - 1, None), delimiter=separator, strict=strict, skipinitialspace=spaced)
        number = start
        try:
            for cells in reader:
                yield number, cells
                number = start + reader.line_num
        except csv.Error:
            raise TableError(
                "a quote is not closed, or text follows the closing quote. "
                'Put the whole cell in double quotes, and write each quote inside it as "".',
                number,
            ) from None
