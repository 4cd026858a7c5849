"""Made-up agy output, and the judge's verdict on it."""

import json
from collections.abc import Collection, Iterable
from subprocess import CompletedProcess
from typing import Any
from unittest.mock import Mock

from agypool_worker.decisions.verdict import Verdict
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.cli.probes import list_models
from agypool_worker.engine.judge import Ending, TurnRequest, judge
from agypool_worker.engine.transcript import Transcript

Event = dict[str, Any]

ID = "aaaaaaaa-1111-4222-8333-bbbbbbbbbbbb"
NEW = TurnRequest()
RESUMED = TurnRequest(conversation=ID)
SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
TIMEOUT_LINE = "[agy] print timeout after 8s with turn in progress; returning partial output\n"
DENIAL_LINE = 'jetski: no output produced: a tool required the "command" permission, so it was auto-denied.\n'
QUOTA = "RESOURCE_EXHAUSTED (code 429): Individual quota reached. Resets in 2h39m52s."
BUSY = "API error (attempt 1): UNAVAILABLE (code 503): No capacity available for model m on the server"


def tokens(total: int) -> dict[str, int]:
    return {"input_tokens": total - total // 10, "output_tokens": total // 10, "total_tokens": total}


def init(conversation: str = ID) -> Event:
    return {"event": "init", "conversation_id": conversation, "init": {"cwd": "/ws"}}


def step(index: int, kind: str, state: str = "DONE", **fields: Any) -> Event:
    update = {"conversation_id": ID, "step_index": index, "state": state, "step_type": kind}
    return {"event": "step_update", "step_update": update | fields}


def say(index: int, text: str = "", state: str = "DONE", **fields: Any) -> Event:
    return step(index, "agent_response", state, text_delta=text, **fields)


def tool(index: int, name: str = "read_file", target: str = "/ws/a.pdf", error: str = "", state: str = "DONE") -> Event:
    info = {"name": name, "parameters": {"Path": target}} | ({"error": {"message": error}} if error else {})
    return step(index, "tool", "ERROR" if error else state, tool_name=name, tool_info=info)


def result(response: str = "", status: str = "SUCCESS", **fields: Any) -> Event:
    return {"event": "result", "result": {"conversation_id": ID, "status": status, "response": response} | fields}


def failed(error: str, response: str = "", **fields: Any) -> Event:
    return result(response, "ERROR", error=error, **fields)


def turn(*events: Event) -> list[Event]:
    return [init(), step(0, "user_input"), *events]


def agy_error(message: str, at_step: int | None = None, **fields: Any) -> str:
    error = {"short_error": message} | ({} if at_step is None else {"error_id": f"{ID}-{at_step}"})
    return f"error: {message}\nAGY_ERROR: {json.dumps(error | fields)}\n"


def encode(events: Iterable[Event]) -> bytes:
    return "".join(json.dumps(event) + "\n" for event in events).encode()


def read(chunks: Iterable[bytes], stderr: bytes = b"", watched: Collection[str] = ()) -> Transcript:
    run = Transcript(dict.fromkeys(watched, 0))
    for chunk in [*filter(None, chunks), b""]:
        run.feed_stdout(chunk)
    run.feed_stderr(stderr)
    run.feed_stderr(b"")
    return run


def verdict_of(
    events: Iterable[Event],
    stderr: str = "",
    exit_code: int = 0,
    asked: TurnRequest = NEW,
    stopped: Cause | None = None,
    watched: Collection[str] = (),
) -> Verdict:
    return judge(read([encode(events)], stderr.encode(), watched), asked, Ending(exit_code, stopped))


def models_from(stdout: str, stderr: str = "", exit_code: int = 0) -> dict[str, str] | Cause:
    return list_models(Mock(sign_in_flags=list, ask=Mock(return_value=CompletedProcess([], exit_code, stdout, stderr))))
