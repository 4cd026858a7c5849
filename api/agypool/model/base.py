"""Defines the base classes of all models, and helpers for JSON values."""

import hashlib
import json
import re
from collections.abc import Container, Mapping
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agypool.model.errors import InvalidInput, did_you_mean

_to_json = json.JSONEncoder(ensure_ascii=False).encode
_HALF_PAIR = re.compile(r"[\ud800-\udfff]")


class Model(BaseModel):
    # Most commands use few of the models, and building them all would slow every start.
    model_config = ConfigDict(defer_build=True, frozen=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Input(Model):
    """A model that a caller writes, in which an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    @classmethod
    def parse(cls, fields: Mapping[str, Any], context: Any = None) -> Self:
        try:
            return cls.model_validate(fields, context=context)
        except ValidationError as error:
            raise explain(error, cls) from None


def option(description: str, default: Any = None, **limits: Any) -> Any:
    """Declare an optional field of an Input. The description is its help in the CLI, in OpenAPI and in MCP."""
    return Field(default, description=description, **limits)


def without_nulls(fields: Any, known: Container[str]) -> Any:
    """Leave out the fields that are null, which means not set. An unknown name or a wrong type stays, to be refused."""
    if not isinstance(fields, dict):
        return fields
    return {name: value for name, value in fields.items() if value is not None or name not in known}


def explain(error: ValidationError, model: type[BaseModel]) -> InvalidInput:
    """Turn the first of pydantic's errors into an InvalidInput of one sentence."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InvalidInput):
        return cause
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        return InvalidInput(f"{name!r} is not a known name.{did_you_mean(name, model.model_fields)}")
    return InvalidInput(f"{name}: {first['msg']}." if name else f"{first['msg']}.")


def has_surrogates(value: Any) -> bool:
    """Tell whether a string or other JSON value holds half of a surrogate pair, which UTF-8 cannot encode."""
    return bool(_HALF_PAIR.search(_to_json(value)))


def replace_surrogates(value: Any) -> Any:
    """Return a string or other JSON value with ? for each half of a surrogate pair."""
    return json.loads(_HALF_PAIR.sub("?", _to_json(value))) if has_surrogates(value) else value


def now() -> datetime:
    return datetime.now(UTC)


def digest(value: Any, length: int = 20) -> str:
    """Hash a JSON value, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


class Stored(Model):
    """Keeps the fields that a later release added, so that an older worker writes them back.

    A stored name never changes: a renamed field keeps it as its alias. Neither does a default, which is not stored.
    """

    model_config = ConfigDict(extra="allow", validate_by_name=True, serialize_by_alias=True)
