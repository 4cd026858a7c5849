"""Turns the host's tools and `response_format` into one schema for agy, and agy's answer back into a reply."""

import json
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from agypool.http.openai.errors import FINAL, ChatError
from agypool.http.openai.request import Call, Function, Invocation, ResponseFormat, ToolOptions
from agypool.model.base import digest
from agypool.model.errors import InvalidInput
from agypool.model.schema import parse_schema, rebase_refs, violations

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
    """Tells the model how to answer."""
    schema: Schema | None = None
    """agy is given this schema. Without one the answer is text, and can be streamed."""
    tools: dict[str, Schema] = field(default_factory=dict)
    content: Schema | None = None

    def read(self, data: Any, job_id: str = "") -> tuple[str | None, list[Call]]:
        """Give the reply's content and calls. This blocks, to check them against schemas that agy may not have had."""
        if not self.tools:
            return _json(data), []
        calls: list[Call] = []
        for name, arguments in (pair for call in data["tool_calls"] for pair in call.items()):
            _check(self.tools[name], arguments, f"The model's call of {name}")
            function = Invocation(name=name, arguments=_json(arguments))
            # A repeated request gets the same ids, by which the host can tell that it has run the call.
            calls.append(Call(id=f"call_{digest([job_id, len(calls)], 24)}", function=function))
        if not self.content:
            return data["content"] or (None if calls else ""), calls
        if calls:
            return None, calls
        _check(self.content, data.get("content"), "The model's answer")
        return _json(data["content"]), []


def answer_format_of(options: ToolOptions) -> AnswerFormat:
    try:
        return _build(options.model_dump_json(include=set(ToolOptions.model_fields), by_alias=True))
    except InvalidInput:
        raise
    except ValueError:
        raise InvalidInput("A schema is nested too deeply. Flatten it.", "INVALID_SCHEMA") from None


@lru_cache(maxsize=32)
def _build(options_json: str) -> AnswerFormat:
    """Build the format. It is cached, since a host offers the same at each turn and checking schemas is slow."""
    options = ToolOptions.model_validate_json(options_json)
    content, purpose = _content(options.response_format)
    functions, least, most = _callable(options)
    if not functions:
        return AnswerFormat(f"{_IN_JSON}{purpose}" if content else _IN_TEXT, content)
    tools = {function.name: _parsed(_parameters(function), f"Tool {function.name}") for function in functions}
    demand = {(1, 1): " Make exactly one call now.", (1, None): " Make at least one call now."}.get((least, most), "")
    demand = demand or (" Make at most one call at a time." if most else "")
    listed = "".join(f"\n\n## {function.name}\n{function.description or ''}".rstrip() for function in functions)
    instructions = f"{_WITH_TOOLS}{demand}{purpose}{listed}"
    with suppress(InvalidInput):
        return AnswerFormat(instructions, parse_schema(_envelope(tools, content, least, most)), tools, content)
    # Too large for agy together, or in dialects that do not mix: the model reads the schemas, and `read` checks.
    anything: Schema = {"type": "object"}
    loose = _envelope(dict.fromkeys(tools, anything), content and anything, least, most)
    instructions += f"\n\nThe JSON Schema of each tool's arguments:\n{_json(tools)}"
    instructions += f"\n\nThe JSON Schema of `content`:\n{_json(content)}" if content else ""
    return AnswerFormat(instructions, parse_schema(loose), tools, content)


def _parameters(function: Function) -> Any:
    """Give a tool's schema without the patterns that Python cannot compile. The host checks arguments itself."""

    def without_foreign_pattern(node: Schema) -> Schema:
        try:
            re.compile(node["pattern"] if isinstance(node.get("pattern"), str) else "")
        except re.error, OverflowError, RecursionError:
            del node["pattern"]
        return node

    return json.loads(_json({"type": "object"} | (function.parameters or {})), object_hook=without_foreign_pattern)


def _content(wanted: ResponseFormat | None) -> tuple[Schema | None, str]:
    if not wanted or wanted.type == "text":
        return None, ""
    if wanted.type == "json_object":
        return {"type": "object"}, ""
    if not (named := wanted.json_schema):
        raise InvalidInput("response_format has type json_schema, and no `json_schema`.")
    purpose = f"\nWhat the answer is for: {named.description}" if named.description else ""
    return _parsed(named.definition, "response_format"), purpose


def _callable(options: ToolOptions) -> tuple[list[Function], int, int | None]:
    """Give the tools that may be called now, and the least and most calls."""
    choice, functions = options.tool_choice, {tool.function.name: tool.function for tool in options.tools}
    if len(functions) < len(options.tools):
        ((name, _),) = Counter(tool.function.name for tool in options.tools).most_common(1)
        raise InvalidInput(f"Two tools are named {name}.")
    names, required, single = list(functions), choice.type == "required", not options.parallel_tool_calls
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
        "properties": {name: _moved(tool, f"/tool_calls/items/properties/{name}") for name, tool in tools.items()},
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


def _moved(schema: Schema, pointer: str) -> Any:
    """Rewrite a schema for embedding at this pointer below the envelope's properties."""
    embedded = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    return rebase_refs(embedded, f"#/properties{pointer}")


def _parsed(schema: Schema, owner: str) -> Schema:
    try:
        return parse_schema(schema, may_wrap=False)
    except InvalidInput as error:
        raise InvalidInput(f"{owner}: {error.message}", error.code) from None


def _check(schema: Schema, value: Any, what: str) -> None:
    try:
        problems = violations(schema, value)
    except OSError as error:
        raise ChatError(502, "SCHEMA", f"{what} could not be checked: {error}", FINAL) from None
    if problems:
        raise ChatError(502, "SCHEMA", f"{what} does not match its schema: {'; '.join(problems)}.", FINAL)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
