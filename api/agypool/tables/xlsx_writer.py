"""Writes a table as an XLSX workbook."""

import math
import tempfile
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

lazy from xlsxwriter import Workbook
lazy from xlsxwriter.exceptions import XlsxFileError

from agypool.model.column_type import ColumnType, as_text
from agypool.model.errors import InvalidInput

EXCEL_ROWS = 1_048_576
EXCEL_COLUMNS = 16_384
EXCEL_CELL = 32_767
_FIRST_DAY = "1900-03-01"
"""Excel has no dates before 1900, and counts a 29 February in that year."""
_CREATED = datetime(1980, 1, 1, tzinfo=UTC)
"""Every workbook has this date, so that the same rows give the same bytes."""
_DATE_FORMATS = {"date": "yyyy-mm-dd", "local-time": "yyyy-mm-dd hh:mm:ss"}


def write_xlsx(
    file: BinaryIO, types: Mapping[str, ColumnType], rows: Iterable[Mapping[str, Any]], folder: Path
) -> None:
    columns = list(types)
    if len(columns) > EXCEL_COLUMNS:
        raise _excel_error(f"Column {columns[EXCEL_COLUMNS]!r} is past Excel's limit of {EXCEL_COLUMNS:,} columns")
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
            styles = {kind: book.add_format({"num_format": code}) for kind, code in _DATE_FORMATS.items()}
            dates = {column: styles.get(str(kind)) for column, kind in types.items()}
            for index, column in enumerate(columns):
                _write_cell(sheet, 0, index, column, column)
            for line, row in enumerate(rows, 1):
                if line >= EXCEL_ROWS:
                    raise _excel_error(f"Row {line + 1:,} is past Excel's limit of {EXCEL_ROWS:,} rows")
                for index, column in enumerate(columns):
                    value = row.get(column)
                    if dates[column] and value and value >= _FIRST_DAY:
                        sheet.write_datetime(line, index, datetime.fromisoformat(value), dates[column])
                    else:
                        _write_cell(sheet, line, index, column, value)
    except XlsxFileError as error:
        raise _excel_error(f"The workbook cannot be saved ({error})") from None


def _write_cell(sheet: Any, line: int, index: int, column: str, value: Any) -> None:
    if isinstance(value, bool):
        sheet.write_boolean(line, index, value)
    # Excel keeps 15 digits, and would turn the rest of a long id into zeros.
    elif (isinstance(value, int) and abs(value) < 10**15) or (isinstance(value, float) and math.isfinite(value)):
        sheet.write_number(line, index, value)
    elif text := as_text(value).encode("utf-8", "backslashreplace").decode():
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
