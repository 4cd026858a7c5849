"""Defines JobSpec, which validates a job for every interface. Each field declares how it is used, in its markers."""

import json
import re
import warnings
from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import Flag, auto
from functools import cache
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

from agypool.model.base import Input, option, without_nulls
from agypool.model.budget import Tokens
from agypool.model.duration import format_duration, parse_duration, parse_timedelta, parse_timeout
from agypool.model.errors import InvalidInput, did_you_mean
from agypool.model.schema import MAX_DEPTH, nesting, parse_schema
from agypool.model.tier import TIERS, Effort, resolve_model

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


class To(Flag):
    """Marks where a field's value goes."""

    TASK = auto()  # copied into the Task's field of the same name
    SDK = auto()  # also honoured by the sdk engine, which refuses a job that sets any other field of the Task
    RECORD = auto()  # kept in the job's record, and hashed into its fingerprint
    PREPARER = auto()  # resolved by JobPreparer
    ROW = auto()  # a row's own value, which the other rows of its batch do not share


class Grant(Flag):
    """Marks what a remote caller needs to set a field. A field without this marker is refused to remote callers."""

    NONE = auto()
    BY_NAME = auto()  # the operator's --allow with the field's name
    BY_VALUE = auto()  # whatever the field's own rule in remote/ asks for this value


class In(Flag):
    """Marks where, besides a plain job, a field may be set."""

    TEMPLATE = auto()  # by a column beside a template. Such rows may be a stranger's, so it must not widen the job
    EXTRACT = auto()
    REVIEW = auto()
    ALL = TEMPLATE | EXTRACT | REVIEW


def check_prompt_size(size: int, at_least: bool = False) -> None:
    if size > MAX_PROMPT_BYTES:
        raise InvalidInput(
            f"The prompt has {'over ' if at_least else ''}{size:,} bytes, and agy silently cuts past "
            f"{MAX_PROMPT_BYTES:,}. Attach the long part with `files` (--file).",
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
        return parse_timedelta(value, "deadline")
    try:
        return (datetime.fromisoformat(value) if isinstance(value, str) else value).astimezone()
    except ValueError, OverflowError, OSError:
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


def _as_text(value: timedelta | datetime) -> str:
    return format_duration(value.total_seconds()) if isinstance(value, timedelta) else value.isoformat()


Argument = Annotated[str, AfterValidator(_argument)]
Key = Annotated[str, Field(min_length=1, max_length=10_000)]
_AS_TEXT = PlainSerializer(_as_text, when_used="json")
Timeout = Annotated[
    timedelta,
    BeforeValidator(lambda value: timedelta(seconds=parse_timeout(value))),
    _AS_TEXT,
    WithJsonSchema({"type": ["string", "integer"], "examples": ["10m"]}),
]
Deadline = Annotated[timedelta | datetime, BeforeValidator(_deadline), _AS_TEXT, WithJsonSchema({"type": "string"})]

Prompt = Annotated[str, Field(min_length=0), AfterValidator(_prompt)]
Host = Annotated[str, Field(pattern=r"^h-[0-9a-z]{1,32}$")]
Rule = Annotated[str, AfterValidator(_rule)]
Schema = Annotated[dict[str, Any], BeforeValidator(lambda value: parse_schema(value))]

# `schema` is the public name, and it hides only a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema" in "(Job|Extract)Spec"')


class JobSpec(Input):
    """One job. docs/jobs.md describes each field."""

    prompt: Annotated[Prompt, To.TASK | To.SDK | To.ROW, Grant.NONE, In.EXTRACT | In.REVIEW]
    tier: Annotated[str | None, To.PREPARER, Grant.NONE, In.ALL] = option(
        "Such as flash-3.8-med (the default) or neon-4-hi; see `agypool models`."
    )
    model: Annotated[Argument | None, To.PREPARER, Grant.NONE, In.ALL] = option("An exact model, in place of a tier.")
    effort: Annotated[Effort | None, To.PREPARER, Grant.NONE, In.ALL] = option(
        "For an exact model: low, medium, high, xhigh or max."
    )
    timeout: Annotated[Timeout | None, To.RECORD, Grant.NONE, In.ALL] = option(
        "Per attempt, such as 90s or 1h30m. A timed-out job resumes with twice as long."
    )
    max_attempts: Annotated[int, To.RECORD, Grant.NONE, In.ALL] = option(
        "Default 3. Waiting for quota or capacity spends none.", 3, ge=1, le=100
    )
    max_tokens: Annotated[Tokens | None, To.RECORD, Grant.NONE, In.ALL] = option(
        "Stop the job, with the error BUDGET, once its attempts have used so many tokens."
    )
    deadline: Annotated[Deadline | None, To.RECORD, Grant.NONE, In.ALL] = option(
        "Fail if not done by then, waiting included: a duration or an ISO time."
    )
    priority: Annotated[Priority, To.RECORD, Grant.NONE, In.ALL] = option("high, default or low.", "default")
    schema: Annotated[Schema | None, To.PREPARER, Grant.NONE] = option(  # type: ignore[assignment]
        "A JSON Schema that the answer must match."
    )
    files: Annotated[list[Path], To.PREPARER, Grant.BY_VALUE] = option("Files to attach.", [], max_length=MAX_FILES)
    dir: Annotated[Path | None, To.PREPARER, Grant.BY_VALUE] = option("Work in this folder, not in a scratch one.")
    repo: Annotated[Path | None, To.PREPARER, Grant.BY_VALUE] = option("Work in a clone of this repository.")
    ref: Annotated[Argument | None, To.PREPARER, Grant.NONE] = option("The commit to clone; default HEAD.")
    access: Annotated[Access, To.TASK | To.SDK, Grant.BY_VALUE] = option("read (the default), edit or yolo.", "read")
    allow: Annotated[list[Rule], To.TASK | To.SDK, Grant.BY_VALUE] = option(
        "More agy permissions, such as 'command(pytest)'.", [], max_length=100
    )
    trust_workspace: Annotated[bool, To.TASK | To.SDK, Grant.BY_NAME, In.EXTRACT | In.REVIEW] = option(
        "Let the folder's own agy hooks and MCP servers run.", False
    )
    conversation: Annotated[Argument | None, To.TASK | To.SDK, Grant.BY_VALUE, In.TEMPLATE] = option(
        "Take one more turn in this agy conversation."
    )
    follow: Annotated[Key | None, To.PREPARER, Grant.BY_VALUE, In.TEMPLATE] = option(
        "Take the next turn after the job with this id or key."
    )
    host: Annotated[Host | None, To.TASK | To.SDK, Grant.BY_NAME, In.EXTRACT] = option("Run on this host.")
    sandbox: Annotated[bool, To.TASK | To.SDK, Grant.NONE, In.EXTRACT | In.REVIEW] = option("agy's --sandbox.", False)
    mode: Annotated[Mode | None, To.TASK | To.SDK, Grant.BY_NAME] = option("agy's --mode: accept-edits, auto or plan.")
    project: Annotated[Argument | None, To.TASK, Grant.BY_NAME, In.EXTRACT | In.REVIEW] = option("agy's --project.")
    agent: Annotated[Argument | None, To.TASK | To.SDK, Grant.BY_NAME, In.REVIEW] = option("agy's --agent.")
    slash_commands: Annotated[bool, To.TASK, Grant.BY_NAME, In.REVIEW] = option(
        "Let agy expand a leading / in the prompt.", False
    )
    metadata: Annotated[Any, AfterValidator(_metadata), To.RECORD | To.ROW, Grant.NONE, In.ALL] = option(
        "JSON that comes back with the result."
    )
    key: Annotated[Key | None, To.ROW, Grant.NONE, In.ALL] = option(
        "Your id for the job; sending it again gives the same job."
    )

    @model_validator(mode="after")
    def _check_combination(self, info: ValidationInfo) -> Self:
        """Refuse fields that contradict each other. The context holds the tiers, where an operator has added some."""
        resolve_model(self.tier, self.model, self.effort, info.context or TIERS)
        if self.dir and self.repo:
            raise InvalidInput("Give a dir to work in or a repo to clone, not both.")
        if (self.ref and not self.repo) or (self.repo and (self.conversation or self.follow)):
            raise InvalidInput("A ref needs a repo, and a repo a new conversation; a later turn inherits its clone.")
        if self.conversation and self.follow:
            raise InvalidInput("Give a conversation or a job to follow, not both.")
        if self.mode and self.access not in (needed := _ACCESS_FOR_MODE.get(self.mode, (self.access,))):
            raise InvalidInput(f"Mode {self.mode} is wider than access {self.access}. Set access to {needed[0]}.")
        if self.mode == "plan" and not self.slash_commands:
            raise InvalidInput("agy ignores mode plan unless slash_commands is set. Set it, or drop the mode.")
        return self


@cache
def fields_marked(marker: Flag) -> tuple[str, ...]:
    """Name the fields of JobSpec that have this marker."""
    return tuple(
        name
        for name, field in JobSpec.model_fields.items()
        if any(isinstance(given, type(marker)) and marker in given for given in field.metadata)
    )


def fields_set_without(values: Mapping[str, Any], *markers: Flag) -> list[str]:
    """Name the fields of JobSpec that these values change from their default, and that have none of the markers."""
    marked = {name for marker in markers for name in fields_marked(marker)}
    return [
        name
        for name, field in JobSpec.model_fields.items()
        if name not in marked and values.get(name) not in (None, field.default)
    ]


def job_json_schema() -> dict[str, Any]:
    """Describe a job to remote callers. Each optional field may be null, and has no default.

    A generated client would send the default, which would replace a batch's option or what a later turn inherits.
    """
    schema, null = JobSpec.model_json_schema(), {"type": "null"}
    for name, field in schema["properties"].items():
        field.pop("default", None)
        if "type" in field and name not in schema["required"]:
            about = {word: field.pop(word) for word in ("title", "description")}
            schema["properties"][name] = about | {"anyOf": [field, null]}
    return schema


def _list_fields(schema: dict[str, Any]) -> None:
    fields = job_json_schema()["properties"]
    schema["properties"] = {name: field for name, field in fields.items() if name not in ("prompt", "key")}


class WithJobOptions(Input):
    """The base of the requests from which the pool makes jobs: a batch, an extraction or a review."""

    key: Key | None = option("Your name for this work. Sending it again gives the same work, and spends nothing more.")
    options: dict[str, Any] = option("Job fields, for each job that sets none.", {}, json_schema_extra=_list_fields)

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        """Drop nulls, and refuse a name that is unknown or at the wrong level. A wrong type is left to pydantic."""
        if not isinstance(given, dict):
            return given
        known = [*cls.model_fields, *JobSpec.model_fields]
        own, options = without_nulls(given, known), {}
        if isinstance(own.get("options"), dict):
            options = own["options"] = without_nulls(own["options"], known)
        for name in (*own, *options):
            if name not in known:
                raise InvalidInput(f"{str(name)[:80]!r} is not a known name.{did_you_mean(str(name), known)}")
            if name in own and name not in cls.model_fields:
                raise InvalidInput(f"{name!r} is a job field. Give it in `options`.")
            # Among the options, `max_tokens` is each job's own budget.
            if name in options and name in ("prompt", *cls.model_fields) and name != "max_tokens":
                where = "one level up" if name in cls.model_fields else "in each job"
                raise InvalidInput(f"{name!r} is not an option here. Give it {where}.")
        return own
