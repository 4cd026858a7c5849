"""Reads and writes Parquet files, with the extra `parquet`. Call `read_parquet` only through `call_limited`."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from itertools import batched
from typing import Any, BinaryIO
lazy from importlib.util import find_spec

lazy import pyarrow
lazy from pyarrow.parquet import ParquetFile, ParquetWriter

from agypool.model.column_type import ColumnType, as_text
from agypool.model.errors import InvalidInput
from agypool.model.limited_process import extend_limit
from agypool.tables import structure
from agypool.tables.structure import Table, TableError, TableRow

_SECONDS_FOR_A_CELL = 2e-5
_ROWS_AT_A_TIME = 5_000
_ARROW_TYPES = {
    "integer": "int64",
    "long": "int64",
    "number": "float64",
    "decimal": "float64",
    "boolean": "bool",
    "date": "date32",
    "date-time": "timestamp[us]",
    "local-time": "timestamp[us]",
}


def require_pyarrow() -> None:
    if not find_spec("pyarrow"):
        raise InvalidInput("Parquet needs agypool's `parquet` extra. In its folder, run: pip install '.[parquet]'.")


def read_parquet(data: bytes) -> Table:
    require_pyarrow()

    pyarrow.set_memory_pool(pyarrow.system_memory_pool())  # Its own pool reserves more than the limit at once.
    rows: list[TableRow] = []
    try:
        file = ParquetFile(pyarrow.BufferReader(data))
        columns = file.schema_arrow.names
        structure.check_size(file.metadata.num_rows, len(columns))
        structure.check_distinct(columns, None)
        for chunk in file.iter_batches(_ROWS_AT_A_TIME, use_threads=False):
            rows += (TableRow(number, _as_json(row)) for number, row in enumerate(chunk.to_pylist(), len(rows) + 1))
            extend_limit(_SECONDS_FOR_A_CELL * len(chunk) * len(columns))
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise TableError(f"it cannot be read as Parquet ({str(error)[:200]}). Get a new copy.") from None
    return Table(columns, rows)


def _as_json(value: Any) -> Any:
    match value:
        case str() | int() | None:
            return value
        case float():
            return value if math.isfinite(value) else None if math.isnan(value) else str(value)
        case dict():
            return {name: _as_json(inner) for name, inner in value.items()}
        case list() | tuple():
            return list(map(_as_json, value))
        case date() | time():
            return value.isoformat()
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


def write_parquet(file: BinaryIO, types: Mapping[str, ColumnType], rows: Iterable[Mapping[str, Any]]) -> None:
    schema = pyarrow.schema({column: _arrow_type(kind) for column, kind in types.items()})
    with ParquetWriter(file, schema) as writer:
        for chunk in batched(rows, _ROWS_AT_A_TIME, strict=False):
            columns = {column: [_as_arrow(kind, row.get(column)) for row in chunk] for column, kind in types.items()}
            writer.write_table(pyarrow.table(columns, schema))


def _arrow_type(kind: ColumnType) -> Any:
    if isinstance(kind, list):
        return pyarrow.list_(_arrow_type(kind[0]))
    if kind and isinstance(kind, dict):  # Parquet has no object without parts.
        return pyarrow.struct({name: _arrow_type(part) for name, part in kind.items()})
    if kind == "zoned-time":
        return pyarrow.timestamp("us", "UTC")
    return pyarrow.type_for_alias(_ARROW_TYPES.get(str(kind), "string"))


def _as_arrow(kind: ColumnType, value: Any) -> Any:
    if value is None or kind in ("integer", "long", "number", "decimal", "boolean"):
        return value
    if isinstance(kind, list):
        return [_as_arrow(kind[0], each) for each in value]
    if kind and isinstance(kind, dict):
        return {name: _as_arrow(kind[name], each) for name, each in value.items()}
    if kind in ("date", "local-time", "zoned-time"):
        return (date if kind == "date" else datetime).fromisoformat(value)
    return as_text(value).encode(errors="backslashreplace")
