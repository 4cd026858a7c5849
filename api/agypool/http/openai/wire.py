"""Encodes a reply in OpenAI's format, whole or as server-sent events."""

import json
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agypool.http.openai.request import Call, ChatRequest
from agypool.model.base import digest
from agypool.model.job import Usage
from agypool.remote.chat_jobs import RequestKey

KEEP_ALIVE = b": waiting\n\n"
_DONE = b"data: [DONE]\n\n"


@dataclass(frozen=True)
class Reply:
    content: str | None
    calls: Sequence[Call] = ()
    usage: Usage | None = None
    blocked: bool = False

    @property
    def finish_reason(self) -> str:
        return "content_filter" if self.blocked else "tool_calls" if self.calls else "stop"


class ReplyEncoder:
    def __init__(self, request: ChatRequest, key: RequestKey | None = None) -> None:
        name = digest(key, 24) if key else secrets.token_hex(12)
        self._head = {"id": f"chatcmpl-{name}", "created": int(time.time()), "model": request.model}
        self._with_usage = request.stream_options.include_usage

    def whole(self, reply: Reply) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": reply.content, "refusal": None}
        if reply.calls:
            message["tool_calls"] = [call.model_dump() for call in reply.calls]
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reply.finish_reason}
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(reply.usage)}

    def opening(self) -> bytes:
        return self._delta({"role": "assistant", "content": ""})

    def text(self, text: str) -> bytes:
        return self._delta({"content": text})

    def closing(self, reply: Reply) -> bytes:
        numbered = [{"index": index, **call.model_dump()} for index, call in enumerate(reply.calls)]
        calls = [self._delta({"tool_calls": [call]}) for call in numbered]
        usage = [self._chunk([], reply.usage)] if self._with_usage else []
        return b"".join([*calls, self._delta({}, reply.finish_reason), *usage, _DONE])

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
        return self._chunk([{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}])

    def _chunk(self, choices: list[Any], usage: Usage | None = None) -> bytes:
        counts = {"usage": _usage(usage)} if self._with_usage else {}
        return event({**self._head, "object": "chat.completion.chunk", "choices": choices, **counts})


def event(data: object) -> bytes:
    return f"data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def _usage(usage: Usage | None) -> dict[str, Any] | None:
    if not usage:
        return None
    # agy counts cache reads beside the input, and OpenAI within it.
    prompt = usage.input_tokens + usage.cache_read_tokens
    return {
        "prompt_tokens": prompt,
        "completion_tokens": usage.output_tokens,
        "total_tokens": prompt + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.thinking_tokens},
    }
