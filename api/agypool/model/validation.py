"""Applies jsonschema to schemas and answers, with no limit on time. `schema.py` decides where that may run."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

lazy from jsonschema import SchemaError
lazy from jsonschema.validators import Draft202012Validator, validator_for
lazy from referencing import Registry
lazy from referencing.exceptions import Unresolvable
lazy from referencing.jsonschema import DRAFT202012

from agypool.model.schema_keywords import extended, format_checker

_MAX_ERRORS = 10


def find_schema_problem(schema: dict[str, Any]) -> str | None:
    """Say why a schema cannot be used, in words that follow "The schema"."""
    try:
        _validator_class(schema).check_schema(schema, format_checker=format_checker())
    except SchemaError as error:
        return f"is not valid at {_describe(error)}"
    except (OverflowError, RecursionError) as error:
        return f"has a pattern that cannot be compiled: {error}"
    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))
    for reference in _references(schema):
        try:
            resolver.lookup(reference)
        except Unresolvable, ValueError:
            return f"refers to {reference!r}, which is not in it. Nothing is fetched: inline it"
    return None


def _validator_class(schema: dict[str, Any]) -> Any:
    """Return jsonschema's validator for the draft that the schema names, by default 2020-12."""
    named = isinstance(schema.get("$schema"), str)
    return extended(validator_for(schema if named else {}, default=Draft202012Validator))


def _describe(error: Any) -> str:
    """Return the path and message of a jsonschema error, without the middle of a long message."""
    message = error.message if len(error.message) <= 300 else f"{error.message[:150]} ... {error.message[-150:]}"
    return f"{error.json_path}: {message}"


def find_errors(schema: dict[str, Any], answer: Any) -> list[str]:
    """List the answer's first violations."""
    # With its `$schema`, a reference to the root would lead back to the library's own validator.
    draft, schema = _validator_class(schema), {key: value for key, value in schema.items() if key != "$schema"}
    try:
        # The registry is empty, because the default one fetches remote references.
        validator = draft(schema, registry=Registry(), format_checker=format_checker())
        return [_describe(error) for error in islice(validator.iter_errors(answer), _MAX_ERRORS)]
    except RecursionError:
        return ["the schema refers to itself without end"]
    except Exception as error:
        return [f"the schema cannot be applied ({repr(error)[:300]}). Simplify it"]


def _references(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from (value[key] for key in ("$ref", "$dynamicRef") if isinstance(value.get(key), str))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _references(inner)
