"""The actions that end a turn without an answer, in agy's own words where those are known."""

import math

from agypool_sim.durations import format_duration
from agypool_sim.process import FOREVER
from agypool_sim.turn import Turn, TurnOver
from agypool_sim.wire import warn

ELIGIBILITY_ERROR = "Eligibility check failed: UNAVAILABLE (code 503): The service is currently unavailable."
_DEFAULT_RESET_SECONDS = 2


def quota_message(resets_in: float | None) -> str:
    message = "Individual quota reached. Please upgrade your subscription to increase your limits."
    return message if resets_in is None else f"{message} Resets in {format_duration(math.ceil(resets_in))}."


def timeout(turn: Turn) -> None:
    turn.open_files()
    if turn.action.get("wait"):
        turn.work(turn.print_timeout or FOREVER)
    turn.time_out()


def quota(turn: Turn) -> None:
    message = quota_message(turn.action.get("resets_in", _DEFAULT_RESET_SECONDS))
    turn.fail(message, "RESOURCE_EXHAUSTED", 429, retryable=True, short=f"RESOURCE_EXHAUSTED (code 429): {message}")


def quota_as_timeout(turn: Turn) -> None:
    if turn.action.get("wait"):
        turn.process.pause(turn.print_timeout or FOREVER)
    turn.call_model()
    turn.step("error_message")
    message = quota_message(turn.action.get("resets_in", _DEFAULT_RESET_SECONDS))
    turn.time_out(f"API error (attempt 1): RESOURCE_EXHAUSTED (code 429): {message}")


def capacity(turn: Turn) -> None:
    cause = f"UNAVAILABLE (code 503): No capacity available for model {turn.model} on the server"
    error = f"Our servers are experiencing high traffic right now, please try again in a minute. ({cause})"
    turn.fail(error, "UNAVAILABLE", 503, retryable=True, short=cause)


def paid_error(turn: Turn) -> None:
    turn.open_files()
    turn.call_model()
    turn.fail("INTERNAL (code 500): Internal error encountered.", "INTERNAL", 500, retryable=True)


def eligibility(turn: Turn) -> None:
    turn.fail(ELIGIBILITY_ERROR, "UNAVAILABLE", 503, retryable=True)


def rate_limit(turn: Turn) -> None:
    error = "RESOURCE_EXHAUSTED (code 429): You have exhausted your capacity on this model. Resets in 0s."
    turn.fail(error, "RESOURCE_EXHAUSTED", 429, retryable=True)


def offline(turn: Turn) -> None:
    error = "agent executor error: generating and executing: dial tcp: connect: network is unreachable"
    turn.fail(error, "UNAVAILABLE", None, retryable=True)


def auth(turn: Turn) -> None:
    error = "Authentication expired. Please log back in."
    turn.fail(error, "UNAUTHENTICATED", 401, retryable=False, short=f"UNAUTHENTICATED (code 401): {error}")


def blocked(turn: Turn) -> None:
    error = "This service has been disabled in this account for violation of Terms of Service."
    short = f"PERMISSION_DENIED (code 403): {error}"
    turn.fail(error, "PERMISSION_DENIED", 403, retryable=False, short=short, reason="TOS_VIOLATION")


def content_filter(turn: Turn) -> None:
    turn.open_files()
    turn.call_model()
    error = "Your previous response was blocked by content safety filters: The model output could not be generated."
    turn.fail(error, "UNKNOWN", None, retryable=False)


def invalid_argument(turn: Turn) -> None:
    error = "INVALID_ARGUMENT (code 400): Request contains an invalid argument."
    turn.fail(error, "INVALID_ARGUMENT", 400, retryable=False)


def unknown_tool(turn: Turn) -> None:
    error = f'failed to construct executor: unknown component: tool "{turn.agent.unknown_tool}" not found in registry'
    turn.fail(error, "UNKNOWN", None, retryable=False)


def crash(turn: Turn) -> None:
    # Not 2, as a Go panic would give: that is also the code for a misused command line.
    warn("fatal error: simulated crash")
    raise TurnOver(134)


def hang(turn: Turn) -> None:
    turn.process.pause(FOREVER)
    raise TurnOver(1)


def loop(turn: Turn) -> None:
    info = {"name": "wait", "parameters": {}}
    for _ in range(int(FOREVER / 0.02)):
        turn.call_model()
        turn.step("tool", "ACTIVE", tool_name="wait", tool_info=info)
        turn.step("tool", tool_name="wait", tool_info=info)
        turn.wait(0.02)
    raise TurnOver(1)
