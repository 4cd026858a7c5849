"""Reports the SDK's steps as agy's events, so that one transcript and one judge serve both engines."""

import json
import re
import sys
from typing import Any

from google.antigravity import types

from agypool_worker.engine.causes import CONTENT_BLOCKED, CUT_OFF
from agypool_worker.engine.sdk.permissions import TOOLS

SDK_TOOLS = {
    "list_dir": types.BuiltinTools.LIST_DIR,
    "find_by_name": types.BuiltinTools.FIND_FILE,
    "grep_search": types.BuiltinTools.SEARCH_DIR,
    "write_to_file": types.BuiltinTools.CREATE_FILE,
    "replace_file_content": types.BuiltinTools.EDIT_FILE,
}
"""The SDK has its own names for these of agy's tools. The others have the same name in both."""
_AGY_NAMES = {tool.value: name for name, tool in SDK_TOOLS.items()}
_TARGETS = ("file_path", "directory_path", "query", "command_line", "url")
_STATES = {types.StepStatus.ACTIVE: "ACTIVE", types.StepStatus.DONE: "DONE", types.StepStatus.ERROR: "ERROR"}
UNKNOWN_TOOL = re.compile(r"unknown tool name: `(\w+)`")
_MOST_REFUSALS = 20
_BY_HOOK = "denied by pre-tool hook"


def emit(event: str, **fields: Any) -> None:
    sys.stdout.buffer.write(json.dumps({"event": event, **fields}).encode() + b"\n")
    sys.stdout.buffer.flush()


def agy_name(tool: object) -> str:
    return _AGY_NAMES.get(str(tool), str(tool))


def plain_error(text: str) -> str:
    """Take the cause out of the engine's wrapping. It quotes the cause in brackets, with all of a server's reply."""
    if wrapped := re.fullmatch(r'[^"]* \("(.*)"\)', text, re.DOTALL):
        text = wrapped[1].replace("\\n", "\n").replace('\\"', '"')
    text, _, details = text.removeprefix("failed to construct executor: ").partition(", Details: [")
    # It repeats a cause after a colon, and its later lines are advice for the model.
    text = re.sub(r"(?s)(?<=: )(.{20,}): \1$|^(.{20,}): \2$", r"\1\2", text[:2000])
    text = re.sub(r"(?s)\n(?:Please|Your response) .*", "", text) if text.startswith("model output") else text
    # Of a server's details, only these tell a daily quota from a rate limit, or name the fault of a key.
    facts = dict.fromkeys(re.findall(r"\b(?:quotaId|reason):([\w-]+)", details))
    return f"{text} ({', '.join(facts)})" if facts else text


class TurnReporter:
    def __init__(self, conversation: str, counted: types.UsageMetadata) -> None:
        """Begin to print the events of a turn, in a conversation that had used `counted` before it."""
        self._conversation, self._counted = conversation, counted
        self._indexes: dict[object, int] = {}
        self._states: dict[int, str] = {}
        self._subagents: set[str] = set()
        self._pieces_by_step: dict[int, list[str]] = {}
        self._refusals: list[str] = []
        self.data: Any = None
        self._cut_off = ""
        self.last_error = ""
        self.blocked = False
        self.errors_in_a_row = 0

    @property
    def too_many_refusals(self) -> bool:
        """Tell whether the model keeps calling tools that it was refused, which costs tokens until the timeout."""
        return len(self._refusals) >= _MOST_REFUSALS

    def add(self, step: types.Step) -> None:
        if step.parent_trajectory_id:
            self._add_subagent(step.trajectory_id)
        elif step.source == types.StepSource.USER:
            self._step(step.step_index, "user_input")
        elif step.type == types.StepType.COMPACTION:
            self._step(step.step_index, "compaction")
        elif step.type == types.StepType.FINISH and step.status == types.StepStatus.DONE:
            self.data, self.errors_in_a_row = step.structured_output, 0
            self._step(step.step_index, "finish")
        elif step.type == types.StepType.TOOL_CALL:
            self._add_tool(step)
        elif step.status == types.StepStatus.ERROR:
            self._add_error(step)
        elif step.source == types.StepSource.MODEL and step.type != types.StepType.FINISH:
            self._add_text(step)

    def add_usage(self, total: types.UsageMetadata) -> None:
        """Report what has been used since the last call, counted as agy counts it."""
        new, self._counted = total - self._counted, total
        cached, thinking = new.cached_content_token_count or 0, new.thoughts_token_count or 0
        usage = {
            "input_tokens": (new.prompt_token_count or 0) - cached,
            "output_tokens": (new.candidates_token_count or 0) + thinking,
            "thinking_tokens": thinking,
            "cache_read_tokens": cached,
        }
        if any(usage.values()):
            emit("step_update", step_update={"state": "DONE", "step_type": "usage", "usage": usage})

    def refuse(self, tool: str, target: str, reason: str) -> None:
        self._refusals.append(tool)
        self._tool(object(), tool, "ERROR", {"target": target}, reason)

    def end(self, error: str = "", reason: str | None = None) -> None:
        """Print the result. As in agy, a cut-off stays in it, since what followed may be the answer's tail alone."""
        if error and not self.errors_in_a_row:
            self._step(object(), "error_message")
        error = error or self._cut_off
        response = "".join(piece for pieces in self._pieces_by_step.values() for piece in pieces)
        if not response and self.data is not None:
            response = json.dumps(self.data, ensure_ascii=False)
        result = {
            "conversation_id": self._conversation,
            "status": "ERROR" if error else "SUCCESS",
            "response": response,
            "error": error or None,
            "structured_output": self.data,
            "finished_reason": reason,
        }
        if self.too_many_refusals:
            action, _, _ = TOOLS.get(self._refusals[-1], ("other", "", ""))
            result["denied_actions"] = [{"action": action, "display_name": self._refusals[-1]}]
        emit("result", result={key: value for key, value in result.items() if value is not None})

    def _add_text(self, step: types.Step) -> None:
        state = _STATES.get(step.status, "ACTIVE")
        # A step that only thinks is reported too, so that the pool does not take the silence for a stall.
        if step.content_delta or step.thinking_delta or state == "DONE":
            delta = step.content_delta
            if delta and self._pieces_by_step and step.step_index not in self._pieces_by_step:
                delta = f"\n{delta}"
            if delta:
                self._pieces_by_step.setdefault(step.step_index, []).append(delta)
            self._step(step.step_index, "agent_response", state, text_delta=delta)
        if step.content_delta.strip():
            self.errors_in_a_row = 0

    def _add_tool(self, step: types.Step) -> None:
        call, state = step.tool_calls[0], _STATES.get(step.status, "ACTIVE")
        self.errors_in_a_row = 0
        if self._states.get(step.step_index) != state and _BY_HOOK not in step.error:
            self._states[step.step_index] = state
            parameters = {name: call.args[name] for name in _TARGETS if name in call.args}
            self._tool(step.step_index, agy_name(call.name), state, parameters, step.error)

    def _add_error(self, step: types.Step) -> None:
        if _BY_HOOK in step.error:  # `refuse` has reported it, with the tool's name
            return
        self._pieces_by_step.pop(step.step_index - 1, None)  # the reply that the engine has rejected
        if unknown := UNKNOWN_TOOL.search(step.error):
            self.refuse(unknown[1], "", f"Tool '{unknown[1]}' is not available in this environment")
            return
        self.last_error = plain_error(step.error)
        self.blocked = CONTENT_BLOCKED in self.last_error
        self.errors_in_a_row += 1
        if CUT_OFF in step.error:
            self._cut_off = self.last_error
        self._step(step.step_index, "error_message", error=self.last_error)

    def _add_subagent(self, conversation: str) -> None:
        if conversation not in self._subagents:
            self._subagents.add(conversation)
            self._step(object(), "subagent", subagent_info={"subagents": [{"conversation_id": conversation}]})

    def _tool(self, key: object, name: str, state: str, parameters: dict[str, Any], error: str) -> None:
        info = {"name": name, "parameters": parameters} | ({"error": {"message": error}} if error else {})
        self._step(key, "tool", state, tool_name=name, tool_info=info)

    def _step(self, key: object, kind: str, state: str = "DONE", **fields: Any) -> None:
        """Print an update of a step. Updates with the same `key` and `kind` belong to one step."""
        index = self._indexes.setdefault((key, kind), len(self._indexes))
        emit("step_update", step_update={"step_index": index, "state": state, "step_type": kind, **fields})
