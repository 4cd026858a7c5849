"""What goes to stdout and stderr, in each output format and each release's dialect."""

import json
import os
from typing import Any

Json = dict[str, Any]
Release = tuple[int, ...]

PAGE_BREAK = "\f"
STDOUT, STDERR = 1, 2


class Refusal(Exception):
    """Ends the process with a message on stderr and nothing on stdout."""

    def __init__(self, message: str, code: int = 1) -> None:
        self.message = message
        self.code = code


def write(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def encode(text: str) -> bytes:
    return text.encode("utf-8", "replace")


def warn(text: str) -> None:
    write(STDERR, encode(text + "\n"))


def compact(value: object) -> str:
    # Go escapes the two Unicode line separators and leaves other text as it is.
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def usage(input_tokens: int = 0, output_tokens: int = 0) -> Json:
    return {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "thinking_tokens": 0,
        "cache_read_tokens": 0,
        "total_tokens": input_tokens + output_tokens,
    }


class Wire:
    def __init__(self, output_format: str, release: Release) -> None:
        self.format = output_format if output_format in ("json", "stream-json") else "text"
        self.release = release

    def event(self, name: str, **fields: object) -> None:
        if self.format == "stream-json":
            write(STDOUT, encode(compact({"event": name, **fields}) + "\n"))

    def result(self, **fields: object) -> None:
        """Print a result with its keys in agy's order; a key whose value is None is left out."""
        result: Json = {
            "conversation_id": "",
            "status": "ERROR" if fields.get("error") else "SUCCESS",
            "response": "",
            "error": None,
            "duration_seconds": 0,
            "num_turns": 0,
            "structured_output": None,
            "json_schema": None,
            "usage": usage(),
            **fields,
        }
        if self.release < (1, 4, 11):
            result["finished_reason"] = None
        result = {key: value for key, value in result.items() if value is not None}
        if self.format == "stream-json":
            self.event("result", result=result)
        else:
            write(STDOUT, encode(compact(result) + "\n" if self.format == "json" else result["response"]))

    def fail_at_startup(self, error: str, stderr: str = "", reason: str = "error") -> int:
        warn(f"Error: {stderr or error}")
        self.result(error=error, finished_reason=reason)
        return 1

    def fail_signed_out(self) -> int:
        advice = "authentication required. Run 'agy' to log in, then retry."
        return self.fail_at_startup("authentication failed or timed out", advice)
