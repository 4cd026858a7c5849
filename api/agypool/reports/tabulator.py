"""Lays a batch's results out in columns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

from agypool.model.batch import TableLayout
from agypool.model.column_type import ColumnType
from agypool.model.errors import InvalidInput, did_you_mean
from agypool.model.job import Job
from agypool.model.row import Result
from agypool.tables.typed_rows import TypedRows

_MOST_EXTRA_COLUMNS = 200
_MOST_BYTES_IN_MEMORY = 8 << 20
_Row = dict[str, Any]


class Tabulator:
    """An answer's column never takes the name of one of the caller's. A key that the schema lacks gets a column too."""

    def __init__(self, layout: TableLayout, explode: str | None = None, details: bool = False) -> None:
        if explode is not None and layout.fields.get(explode) is None:
            lists = [name for name, parts in layout.fields.items() if parts is not None]
            raise InvalidInput(
                f"`explode` needs a list field, and {explode!r} is none.{did_you_mean(explode, lists, 0)}"
            )
        self._layout, self._explode, self._details = layout, explode, details
        self._last: dict[str, ColumnType] = {"_status": "string", "_error": "string"}
        if details:
            self._last |= {"_job": "string", "_tokens": None, "_attempts": "integer"}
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
        self._text = self._name("response") if layout.text or not layout.fields else None
        self._types |= {self._text: None} if self._text else {}
        self._most_columns = len(self._types) + _MOST_EXTRA_COLUMNS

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
            if self._details:
                row |= {"_job": job.id, "_tokens": _tokens(job), "_attempts": len(job.attempts)}
                row |= {"_left_out": ", ".join(job.left_out) or None} if self._layout.left_out else {}
            if self._explode is None:
                yield row
                continue
            items = data.get(self._explode)
            # An input with no items keeps its row.
            for item in (items or [None]) if isinstance(items, list) else [items]:
                if isinstance(item, dict) and self._parts:
                    yield self._place(dict(row), item, self._parts, self._explode)
                else:
                    yield row if item is None else self._place(dict(row), {self._explode: item}, self._fields, "answer")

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


def _tokens(job: Job) -> int | str | None:
    if job.usage and job.usage_is_share:
        return f"{job.usage.total_tokens} (share)"
    return job.usage.total_tokens if job.usage else None
