"""Reads the one sheet of an XLSX workbook that holds the table. Call it only through `call_limited`."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from agypool.model.limited_process import extend_limit
from agypool.tables import structure
from agypool.tables.structure import Line, Table, TableError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

_SECONDS_FOR_A_THOUSAND_ROWS = 0.02
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,7})([0-9]{1,10})"[^<>]*(?<!/)>')


def read_workbook(path: Path, wanted: Collection[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _check_extent(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                metadata.name: book.get_sheet_by_name(metadata.name, load_merged_cells=False)
                for metadata in book.sheets_metadata
                if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
            }
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        raise TableError("it is damaged, locked with a password or not a workbook. Save it again as .xlsx.") from None
    tops = {name: lines for name, sheet in sheets.items() if (lines := structure.top(_lines(sheet)))}
    if not tops:
        raise TableError("it is empty. Add a header and at least one row.")
    name = _choose_sheet(tops, wanted)
    header = structure.require_header(tops[name], wanted)
    below = (line for line in _lines(sheets[name]) if line.number > header.number)
    return structure.build(header, below, "Name every column, or clear the cells beside the table.")


def _choose_sheet(tops: dict[str, list[Line]], wanted: Collection[str]) -> str:
    fitting = [name for name, lines in tops.items() if len(tops) == 1 or structure.find_header(lines, wanted)]
    if len(fitting) > 1:
        shown = ", ".join(map(repr, fitting))
        raise TableError(f"the sheets {shown} could each be the table. Hide or remove all but one.")
    if not fitting:
        raise TableError(
            f"none of the sheets {', '.join(map(repr, tops))} has a column {', '.join(map(repr, sorted(wanted)))}. "
            "Add the column, or correct its name."
        )
    return fitting[0]


def _check_extent(path: Path) -> None:
    """Refuse a huge sheet, with the cause. calamine would allocate the rectangle around its cells, or abort."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > structure.MAX_BYTES:
            megabytes = structure.MAX_BYTES // 1_000_000
            raise TableError(f"it is over {megabytes} MB when unpacked. Split it, or save it as .csv.")
        cells = 0
        for member in archive.infolist():
            if not re.search(r"worksheets/[^/]+\.xml$", member.filename):
                continue
            height, last, tail = 0, b"", b""
            with archive.open(member) as xml:
                while chunk := xml.read(1 << 20):
                    if found := _FILLED_CELL.findall(tail + chunk):
                        height = max(height, *(int(row) for _, row in found))
                        last = max({last, *(column for column, _ in found)}, key=lambda name: (len(name), name))
                    tail = chunk[-200:]
            width = sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(last)))
            cells += height * width
            if cells > structure.MAX_CELLS:
                raise TableError(
                    f"a sheet reaches column {last.decode()} and row {height:,}, which makes more than "
                    f"{structure.MAX_CELLS:,} cells. Clear stray cells, or split the file."
                )


def _lines(sheet: "CalamineSheet") -> Iterator[Line]:
    return structure.non_blank(_numbered(sheet.iter_rows(preserve_errors=True)))


def _numbered(rows: Iterator[Sequence[object]]) -> structure.NumberedRows:
    for number, cells in enumerate(rows, 1):
        if number % 1000 == 0:
            extend_limit(_SECONDS_FOR_A_THOUSAND_ROWS)
        yield number, list(map(_text, cells))


def _text(cell: object) -> str:
    match cell:
        case str():
            return cell
        case bool():
            return "true" if cell else "false"
        case float():
            # Excel shows 15 digits, and the rest is rounding noise.
            return str(int(cell)) if cell.is_integer() and abs(cell) < 1e20 else f"{cell:.15g}"
        case datetime() if cell.time() == time():
            return cell.date().isoformat()
        case date() | time():
            return cell.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
            return f"{'-' if cell.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(cell, "value", cell))  # An error, such as #N/A, has a value.
