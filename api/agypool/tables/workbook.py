"""Reads the table in a workbook, as its sheet shows it. Call `read_workbook` only through `call_limited`."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from decimal import Decimal
from xml.parsers.expat import ExpatError

lazy from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum
lazy from xlrd import XLRDError

from agypool.model.errors import did_you_mean
from agypool.model.limited_process import extend_limit
from agypool.tables import appearance, structure
from agypool.tables.appearance import Appearance
from agypool.tables.cell_format import shown
from agypool.tables.structure import Line, Table, TableError, Wanted

_OLE = b"\xd0\xcf\x11\xe0"
SIGNATURES = (b"PK\x03\x04", _OLE)
_SECONDS_FOR_A_THOUSAND_ROWS = 0.05


class _Number(str):
    """This is the text of a cell that holds a number."""

    __slots__ = ()

    def stored(self) -> int | float:
        """Give the number to the 15 digits that a spreadsheet keeps."""
        number = Decimal(f"{float(self):.15g}")
        return int(number) if number == int(number) else float(number)


def read_workbook(data: bytes, wanted: Wanted, sheet: str | None, as_stored: bool = False) -> Table:
    try:
        data = data if data.startswith(_OLE) else _repacked(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            worksheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            names = [each.name for each in worksheets if each.visible == SheetVisibleEnum.Visible]
            names = [_named(sheet, [each.name for each in worksheets])] if sheet else names
            # This comes first, since it refuses a huge sheet, for which calamine would allocate a rectangle.
            looks = appearance.of_xls(data, names) if data.startswith(_OLE) else appearance.of_zip(data, names)
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except (
        CalamineError,
        XLRDError,
        ExpatError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        KeyError,
        ValueError,
        RuntimeError,
    ):
        raise TableError("it is damaged, locked with a password or not a workbook. Save it again as .xlsx.") from None
    if as_stored:
        looks = {name: Appearance(uncalculated_rows=look.uncalculated_rows) for name, look in looks.items()}
    tops = {name: lines for name in names if (lines := structure.top(_lines(sheets[name], looks[name])))}
    if not tops:
        raise TableError("it is empty. Add a header and at least one row.")
    name = _choose_sheet(tops, wanted)
    header, look = structure.require_header(tops[name], wanted), looks[name]
    hidden: list[int] = []

    def visible() -> Iterator[Line]:
        for line in _lines(sheets[name], look, header.number):
            if line.number - 1 in look.hidden_rows:
                hidden.append(line.number)
            else:
                yield line

    table = structure.build(header, visible(), "Name every column.")._replace(medium="workbook")
    for row in table.rows:
        for column, cell in row.values.items():
            if isinstance(cell, _Number):
                row.values[column] = cell.stored() if as_stored else str(cell)
    return table.noting(hidden, "rows that are hidden or filtered")


def _repacked(data: bytes) -> bytes:
    """Copy a workbook's XML into a plain archive. calamine refuses small flaws of the ZIP format that Excel accepts."""
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(plain := io.BytesIO(), "w") as target:
        parts = [part for part in source.infolist() if part.filename.endswith((".xml", ".rels", "mimetype"))]
        if sum(part.file_size for part in parts) > structure.MAX_BYTES:
            megabytes = structure.MAX_BYTES // 1_000_000
            raise TableError(f"it is over {megabytes} MB when unpacked. Split it, or save it as .csv.")
        for part in parts:
            target.writestr(part.filename, source.read(part))
    return plain.getvalue()


def _named(sheet: str, names: list[str]) -> str:
    by_name = {str(number): name for number, name in enumerate(names, 1)} | {name.casefold(): name for name in names}
    if found := by_name.get(sheet.casefold()):
        return found
    raise TableError(f"there is no sheet {sheet!r}; it has {', '.join(map(repr, names))}.{did_you_mean(sheet, names)}")


def _choose_sheet(tops: dict[str, list[Line]], wanted: Wanted) -> str:
    fitting = [name for name, lines in tops.items() if len(tops) == 1 or structure.find_header(lines, wanted)]
    fitting = [name for name in fitting if any(wanted(line.names) for line in tops[name])] or fitting
    if len(fitting) > 1:
        raise TableError(f"the sheets {', '.join(map(repr, fitting))} could each be the table. Name one with --sheet.")
    if not fitting:
        raise TableError(
            f"none of the sheets {', '.join(map(repr, tops))} has a column {', '.join(map(repr, sorted(wanted(()))))}. "
            "Add the column, or correct its name."
        )
    return fitting[0]


def _lines(sheet: CalamineSheet, look: Appearance, header: int = 0) -> Iterator[Line]:
    """Give the lines that are not blank. With the `header`'s number, give only the rows below it."""
    return structure.non_blank(_rows(sheet, look, header))


def _rows(sheet: CalamineSheet, look: Appearance, header: int) -> structure.NumberedRows:
    left = sheet.start[1] if sheet.start else 0
    merged: dict[int, tuple[int, str]] = {}  # by column, the last row of a merged cell and its text
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for row, values in enumerate(rows):
        if row % 1000 == 999:
            extend_limit(_SECONDS_FOR_A_THOUSAND_ROWS)
        if row < header:
            continue
        formats, texts = look.formats.get(row, {}), look.texts.get(row, {})
        cells = [shown(value, formats.get(column), texts.get(column)) for column, value in enumerate(values, left)]
        cells = [_Number(it) if type(value) in (int, float) else it for it, value in zip(cells, values, strict=True)]
        if header and row in look.uncalculated_rows and row not in look.hidden_rows:
            problem = "a formula has no saved result. Open the file in a spreadsheet program, and save it."
            raise TableError(problem, row + 1)
        if header and any(cells):
            for column, last in look.merges.get(row, ()):
                if 0 <= column - left < len(cells):
                    merged[column - left] = last, cells[column - left]
            for index, (last, text) in merged.items():
                cells[index] = text if row <= last else cells[index]
        yield row + 1, cells
