"""What all models share."""

import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from agypool.model.errors import InvalidInput, did_you_mean

SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
"""Finds JSON text that may hold half of a surrogate pair."""


class Model(BaseModel):
    # Most commands use few of the models, and building them all would slow every start.
    model_config = ConfigDict(defer_build=True, frozen=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Input(Model):
    """What a caller writes: a typo is an error."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    @classmethod
    def parse(cls, fields: Mapping[str, Any], context: Any = None) -> Self:
        try:
            return cls.model_validate(fields, context=context)
        except ValidationError as error:
            raise explain(error, cls) from None


def explain(error: ValidationError, model: type[BaseModel]) -> InvalidInput:
    """The first of pydantic's complaints, as one sentence."""
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, InvalidInput):
        return cause
    name = ".".join(map(str, first["loc"]))
    if first["type"] == "extra_forbidden":
        return InvalidInput(f"{name!r} is not a known name.{did_you_mean(name, model.model_fields)}")
    return InvalidInput(f"{name}: {first['msg']}." if name else f"{first['msg']}.")


def replace_surrogates(value: Any) -> Any:
    """A JSON value with ? for each half of a surrogate pair, which JSON allows and UTF-8 cannot hold."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def now() -> datetime:
    return datetime.now(UTC)


def digest(value: Any, length: int = 20) -> str:
    """A stable name for a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]
