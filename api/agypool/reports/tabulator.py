"""Lays a batch's results out in columns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from agypool.model.batch import TableLayout
from agypool.model.column_type import ColumnType
from agypool.model.errors import InvalidInput, did_you_mean
from agypool.model.finding import TEXT_FIELD, is_within
from agypool.model.row import Result
from agypool.tables.typed_rows import TypedRows

_MOST_EXTRA_COLUMNS = 200
_MOST_BYTES_IN_MEMORY = 8 << 20
_Row = dict[str, Any]


class Tabulator:
    """An answer's column never takes the name of one of the caller's. A key that the schema lacks gets a column too."""

    def __init__(
        self,
        layout: TableLayout,
        explode: str | None = None,
        details: bool = False,
        cite: bool = False,
        has_unchecked: bool = False,
    ) -> None:
        if explode is not None and layout.fields.get(explode) is None:
            lists = [name for name, parts in layout.fields.items() if parts is not None]
            raise InvalidInput(
                f"`explode` needs a list field, and {explode!r} is none.{did_you_mean(explode, lists, 0)}"
            )
        self._layout, self._explode, self._details = layout, explode, details
        self._last: dict[str, ColumnType] = {"_status": "string", "_error": "string"}
        if details:
            self._last |= {"_job": "string", "_tokens": None, "_attempts": "integer"}
            self._last |= {"_model": "string", "_reviewed": "string"}
            self._last |= {"_unchecked": "boolean"} if has_unchecked else {}
            self._last |= {"_left_out": "string"} if layout.left_out else {}
        self._types: dict[str, ColumnType] = dict.fromkeys(layout.columns)
        parts = layout.fields.get(explode or "") or []
        self._taken = {*layout.columns, *self._last, "_extra"}
        self._fields = {name: self._name(name) for name in layout.fields if not (parts and name == explode)}
        self._parts = {part: self._name(part, explode or "") for part in parts}
        for name in layout.fields:
            kind = layout.types.get(name)
            kind = (kind[0] if isinstance(kind, list) else None) if name == explode else kind
            if name in self._fields:
                self._types[self._fields[name]] = kind
            else:
                kinds = kind if isinstance(kind, dict) else {}
                self._types |= {column: kinds.get(part) for part, column in self._parts.items()}
        self._cited = self._cite(layout) if cite else {}
        self._text = self._name(TEXT_FIELD) if layout.text or not layout.fields else None
        self._types |= {self._text: None} if self._text else {}
        self._most_columns = len(self._types) + _MOST_EXTRA_COLUMNS

    @property
    def field_columns(self) -> dict[str, str]:
        """Give the column of each field, and of an answer that is a text."""
        return ({TEXT_FIELD: self._text} if self._text else {}) | self._fields

    @property
    def part_columns(self) -> dict[str, str]:
        """Give the column of each part of the exploded list's items."""
        return dict(self._parts)

    @contextmanager
    def table(self, found: Iterable[Result], scratch: Path) -> Iterator[tuple[dict[str, ColumnType], Iterator[_Row]]]:
        """Give the columns with their types, and the rows. A large table waits in a nameless file in `scratch`."""
        with SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY, dir=str(scratch)) as spool:
            rows = TypedRows(self._rows(found), self._types | self._last, spool)
            columns = {column: rows.types.get(column) for column in self._types | self._last}
            yield columns, rows.select(columns)

    def _rows(self, found: Iterable[Result]) -> Iterator[_Row]:
        for result in found:
            job, data = result.job, result.value if isinstance(result.value, dict) else {}
            row = {column: result.row.get(column) for column in self._layout.columns}
            row["_status"], row["_error"] = result.status, result.error
            if self._text and not (data and self._layout.fields):
                row[self._text] = result.value
            else:
                self._place(row, {name: data[name] for name in data if name != self._explode}, self._fields, "answer")
            row |= self._citations(result, {name: name for name in self._fields}, self._fields) if self._cited else {}
            if self._details:
                row |= {"_job": job.id, "_tokens": _tokens(result), "_attempts": len(job.attempts)}
                row |= {"_model": job.model, "_reviewed": result.reviewed}
                row |= {"_unchecked": result.unchecked} if "_unchecked" in self._last else {}
                row |= {"_left_out": ", ".join(job.left_out) or None} if self._layout.left_out else {}
            if self._explode is None:
                yield row
                continue
            items = data.get(self._explode)
            # An input with no items keeps its row.
            for index, item in enumerate((items or [None]) if isinstance(items, list) else [items]):
                path = f"{self._explode}[{index}]"
                if isinstance(item, dict) and self._parts:
                    cited = self._citations(result, {part: f"{path}.{part}" for part in item}, self._parts)
                    yield self._place(row | cited, item, self._parts, self._explode)
                elif item is None:
                    yield row
                else:
                    cited = self._citations(result, {self._explode: path}, self._fields)
                    yield self._place(row | cited, {self._explode: item}, self._fields, "answer")

    def _cite(self, layout: TableLayout) -> dict[str, tuple[str, str]]:
        """Put a column for the page and one for the quote after each field's, and give the two by the field's."""
        if "_file" not in layout.columns or not layout.fields:
            raise InvalidInput("`cite` gives the page and quote of a document's fields, and this batch has none.")
        own, cited, types = {*self._fields.values(), *self._parts.values()}, {}, dict[str, ColumnType]()
        for column, kind in self._types.items():
            types[column] = kind
            if column in own:
                cited[column] = page, quote = self._name(f"{column}_page"), self._name(f"{column}_quote")
                types |= {page: "integer", quote: "string"}
        self._types = types
        return cited

    def _citations(self, result: Result, paths: dict[str, str], columns: dict[str, str]) -> _Row:
        """Give the cells that cite the values at these paths. A list or an object is cited by its first value."""
        cells: _Row = {}
        for name, path in paths.items() if self._cited else ():
            inner = (each for at, each in result.evidence.items() if is_within(at, path))
            is_single = not isinstance(self._types.get(columns.get(name, "")), list | dict)
            found = result.evidence.get(path) or (None if is_single else next(inner, None))
            if found and (cited := self._cited.get(columns.get(name, ""))):
                cells |= zip(cited, (found["page"], found["quote"]), strict=True)
        return cells

    def _place(self, row: _Row, values: _Row, columns: dict[str, str], prefix: str) -> _Row:
        """Put values in their columns of the row, and add a column for each new key."""
        for name, value in values.items():
            if name not in columns and len(self._types) < self._most_columns:
                columns[name] = self._name(name, prefix)
                self._types[columns[name]] = None
            if name in columns:
                row[columns[name]] = value
            else:
                self._types["_extra"] = None
                row["_extra"] = row.get("_extra", {}) | {name: value}
        return row

    def _name(self, name: str, prefix: str = "answer") -> str:
        while name in self._taken:
            name = f"{prefix}.{name}"
        self._taken.add(name)
        return name


def _tokens(result: Result) -> int | str | None:
    return f"{result.tokens} (share)" if result.job.usage and result.job.usage_is_share else result.tokens
