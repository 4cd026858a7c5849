"""What an engine has said in one turn, reduced as it arrives to the facts that the judge needs."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from agypool.model.base import replace_surrogates
from agypool.model.job import MISSING_TOOL, READ_TOOL, Denial, ToolCall, Usage, file_name
from agypool_worker.engine.line_splitter import LineSplitter
from agypool_worker.engine.read_tracker import ReadTracker

MAX_LINE_BYTES = 64 << 20
MAX_PARTIAL_CHARACTERS = 4 << 20
MAX_TOOL_CALLS = 200
STDERR_TAIL = 2000

_COMPACTS_FROM_TOKENS = 150_000
"""A checkpoint in a context of this size has replaced it with a summary. In a small one it only gives a title."""
_MAX_NEW_OUTPUT = 100_000
_DECODER = json.JSONDecoder(strict=False)
_EVENT_START = re.compile(r'\{\s*"event"\s*:')
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_ERROR_STARTS = ("error:", "authentication required", "flag provided but not", "flags provided but not")
# Background work is killed when the timeout comes, and the answer is then only a promise to report on it.
_TIMED_OUT = re.compile(r"\[agy\] print timeout|terminating [1-9]\d* background task")
_ACTIONS = (
    ("mcp", "mcp"),
    ("command", "command"),
    ("read_url|search_web", "read_url"),
    ("browser|url", "execute_url"),
    ("write|replace|edit|create|delete|move", "write_file"),
    ("read|view|list|find|grep|search", "read_file"),
)


def field[Kind](source: Any, name: str, kind: type[Kind]) -> Kind:
    """Return a field of a JSON object if it has the type `kind`, and otherwise that type's empty value."""
    value = source.get(name) if isinstance(source, dict) else None
    return value if type(value) is kind else kind()


def read_usage(source: Any) -> Usage | None:
    """Return the usage in a step or a result, or None if it is all zeros, as when agy does not know it."""
    if not (usage := field(source, "usage", dict)):
        return None
    reported = {kind: field(usage, kind, int) for kind in Usage.model_fields}
    counts = {kind: count if 0 <= count < 2**48 else 0 for kind, count in reported.items()}
    counts["total_tokens"] = counts["total_tokens"] or counts["input_tokens"] + counts["output_tokens"]
    return Usage(**counts) if any(counts.values()) else None


def read_object(text: str, start: int = 0) -> dict[str, Any]:
    """Parse the JSON object that begins at `start`, or return an empty one."""
    try:
        value = replace_surrogates(_DECODER.raw_decode(text, start)[0])
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def _conversation_id(source: Any) -> str | None:
    found = field(source, "conversation_id", str)
    return found if re.fullmatch(r"\w[\w.:-]{0,199}", found) else None


@dataclass
class Stderr:
    """What the engine's stderr has shown. Output on stderr is never a failure by itself."""

    tail: str = ""
    agy_error: dict[str, Any] | None = None
    error_line: str = ""
    timed_out: bool = False
    conversation_not_found: bool = False
    denied_permission: str = ""
    waits_for_tasks: bool = False
    panicked: bool = False

    def add(self, line: str) -> None:
        line = _COLOUR.sub("", line).strip()
        self.tail = f"{self.tail}{line}\n"[-2 * STDERR_TAIL :]
        if line.startswith("AGY_ERROR:"):
            text = line.removeprefix("AGY_ERROR:").strip()
            self.agy_error = read_object(text) or {"short_error": text}
        elif line.lower().startswith(_ERROR_STARTS):
            self.error_line = line[:STDERR_TAIL]
        elif _TIMED_OUT.match(line):
            self.timed_out = True
        elif re.match(r'(?i)warning: conversation "[^"]*" not found', line):
            self.conversation_not_found = True
        elif line.startswith("jetski:") and "auto-denied" in line:
            permission = re.search(r'"(\w+)"', line)
            self.denied_permission = permission[1] if permission else "unknown"
        elif line.startswith(("panic:", "fatal error:")):
            self.panicked = True
        elif "root agent idle" in line:
            self.waits_for_tasks = True


class Transcript:
    def __init__(self, must_read: Mapping[str, int] = {}, on_line: Callable[[str], None] | None = None) -> None:
        """Take the number of lines of each file that has to be read, and a callback for each line of stdout."""
        self.started = False
        self.init: dict[str, Any] = {}
        self.conversation_id: str | None = None
        self.result: dict[str, Any] | None = None
        self.stderr = Stderr()
        self.last: Literal["nothing", "work", "answer", "error"] = "nothing"
        """What the model was last seen to do."""
        self.delivered = False
        """The prompt is in the conversation."""
        self.reached_model = False
        self.is_at_tool = False
        """The latest step is a tool's, so another model call will follow."""
        self.last_error_step: int | None = None
        self.only_narrated = False
        """A tool was called after the last text, so that text was not the answer."""
        self.finished_schema = False
        self.step_usage: Usage | None = None
        self.tool_calls: dict[int, ToolCall] = {}
        self.refusals: list[Denial] = []
        """What deny rules refused, and calls of tools that the job was not given."""
        self.missing_tools: set[str] = set()
        self.subagent_ids: set[str] = set()
        self.reading = ReadTracker(must_read)
        self.compacted = False
        """The engine has replaced the conversation so far with a summary."""
        self.new_output: list[str | ToolCall] = []
        """The texts and ended tool calls, in order, that have not yet been reported as progress."""
        self._on_line = on_line
        self.stdout_lines = LineSplitter(MAX_LINE_BYTES)
        self._stderr_lines = LineSplitter(1 << 16)
        self._text: list[str] = []
        self._text_size = 0
        self._context_tokens = 0
        self._responded_at = 0
        self._spoke_at: int | None = None
        self._counted_at: int | None = None
        self._running: dict[int, list[str]] = {}

    @property
    def partial_text(self) -> str:
        return "".join(self._text)

    @property
    def is_running_tool(self) -> bool:
        return bool(self._running) or self.stderr.waits_for_tasks

    def feed_stderr(self, chunk: bytes) -> None:
        for line in self._stderr_lines.feed(chunk):
            self.stderr.add(line)

    def feed_stdout(self, chunk: bytes) -> None:
        for line in self.stdout_lines.feed(chunk):
            if self._on_line:
                self._on_line(line)
            # Noise without a line end of its own may stand before an event.
            bare = line.lstrip("\ufeff \t\r")
            if bare.startswith("{"):
                self._add(read_object(bare))
            elif start := _EVENT_START.search(bare):
                self._add(read_object(bare, start.start()))

    def _add(self, event: dict[str, Any]) -> None:
        kind = field(event, "event", str)
        if kind == "init" and not self.started:
            self.started, self.init = True, field(event, "init", dict)
            self._identify(event, self.init)
        elif kind == "step_update" and (step := field(event, "step_update", dict)):
            # A subagent's steps have another conversation's id, and are skipped.
            if field(step, "conversation_id", str) in ("", self.conversation_id) or not self.conversation_id:
                self._identify(step)
                self._add_step(step)
        elif kind == "result":
            self._add_result(field(event, "result", dict))
        elif not self.started and "event" not in event and {"status", "conversation_id"} <= event.keys():
            self._add_result(event)  # `--output-format json` prints it bare; within a stream that would be noise

    def _add_result(self, result: dict[str, Any]) -> None:
        self.result = result or self.result
        self._identify(result)

    def _identify(self, *sources: dict[str, Any]) -> None:
        self.conversation_id = self.conversation_id or next(filter(None, map(_conversation_id, sources)), None)

    def _add_step(self, step: dict[str, Any]) -> None:
        kind, state, index = field(step, "step_type", str), field(step, "state", str), field(step, "step_index", int)
        done = state == "DONE"
        self.compacted |= kind == "checkpoint" and self._context_tokens >= _COMPACTS_FROM_TOKENS
        self.delivered, self.is_at_tool = True, kind in ("tool", "subagent")
        self.stderr.waits_for_tasks = False
        if state != "ACTIVE" and (usage := read_usage(step)):
            if index != self._counted_at or "step_index" not in step:
                self.step_usage = usage + self.step_usage if self.step_usage else usage
            self._counted_at, self._context_tokens = index, usage.total_tokens + usage.cache_read_tokens
            self.reached_model = True
        if kind == "agent_response":
            if delta := field(step, "text_delta", str):
                self._keep_text(delta)
            if delta.strip():
                self._spoke_at, self.only_narrated = index, False
            self.reached_model |= done
            self._responded_at = index
            self.last = "answer" if done and self._spoke_at == index else "work"
        elif kind in ("tool", "subagent"):
            # A command in the background can end after the answer that followed its start.
            if not 0 < index < self._responded_at:
                self.last, self.only_narrated = "work", self._spoke_at is not None
            self._add_tool(step, index, ended=state != "ACTIVE")
            if len(self.subagent_ids) < MAX_TOOL_CALLS:
                started = field(field(step, "subagent_info", dict), "subagents", list)[:MAX_TOOL_CALLS]
                self.subagent_ids.update(filter(None, map(_conversation_id, started)))
        elif kind == "finish" and done:
            self.last, self.finished_schema, self.reached_model = "answer", True, True
        elif kind == "error_message":
            self.last, self.last_error_step = "error", index
        elif kind == "compaction":
            self.compacted = True

    def _keep_text(self, delta: str) -> None:
        if self._text_size < MAX_PARTIAL_CHARACTERS:
            self._text.append(delta[: MAX_PARTIAL_CHARACTERS - self._text_size])
            self.new_output.append(self._text[-1])
            self._text_size += len(delta) + 50  # a piece costs memory of its own

    def _add_tool(self, step: dict[str, Any], index: int, ended: bool) -> None:
        info = field(step, "tool_info", dict)
        name = (field(step, "tool_name", str) or field(info, "name", str) or field(step, "step_type", str))[:100]
        parameters = field(info, "parameters", dict)
        given = [value[-1000:] for value in parameters.values() if isinstance(value, str)][:10]
        targets = self._running.pop(index, None) or given
        error = field(field(info, "error", dict), "message", str) or field(info, "error", str)
        if not error and field(step, "state", str) == "ERROR":
            error = "failed"
        if not ended and len(self._running) < MAX_TOOL_CALLS:
            self._running[index] = targets
        if index in self.tool_calls or len(self.tool_calls) < MAX_TOOL_CALLS:
            self.tool_calls[index] = ToolCall(name=name, target=" ".join(targets)[-200:], error=error[:200] or None)
            if ended and len(self.new_output) < _MAX_NEW_OUTPUT:
                self.new_output.append(self.tool_calls[index])
        if (missing := MISSING_TOOL.search(error)) and len(self.missing_tools) < MAX_TOOL_CALLS:
            self.missing_tools.add(missing[1])
        if (missing or "deny rule" in error) and len(self.refusals) < MAX_TOOL_CALLS:
            action = next((action for words, action in _ACTIONS if re.search(words, name)), "other")
            if action != "other" or not missing:  # a tool that the model made up was refused by nobody
                self.refusals.append(Denial(action=action, display_name=name.title().replace("_", "")))
        if ended and not error and READ_TOOL.match(name):
            first, last = (field(parameters, bound, int) for bound in ("StartLine", "EndLine"))
            self.reading.add(set(map(file_name, (*targets, *given))), first, last, field(info, "output", str))
