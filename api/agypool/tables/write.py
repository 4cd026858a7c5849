"""Writes tables and text to files, whole or not at all."""

import csv
import io
import json
import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from agypool.model.errors import InvalidInput
from agypool.system.files import Put, replacing

ENDINGS = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx")
EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL = 32_767

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[+-](?:[0-9]+(?:[.,][0-9]+)*(?:[eE][+-]?[0-9]+)?|[.,][0-9]+)?")
_CREATED = datetime(1980, 1, 1, tzinfo=UTC)
"""Every workbook has this date, so that the same rows give the same bytes."""
_json = json.JSONEncoder(ensure_ascii=False, default=str).encode

Rows = Iterable[Mapping[str, Any]]


def check_writable(path: Path) -> None:
    with _wrap_os_errors(path):
        _target(path)


def check_output(path: Path) -> None:
    """Refuse now what `write_table` would refuse after the work is paid for."""
    check_writable(path)
    if path.suffix.lower() not in ENDINGS:
        raise InvalidInput(f"Cannot tell the format of {path}. End its name with .csv, .tsv, .jsonl or .xlsx.")


def write_table(path: Path, columns: Sequence[str], rows: Rows, put: Put = Path.replace) -> None:
    """Write rows as they come, in the format that the file's ending names."""
    check_output(path)
    ending = path.suffix.lower()
    with writing(path, put) as file:
        if ending == ".xlsx":
            _write_xlsx(file, columns, rows, _target(path).parent)
            return
        # Half of a surrogate pair has no UTF-8 form. As an escape, it reads back unchanged from JSON Lines.
        text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        if ending in (".csv", ".tsv"):
            table = csv.writer(text, delimiter="," if ending == ".csv" else "\t")
            table.writerow(map(_csv_cell, columns))
            table.writerows([_csv_cell(row.get(column)) for column in columns] for row in rows)
        else:
            text.writelines(_json_line({column: row.get(column) for column in columns}) for row in rows)
        text.detach()


def write_text(path: Path, text: str, put: Put = Path.replace) -> None:
    with writing(path, put) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


@contextmanager
def writing(path: Path, put: Put) -> Iterator[BinaryIO]:
    """Yield a file that `put` moves to `path` if the block succeeds."""
    with _wrap_os_errors(path), replacing(_target(path), put=put) as file:
        yield file


def _json_line(row: dict[str, Any]) -> str:
    # Some readers split lines at these characters too.
    return _json(row).replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029") + "\n"


def _as_text(value: Any) -> str:
    if isinstance(value, bool | list | tuple | dict):
        return _json(value)
    return "" if value is None else str(value)


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return _as_text(value)
    return f"'{value}" if _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value) else value


def _write_xlsx(file: BinaryIO, columns: Sequence[str], rows: Rows, folder: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import XlsxFileError

    if len(columns) > EXCEL_COLUMNS:
        raise _excel_error(f"Column {columns[EXCEL_COLUMNS]!r} is past Excel's limit of {EXCEL_COLUMNS:,} columns")
    header: Mapping[str, Any] = {column: column for column in columns}
    try:
        # Avoid the system's temporary folder, which agy lets every run read.
        with (
            tempfile.TemporaryDirectory(prefix=".agypool-", dir=folder) as work,
            Workbook(file, {"constant_memory": True, "tmpdir": work}) as book,
        ):
            book.set_properties({"created": _CREATED})
            sheet = book.add_worksheet()
            sheet.freeze_panes(1, 0)
            sheet.set_row(0, None, book.add_format({"bold": True}))
            sheet.set_column(0, max(len(columns) - 1, 0), 18)
            for line, row in enumerate(chain([header], rows)):
                if line >= EXCEL_ROWS:
                    raise _excel_error(f"Row {line + 1:,} is past Excel's limit of {EXCEL_ROWS:,} rows")
                for index, column in enumerate(columns):
                    _write_cell(sheet, line, index, column, row.get(column))
    except XlsxFileError as error:
        raise _excel_error(f"The workbook cannot be saved ({error})") from None


def _write_cell(sheet: Any, line: int, index: int, column: str, value: Any) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(line, index, value)
    # Excel keeps 15 digits, and would turn the rest of a long id into zeros.
    elif (isinstance(value, int) and abs(value) < 10**15) or (isinstance(value, float) and math.isfinite(value)):
        sheet.write_number(line, index, value)
    elif text := _as_text(value).encode("utf-8", "backslashreplace").decode():
        if len(text) > EXCEL_CELL // 2 and (length := len(text.encode("utf-16-le")) // 2) > EXCEL_CELL:
            raise _excel_error(
                f"Row {line + 1:,}, column {column!r} has {length:,} characters, and an Excel cell holds {EXCEL_CELL:,}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and copy it into the sheet unescaped.
            sheet.write_rich_string(line, index, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(line, index, text)


def _excel_error(problem: str) -> InvalidInput:
    return InvalidInput(f"{problem}. Write a .jsonl or .csv file instead.")


def _target(path: Path) -> Path:
    """Return the file to replace, if it can be written. A link is followed, since a rename would overwrite it."""
    if "\0" in str(path):
        raise InvalidInput(f"{str(path)!r} is not a path. Name a file.")
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise InvalidInput(f"{path} is a folder. Name a file, such as {path / 'out.csv'}.")
    if os.path.lexists(target) and not target.is_file():
        raise InvalidInput(f"{path} is not a regular file. Name another.")
    if not target.parent.is_dir():
        raise InvalidInput(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise InvalidInput(f"Cannot write {path}: the folder {target.parent} is not writable. Choose another.")
    return target


@contextmanager
def _wrap_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror or error}. Fix that, or name another file.") from None
