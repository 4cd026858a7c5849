"""Parses a request in OpenAI's format. Hosts add fields of their own, so unknown ones pass."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from agypool.model.base import Model, digest, explain, replace_surrogates
from agypool.model.errors import InvalidInput, NotFound
from agypool.model.tier import Effort, Tier, find_tier, sibling_tier

_IGNORED = (
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "logit_bias", "seed"),
    *("max_tokens", "max_completion_tokens", "verbosity", "prediction"),
)
"""agy has no setting for these. Hosts send them unasked, so a refusal would shut the hosts out."""
_REFUSED: dict[str, tuple[object, str]] = {
    "n": (1, "agy gives one answer a turn. Send one request for each"),
    "logprobs": (None, "agy reports no probabilities"),
    "top_logprobs": (None, "agy reports no probabilities"),
    "audio": (None, "agy answers in text"),
    "modalities": (["text"], "agy answers in text"),
    "functions": (None, "Use `tools`"),
    "function_call": (None, "Use `tool_choice`"),
    "web_search_options": (None, "agy's own tools are denied here. Offer a search in `tools`"),
}
"""Ignoring these would change the reply's meaning. Each comes with its one harmless value, and why it is refused."""


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _as_list(stop: Any) -> Any:
    return [stop] if isinstance(stop, str) else stop


def _as_choice(choice: Any) -> Any:
    return {"type": choice} if isinstance(choice, str) else choice


class Image(Model):
    url: str


class File(Model):
    filename: str | None = None
    file_data: str | None = None


class ContentPart(Model):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str | None = None
    refusal: str | None = None
    image_url: Image | None = None
    file: File | None = None


class Invocation(Model):
    name: str
    arguments: str


class Call(Model):
    id: str
    type: Literal["function"] = "function"
    function: Invocation


class RequestMessage(Model):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[ContentPart], BeforeValidator(_as_parts)] = Field(default_factory=list)
    name: str | None = None
    tool_calls: list[Call] | None = None
    tool_call_id: str | None = None


class Function(Model):
    name: str = Field(pattern=r"^[A-Za-z0-9_.:-]{1,128}$")
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(Model):
    type: Literal["function"]
    function: Function


class AllowedTools(Model):
    mode: Literal["auto", "required"]
    tools: list[Tool]


class ToolChoice(Model):
    type: Literal["none", "auto", "required", "function", "allowed_tools"]
    function: Function | None = None
    allowed_tools: AllowedTools | None = None


class NamedSchema(Model):
    description: str | None = None
    definition: dict[str, Any] = Field(alias="schema")


class ResponseFormat(Model):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(Model):
    include_usage: bool | None = None


class ToolOptions(Model):
    """The part of a request that decides the form of the answer."""

    tools: list[Tool] = Field(default_factory=list)
    tool_choice: Annotated[ToolChoice, BeforeValidator(_as_choice)] = ToolChoice.model_construct(type="auto")
    parallel_tool_calls: bool = True
    response_format: ResponseFormat | None = None


class ChatRequest(ToolOptions):
    model_config = ConfigDict(extra="allow")

    model: str = Field(min_length=1, max_length=200)
    messages: list[RequestMessage] = Field(min_length=1)
    reasoning_effort: str | None = None
    stop: Annotated[list[Annotated[str, Field(max_length=1000)]], BeforeValidator(_as_list)] = Field([], max_length=64)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions.model_construct()

    @property
    def ignored(self) -> list[str]:
        return [name for name in _IGNORED if name in (self.model_extra or ())]

    @property
    def fingerprint(self) -> str:
        """Hash all that the request asks for. A repeat may take the same answer streamed or whole."""
        return digest(self.model_dump(exclude={"stream", "stream_options"}))

    def choice(self, tiers: Mapping[str, Tier]) -> dict[str, str | None]:
        effort = "low" if self.reasoning_effort in ("none", "minimal") else self.reasoning_effort  # agy has no less
        if effort not in (None, *(efforts := get_args(Effort))):
            raise InvalidInput(f"reasoning_effort must be one of agy's: {', '.join(efforts)}.", "INVALID_MODEL")
        is_tier = self.model in tiers or self.model.startswith(("flash-", "pro-"))
        if is_tier:
            try:
                find_tier(self.model, tiers)
            except InvalidInput as error:
                raise NotFound(error.message, error.code) from None
        if effort and (sibling := sibling_tier(tiers[self.model].model if is_tier else self.model, effort, tiers)):
            return {"tier": self.model if is_tier and tiers[self.model].model == tiers[sibling].model else sibling}
        return {"tier" if is_tier else "model": self.model, "effort": effort}


def parse(body: bytes) -> ChatRequest:
    try:
        # A host that shortens a tool's output in UTF-16 can leave half a character, which cannot be stored.
        fields = replace_surrogates(json.loads(body))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The body is not JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidInput("The body must be a JSON object.")
    for name, (harmless, why) in _REFUSED.items():
        if fields.get(name) and fields[name] != harmless:
            raise InvalidInput(f"`{name}` is not supported. {why}.", "UNSUPPORTED_PARAMETER")
    try:
        return ChatRequest.model_validate({name: value for name, value in fields.items() if value is not None})
    except ValidationError as error:
        raise explain(error, ChatRequest) from None
