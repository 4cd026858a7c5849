"""What a caller asks for. One model validates a job for every door."""

import json
import re
import warnings
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from agypool.model.base import Input
from agypool.model.duration import format_duration, parse_duration, parse_span, parse_timeout
from agypool.model.errors import InvalidInput
from agypool.model.schema import MAX_DEPTH, nesting, parse_schema
from agypool.model.tier import TIERS, Effort, choose

MAX_PROMPT_BYTES = 190_000
MAX_METADATA_BYTES = 1_000_000
MAX_FILES = 200
MAX_FILE_BYTES = 100_000_000
"""agy refuses larger files."""
RULE_KINDS = ("read_file", "write_file", "command", "read_url", "execute_url", "mcp", "unsandboxed")

Access = Literal["read", "edit", "yolo"]
Mode = Literal["accept-edits", "auto", "plan"]
Priority = Literal["high", "default", "low"]
_ACCESS_FOR_MODE = {"accept-edits": ("edit", "yolo"), "auto": ("yolo",)}


def check_prompt_size(size: int, at_least: bool = False) -> None:
    if size > MAX_PROMPT_BYTES:
        raise InvalidInput(
            f"The prompt has {'over ' * at_least}{size:,} bytes, and agy silently cuts past {MAX_PROMPT_BYTES:,}. "
            "Attach the long part with `files` (--file).",
            "PROMPT_TOO_LARGE",
        )


def _prompt(text: str) -> str:
    if not text.strip():
        raise InvalidInput("The prompt is empty. Say what agy should do.")
    check_prompt_size(len(text.encode()))
    return text


def _argument(text: str, info: ValidationInfo) -> str:
    if not text or text.startswith("-") or not text.isprintable() or len(text) > 200:
        raise InvalidInput(f"{info.field_name} {text[:80]!r} must be a short name that does not start with a dash.")
    return text


def _rule(text: str) -> str:
    # agy drops a malformed rule with only a line in its log.
    if not re.fullmatch(rf"({'|'.join(RULE_KINDS)})\(.{{1,500}}\)", text):
        raise InvalidInput(
            f"allow {text[:80]!r} is not a rule. Write KIND(TARGET), such as command(pytest); "
            f"the kinds are {', '.join(RULE_KINDS)}."
        )
    if re.fullmatch(r"(read|write)_file\((?!\*\)$).*\*.*\)", text):
        raise InvalidInput(f"allow {text[:80]!r} would match nothing, since agy takes no globs. Name the folder.")
    return text


def _deadline(value: Any) -> Any:
    if not isinstance(value, datetime) and not (isinstance(value, str) and parse_duration(value) is None):
        return parse_span(value, "deadline")
    try:
        return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone()
    except (ValueError, OverflowError, OSError):
        raise InvalidInput(f"deadline {str(value)[:80]!r} is neither a duration (2h) nor a time (ISO 8601).") from None


def _metadata(value: Any) -> Any:
    if nesting(value) > MAX_DEPTH:
        raise InvalidInput(f"metadata is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    try:
        size = len(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"metadata must be JSON: {error}.") from None
    if size > MAX_METADATA_BYTES:
        raise InvalidInput(f"metadata has {size:,} bytes, and the limit is {MAX_METADATA_BYTES:,}.")
    return value


def _spell(value: timedelta | datetime) -> str:
    return format_duration(value.total_seconds()) if isinstance(value, timedelta) else value.isoformat()


Argument = Annotated[str, AfterValidator(_argument)]
Key = Annotated[str, Field(min_length=1, max_length=10_000)]
_AS_TEXT = PlainSerializer(_spell, when_used="json")
Timeout = Annotated[
    timedelta,
    BeforeValidator(lambda value: timedelta(seconds=parse_timeout(value))),
    _AS_TEXT,
    WithJsonSchema({"type": ["string", "integer"], "examples": ["10m"]}),
]
Deadline = Annotated[timedelta | datetime, BeforeValidator(_deadline), _AS_TEXT, WithJsonSchema({"type": "string"})]

with warnings.catch_warnings():
    # `schema` is the public name; it hides only a deprecated method of pydantic's.
    warnings.filterwarnings("ignore", 'Field name "schema"')

    class JobSpec(Input):
        """One job. docs/jobs.md describes each field."""

        prompt: Annotated[str, Field(min_length=0), AfterValidator(_prompt)]
        tier: str | None = None
        model: Argument | None = None
        effort: Effort | None = None
        timeout: Timeout | None = None
        conversation: Argument | None = None
        follow: Key | None = None
        files: list[Path] = Field(default_factory=list, max_length=MAX_FILES)
        dir: Path | None = None
        repo: Path | None = None
        ref: Argument | None = None
        host: Annotated[str, Field(pattern=r"^h-[0-9a-z]{1,32}$")] | None = None
        trust_workspace: bool = False
        access: Access = "read"
        allow: list[Annotated[str, AfterValidator(_rule)]] = Field(default_factory=list, max_length=100)
        sandbox: bool = False
        mode: Mode | None = None
        project: Argument | None = None
        agent: Argument | None = None
        slash_commands: bool = False
        schema: Annotated[dict[str, Any], BeforeValidator(parse_schema)] | None = None  # type: ignore[assignment]
        priority: Priority = "default"
        key: Key | None = None
        max_attempts: int = Field(default=3, ge=1, le=100)
        deadline: Deadline | None = None
        metadata: Annotated[Any, AfterValidator(_metadata)] = None

        @model_validator(mode="after")
        def _agree(self, info: ValidationInfo) -> Self:
            """The context holds the tiers, where an operator has added some."""
            choose(self.tier, self.model, self.effort, info.context or TIERS)
            if self.dir and self.repo:
                raise InvalidInput("Give a dir to work in or a repo to clone, not both.")
            if (self.ref and not self.repo) or (self.repo and (self.conversation or self.follow)):
                raise InvalidInput(
                    "A ref needs a repo, and a repo a new conversation; a later turn inherits its clone."
                )
            if self.conversation and self.follow:
                raise InvalidInput("Give a conversation or a job to follow, not both.")
            if self.mode and self.access not in (needed := _ACCESS_FOR_MODE.get(self.mode, (self.access,))):
                raise InvalidInput(f"Mode {self.mode} is wider than access {self.access}. Set access to {needed[0]}.")
            if self.mode == "plan" and not self.slash_commands:
                raise InvalidInput("agy ignores mode plan unless slash_commands is set. Set it, or drop the mode.")
            return self
