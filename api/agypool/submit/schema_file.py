"""Reads a JSON Schema from a file, and names the columns that a schema makes."""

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


def schema_columns(schema: dict[str, Any]) -> dict[str, list[str] | None]:
    """Name the columns of a structured answer. A list's column has the names of its items' parts."""
    known: dict[tuple[int, int], dict[str, Any]] = {}

    def resolved(node: Any, depth: int = 0) -> dict[str, Any]:
        # Branches that refer to each other would otherwise multiply at each level.
        if (id(node), depth) not in known:
            known[id(node), depth] = resolve(node, depth)
        return known[id(node), depth]

    def resolve(node: Any, depth: int) -> dict[str, Any]:
        if not isinstance(node, dict) or depth > 10:
            return {}
        if isinstance(reference := node.get("$ref"), str) and reference.startswith("#/"):
            target: Any = schema
            for part in reference[2:].split("/"):
                target = target.get(part) if isinstance(target, dict) else None
            return resolved(target, depth + 1)
        branches = node.get("anyOf") or node.get("oneOf") or node.get("allOf") or ()
        choices = [node, *(resolved(branch, depth + 1) for branch in branches)]
        return next((choice for choice in choices if "properties" in choice or "items" in choice), node)

    fields = {name: resolved(field) for name, field in resolved(schema).get("properties", {}).items()}
    return {
        name: list(resolved(field["items"]).get("properties", ())) if "items" in field else None
        for name, field in fields.items()
    }
