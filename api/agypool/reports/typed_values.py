"""Reads a value that a person typed as its field's type. Pure."""

import json
from typing import Any

from agypool.model.column_type import ColumnType
from agypool.model.errors import InvalidInput


def typed(kind: ColumnType, value: Any) -> Any:
    """Give the value in the field's type. Text is read as people write that type, and an empty one is null."""
    if not isinstance(value, str):
        return value
    if not (text := value.strip()):
        return None
    if kind in (None, "string", "date", "date-time"):
        return text
    try:
        return json.loads(text)
    except ValueError:
        raise InvalidInput(f"{text[:80]!r} is not a {kind if isinstance(kind, str) else 'JSON value'}.") from None
