"""Takes a caller's schema apart by field, and adds to it what the pool asks for besides the fields. Pure."""

import json
import re
from collections.abc import Collection
from typing import Any

from agypool.model.base import digest
from agypool.model.schema_shape import is_choice, json_types, resolve

_Schema = dict[str, Any]
QUOTES, RECORDS = "_quotes", "records"
FIRST_PAGE, LAST_PAGE, CONTINUED = "_first_page", "_last_page", "_continued"
WHOLE = ""
"""This stands for all the fields of a schema that cannot be taken apart."""

_AT_ROOT = ("$schema", "$defs", "definitions")
_PLAIN_KEYS = {"type", "properties", "required", "additionalProperties", "title", "description", "$id", *_AT_ROOT}
_REFERENCE = re.compile(r'"\$(?:ref|dynamicRef|recursiveRef)": ("(?:[^"\\]|\\.)*")')
_ASK_FOR_QUOTES = (
    "Always give this. For each field, copy from the document the few words that show its value, with their label, "
    "exactly as they stand. Use null for a value that is not printed."
)


def is_plain(schema: _Schema) -> bool:
    """Tell whether the schema is only a set of fields, each of which can be asked for by itself."""
    fields = schema.get("properties") or {}
    return (
        bool(fields)
        and schema.keys() <= _PLAIN_KEYS
        and not schema.get("additionalProperties")
        and fields.keys() >= set(schema.get("required", ()))
        and fields.keys().isdisjoint((QUOTES, FIRST_PAGE, LAST_PAGE, CONTINUED))
        and all(target.startswith(("#/$defs/", "#/definitions/")) for target in _references(schema))
    )


def field_keys(schema: _Schema) -> dict[str, str]:
    """Hash, for each field, all that the schema tells the model about it. The order of fields does not count."""
    if not is_plain(schema):
        return {WHOLE: digest(_unordered(schema), 12)}
    shared, required = schema.get("description"), schema.get("required", ())
    return {name: digest([key, name in required, shared], 12) for name, key in definitions(schema).items()}


def definitions(schema: _Schema) -> dict[str, str]:
    """Hash the type and hint of each field."""
    found = {}
    for name, node in (schema.get("properties") or {}).items():
        used, targets = {}, _references(node)
        while targets:
            if (target := targets.pop()) not in used:
                used[target] = resolve(schema, target)
                targets += _references(used[target])
        found[name] = digest(_unordered([node, used]), 12)
    return found


def without_fields(schema: _Schema, names: Collection[str]) -> _Schema:
    """Leave fields out of a plain schema. An answer that has them all the same is not worth another attempt."""
    return {key: value for key, value in schema.items() if key != "additionalProperties"} | {
        "properties": {name: node for name, node in schema["properties"].items() if name not in names},
        "required": [name for name in schema.get("required", ()) if name not in names],
    }


def with_nulls(schema: _Schema) -> _Schema:
    """Let each field of a plain schema be null, since a part of a document may not have it."""
    fields = dict(schema["properties"])
    for name, node in fields.items():
        if isinstance(node, dict) and "null" not in json_types(schema, node):
            hint = {"description": node["description"]} if "description" in node else {}
            fields[name] = {"anyOf": [node, {"type": "null"}]} | hint
    return schema | {"properties": fields}


def with_quotes(schema: _Schema) -> _Schema:
    """Add a quote for each single value. A list's items are found by their own values, which costs no tokens."""
    quoted = [
        name
        for name, node in schema["properties"].items()
        if isinstance(node, dict) and not (json_types(schema, node) & {"array", "object"} or is_choice(schema, node))
    ]
    if not quoted:
        return schema
    texts = {name: {"type": ["string", "null"]} for name in quoted}
    quotes = {"type": ["object", "null"], "description": _ASK_FOR_QUOTES, "properties": texts}
    return schema | {"properties": schema["properties"] | {QUOTES: quotes}}


def split_quotes(data: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Part an answer to a schema `with_quotes` into the caller's fields and the quotes."""
    quotes = {name: text for name, text in (data.get(QUOTES) or {}).items() if text and isinstance(text, str)}
    return {name: value for name, value in data.items() if name != QUOTES}, quotes


def for_records(schema: _Schema, name: str, in_parts: bool) -> _Schema:
    """Ask for a plain schema's fields once for each record of the document, with its pages."""
    added: _Schema = {
        FIRST_PAGE: {"type": ["integer", "null"], "description": "Always give the page on which it starts."},
        LAST_PAGE: {"type": ["integer", "null"], "description": "Always give the page on which it ends."},
    }
    if in_parts:
        added[CONTINUED] = {"type": ["boolean", "null"], "description": "True if it began before these pages."}
    item = {key: value for key, value in with_quotes(schema).items() if key not in (*_AT_ROOT, "$id")}
    records = {
        "type": "array",
        "description": f"One entry for each {name} in the document, in order.",
        "items": item | {"properties": item["properties"] | added},
    }
    root = {"type": "object", "properties": {RECORDS: records}, "required": [RECORDS], "additionalProperties": False}
    return {key: schema[key] for key in _AT_ROOT if key in schema} | root


def _references(node: Any) -> list[str]:
    return [json.loads(target) for target in _REFERENCE.findall(json.dumps(node))]


def _unordered(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_unordered, node))
    if not isinstance(node, dict):
        return node
    return {
        key: sorted(inner, key=str) if key == "required" and isinstance(inner, list) else _unordered(inner)
        for key, inner in node.items()
    }
