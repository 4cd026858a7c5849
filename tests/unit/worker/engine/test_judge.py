import json
from dataclasses import replace
from typing import Any

import pytest

from agypool.model.job import Usage
from agypool.model.outcome import Outcome
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.judge import TurnRequest
from support.agy_output import (
    BUSY,
    DENIAL_LINE,
    ID,
    NEW,
    QUOTA,
    RESUMED,
    SCHEMA,
    TIMEOUT_LINE,
    Event,
    agy_error,
    failed,
    init,
    result,
    say,
    step,
    tokens,
    tool,
    turn,
    verdict_of,
)

AFTER_A_CUT = replace(RESUMED, earlier_outcomes=[Outcome.WORKER_LOST])
TYPED = TurnRequest(schema=SCHEMA)
FILTERED = "Your previous response was blocked by content safety filters: recitation\nRetries remaining: 3"
CUT_OFF = "Your previous response was cut off because it exceeded the output token limit"
BY_RULE = "Permission denied for command(ls). Matches user-configured deny rule."
COMMAND = [{"action": "command", "display_name": "RunCommand"}]
ERROR = step(1, "error_message")
FINISH = step(9, "finish")
SHELL = tool(3, "run_command")


def case(name: str, outcome: str, events: list[Event], **how: Any) -> Any:
    return pytest.param(outcome, events, how, id=name)


@pytest.mark.parametrize(
    ("outcome", "events", "how"),
    [
        case("plain", "SUCCESS", turn(say(1, "4"), result("4"))),
        case("answer quotes the timeout line", "SUCCESS", turn(say(1, TIMEOUT_LINE), result(TIMEOUT_LINE))),
        case("answer quotes a quota error", "SUCCESS", turn(say(1, QUOTA), result(QUOTA))),
        case("warnings", "SUCCESS", turn(result("4")), stderr="warning: 429\nerror: the updater failed\n"),
        case("killed after its result", "SUCCESS", turn(say(1, "4"), result("4")), exit_code=137),
        case("tool error", "SUCCESS", turn(tool(1, error="no such file"), say(2, "4"), result("4"))),
        case("command ends after the answer", "SUCCESS", turn(say(4, "4"), SHELL, result("4"))),
        case("answer not streamed", "SUCCESS", turn(say(1, "Looking."), SHELL, result("Looking. 4"))),
        case("old timeout", "TIMEOUT", turn(result("Half a")), stderr=TIMEOUT_LINE),
        case("marked timeout", "TIMEOUT", turn(result("Half a", finished_reason="print_timeout"))),
        case("new timeout", "TIMEOUT", turn(failed("", "Half a", finished_reason="print_timeout")), exit_code=3),
        case("oldest timeout", "TIMEOUT", turn(failed("timeout waiting for response")), exit_code=1),
        case(
            "background work killed",
            "TIMEOUT",
            turn(say(1, "I will report back."), result("I will report back.")),
            stderr="terminating 1 background task(s) on exit\n",
        ),
        case("timeout hides quota", "QUOTA", turn(failed(QUOTA)), stderr=TIMEOUT_LINE),
        case("timeout hides an outage", "CAPACITY", turn(ERROR, failed(BUSY)), stderr=TIMEOUT_LINE),
        case("timeout after a hiccup", "TIMEOUT", turn(ERROR, say(2), SHELL, failed(BUSY)), stderr=TIMEOUT_LINE),
        case("hang before init", "STALLED", [], exit_code=143, stopped=Cause(Outcome.STALLED, "")),
        case("hang after init", "STALLED", turn(failed("interrupted")), stopped=Cause(Outcome.STALLED, "")),
        case(
            "hang at the sign-in prompt",
            "AUTH",
            [],
            stderr="Authentication required. Please visit the URL to log in:\n  https://example.com\n",
            stopped=Cause(Outcome.STALLED, ""),
        ),
        case("no text", "EMPTY", turn(say(1), result(" \n"))),
        case("narration alone", "EMPTY", turn(say(1, "Let me look."), SHELL, say(4), result("Let me look."))),
        case("error after the text", "EMPTY", turn(say(1, "So"), step(2, "error_message"), result("So"))),
        case("no result", "CRASH", turn(say(1, "4")), exit_code=137),
        case("no output", "CRASH", []),
        case("panic", "CRASH", [], stderr="panic: oh\nunexpected EOF\n", exit_code=2),
        case("unknown error", "CRASH", turn(say(1, "So"), failed("something new", "So")), exit_code=3),
        case("unknown status", "CRASH", turn(say(1, "So"), result("So", "WAITING"))),
        case("unknown reason", "CRASH", turn(say(1, "So"), result("So", finished_reason="max_steps"))),
        case("quota", "QUOTA", turn(ERROR, failed(QUOTA)), stderr=agy_error(QUOTA, 1, retryable=True), exit_code=3),
        case("busy", "CAPACITY", turn(ERROR, failed(BUSY)), exit_code=3),
        case("busy mid-answer", "CAPACITY", turn(ERROR, say(2, "Ha", "ACTIVE"), failed(BUSY, "Ha"))),
        case("unmarked start-up error", "CAPACITY", [], stderr="dial tcp: no such host\n", exit_code=1),
        case("signed out", "AUTH", [failed("authentication failed or timed out", conversation_id="")], exit_code=1),
        case("terms", "ACCOUNT_BLOCKED", turn(ERROR, failed("(code 403): violation of Terms of Service"))),
        case("signal", "INTERRUPTED", turn(say(1, "So"), failed("interrupted", "So")), exit_code=1),
        case("cancelled", "INTERRUPTED", turn(result("", "CANCELED"))),
        case("new id", "CONVERSATION_LOST", [init("other"), result("4", conversation_id="other")], asked=RESUMED),
        case("id unknown", "CONVERSATION_LOST", [], stderr=f'warning: conversation "{ID}" not found', asked=RESUMED),
        case("denial on stderr", "DENIED", turn(result()), stderr=DENIAL_LINE, asked=TYPED),
        case("denial after text", "DENIED", turn(say(1, "Running."), result("Running.", denied_actions=COMMAND))),
        case("denial as cancelled", "DENIED", turn(result("", "CANCELED")), stderr=DENIAL_LINE),
        case("filter", "CONTENT_BLOCKED", turn(ERROR, failed(FILTERED))),
        case("filter as the answer", "CONTENT_BLOCKED", turn(result(FILTERED))),
        case("filter, then an excuse", "CONTENT_BLOCKED", turn(ERROR, say(2, "No."), failed(FILTERED, "No."))),
        case("cut off, then the tail", "CRASH", turn(ERROR, say(2, "end."), failed(CUT_OFF, "end."))),
        case(
            "cut off, then a valid value",
            "SUCCESS",
            turn(ERROR, FINISH, failed(CUT_OFF, structured_output={"total": 1})),
            asked=TYPED,
        ),
        case("model", "INVALID_MODEL", [failed('invalid model selection (--model "x")')], exit_code=1),
        case("misuse", "INVALID_REQUEST", [], stderr="Usage: agy\n", exit_code=2),
        case("too large", "INVALID_REQUEST", turn(ERROR, failed("INVALID_ARGUMENT (code 400): too large"))),
        case("recovered", "SUCCESS", turn(ERROR, say(2, "4"), failed(BUSY, "4"))),
        case(
            "recovered, yet reported", "SUCCESS", turn(ERROR, say(2, "4"), failed(BUSY, "4")), stderr=agy_error(BUSY, 1)
        ),
        case("failed once more", "CAPACITY", turn(ERROR, say(2, "So"), failed(BUSY, "So")), stderr=agy_error(BUSY, 3)),
        case("recovered, then denied", "DENIED", turn(ERROR, say(2), SHELL, failed(BUSY, denied_actions=COMMAND))),
        case("old quota", "SUCCESS", turn(say(1, "4"), failed(QUOTA, "4", finished_reason="error")), asked=RESUMED),
        case("old interruption", "SUCCESS", turn(say(1, "4"), failed("interrupted", "4")), asked=AFTER_A_CUT),
        case("first interruption", "INTERRUPTED", turn(say(1, "So"), failed("interrupted", "So")), asked=RESUMED),
        case("old time-out", "SUCCESS", turn(say(1, "4"), failed("print timeout after 8s", "4")), asked=AFTER_A_CUT),
        case(
            "interrupted again",
            "INTERRUPTED",
            turn(say(1, "So"), failed("interrupted")),
            asked=AFTER_A_CUT,
            exit_code=1,
        ),
        case("old filter", "SUCCESS", turn(say(1, "4"), failed(FILTERED, "4")), asked=RESUMED),
        case("old quota, timeout", "TIMEOUT", turn(say(1), failed(QUOTA)), stderr=TIMEOUT_LINE, asked=RESUMED),
        case("old quota, denial", "DENIED", turn(say(1), SHELL, failed(QUOTA, denied_actions=COMMAND)), asked=RESUMED),
        case("old quota, no text", "EMPTY", turn(say(1), failed(QUOTA)), asked=RESUMED),
        case("quota again", "QUOTA", turn(say(1, "So"), step(2, "error_message"), failed(QUOTA, "So")), asked=RESUMED),
        case("no value", "SCHEMA", turn(say(1, "Sorry."), result("Sorry.")), asked=TYPED),
        case("fenced value", "SCHEMA", turn(result('```json\n{"total": 1}\n```')), asked=TYPED),
        case(
            "stale value", "SCHEMA", turn(result(structured_output={"total": 1})), asked=replace(RESUMED, schema=SCHEMA)
        ),
        case(
            "rejected value",
            "SCHEMA",
            turn(step(1, "finish", "ERROR"), result(structured_output={"total": 1})),
            asked=TYPED,
        ),
        case("never opened", "UNREAD", turn(say(1, "4"), result("4")), watched=["a.pdf"]),
        case("failed to open", "UNREAD", turn(tool(1, error="no"), say(2, "4"), result("4")), watched=["a.pdf"]),
        case("opened another", "UNREAD", turn(tool(1), say(2, "4"), result("4")), watched=["a.pdf", "b.pdf"]),
        case("opened", "SUCCESS", turn(tool(1, "view_file"), say(2, "4"), result("4")), watched=["a.pdf"]),
    ],
)
def test_outcome(outcome: str, events: list[Event], how: dict[str, Any]) -> None:
    verdict = verdict_of(events, **how)
    assert verdict.outcome == outcome
    assert bool(verdict.message) == (outcome not in ("SUCCESS", "STALLED"))


@pytest.mark.parametrize(
    "data",
    [{}, [], {"total": "1"}, {"total": float("nan")}, {"total": 1, "deep": json.loads("[" * 300 + "]" * 300)}],
)
def test_an_invalid_value_is_never_returned(data: Any) -> None:
    verdict = verdict_of(turn(FINISH, result(structured_output=data)), asked=TYPED)
    assert (verdict.outcome, verdict.data) == (Outcome.SCHEMA, None)


@pytest.mark.parametrize("data", [{}, {"items": []}])
def test_an_empty_value_is_an_answer(data: Any) -> None:
    verdict = verdict_of(turn(FINISH, result(structured_output=data)), asked=TurnRequest(schema={"type": "object"}))
    assert (verdict.outcome, verdict.data) == (Outcome.SUCCESS, data)


def test_a_denial_names_the_option_that_grants_it() -> None:
    assert "--allow 'command(" in verdict_of(turn(result(denied_actions=COMMAND))).message


def test_a_refusal_that_the_model_worked_around_is_a_success_with_denials() -> None:
    verdict = verdict_of(turn(tool(1, "run_command", error=BY_RULE), say(2, "4"), result("4")))
    assert (verdict.outcome, [denial.action for denial in verdict.denials]) == (Outcome.SUCCESS, ["command"])


def test_the_reset_time_is_taken_from_whichever_error_has_it() -> None:
    assert verdict_of(turn(ERROR, failed(QUOTA)), agy_error("Individual quota reached.")).resets_in == 9592


def test_a_killed_run_keeps_its_text_and_conversation() -> None:
    verdict = verdict_of(turn(say(1, "Half ", "ACTIVE"), say(1, "a", "ACTIVE")), exit_code=137)
    assert (verdict.response, verdict.progress.conversation_id, verdict.progress.delivered) == ("Half a", ID, True)


@pytest.mark.parametrize(
    ("asked", "steps", "total", "expected"),
    [
        (NEW, 0, 0, None),
        (NEW, 900, 0, 900),
        (NEW, 900, 1000, 1000),
        (RESUMED, 4000, 14_000, 4000),
        (RESUMED, 0, 14_000, None),
        (replace(RESUMED, counted=Usage(**tokens(10_000))), 0, 14_000, 4000),
    ],
)
def test_usage_is_this_runs_alone(asked: TurnRequest, steps: int, total: int, expected: int | None) -> None:
    answer = say(1, "4", usage=tokens(steps))
    usage = verdict_of(turn(answer, answer, result("4", usage=tokens(total))), asked=asked).usage
    assert (usage and usage.total_tokens) == expected
