"""JSON Schemas for answers: checking the schema, and an answer against it."""

import json
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from agypool.model.errors import InvalidInput

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

MAX_BYTES = 100_000
MAX_DEPTH = 40
_MESSAGES = 10


def parse_schema(value: Any) -> dict[str, Any]:
    """A usable schema from a dict or a pydantic model class."""
    if isinstance(value, type) and issubclass(value, BaseModel):
        value = value.model_json_schema()
    if not isinstance(value, dict):
        raise _refuse("must be a JSON object or a pydantic model")
    if nesting(value) > MAX_DEPTH:
        raise _refuse(f"is nested more than {MAX_DEPTH} levels deep. Flatten it")
    try:
        text = json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise _refuse(f"is not JSON: {error}") from None
    if len(text) > MAX_BYTES:
        raise _refuse(f"has {len(text):,} bytes, and the limit is {MAX_BYTES:,}. Ask for less in one job")
    return _checked(text)


def violations(schema: dict[str, Any], answer: Any) -> list[str]:
    """What is wrong with an answer, in words that a model can act on."""
    try:
        json.dumps(answer, allow_nan=False)
    except ValueError:
        return ["NaN and Infinity are not JSON numbers"]
    try:
        errors = islice(_validator(json.dumps(schema)).iter_errors(answer), _MESSAGES)
        return [f"{error.json_path}: {_clip(error.message)}" for error in errors]
    except RecursionError:
        return ["the schema refers to itself without end"]


def nesting(value: Any) -> int:
    """How deep a JSON value goes; counted by level, and only so far, since it may hold a cycle."""
    depth, level = 0, [value]
    while depth <= MAX_DEPTH and (level := [inner for inner in level if isinstance(inner, dict | list | tuple)]):
        level = [item for inner in level for item in (inner.values() if isinstance(inner, dict) else inner)]
        depth += 1
    return depth


@lru_cache(maxsize=32)
def _checked(text: str) -> dict[str, Any]:
    from jsonschema import SchemaError
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema: dict[str, Any] = json.loads(text)
    if schema.get("type") != "object":
        raise _refuse('must have "type": "object" at its root, as agy requires. Put a list inside a property')
    try:
        _validator_class(schema).check_schema(schema)
    except SchemaError as error:
        raise _refuse(f"is not valid at {error.json_path}: {_clip(error.message)}") from None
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


def _validator_class(schema: dict[str, Any]) -> "type[Validator]":
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    named = isinstance(schema.get("$schema"), str)
    return validator_for(schema if named else {}, default=Draft202012Validator)


@lru_cache(maxsize=32)
def _validator(text: str) -> "Validator":
    from referencing import Registry

    schema = json.loads(text)
    kind = _validator_class(schema)
    # An empty registry of our own, because the default one fetches remote references.
    return kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)


def _clip(message: str) -> str:
    return message if len(message) <= 300 else f"{message[:150]} ... {message[-150:]}"


def _refuse(problem: str) -> InvalidInput:
    return InvalidInput(f"The schema {problem}.", "INVALID_SCHEMA")


def rebase_refs(node: Any, pointer: str, staying: Collection[str] = ()) -> Any:
    """A schema as it must read at `pointer` inside another, which takes over its top-level keys that are `staying`."""
    if isinstance(node, list):
        return [rebase_refs(inner, pointer, staying) for inner in node]
    if not isinstance(node, dict):
        return node
    copy = {key: rebase_refs(inner, pointer, staying) for key, inner in node.items()}
    root, first, *_ = f"{node.get('$ref')}/".split("/")
    return copy | {"$ref": pointer + node["$ref"][1:]} if root == "#" and first not in staying else copy
