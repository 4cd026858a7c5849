"""Tables as people save them: CSV, TSV, XLSX and JSON Lines."""

import csv
import io
import re
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from agypool.model.errors import InvalidInput
from agypool.system.text import NotText, decode
from agypool.tables import structure
from agypool.tables.jsonl import read_json
from agypool.tables.structure import Line, Table, TableError, normal
from agypool.tables.xlsx import read_workbook

_SEPARATORS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t]*(?:[\r\n]|$)', re.IGNORECASE)
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".numbers", ".pdf", ".docx", ".parquet", ".zip", ".gz"}


def read_table(path: Path, wanted: Collection[str]) -> Table:
    """Every row of a file. `wanted` are columns that it must have; they show where its header is."""
    try:
        table = _read(path, wanted)
        _check_rows(table, wanted)
    except TableError as fault:
        raise InvalidInput(f"{path}{fault}") from None
    except NotText as error:
        raise InvalidInput(f"{path} {error}.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    return table


def _check_rows(table: Table, wanted: Collection[str]) -> None:
    if not table.rows:
        raise TableError("it has a header and no rows. Add at least one.")
    names = set(map(normal, wanted))
    needed = [column for column in table.columns if normal(column) in names]
    for line, values in table.rows if needed else ():
        # Such a row is a total, a note or a slip, and would be paid for as a job.
        if all(values[column] is None or not str(values[column]).strip() for column in needed):
            raise TableError(
                f"the row has nothing under {' or '.join(map(repr, needed))}. Fill it in, or remove it.", line
            )


def _read(path: Path, wanted: Collection[str]) -> Table:
    ending, status = path.suffix.lower(), path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise TableError("it is not a regular file. Name a .csv, .tsv, .xlsx or .jsonl file.")
    if status.st_size > structure.MAX_BYTES:
        raise TableError(f"it is over {structure.MAX_BYTES // 1_000_000} MB. Split it.")
    if ending in _OTHER_FORMATS:
        raise TableError(f"{ending} files are not read as tables. Save it as .xlsx or .csv.")
    if ending in (".xlsx", ".xlsm"):
        return read_workbook(path, wanted)
    text = decode(path.read_bytes())
    if text.startswith("```"):
        raise TableError("it starts with a Markdown fence. Remove the lines of backticks around the table.", 1)
    if ending in (".jsonl", ".ndjson", ".json") or _JSON.match(text):
        return read_json(text, wanted)
    return _read_delimited(text, wanted, usual="\t" if ending in (".tsv", ".tab") else ",")


def _read_delimited(text: str, wanted: Collection[str], usual: str) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), structure.MAX_BYTES))
    declared = _DECLARED.match(text)
    # Not StringIO, which takes four bytes for each character.
    data = text.encode()
    tops = {
        separator: structure.top(_lines(data, separator, start=2 if declared else 1))
        for separator in (declared[1] if declared else usual + _SEPARATORS)
    }
    separator = max(tops, key=lambda separator: _fit(tops[separator], wanted))
    header = structure.require_header(tops[separator], wanted)
    spaced = len(header.cells) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    lines = _lines(data, separator, start=header.number, strict=True, spaced=spaced)
    advice = f"Put double quotes around a cell that holds {separator!r}, or name every column."
    return structure.build(next(lines, header), lines, advice)


def _fit(lines: list[Line], wanted: Collection[str]) -> tuple[int, ...]:
    """How well a separator explains the top of the file. In a tie the usual one wins."""
    if not lines:
        return ()
    header = structure.find_header(lines, wanted)
    if header is None:
        return (False, len(lines[0].cells))
    width = len(header.cells)
    below = [len(line.cells) for line in lines if line.number > header.number]
    if width > 1:
        return (True, True, below.count(width), width)
    # One column, or a title above a table with this separator? Choosing it gets the doubt reported.
    return (True, False, not wanted and len(set(below)) == 1 and below[0] > 1)


def _lines(data: bytes, separator: str, start: int, strict: bool = False, spaced: bool = False) -> Iterator[Line]:
    def rows() -> Iterator[tuple[int, list[str]]]:
        with io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="") as file:
            for _ in range(start - 1):
                file.readline()
            reader = csv.reader(file, delimiter=separator, strict=strict, skipinitialspace=spaced)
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

    return structure.non_blank(rows())
