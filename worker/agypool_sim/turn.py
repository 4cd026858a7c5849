"""The steps that a turn is made of, what they cost, and the ways in which a turn ends."""

import math
import re
import time
from collections.abc import Callable
from typing import NoReturn

from agypool_sim.agents import Agent
from agypool_sim.conversation import Conversation, new_id
from agypool_sim.durations import format_duration
from agypool_sim.files import UnreadableFile, file_text, is_pdf
from agypool_sim.job import Job
from agypool_sim.process import Process
from agypool_sim.settings import Settings
from agypool_sim.wire import Json, Wire, compact, encode, usage, warn

BYTES_PER_TOKEN = 4
_TOOL_CALL_TOKENS = 30
_VIEW_LINES, _VIEW_BYTES = 800, 46_080
_DISPLAY_NAMES = {"command": "RunCommand", "read_file": "ReadFile", "write_file": "WriteToFile"}
_TOOLS = {
    "view_file": ("read_file", "AbsolutePath"),
    "list_dir": ("read_file", "DirectoryPath"),
    "grep_search": ("read_file", "SearchPath"),
    "write_to_file": ("write_file", "TargetFile"),
    "replace_file_content": ("write_file", "TargetFile"),
    "run_command": ("command", "CommandLine"),
    "search_web": ("", "query"),
}
"""The permission that each tool needs, and its parameter. No permission governs a web search."""
_RENAMED = {"view_file": ("read_file", "Path"), "write_to_file": ("write_file", "Path")}


class TurnOver(Exception):
    """The turn ended early and has printed whatever it will."""

    def __init__(self, code: int, ends_process: bool = True) -> None:
        self.code = code
        self.ends_process = ends_process


class Turn:
    def __init__(
        self,
        *,
        conversation: Conversation,
        job: Job,
        action: Json,
        wire: Wire,
        process: Process,
        settings: Settings,
        agent: Agent,
        schema: Json | None,
        model: str,
        print_timeout: float,
        delay: float,
    ) -> None:
        self.conversation, self.job, self.action = conversation, job, action
        self.wire, self.process, self.settings, self.agent = wire, process, settings, agent
        self.schema, self.model, self.print_timeout, self.delay = schema, model, print_timeout, delay
        self.response = ""
        self.tokens = 0
        self._started = self._step_started = time.monotonic()
        self._deadline = self._started + print_timeout if print_timeout else math.inf
        self._is_active = False

    def step(self, step_type: str, state: str = "DONE", **fields: object) -> None:
        if not self._is_active:
            self.conversation.steps += 1
        self._is_active = state == "ACTIVE"
        where = {"conversation_id": self.conversation.id, "step_index": self.conversation.steps - 1}
        update: Json = {**where, "state": state, "step_type": step_type, **fields}
        if not self._is_active and step_type not in ("user_input", "error_message"):
            now = time.monotonic()
            update["duration_seconds"], self._step_started = round(now - self._step_started, 6), now
        if "usage" in update:
            update["usage"] = update.pop("usage")
        self.wire.event("step_update", step_update=update)

    def stream(self, text: str) -> None:
        self.response += text
        self.step("agent_response", "ACTIVE", text_delta=text)

    def call_model(self, last_delta: str = "") -> None:
        """Finish a model call and pay for it. A call without text is the model choosing a tool."""
        self.response += last_delta
        conversation = self.conversation
        spent_in = self.agent.tokens + conversation.context_bytes // BYTES_PER_TOKEN
        spent_out = len(encode(self.response)) // BYTES_PER_TOKEN + 1 if last_delta else _TOOL_CALL_TOKENS
        conversation.input_tokens += spent_in
        conversation.output_tokens += spent_out
        self.tokens += spent_in + spent_out
        text = {"text_delta": last_delta} if last_delta else {}
        self.step("agent_response", "DONE", **text, usage=usage(spent_in, spent_out))

    def use_tool(self, tool: str, target: str, effect: Callable[[], str]) -> bool:
        """Call a tool, and tell whether it ran."""
        name, (action, parameter) = tool, _TOOLS[tool]
        if self.wire.release >= (1, 4, 3):
            name, parameter = _RENAMED.get(tool, (name, parameter))
        info: Json = {"name": name, "parameters": {parameter: target}}
        self.call_model()
        self.step("tool", "ACTIVE", tool_name=name, tool_info=info)
        verdict = self.settings.verdict(action, target) if action else "allow"
        why = "Matches user-configured deny rule." if verdict == "deny" else "user denied permission"
        problem = f'permission check failed for {action} "{target}": {why}'
        if tool not in self.agent.tools:
            verdict, problem = "deny", f"Tool '{name}' is not available in this environment"
        if verdict == "allow":
            try:
                info["output"] = effect()
            except (OSError, UnreadableFile) as error:
                problem = str(error)
        if "output" not in info:
            info["error"] = {"type": "TOOL_ERROR", "message": problem}
        self.step("tool", "DONE" if "output" in info else "ERROR", tool_name=name, tool_info=info)
        if verdict == "ask":
            self._end_denied(action)
        return "output" in info

    def open_files(self, lines: int = _VIEW_LINES) -> None:
        for path in self.conversation.named:
            if path not in self.conversation.opened:
                self.open_file(path, lines)
                # Saved after the step is printed, so no file counts as opened without the caller seeing it.
                self.conversation.save()

    def open_file(self, path: str, lines: int = _VIEW_LINES) -> None:
        """Make one call, which shows a PDF whole and only the start of a long text."""

        def read() -> str:
            text = file_text(path)
            if not is_pdf(path):
                text = "".join(re.findall(r"[^\n]*\n|[^\n]+", text)[:lines])
                text = encode(text)[:_VIEW_BYTES].decode(errors="ignore")
            self.conversation.opened[path] = text
            self.conversation.record("tool", text)
            return f"{len(text.splitlines())} lines, {len(encode(text))} bytes"

        self.use_tool("view_file", path, read)

    def wait(self, seconds: float) -> None:
        """Let time pass, up to the print timeout."""
        left = self._deadline - time.monotonic()
        self.process.pause(min(seconds, left))
        if seconds > max(left, 0):
            self.time_out()

    def work(self, seconds: float) -> None:
        """Like wait, but the time counts towards the request. Progress is saved often, as SIGKILL gives no notice."""
        until = time.monotonic() + seconds
        while (left := until - (before := time.monotonic())) > 0:
            if before >= self._deadline:
                self.time_out()
            try:
                self.process.pause(min(left, self._deadline - before, 0.25))
            finally:
                self.job.spent += time.monotonic() - before
                self.conversation.save()

    def end(self, *, answered: bool = False, **fields: object) -> None:
        conversation = self.conversation
        conversation.seconds += time.monotonic() - self._started
        conversation.record("agent", self.response)
        conversation.unfinished = None if answered else self.job
        conversation.save()
        self.wire.result(
            conversation_id=conversation.id,
            response=self.response,
            duration_seconds=round(conversation.seconds, 6),
            num_turns=conversation.turns,
            json_schema=self.schema,
            usage=usage(conversation.input_tokens, conversation.output_tokens),
            **fields,
        )

    def fail(
        self, error: str, status: str, code: int | None, *, retryable: bool, short: str = "", **more: str
    ) -> NoReturn:
        self.step("error_message")
        self.end(error=error, finished_reason="error")
        warn(f"error: {error}")
        if self.wire.release < (1, 2, 6):
            raise TurnOver(1)
        report: Json = {"short_error": short or error, "status": status}
        if code:
            report |= {"error_code": code, "code_kind": "http"}
        report |= {"retryable": retryable, "error_id": f"{new_id()}-{self.conversation.steps - 1}", **more}
        warn(f"AGY_ERROR: {compact(report)}")
        raise TurnOver(3)

    def time_out(self, masked_error: str | None = None) -> NoReturn:
        if not self.tokens:
            self.call_model()
        if not self.response and not masked_error:
            self.stream(
                self.action.get("text", "Simulated answ") if self.action["do"] == "timeout" else "Simulated answ"
            )
        after = f"print timeout after {format_duration(self.print_timeout)}"
        warn(f"[agy] {after} with turn in progress; returning partial output")
        if self.wire.release < (1, 5, 0):
            self.end(error=masked_error, finished_reason="print_timeout")
            raise TurnOver(0)
        error = f"{after} with the turn still in progress; the response is partial"
        self.end(error=masked_error or error, finished_reason="print_timeout")
        report = {"short_error": error, "status": "DEADLINE_EXCEEDED", "retryable": False, "reason": "print_timeout"}
        warn(f"error: {error}\nAGY_ERROR: {compact(report)}")
        raise TurnOver(3)

    def _end_denied(self, action: str) -> NoReturn:
        self.end(denied_actions=[{"action": action, "display_name": _DISPLAY_NAMES[action]}])
        warn(
            f'jetski: no output produced — a tool required the "{action}" permission that headless mode cannot '
            "prompt for, so it was auto-denied."
        )
        raise TurnOver(0, ends_process=False)
