"""What remote callers send. A job's own fields stay a mapping, for JobSpec to check with the operator's tiers."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from agypool.model.base import Input
from agypool.model.batch import ReadMode
from agypool.model.errors import InvalidInput, did_you_mean
from agypool.model.spec import Argument, JobSpec, Key
from agypool.model.tier import Effort

_JOB = JobSpec.model_json_schema()
_OWN = ("prompt", "key")


def encodable(value: Any) -> Any:
    try:
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeError:
        raise InvalidInput("The request holds half of a surrogate pair, which is not text. Send UTF-8.") from None
    except RecursionError:
        raise InvalidInput("The request is nested too deeply. Flatten it.") from None
    return value


def _options(fields: dict[str, Any]) -> dict[str, Any]:
    for name in fields:
        if name in _OWN or name not in JobSpec.model_fields:
            hint = " Give it one level up, or in each job." if name in _OWN else did_you_mean(name, _JOB["properties"])
            raise InvalidInput(f"{name[:80]!r} is not an option here.{hint}")
    return fields


def keyed(fields: Mapping[str, Any], key: str | None) -> dict[str, Any]:
    """With a key that came beside them."""
    if key is not None and fields.get("key") not in (None, key):
        raise InvalidInput("Idempotency-Key and `key` differ. Give one.")
    return {**fields} if key is None else {**fields, "key": key}


_SHARED = {name: it for name, it in _JOB["properties"].items() if name not in _OWN}
JobFields = Annotated[dict[str, Any], WithJsonSchema(_JOB)]
Options = Annotated[
    dict[str, Any],
    AfterValidator(_options),
    WithJsonSchema({"type": "object", "properties": _SHARED, "additionalProperties": False}),
]
Budget = Annotated[int, Field(ge=1, le=10**15, description="Pause the batch once it has used so many tokens.")]


class _Request(Input):
    @model_validator(mode="before")
    @classmethod
    def _is_text(cls, value: Any) -> Any:
        return encodable(value) if isinstance(value, dict) else value


class BatchRequest(_Request):
    jobs: list[JobFields | str] = Field(min_length=1, description="Each a job, or only its prompt.")
    options: Options = Field(default_factory=dict, description="Job fields for every job that does not set them.")
    key: Key | None = None
    max_tokens: Budget | None = None


class ExtractRequest(_Request):
    paths: list[str] = Field(min_length=1, description="Ids of uploads, or files, folders and globs in a root.")
    fields: str | None = Field(default=None, examples=["vendor, total float"])
    answer_schema: dict[str, Any] | None = Field(default=None, alias="schema")
    prompt: str | None = None
    pages: int | None = None
    check: list[str] = Field(default_factory=list)
    verify: list[str] = Field(default_factory=list)
    sample: int | None = None
    read: ReadMode = "file"
    pack: int = 1
    fresh: bool = False
    options: Options = Field(default_factory=dict)
    key: Key | None = None
    max_tokens: Budget | None = None


class ReviewRequest(_Request):
    repo: str
    staged: bool = False
    unstaged: bool = False
    base: Argument | None = None
    prompt: str | None = None
    options: Options = Field(default_factory=dict)
    key: Key | None = None


class RetryRequest(_Request):
    codes: list[str] = Field(default_factory=list, description="Only jobs that ended with one of these error codes.")
    tier: str | None = None
    model: Argument | None = None
    effort: Effort | None = None
    timeout: str | int | None = None
