"""Reads how a workbook's sheets look: number formats, hidden rows and merged cells. calamine gives only values."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache
from xml.parsers import expat

lazy import xlrd

from agypool.model.limited_process import extend_limit
from agypool.tables import structure
from agypool.tables.cell_format import BUILT_IN
from agypool.tables.structure import TableError

_SECONDS_FOR_A_ROW = 1e-4
_TRUE = ("1", "true")
_Attributes = dict[str, str]


@dataclass
class Appearance:
    """Describes one sheet. Rows and columns count from 0."""

    formats: dict[int, dict[int, str]] = field(default_factory=dict)
    """Holds the number format of each cell that has one, by row and column."""
    texts: dict[int, dict[int, str]] = field(default_factory=dict)
    """Holds the shown text of each number or date, where the file stores that in place of a format."""
    hidden_rows: set[int] = field(default_factory=set)
    uncalculated_rows: set[int] = field(default_factory=set)
    merges: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    """Holds the column and the last row of each cell that spans rows, by its first row."""

    def merge(self, row: int, column: int, last_row: int) -> None:
        if last_row > row:
            self.merges.setdefault(row, []).append((column, last_row))


def of_xls(data: bytes, names: Collection[str]) -> dict[str, Appearance]:
    book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    keys = [style.format_key for style in book.xf_list]
    codes = [BUILT_IN.get(key) or (book.format_map[key].format_str if key in book.format_map else None) for key in keys]
    looks: dict[str, Appearance] = {}
    for name in names:
        sheet, look = book.sheet_by_name(name), looks.setdefault(name, Appearance())
        look.hidden_rows = {row for row, info in sheet.rowinfo_map.items() if info.hidden}
        for row in range(sheet.nrows):
            look.formats[row] = {at: code for at, cell in enumerate(sheet.row(row)) if (code := codes[cell.xf_index])}
        for row, end, column, _ in sheet.merged_cells:
            look.merge(row, column, end - 1)
    return looks


def of_zip(data: bytes, names: Collection[str]) -> dict[str, Appearance]:
    """Read an XLSX or ODS workbook."""
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        if "content.xml" in book.namelist():
            reader = _OdsReader()
            _parse(book, "content.xml", reader.start, reader.end, reader.text)
            return reader.looks
        codes, looks = _xlsx_formats(book), {}
        for name, part in _xlsx_sheets(book).items():
            if name in names:
                sheet = _XlsxReader(codes)
                _parse(book, part, sheet.start, None, sheet.text)
                looks[name] = sheet.finish()
        return looks


def _parse(
    book: zipfile.ZipFile,
    part: str,
    start: Callable[[str, _Attributes], None],
    end: Callable[[str], None] | None = None,
    text: Callable[[str], None] | None = None,
) -> None:
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, end, text
    with book.open(part) as file:
        parser.ParseFile(file)


def _elements(book: zipfile.ZipFile, part: str) -> list[tuple[str, _Attributes]]:
    """List the elements of a small part, without the prefixes of their names."""
    found: list[tuple[str, _Attributes]] = []

    def start(tag: str, attributes: _Attributes) -> None:
        found.append((_local(tag), {_local(name): value for name, value in attributes.items()}))

    if part in book.namelist():
        _parse(book, part, start)
    return found


@cache
def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _xlsx_sheets(book: zipfile.ZipFile) -> dict[str, str]:
    links = {it["Id"]: it["Target"] for tag, it in _elements(book, "xl/_rels/workbook.xml.rels") if "Id" in it}
    sheets = (it for tag, it in _elements(book, "xl/workbook.xml") if tag == "sheet")
    return {it["name"]: posixpath.normpath(posixpath.join("/xl", links[it["id"]]))[1:] for it in sheets}


def _xlsx_formats(book: zipfile.ZipFile) -> dict[str | None, str]:
    """Give the number format of each cell style that has one, by the style's index."""
    codes, styles, section = {str(key): code for key, code in BUILT_IN.items()}, [], ""
    for tag, attributes in _elements(book, "xl/styles.xml"):
        if tag in ("numFmts", "cellStyleXfs", "cellXfs", "dxfs"):
            section = tag
        elif (section, tag) == ("numFmts", "numFmt"):
            codes[attributes["numFmtId"]] = attributes["formatCode"]
        elif (section, tag) == ("cellXfs", "xf"):
            styles.append(codes.get(attributes.get("numFmtId", "")))
    return {str(index): code for index, code in enumerate(styles) if code}


@cache
def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _check_extent(row: int, column: int) -> None:
    if (row + 1) * (column + 1) > structure.MAX_CELLS:
        raise TableError(
            f"a sheet reaches row {row + 1:,} and column {column + 1:,}, which makes more than "
            f"{structure.MAX_CELLS:,} cells. Clear stray cells, or split the file."
        )


class _XlsxReader:
    def __init__(self, codes: dict[str | None, str]) -> None:
        self._codes, self._look = codes, Appearance()
        self._row = self._column = self._widest = -1
        self._cell: _Attributes = {}
        self._tag, self._lacks_result = "", False

    def start(self, name: str, attributes: _Attributes) -> None:
        self._tag = tag = _local(name)
        if tag == "c":
            self._end_cell()
            self._cell, address = attributes, attributes.get("r")
            self._column = _column(address.rstrip("0123456789")) if address else self._column + 1
        elif tag in ("v", "is"):
            if self._column > self._widest:
                self._widest = self._column
            _check_extent(self._row, self._widest)
            if code := self._codes.get(self._cell.get("s")):
                self._look.formats.setdefault(self._row, {})[self._column] = code
        elif tag == "f":
            self._lacks_result = self._cell.get("t") != "str"  # A formula may rightly give an empty text.
        elif tag == "row":
            self._end_cell()
            self._row, self._column = int(attributes.get("r", self._row + 2)) - 1, -1
            if attributes.get("hidden") in _TRUE:
                self._look.hidden_rows.add(self._row)
            if self._row % 1000 == 999:
                extend_limit(1000 * _SECONDS_FOR_A_ROW)
        elif tag == "mergeCell" and (span := re.fullmatch(r"([A-Z]+)(\d+):[A-Z]+(\d+)", attributes["ref"])):
            self._look.merge(int(span[2]) - 1, _column(span[1]), int(span[3]) - 1)
        elif tag == "extLst":  # Its own formulas belong to no cell.
            self._end_cell()
            self._cell = {"t": "str"}

    def text(self, text: str) -> None:
        if self._lacks_result and self._tag in ("v", "t") and text.strip():
            self._lacks_result = False

    def finish(self) -> Appearance:
        self._end_cell()
        return self._look

    def _end_cell(self) -> None:
        if self._lacks_result:
            self._look.uncalculated_rows.add(self._row)
            self._lacks_result = False


class _OdsReader:
    """Walks the cells of an ODS file, which stores each one's shown text, and counts runs of equal rows and cells."""

    def __init__(self) -> None:
        self.looks: dict[str, Appearance] = {}
        self._look = Appearance()
        self._rows = self._columns = range(0)
        self._widest, self._is_hidden = 0, False
        self._texts: dict[int, str] = {}
        self._pieces: list[str] | None = None

    def start(self, tag: str, attributes: _Attributes) -> None:
        if tag == "table:table":
            self._look = self.looks[attributes["table:name"]] = Appearance()
            self._rows, self._widest = range(0), 0
        elif tag == "table:table-row":
            self._rows = _next_run(self._rows, attributes.get("table:number-rows-repeated"))
            self._columns, self._texts = range(0), {}
            self._is_hidden = attributes.get("table:visibility", "visible") != "visible"
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._columns = _next_run(self._columns, attributes.get("table:number-columns-repeated"))
            if kind := attributes.get("office:value-type"):
                self._widest = max(self._widest, self._columns[-1])
                _check_extent(self._rows[-1], self._widest)
                self._look.hidden_rows.update(self._rows if self._is_hidden else ())
                last = self._rows[0] + int(attributes.get("table:number-rows-spanned", 1)) - 1
                self._look.merge(self._rows[0], self._columns[0], last)
            self._pieces = [] if kind in ("float", "percentage", "currency", "date", "time") else None

    def text(self, text: str) -> None:
        if self._pieces is not None:
            self._pieces.append(text)

    def end(self, tag: str) -> None:
        if tag == "office:annotation" and self._pieces:
            self._pieces.clear()
        elif tag == "table:table-cell" and self._pieces:
            self._texts.update(dict.fromkeys(self._columns, "".join(self._pieces).strip()))
            self._pieces = None
        elif tag == "table:table-row" and self._texts:
            self._look.texts.update(dict.fromkeys(self._rows, self._texts))
            extend_limit(_SECONDS_FOR_A_ROW)


def _next_run(last: range, repeats: str | None) -> range:
    return range(last.stop, last.stop + max(int(repeats or 1), 1))
