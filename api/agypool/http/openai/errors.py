"""Says why a turn is refused or fails, with the status that makes an OpenAI client do the right thing."""

import math
import re
from collections.abc import Collection, Mapping
from datetime import datetime

from agypool.documents.media import whole_name
from agypool.model.errors import AgypoolError
from agypool.model.job import MISSING_TOOL, READ_TOOL, JobError, ToolCall, Waiting, file_name
from agypool.model.outcome import Outcome
from agypool.model.reasons import WaitReason
from agypool.remote.drain import ShuttingDown

_ASK_AGAIN_IN = {WaitReason.AUTH_CHECK: 5, WaitReason.NO_WORKER: 5}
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


def refusal(why: Waiting | None, at: datetime, worker_overdue: bool = False) -> ChatError | None:
    """Give the error for a wait that a chat does not sit out as a batch would, since someone is waiting for it."""
    if not why:
        return None
    is_gate = why.reason.is_quota_gate or why.reason.is_sign_in_gate
    if not (is_gate or why.reason is WaitReason.PAUSED or (why.reason is WaitReason.NO_WORKER and worker_overdue)):
        return None
    seconds = max(1, math.ceil((why.until - at).total_seconds())) if why.until else _ASK_AGAIN_IN.get(why.reason, 60)
    return ChatError(429 if is_gate else 503, why.reason.upper(), why.message, {"Retry-After": str(seconds)})


def failure(error: JobError) -> ChatError:
    message = error.message
    if error.code == Outcome.DENIED:  # its own message offers permissions that a chat cannot have
        message = "agy stopped at one of its own tools, which are denied in a chat."
    return ChatError(_STATUSES.get(error.code, 502), error.code, message, FINAL)


def timed_out(has_key: bool) -> ChatError:
    """Give the error for a turn that outlasted the client's timeout. With a key it goes on, so a repeat is free."""
    advice = "Send the request again with the same key" if has_key else "Stream the reply, or give a longer timeout"
    message = f"agy had not answered when the client's timeout came. {advice}."
    return ChatError(504, Outcome.TIMEOUT, message, None if has_key else FINAL)


def shutting_down(job_id: str | None, has_key: bool) -> ChatError:
    """Give the error for a turn that outlasted the drain. A client should repeat it only if that is free."""
    if not job_id:
        return ChatError(503, ShuttingDown.code, "The server stopped, and nothing was queued. Send the request again.")
    advice = "Send the request again with the same key" if has_key else f"Get its answer from /v1/jobs/{job_id}"
    message = f"The server stopped before the turn had ended. It goes on as job {job_id}. {advice}."
    return ChatError(503, ShuttingDown.code, message, {"Retry-After": "1"} if has_key else FINAL)


def client_timeout(headers: Mapping[str, str]) -> float | None:
    """Give the seconds until just before an OpenAI client gives up on a silent reply, and sends the request again."""
    stated = headers.get("x-stainless-read-timeout", "")
    return max(float(stated) - 5, float(stated) / 2) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", stated) else None


def opened(call: ToolCall, files: Collection[str]) -> set[str]:
    """Name the attachments that the call read. Their names hold a hash, so no other file passes for one."""
    if call.error or not READ_TOOL.match(call.name):
        return set()
    return {whole_name(file_name(path)) for path in call.target.split()}.intersection(files)


def unexpected_tool(call: ToolCall, files: Collection[str]) -> ChatError | None:
    """Give the error for a tool of agy's own that ran, which bypasses the host's approvals or sees the wrong folder."""
    came_to_nothing = call.error and (_REFUSAL.search(call.error) or READ_TOOL.match(call.name))
    if came_to_nothing or call.name == "finish" or opened(call, files):
        return None
    message = f"agy ran its own tool {call.name}, which a chat does not allow, so the answer was dropped."
    return ChatError(502, "OWN_TOOL_RAN", message, FINAL)
