"""Why a turn is refused or fails, with the status that makes an OpenAI client do the right thing. Pure."""

import math
import re
from collections.abc import Collection, Mapping
from datetime import datetime

from agypool.documents.media import whole_name
from agypool.model.errors import AgypoolError
from agypool.model.job import MISSING_TOOL, READ_TOOL, JobError, ToolCall, Waiting, file_name
from agypool.model.outcome import Outcome

_GATES = ("quota", "reserve", "auth", "auth_check", "blocked")
_ASK_AGAIN_IN = {"auth_check": 5, "no_worker": 5}
_STATUSES: dict[str, int] = {
    Outcome.INVALID_REQUEST: 400,
    Outcome.INVALID_MODEL: 404,
    Outcome.CAPACITY: 503,
    Outcome.TIMEOUT: 504,
    Outcome.STALLED: 504,
}
# OpenAI's clients repeat a request after any 5xx, which would spend the job's attempts twice more.
FINAL = {"X-Should-Retry": "false"}
_REFUSAL = re.compile(
    r"(?i)permission check failed|deny rule|denied permission|permission denied for|" + MISSING_TOOL.pattern
)


class ChatError(AgypoolError):
    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message, code)
        self.status = status
        self.headers = headers or {}


def refusal(why: Waiting | None, at: datetime, out_of_patience: bool = False) -> ChatError | None:
    """Someone is waiting for a chat, so it does not sit out what a batch would."""
    if not why or not (why.reason in (*_GATES, "paused") or (why.reason == "no_worker" and out_of_patience)):
        return None
    seconds = max(1, math.ceil((why.until - at).total_seconds())) if why.until else _ASK_AGAIN_IN.get(why.reason, 60)
    return ChatError(
        429 if why.reason in _GATES else 503, why.reason.upper(), why.message, {"Retry-After": str(seconds)}
    )


def failure(error: JobError) -> ChatError:
    message = error.message
    if error.code == Outcome.DENIED:  # its own message offers permissions that a chat cannot have
        message = "agy stopped at one of its own tools, which are denied in a chat."
    return ChatError(_STATUSES.get(error.code, 502), error.code, message, FINAL)


def patience(headers: Mapping[str, str]) -> float | None:
    """Seconds until just before an OpenAI client gives up on a silent reply, and sends the request again."""
    said = headers.get("x-stainless-read-timeout", "")
    return max(float(said) - 5, float(said) / 2) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", said) else None


def out_of_time() -> ChatError:
    message = "agy had not answered when the client's timeout came. Stream the reply, or give a longer timeout."
    return ChatError(504, Outcome.TIMEOUT, message, FINAL)


def opened(call: ToolCall, files: Collection[str]) -> set[str]:
    """The attachments that the call read. Their names hold a hash, so no other file passes for one."""
    if call.error or not READ_TOOL.match(call.name):
        return set()
    return {whole_name(file_name(path)) for path in call.target.split()}.intersection(files)


def unexpected_tool(call: ToolCall, files: Collection[str]) -> ChatError | None:
    """The error for a tool of agy's own that ran. It went round the host's approvals, or saw the wrong folder."""
    came_to_nothing = call.error and (_REFUSAL.search(call.error) or READ_TOOL.match(call.name))
    if came_to_nothing or call.name == "finish" or opened(call, files):
        return None
    message = f"agy ran its own tool {call.name}, which a chat does not allow, so the answer was dropped."
    return ChatError(502, "OWN_TOOL_RAN", message, FINAL)
