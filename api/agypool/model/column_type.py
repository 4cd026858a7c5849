"""Gives each column of a table one type: the declared one, widened until all its values fit. Pure."""

import json
import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

type ColumnType = str | list[Any] | dict[str, Any] | None
"""A list holds its items' type, and a dict those of its parts. None is not known yet. The names are:

- `string`, `integer`, `number`, `boolean` and `date`.
- `long`, an integer that a float would round.
- `decimal`, a number that may come as text.
- `date-time`, which its first value turns into `local-time` or `zoned-time`.
- `mixed`, for values that fit no other type, and so are written as text.
"""
MIXED = "mixed"
_MOST_PARTS = 200
"""An object with more keys than this is a mapping, and no record."""
_EXACT_IN_FLOAT, _EXACT_IN_INTEGER = 2**53, 2**63
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def widened(kind: ColumnType, value: Any) -> ColumnType:
    """Give the narrowest type that holds both this value and all that `kind` does."""
    if value is None or kind == MIXED:
        return kind
    if isinstance(value, str):
        return "string" if kind in (None, "string") else _for_text(kind, value)
    if isinstance(value, bool):
        return "boolean" if kind in (None, "boolean") else MIXED
    if isinstance(value, int | float):
        return _for_number(kind, value)
    if isinstance(value, list) and isinstance(kind, list | None):
        item = kind[0] if kind else None
        for each in value:
            item = widened(item, each)
        return [item]
    if isinstance(value, dict) and isinstance(kind, dict | None):
        parts = kind or {}
        parts = parts | {name: widened(parts.get(name), each) for name, each in value.items()}
        return parts if len(parts) <= max(_MOST_PARTS, len(kind or ())) else MIXED
    return MIXED


def _for_text(kind: ColumnType, text: str) -> ColumnType:
    with suppress(ValueError):
        if kind == "date":
            return "date" if date.fromisoformat(text).isoformat() == text else "string"
        if kind in ("date-time", "local-time", "zoned-time"):
            found = "zoned-time" if datetime.fromisoformat(text).tzinfo else "local-time"
            return found if kind in ("date-time", found) else "string"
        if kind == "decimal" and _PLAIN_NUMBER.fullmatch(text) and Decimal(repr(float(text))) == Decimal(text):
            return kind
    return MIXED


def _for_number(kind: ColumnType, number: float) -> ColumnType:
    if kind in ("number", "decimal"):
        return kind if isinstance(number, float) or abs(number) <= _EXACT_IN_FLOAT else MIXED
    if kind not in (None, "integer", "long"):
        return MIXED
    if isinstance(number, int):
        if abs(number) <= _EXACT_IN_FLOAT:
            return kind or "integer"
        return "long" if abs(number) < _EXACT_IN_INTEGER else MIXED
    if kind == "long":
        return MIXED
    return "integer" if kind and number.is_integer() and abs(number) <= _EXACT_IN_FLOAT else "number"


def conformed(kind: ColumnType, value: Any) -> Any:
    """Give a value as JSON of its column's type. Inside a list or an object, a mixed value stays as it is."""
    return as_text(value) if kind == MIXED and value is not None else _conformed(kind, value)


def _conformed(kind: ColumnType, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, list):
        return [_conformed(kind[0], each) for each in value]
    if isinstance(kind, dict):
        return {name: _conformed(kind[name], each) for name, each in value.items()}
    return float(value) if kind in ("number", "decimal") else int(value) if kind == "integer" else value


def as_text(value: Any) -> str:
    if isinstance(value, bool | list | tuple | dict):
        return as_json(value)
    return "" if value is None else str(value)
