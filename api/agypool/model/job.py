"""A job as callers see it, with the same JSON through every interface."""

import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self

from pydantic import Field

from agypool.model.base import Stored
from agypool.model.errors import JobFailed
from agypool.model.outcome import Outcome, State
from agypool.model.reasons import WaitReason

READ_TOOL = re.compile(r"(view|read|open)_(?!url|terminal|resource)")
"""Matches the names of agy's tools that open a file."""
MISSING_TOOL = re.compile(r"Tool '(\w+)' is not available")
"""Matches the error for a call of a tool that the agent does not have."""
PATCH = "changes.patch"
"""The output of a job on a repository."""


def file_name(path: str) -> str:
    """Give the last part of a path in a tool call. Only that is sure, since agy abridges long parameters."""
    return re.split(r"[/\\]", path.strip('"'))[-1]


def _absent(value: object) -> bool:
    return value is None


class Usage(Stored):
    input_tokens: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    cache_read_tokens: int = 0
    total_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(**Counter(dict(self)) + Counter(dict(other)))

    def __sub__(self, other: Usage) -> Usage:
        return Usage(**Counter(dict(self)) - Counter(dict(other)))


def total_usage(usages: Iterable[Usage | None]) -> Usage | None:
    """Add up the usages that are known, and give None if none is."""
    known = [usage for usage in usages if usage]
    return sum(known[1:], known[0]) if known else None


class Denial(Stored):
    action: str
    display_name: str


class ToolCall(Stored):
    name: str
    target: str = ""
    error: str | None = None


class StoredFile(Stored):
    """A file in the file store, which keeps it under its hash."""

    name: str
    sha256: str
    size: int


class Waiting(Stored):
    reason: WaitReason
    until: datetime | None = None
    message: str = ""


class JobError(Stored):
    code: str
    message: str
    timeout_seconds: float | None = Field(default=None, exclude_if=_absent)
    duration_seconds: float | None = Field(default=None, exclude_if=_absent)
    conversation_id: str | None = Field(default=None, exclude_if=_absent)
    suggested_next_timeout: str | None = Field(default=None, exclude_if=_absent)


class Attempt(Stored):
    number: int
    outcome: Outcome | None = None
    message: str | None = None
    resumed: bool = False
    started_at: datetime
    timeout_seconds: float
    duration_seconds: float | None = None
    conversation_id: str | None = None
    usage: Usage | None = None
    worker: str
    host: str
    engine: str = "cli"
    agy_version: str
    """The version of agy or, on the `sdk` engine, of the SDK."""
    exit_code: int | None = None
    stderr_tail: str = ""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    partial_response: str | None = None


class Job(Stored):
    id: str
    key: str | None = None
    batch: str | None = None
    state: State = State.QUEUED
    waiting: Waiting | None = None
    response: str | None = None
    data: Any = None
    quotes: dict[str, str] = Field(default_factory=dict, exclude_if=lambda quotes: not quotes)
    """In an extraction, the words that the model says it took each field from."""
    outputs: list[StoredFile] = Field(default_factory=list)
    patch: str | None = None
    changed_files: list[str] = Field(default_factory=list)
    left_out: list[str] = Field(default_factory=list)
    """What the model did not get: a repository's uncommitted changes, or what a document's conversion dropped."""
    tier: str | None = None
    model: str
    timeout_seconds: float
    metadata: Any = None
    reused_from: str | None = None
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    error: JobError | None = None
    conversation_id: str | None = None
    denials: list[Denial] = Field(default_factory=list)
    usage: Usage | None = None
    usage_is_share: bool = False
    """`usage` holds an equal share of a run that answered several documents."""
    attempts: list[Attempt] = Field(default_factory=list)

    @property
    def error_code(self) -> str:
        """Give the error's code, or an empty string if there is no error."""
        return str(self.error.code) if self.error else ""

    def raise_for_error(self) -> Self:
        if self.error:
            raise JobFailed(f"Job {self.id} {self.state}: {self.error.message}", self.error.code)
        return self
