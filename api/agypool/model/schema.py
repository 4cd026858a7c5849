"""Checks a caller's JSON Schema, and validates answers against it."""

import json
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from agypool.model.errors import InvalidInput
from agypool.model.limited_process import Limits, OverLimit, call_limited
from agypool.model.schema_shape import json_types, resolve
from agypool.model.validation import find_errors, find_schema_problem

MAX_BYTES = 100_000
MAX_DEPTH = 40
_DEFINITIONS = ("$defs", "definitions")
_NOTES = {"title", "description"}
_COSTLY_KEYWORD = re.compile(r'"(pattern\w*|\$\w*[rR]ef|uniqueItems|unevaluated\w+)":|"format": "regex"')
"""A pattern that backtracks, references that multiply or a long `uniqueItems` can run for hours."""
_MOST_WORK_IN_PROCESS = 10_000_000
"""Without a costly keyword, the work is bounded by the schema's size times the answer's. A child costs 20 MB."""
_MOST_BYTES_IN_PROCESS = 5_000
"""A schema of this size is quick to check, unless it has patterns to compile."""
_ANSWER_LIMITS, _SCHEMA_LIMITS = Limits(seconds=2), Limits(seconds=6)


def parse_schema(value: Any, may_wrap: bool = True) -> dict[str, Any]:
    """Return the schema of a dict or a pydantic model class. Raise InvalidInput if an engine could not use it.

    An engine answers only with an object, so any other answer is wrapped in one, unless `may_wrap` is off.
    """
    if isinstance(value, type) and issubclass(value, BaseModel):
        value = value.model_json_schema()
    if not isinstance(value, dict):
        raise _refuse("must be a JSON object or, in Python, a pydantic model")
    if nesting(value) > MAX_DEPTH:
        raise _refuse(f"is nested more than {MAX_DEPTH} levels deep. Flatten it")
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise _refuse(f"is not JSON: {error}") from None
    if len(text) > MAX_BYTES:
        raise _refuse(f"has {len(text):,} bytes, and the limit is {MAX_BYTES:,}. Ask for less in one job")
    return _load_and_check(text, may_wrap)


def violations(schema: dict[str, Any], answer: Any) -> list[str]:
    """List what is wrong with an answer, in words that a model can act on. Any schema is safe, but this can block."""
    try:
        schema_json, answer_json = json.dumps(schema), json.dumps(answer, allow_nan=False)
    except ValueError:
        return ["NaN and Infinity are not JSON numbers"]
    if len(schema_json) * len(answer_json) <= _MOST_WORK_IN_PROCESS and not _COSTLY_KEYWORD.search(schema_json):
        return find_errors(schema, answer)
    try:
        return call_limited(_ANSWER_LIMITS, find_errors, schema, answer)
    except OverLimit as error:
        return [f"validation {error}. Simplify the patterns, $ref or uniqueItems"]


def nesting(value: Any) -> int:
    """Count the levels of a JSON value. Stop just past MAX_DEPTH, since the value may hold a cycle."""
    depth, level = 0, [value]
    while depth <= MAX_DEPTH and (parents := [node for node in level if isinstance(node, dict | list | tuple)]):
        level = [child for parent in parents for child in (parent.values() if isinstance(parent, dict) else parent)]
        depth += 1
    return depth


@lru_cache(maxsize=32)
def _load_and_check(text: str, may_wrap: bool) -> dict[str, Any]:
    schema: dict[str, Any] = json.loads(text)
    if len(text) <= _MOST_BYTES_IN_PROCESS and '"pattern' not in text:
        problem = find_schema_problem(schema)
    else:
        try:
            problem = call_limited(_SCHEMA_LIMITS, find_schema_problem, schema)
        except OverLimit as error:
            problem = f"is too complex: checking it {error}. Simplify its patterns and lists"
    if problem:
        raise _refuse(problem)
    if schema.get("type") == "object":
        return schema
    kinds = json_types(schema, schema)
    if kinds == {"object"}:
        # pydantic writes a model that holds itself as a reference, and an engine looks for the properties at the root.
        own = {key: value for key, value in schema.items() if key != "$ref"}
        target = resolve(schema, schema.get("$ref"))
        return (schema if own.keys() & target.keys() - _NOTES else target | own) | {"type": "object"}
    if not (may_wrap and kinds):
        raise _refuse('must have "type": "object" at its root, as agy requires. Put a list inside a property')
    name = "items" if "array" in kinds else "value"
    kept, inner = embedded(schema, f"#/properties/{name}")
    return kept | {"type": "object", "properties": {name: inner}, "required": [name], "additionalProperties": False}


def embedded(schema: dict[str, Any], pointer: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Part a schema into the keys that must stay at the root, and the rest, rewritten to stand at `pointer`."""
    inner = rebase_refs(schema, pointer, _DEFINITIONS)
    inner.pop("$id", None)
    return {key: inner.pop(key) for key in ("$schema", *_DEFINITIONS) if key in inner}, inner


def _refuse(problem: str) -> InvalidInput:
    return InvalidInput(f"The schema {problem}.", "INVALID_SCHEMA")


def rebase_refs(node: Any, pointer: str, staying: Collection[str] = ()) -> Any:
    """Copy a schema for embedding at `pointer` in another. References into the root keys `staying` are not changed."""
    if isinstance(node, list):
        return [rebase_refs(inner, pointer, staying) for inner in node]
    if not isinstance(node, dict):
        return node
    copy = {key: rebase_refs(inner, pointer, staying) for key, inner in node.items()}
    root, first_key, *_ = f"{node.get('$ref')}/".split("/")
    if root == "#" and first_key not in staying:
        copy["$ref"] = pointer + node["$ref"].removeprefix("#")
    return copy
