"""The form of an answer: the host's tools and `response_format` as one schema for agy, and the way back. Pure."""

import json
import secrets
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from agypool.http.openai.errors import FINAL, ChatError
from agypool.http.openai.request import Call, Function, Invocation, ResponseFormat, ToolOptions
from agypool.model.errors import InvalidInput
from agypool.model.schema import parse_schema, rebase_refs, violations
from agypool.remote.schemas import check_schema, without_slow_patterns

Schema = dict[str, Any]

_IN_TEXT = "Answer in plain text. The application offers no tools now."
_IN_JSON = "Give your answer as structured output that matches the schema. The application offers no tools now."
_WITH_TOOLS = """\
The application has the tools below, and runs them itself. They are not among your own tools, even where the names are \
alike. Always answer with structured output. To call tools, put one object for each call in `tool_calls`, with the \
tool's name as its only key and the arguments as the value, and end your turn. The results come in the next message; \
never make one up. Put what you say to the user in `content`, and leave `tool_calls` empty when you are done."""


@dataclass(frozen=True)
class AnswerFormat:
    instructions: str
    """What the model is told of it."""
    schema: Schema | None = None
    """What agy is given. Without one the answer is text, and can be streamed."""
    tools: dict[str, Schema] = field(default_factory=dict)
    content: Schema | None = None

    def read(self, data: Any) -> tuple[str | None, list[Call]]:
        """The reply's content and calls, checked against the host's own schemas, which agy may not have had."""
        if not self.tools:
            return _json(data), []
        calls = []
        for name, arguments in (pair for call in data["tool_calls"] for pair in call.items()):
            _check(self.tools[name], arguments, f"The model's call of {name}")
            function = Invocation(name=name, arguments=_json(arguments))
            calls.append(Call(id=f"call_{secrets.token_hex(12)}", function=function))
        if not self.content:
            return data["content"] or (None if calls else ""), calls
        if calls:
            return None, calls
        _check(self.content, data.get("content"), "The model's answer")
        return _json(data["content"]), []


def answer_format_of(offer: ToolOptions) -> AnswerFormat:
    try:
        return _form(offer.model_dump_json(include=set(ToolOptions.model_fields), by_alias=True))
    except InvalidInput:
        raise
    except ValueError:
        raise InvalidInput("A schema is nested too deeply. Flatten it.", "INVALID_SCHEMA") from None


@lru_cache(maxsize=32)
def _form(offered: str) -> AnswerFormat:
    """A host offers the same at each turn, and checking its schemas takes longer than all else here."""
    offer = ToolOptions.model_validate_json(offered)
    content, purpose = _content(offer.response_format)
    functions, least, most = _callable(offer)
    if not functions:
        return AnswerFormat(f"{_IN_JSON}{purpose}" if content else _IN_TEXT, content)
    # A host cannot change its tools' patterns, and checks their arguments itself.
    given = {it.name: without_slow_patterns({"type": "object"} | (it.parameters or {})) for it in functions}
    tools = {name: _parsed(schema, f"Tool {name}") for name, schema in given.items()}
    demand = {(1, 1): " Make exactly one call now.", (1, None): " Make at least one call now."}.get((least, most), "")
    demand = demand or (" Make at most one call at a time." if most else "")
    listed = "".join(f"\n\n## {it.name}\n{it.description or ''}".rstrip() for it in functions)
    instructions = f"{_WITH_TOOLS}{demand}{purpose}{listed}"
    with suppress(InvalidInput):
        return AnswerFormat(instructions, parse_schema(_envelope(tools, content, least, most)), tools, content)
    # Too large for agy together, or in dialects that do not mix: the model reads the schemas, and `read` checks.
    anything: Schema = {"type": "object"}
    loose = _envelope(dict.fromkeys(tools, anything), content and anything, least, most)
    instructions += f"\n\nThe JSON Schema of each tool's arguments:\n{_json(tools)}"
    instructions += f"\n\nThe JSON Schema of `content`:\n{_json(content)}" if content else ""
    return AnswerFormat(instructions, parse_schema(loose), tools, content)


def _content(wanted: ResponseFormat | None) -> tuple[Schema | None, str]:
    if not wanted or wanted.type == "text":
        return None, ""
    if wanted.type == "json_object":
        return {"type": "object"}, ""
    if not (named := wanted.json_schema):
        raise InvalidInput("response_format has type json_schema, and no `json_schema`.")
    purpose = f"\nWhat the answer is for: {named.description}" if named.description else ""
    return _parsed(named.definition, "response_format"), purpose


def _callable(offer: ToolOptions) -> tuple[list[Function], int, int | None]:
    """The tools that may be called now, and the least and most calls."""
    choice, functions = offer.tool_choice, {tool.function.name: tool.function for tool in offer.tools}
    if len(functions) < len(offer.tools):
        ((name, _),) = Counter(tool.function.name for tool in offer.tools).most_common(1)
        raise InvalidInput(f"Two tools are named {name}.")
    names, required, single = list(functions), choice.type == "required", not offer.parallel_tool_calls
    if choice.type == "none":
        names = []
    elif choice.type == "function" and choice.function:
        names, required, single = [choice.function.name], True, True
    elif choice.type == "allowed_tools" and (allowed := choice.allowed_tools):
        names, required = [tool.function.name for tool in allowed.tools], allowed.mode == "required"
    elif choice.type not in ("auto", "required"):
        raise InvalidInput(f"tool_choice has type {choice.type}, and no `{choice.type}`.")
    if unknown := [name for name in names if name not in functions]:
        raise InvalidInput(f"tool_choice names {unknown[0]}, which is not in `tools`.")
    if required and not names:
        raise InvalidInput("tool_choice requires a call, and there is no tool to call.")
    return [functions[name] for name in names], int(required), 1 if single else None


def _envelope(tools: dict[str, Schema], content: Schema | None, least: int, most: int | None) -> Schema:
    # A call is keyed by its tool. With `anyOf`, the validator could not tell the model which argument is wrong.
    call = {
        "type": "object",
        "properties": {name: _moved(it, f"/tool_calls/items/properties/{name}") for name, it in tools.items()},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    bounds = {name: bound for name, bound in (("minItems", least), ("maxItems", most)) if bound}
    return {
        "type": "object",
        "properties": {
            "content": _moved(content, "/content") if content else {"type": "string"},
            "tool_calls": {"type": "array", "items": call, **bounds},
        },
        "required": ["tool_calls"] if content else ["content", "tool_calls"],
    }


def _moved(schema: Schema, place: str) -> Any:
    """The schema as it must read at that place below the envelope's properties."""
    return rebase_refs({key: it for key, it in schema.items() if key not in ("$schema", "$id")}, f"#/properties{place}")


def _parsed(schema: Schema, owner: str) -> Schema:
    try:
        check_schema(parsed := parse_schema(schema))
        return parsed
    except InvalidInput as error:
        raise InvalidInput(f"{owner}: {error.message}", error.code) from None


def _check(schema: Schema, value: Any, what: str) -> None:
    if problems := violations(schema, value):
        raise ChatError(502, "SCHEMA", f"{what} does not match its schema: {'; '.join(problems)}.", FINAL)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
