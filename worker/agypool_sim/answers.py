"""The actions that end with SUCCESS or with an answer, sound or not."""

import math
from functools import partial
from pathlib import Path

from agypool_sim.conversation import Conversation
from agypool_sim.extraction import break_schema, conforms, extract, fitted
from agypool_sim.failures import quota_message
from agypool_sim.process import FOREVER
from agypool_sim.turn import Turn
from agypool_sim.wire import PAGE_BREAK, STDERR, STDOUT, compact, write

_DELTAS = 3
_SLOW_DELTA_SECONDS = 0.1


def answer(turn: Turn, error: str | None = None) -> None:
    _prepare(turn)
    _conclude(turn, error=error)


def slow(turn: Turn) -> None:
    turn.open_files()
    _conclude(turn, seconds=turn.delay - turn.job.spent)


def recovered(turn: Turn) -> None:
    turn.step("error_message")
    cause = f"UNAVAILABLE (code 503): No capacity available for model {turn.model} on the server"
    answer(turn, f"API error (attempt 1): {cause}")


def stale_quota(turn: Turn) -> None:
    answer(turn, quota_message(turn.action.get("resets_in", 17634)))


def unread(turn: Turn) -> None:
    turn.work(turn.delay - turn.job.spent)
    _conclude(turn, sound=False)


def empty(turn: Turn) -> None:
    _prepare(turn)
    turn.call_model()
    turn.end()


def no_schema(turn: Turn) -> None:
    _prepare(turn)
    _say(turn, turn.action.get("text", "Sorry, I could not put that into the requested form.\n"))
    turn.end()


def bad_schema(turn: Turn) -> None:
    _prepare(turn)
    data = turn.action.get("data", break_schema(turn.schema or {}))
    _say(turn, _as_response(data))
    turn.step("finish")
    turn.end(structured_output=data)


def stale_schema(turn: Turn) -> None:
    _prepare(turn)
    _say(turn, "I have nothing to add.\n")
    earlier = turn.conversation.last_output or extract(turn.schema or {"type": "object"}, "")
    turn.end(structured_output=turn.action.get("data", earlier))


def command(turn: Turn) -> None:
    turn.use_tool("run_command", turn.action.get("line", "ls"), lambda: "(simulated: nothing was run)")
    answer(turn)


def read(turn: Turn) -> None:
    turn.open_file(str(Path(turn.action.get("path", "input.txt")).absolute()))
    answer(turn)


def write_file(turn: Turn) -> None:
    path = Path(turn.action.get("path", "output.txt")).absolute()

    def effect() -> str:
        path.parent.mkdir(parents=True, exist_ok=True)
        return f"{path.write_text(turn.action.get('text', ''), encoding='utf-8')} characters written"

    turn.open_files()
    turn.use_tool("write_to_file", str(path), effect)
    answer(turn)


def replace(turn: Turn) -> None:
    """List the working directory, search it for a text, and change that text in the files that have it."""
    folder, old, new = Path.cwd(), turn.action.get("old", ""), turn.action.get("new", "")
    listed = turn.use_tool("list_dir", str(folder), lambda: f"{len(list(folder.iterdir()))} entries")
    if not listed:
        turn.use_tool("run_command", "ls", lambda: "(simulated: nothing was run)")
    files = [path for path in sorted(folder.rglob("*")) if path.is_file() and ".git" not in path.parts]
    found = [path for path in files if old.encode() in path.read_bytes()]

    def change(path: Path) -> str:
        return f"{path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))} bytes written"

    if listed and turn.use_tool("grep_search", str(folder), lambda: f"{len(found)} results"):
        for path in found:
            turn.use_tool("replace_file_content", str(path), partial(change, path))
    answer(turn)


def search_web(turn: Turn) -> None:
    turn.use_tool("search_web", turn.job.request[:100], lambda: "(simulated: nothing was searched)")
    answer(turn)


def skim(turn: Turn) -> None:
    turn.open_files(lines=5)
    _conclude(turn, sound=False)


def cut_off(turn: Turn) -> None:
    _prepare(turn)
    _say(turn, "Simulated answ")
    turn.step("error_message")
    _say(turn, "er.\n")
    turn.end(error="Your previous response was cut off because it exceeded the output token limit")


def retired(turn: Turn) -> None:
    _say(turn, "Gemini 3.5 Flash is no longer available. Please switch to Gemini 3.8 Flash.\n")
    turn.end()


def subagent(turn: Turn) -> None:
    own = Conversation()
    own.record("user", turn.job.request)
    own.save()
    turn.call_model()
    turn.step("subagent", subagent_info={"subagents": [{"type_name": "research", "conversation_id": own.id}]})
    answer(turn)


def hang_after_result(turn: Turn) -> None:
    answer(turn)
    turn.process.pause(FOREVER)


def noise(turn: Turn) -> None:
    write(STDOUT, b'not JSON\n\n[1, 2]\n{"event":\n\xff\xfe invalid UTF-8\n')
    write(STDERR, b"warning: \xff\xfe invalid UTF-8\n")
    write(STDOUT, '{"event":"notice","notice":{"text":"one\u2028line"}}\n'.encode())
    turn.wire.event("padding", padding="x" * 2_000_000)
    turn.step("future_step", future_field={"nested": [1]})
    answer(turn)


def flood(turn: Turn) -> None:
    padding = "x" * (65536 - 64)
    for _ in range(math.ceil(turn.action.get("megabytes", 10) * 16)):
        write(STDOUT, f'{{"event":"padding","padding":"{padding}"}}'.ljust(65535).encode() + b"\n")
        write(STDERR, f"warning: {padding}".ljust(65535).encode() + b"\n")
        turn.process.pause(0)
    answer(turn)


def _prepare(turn: Turn) -> None:
    turn.open_files()
    turn.work(turn.delay - turn.job.spent)


def _conclude(turn: Turn, *, error: str | None = None, sound: bool = True, seconds: float = 0) -> None:
    conversation, schema = turn.conversation, turn.schema
    texts = list(conversation.opened.values())
    if schema is None or "finish" not in turn.agent.tools:
        parts = [f"Simulated answer to: {turn.job.request}", *(text.replace(PAGE_BREAK, "") for text in texts if text)]
        text = turn.action.get("text", "".join(part.removesuffix("\n") + "\n" for part in parts))
        _say(turn, text, seconds)
        turn.end(
            answered=sound and bool(text.strip()) and not schema, error=error, structured_output=turn.action.get("data")
        )
        return
    sources = texts if conversation.named else list(dict.fromkeys([turn.job.request, *reversed(conversation.prompts)]))
    data = fitted(schema, turn.action["data"]) if "data" in turn.action else extract(schema, "\n".join(sources))
    _say(turn, turn.action.get("text", _as_response(data)), seconds)
    turn.step("finish")
    conversation.last_output = data
    sound = sound and ("data" not in turn.action or conforms(schema, data))
    turn.end(answered=sound, error=error, structured_output=_with_tool_keys(data) if turn.agent.name else data)


def _as_response(data: object) -> str:
    # agy's response has these extra keys, which trips callers who parse it instead of structured_output.
    return compact(_with_tool_keys(data)) + "\n"


def _with_tool_keys(data: object) -> object:
    extras = {"toolAction": "Completing task", "toolSummary": "Task completion"}
    return data | {key: text for key, text in extras.items() if key not in data} if isinstance(data, dict) else data


def _say(turn: Turn, text: str, seconds: float = 0) -> None:
    count = max(_DELTAS, math.ceil(seconds / _SLOW_DELTA_SECONDS))
    deltas = [text[len(text) * index // count : len(text) * (index + 1) // count] for index in range(count)]
    for delta in deltas[:-1]:
        turn.stream(delta)
        turn.work(seconds / (count - 1))
    turn.call_model(deltas[-1])
