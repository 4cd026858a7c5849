"""Holds a table's rows on disk until the last has been seen, since only then are its columns and types known."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from itertools import batched
from typing import IO, Any

from agypool.model.column_type import ColumnType, conformed, widened

_ROWS_AT_A_TIME = 200
_UNCHANGED = (None, "string", "boolean", "date", "local-time", "zoned-time")


class TypedRows:
    def __init__(self, rows: Iterable[dict[str, Any]], declared: Mapping[str, ColumnType], spool: IO[bytes]) -> None:
        """Take in all rows. A column that is not declared gets the type of its values."""
        self.types = types = dict(declared)
        self._spool, self._chunks = spool, 0
        for chunk in batched(rows, _ROWS_AT_A_TIME, strict=False):
            for row in chunk:
                for column, value in row.items():
                    if value is not None and not (type(value) is str and types.get(column) == "string"):
                        types[column] = widened(types.get(column), value)
            pickle.dump(chunk, spool, pickle.HIGHEST_PROTOCOL)
            self._chunks += 1

    def select(self, columns: Iterable[str]) -> Iterator[dict[str, Any]]:
        """Give the rows with these columns in this order, and each value as JSON of its column's type."""
        empty = dict.fromkeys(columns)
        to_conform = {column: kind for column in empty if (kind := self.types.get(column)) not in _UNCHANGED}
        self._spool.seek(0)
        for _ in range(self._chunks):
            for stored in pickle.load(self._spool):
                row = empty | stored
                for column, kind in to_conform.items():
                    row[column] = conformed(kind, row[column])
                yield row
