from datetime import timedelta
from typing import Any

import pytest
from pydantic import BaseModel

from agypool.model.errors import InvalidInput
from agypool.model.spec import JobSpec

REMOTE = {"type": "object", "properties": {"a": {"$ref": "https://example.invalid/a.json"}}}


@pytest.mark.parametrize(
    ("fields", "code", "says"),
    [
        ({"prompt": " "}, "INVALID_REQUEST", "empty"),
        ({"prompt": "x" * 190_001}, "PROMPT_TOO_LARGE", "files"),
        ({"prompt": "字" * 70_000}, "PROMPT_TOO_LARGE", "210,000"),
        ({"prompt": "\ud800"}, "INVALID_REQUEST", "prompt"),
        ({"tier": "flash-3.8-mde"}, "INVALID_TIER", "'flash-3.8-med'"),
        ({"tier": "flash-3.5-hi"}, "INVALID_TIER", "'flash-3.8-hi'"),
        ({"tier": "pro-3.1-med"}, "INVALID_TIER", "'pro-3.1-"),
        ({"tier": "pro-3.1-hi", "model": "m"}, "INVALID_REQUEST", "not both"),
        ({"model": "claude-opus-4-6-thinking", "effort": "high"}, "INVALID_MODEL", "no effort"),
        ({"model": "claude-sonnet-4-6", "effort": "low"}, "INVALID_MODEL", "no effort"),
        ({"model": "gemini-3.8-flash-low", "effort": "high"}, "INVALID_MODEL", "fixed"),
        ({"model": "gemini-3.1-pro", "effort": "medium"}, "INVALID_MODEL", "low or high"),
        ({"model": "--sandbox"}, "INVALID_REQUEST", "dash"),
        ({"timeout": 600}, "INVALID_TIMEOUT", "600s"),
        ({"conversation": "c", "follow": "j-1"}, "INVALID_REQUEST", "not both"),
        ({"access": "all"}, "INVALID_REQUEST", "access"),
        ({"allow": ["write_file(*)", "write_file(/src/*.py)"]}, "INVALID_REQUEST", "*.py)' would match nothing"),
        ({"allow": ["pytest"]}, "INVALID_REQUEST", "command(pytest)"),
        ({"mode": "accept-edits"}, "INVALID_REQUEST", "wider"),
        ({"mode": "auto", "access": "edit"}, "INVALID_REQUEST", "wider"),
        ({"mode": "plan"}, "INVALID_REQUEST", "slash_commands"),
        ({"schema": {"title": "Anything"}}, "INVALID_SCHEMA", "root"),
        ({"schema": {"type": "object", "required": 1}}, "INVALID_SCHEMA", "required"),
        ({"schema": REMOTE}, "INVALID_SCHEMA", "fetched"),
        ({"priority": "urgent"}, "INVALID_REQUEST", "priority"),
        ({"max_attempts": 0}, "INVALID_REQUEST", "max_attempts"),
        ({"deadline": "soon"}, "INVALID_REQUEST", "deadline"),
        ({"metadata": float("nan")}, "INVALID_REQUEST", "JSON"),
        ({"timout": "1m"}, "INVALID_REQUEST", "'timeout'"),
    ],
)
def test_a_refusal_has_a_code_and_says_why(fields: dict[str, Any], code: str, says: str) -> None:
    with pytest.raises(InvalidInput) as refusal:
        JobSpec.parse({"prompt": "hi"} | fields)
    assert refusal.value.code == code
    assert says in refusal.value.message


class Invoice(BaseModel):
    total: float


@pytest.mark.parametrize(
    "fields",
    [
        {"prompt": "x" * 190_000},
        {"model": "gemini-3.8-flash-low", "effort": "low"},
        {"mode": "plan", "slash_commands": True},
        {"mode": "accept-edits", "access": "edit"},
        {"schema": Invoice, "timeout": timedelta(seconds=5), "deadline": "2h", "metadata": {"a": [None]}},
    ],
)
def test_a_valid_job_survives_json(fields: dict[str, Any]) -> None:
    spec = JobSpec.parse({"prompt": "hi"} | fields)
    assert JobSpec.parse(spec.model_dump(mode="json")) == spec


def test_defaults_and_the_ceiling() -> None:
    spec = JobSpec.parse({"prompt": "hi", "timeout": "9h"})
    assert (spec.access, spec.max_attempts, spec.timeout) == ("read", 3, timedelta(hours=4))


@pytest.mark.parametrize(
    "fields",
    [{"deadline": "9999-12-31T23:59:59-23:59"}, {"schema": {"type": "object", "pattern": "a{99999999999999999999}"}}],
)
def test_a_value_too_large_for_python_is_refused_like_any_other(fields):
    with pytest.raises(InvalidInput):
        JobSpec.parse({"prompt": "Hi", **fields})
