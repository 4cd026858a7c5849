"""Reads a JSON Schema from a file."""

import json
from pathlib import Path
from typing import Any

from agypool.model.errors import InvalidInput
from agypool.model.schema import MAX_BYTES, parse_schema


def read_schema(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(20 * MAX_BYTES + 1)  # room for indentation
        if len(data) <= 20 * MAX_BYTES:
            return parse_schema(json.loads(data))
        problem = f"is over the limit of {MAX_BYTES:,} bytes"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}. Give the path of a JSON file"
    except InvalidInput:
        raise
    except ValueError as error:
        problem = f"is not valid JSON: {error}"
    except RecursionError:
        problem = "is nested too deeply. Flatten it"
    raise InvalidInput(f"The schema {str(path)[:200]} {problem}.", "INVALID_SCHEMA")
