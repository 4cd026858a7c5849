"""Checks a caller's JSON Schema, and validates answers against it."""

import json
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from queue import LifoQueue
from typing import Any

from pydantic import BaseModel

from agypool.model.errors import InvalidInput
from agypool.model.validator_process import ValidatorProcess, describe, find_errors, validator_class

MAX_BYTES = 100_000
MAX_DEPTH = 40
_COSTLY_KEYWORD = re.compile(r'"(pattern\w*|\$\w*[rR]ef|uniqueItems|unevaluated\w+)":')
_MOST_WORK_IN_PROCESS = 10_000_000
"""Without a costly keyword, the work is bounded by the schema's size times the answer's. A child costs 20 MB."""

# Last in, first out: a second process starts only when the first is busy.
_idle_validators = LifoQueue[ValidatorProcess]()
for _ in range(4):
    _idle_validators.put(ValidatorProcess())


def parse_schema(value: Any) -> dict[str, Any]:
    """Return the schema of a dict or a pydantic model class. Raise InvalidInput if an engine could not use it."""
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
    return _load_and_check(text)


def violations(schema: dict[str, Any], answer: Any) -> list[str]:
    """List what is wrong with an answer, in words that a model can act on. Any schema is safe, but this can block."""
    try:
        schema_json, answer_json = json.dumps(schema), json.dumps(answer, allow_nan=False)
    except ValueError:
        return ["NaN and Infinity are not JSON numbers"]
    if len(schema_json) * len(answer_json) <= _MOST_WORK_IN_PROCESS and not _COSTLY_KEYWORD.search(schema_json):
        return find_errors(schema, answer)
    validator = _idle_validators.get()
    try:
        return validator.validate(f"[{schema_json}, {answer_json}]")
    finally:
        _idle_validators.put(validator)


def nesting(value: Any) -> int:
    """Count the levels of a JSON value. Stop just past MAX_DEPTH, since the value may hold a cycle."""
    depth, level = 0, [value]
    while depth <= MAX_DEPTH and (parents := [node for node in level if isinstance(node, dict | list | tuple)]):
        level = [child for parent in parents for child in (parent.values() if isinstance(parent, dict) else parent)]
        depth += 1
    return depth


@lru_cache(maxsize=32)
def _load_and_check(text: str) -> dict[str, Any]:
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema: dict[str, Any] = json.loads(text)
    if schema.get("type") != "object":
        raise _refuse('must have "type": "object" at its root, as agy requires. Put a list inside a property')
    try:
        validator_class(schema).check_schema(schema)
    except SchemaError as error:
        raise _refuse(f"is not valid at {describe(error)}") from None
    except (OverflowError, RecursionError) as error:
        raise _refuse(f"has a pattern that cannot be compiled: {error}") from None
    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))
    for reference in _references(schema):
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError):
            raise _refuse(f"refers to {reference!r}, which is not in it. Nothing is fetched: inline it") from None
    return schema


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (value[key] for key in ("$ref", "$dynamicRef") if isinstance(value.get(key), str))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _references(inner)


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
