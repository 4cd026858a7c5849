"""The judge: pure functions that find from a transcript how the attempt ended.

Neither the exit code nor the status is proof. Exit 0 with SUCCESS can be a timeout or a denial, and ERROR can hold a
good answer. The order of the rules matters, and docs/outcomes.md gives it.
"""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from agypool.model.job import Denial, Usage
from agypool.model.outcome import Outcome
from agypool.model.schema import MAX_DEPTH, nesting, violations
from agypool_worker.decisions.verdict import Progress, Verdict
from agypool_worker.engine.causes import CONTENT_BLOCKED, CUT_OFF, Cause, cause_of_agy_error, cause_of_text
from agypool_worker.engine.transcript import MAX_LINE_BYTES, STDERR_TAIL, Transcript, field, read_usage

_PERSISTENT = (Outcome.ACCOUNT_BLOCKED, Outcome.AUTH, Outcome.INVALID_MODEL, Outcome.QUOTA)
"""A timeout can mask these causes, and no resume would get past them."""
_INTERRUPTIONS = frozenset((Outcome.TIMEOUT, Outcome.STALLED, Outcome.INTERRUPTED, Outcome.WORKER_LOST))
_RETIRED = re.compile(
    r"(?:(?:Gemini|Claude|GPT)[\w .()-]{1,60} is no longer available\. Please switch to "
    r"|This version of Antigravity is no longer supported\.).{0,200}"
)
"""Google's servers send these as the model's answer."""
_TOOL_KEYS = ("toolAction", "toolSummary")
"""The model adds these to any tool call, and so to the one that carries the structured answer."""
_LARGEST_EXACT = 2**53
_GRANTS = {
    "write_file": "--access edit (in the workspace) or --allow 'write_file(PATH)'",
    "read_file": "--file, --dir or --allow 'read_file(PATH)'",
    "command": "--allow 'command(NAME)'",
    "mcp": "--allow 'mcp(SERVER/TOOL)'",
}


@dataclass(frozen=True)
class TurnRequest:
    """What the attempt asked of the engine, and what came before it in the conversation."""

    conversation: str | None = None
    schema: dict[str, Any] | None = None
    counted: Usage | None = None
    """What the conversation's earlier attempts are known to have used, if they were all this job's."""
    must_read: bool = False
    """An answer counts only if the model had all of the job's files before it."""
    has_integers: bool = False
    """The schema has integer fields, whose values must be exact."""
    earlier_errors: Collection[str] = ()
    earlier_outcomes: Collection[Outcome | None] = ()


@dataclass(frozen=True)
class Ending:
    exit_code: int | None
    stopped: Cause | None = None
    """Why the pool stopped the turn, if it did so before there was a result."""


def judge(transcript: Transcript, asked: TurnRequest, ending: Ending) -> Verdict:
    response = field(transcript.result, "response", str) or transcript.partial_text
    denials = _soft_denials(transcript)
    cause = _lost(transcript, asked) or summarised(transcript, asked)
    cause = cause or _failure(transcript, asked, ending) or _unusable_answer(transcript, asked, response, denials)
    soft = {denial.action for denial in denials}
    return Verdict(
        outcome=(cause.outcome or Outcome.CRASH) if cause else Outcome.SUCCESS,
        message=cause.message if cause else "",
        progress=progress(transcript, succeeded=not cause),
        response=response,
        data=None if cause else _data(transcript, asked),
        usage=_usage(transcript, asked),
        denials=denials + [refusal for refusal in transcript.refusals if refusal.action not in soft],
        resets_in=cause.resets_in if cause else None,
        tool_calls=list(transcript.tool_calls.values()),
        exit_code=ending.exit_code,
        stderr_tail=transcript.stderr.tail[-STDERR_TAIL:],
    )


def progress(transcript: Transcript, succeeded: bool = False) -> Progress:
    return Progress(
        conversation_id=transcript.conversation_id,
        delivered=transcript.delivered or bool(field(transcript.result, "response", str)),
        opened=not transcript.reading.unread,
        read=transcript.reading.read,
        reached_model=transcript.reached_model or succeeded,
        subagents=frozenset(transcript.subagent_ids),
    )


def wrong_conversation(transcript: Transcript, asked: TurnRequest) -> bool:
    """Tell whether agy is in another conversation. It only warns of an unknown id, and carries on in a new one."""
    return bool(asked.conversation) and transcript.conversation_id not in (None, asked.conversation)


def summarised(transcript: Transcript, asked: TurnRequest) -> Cause | None:
    """Give the cause if the engine replaced a document with a summary. No later answer in its conversation counts."""
    if asked.must_read and transcript.compacted:
        return Cause(Outcome.UNREAD, "The engine cut the document down to a summary before the answer. Split it.")
    return None


def _lost(transcript: Transcript, asked: TurnRequest) -> Cause | None:
    not_found = transcript.stderr.conversation_not_found and not transcript.conversation_id
    if not_found or wrong_conversation(transcript, asked):
        message = f"The engine does not have conversation {asked.conversation} on this host."
        return Cause(Outcome.CONVERSATION_LOST, message)
    return None


def _failure(transcript: Transcript, asked: TurnRequest, ending: Ending) -> Cause | None:
    """Return why the turn did not run to its end, or None if it did."""
    result, stderr = transcript.result, transcript.stderr
    status, reason = field(result, "status", str), field(result, "finished_reason", str)
    # AGY_ERROR on stderr is always this attempt's, but the result can state the error of an earlier one.
    fresh = cause_of_agy_error(stderr.agy_error) if stderr.agy_error else None
    text = field(result, "error", str) or field(field(result, "error", dict), "message", str)
    text = text or (stderr.error_line if status != "SUCCESS" else "")
    stated = cause_of_text(text) if text else None
    # The pool resumes after a timeout or an interruption, and that error can be repeated beside the answer.
    answered = transcript.last == "answer" and ending.exit_code == 0
    repeated = answered and _INTERRUPTIONS.intersection(asked.earlier_outcomes)
    cut = _cut_short(transcript, ending, [fresh] if repeated else [fresh, stated])

    past_error = not fresh or _blames_past_step(transcript)
    if not cut and result and past_error and _recovered(transcript, asked, ending, text):
        return None
    if stated and (fresh or cut) and _stale(transcript, asked, stated):
        stated = None
    causes = [cause for cause in (fresh, stated) if cause]
    if persistent := [cause for cause in causes if cause.outcome in _PERSISTENT]:
        return max(persistent, key=lambda cause: cause.resets_in is not None)
    if cut:
        # agy retries through an outage until its timeout, and then more time is not what the job needs.
        outage = cut.outcome is Outcome.TIMEOUT and transcript.last == "error" and not transcript.reached_model
        return next((cause for cause in causes if outage and cause.outcome is Outcome.CAPACITY), cut)
    if known := [cause for cause in causes if cause.outcome]:
        return known[0]
    if result is None:
        return _without_result(transcript, ending, causes)
    if status == "INVALID":
        return Cause(Outcome.INVALID_REQUEST, text[:1000] or "agy called the request invalid.")
    if status == "CANCELED" and _soft_denials(transcript):
        return _unusable_answer(transcript, asked, "", _soft_denials(transcript))
    # A normal finish has no reason.
    if causes or status != "SUCCESS" or reason:
        ended = f"agy ended with status {status[:50] or 'unknown'} ({reason[:50] or 'no reason given'})."
        return causes[0] if causes else Cause(None, ended)
    return None


def _cut_short(transcript: Transcript, ending: Ending, causes: list[Cause | None]) -> Cause | None:
    status, reason = field(transcript.result, "status", str), field(transcript.result, "finished_reason", str)
    outcomes = {cause.outcome for cause in causes if cause}
    if reason == "print_timeout" or transcript.stderr.timed_out or Outcome.TIMEOUT in outcomes:
        return Cause(Outcome.TIMEOUT, "The turn had not ended when the timeout came.")
    if ending.stopped:
        return ending.stopped
    # Older versions report a soft denial as CANCELED.
    cancelled = status == "CANCELED" and not _soft_denials(transcript)
    if cancelled or reason == "interrupted" or status == "INTERRUPTED" or Outcome.INTERRUPTED in outcomes:
        return Cause(Outcome.INTERRUPTED, "The engine was interrupted.")
    return None


def _blames_past_step(transcript: Transcript) -> bool:
    """Tell whether AGY_ERROR, whose id ends in a step's index, is about an error that the model got past."""
    blamed = re.fullmatch(r"[\w-]{36}-(\d+)(-\d+)?", field(transcript.stderr.agy_error, "error_id", str))
    return blamed is not None and blamed[1] == str(transcript.last_error_step) and transcript.last != "error"


def _recovered(transcript: Transcript, asked: TurnRequest, ending: Ending, text: str) -> bool:
    """Tell whether the result's error is one that agy got past, in this turn or an earlier one."""
    status, response = field(transcript.result, "status", str), field(transcript.result, "response", str)
    last, clean_exit = transcript.last, ending.exit_code == 0
    answered = last == "answer" or (last == "nothing" and bool(response.strip()) and clean_exit)
    inherited = bool(asked.conversation) and transcript.last_error_step is None
    # After the content filter the model only apologises, and after a cut-off it may give only the answer's tail.
    if not inherited and (CONTENT_BLOCKED in text or (CUT_OFF in text and not transcript.finished_schema)):
        return False
    # If the turn went on to a denial or to an empty reply, that is its outcome, and the old error is not.
    silent = inherited and clean_exit and not (response or transcript.partial_text).strip()
    fell_short = last == "work" and transcript.reached_model and (silent or bool(_soft_denials(transcript)))
    old = inherited or transcript.last_error_step is not None or text.startswith("API error (attempt")
    return (answered or fell_short) and bool(text) and (status == "SUCCESS" or (status == "ERROR" and old))


def _stale(transcript: Transcript, asked: TurnRequest, stated: Cause) -> bool:
    """Tell whether a resumed conversation repeats an old error. A new error would have left an error step."""
    past_it = transcript.reached_model or any(stated.message in earlier for earlier in asked.earlier_errors)
    return bool(asked.conversation) and transcript.last != "error" and past_it


def _without_result(transcript: Transcript, ending: Ending, causes: list[Cause]) -> Cause:
    said = causes[0].message if causes else transcript.stderr.tail.strip()[-300:]
    if not (transcript.started or transcript.stderr.panicked):  # Go's runtime exits 2 as well, when it panics
        if ending.exit_code == 2:
            return Cause(Outcome.INVALID_REQUEST, said or "agy refused its command line.")
        if (cause := cause_of_text(said.rpartition("\n")[2])).outcome:
            return cause
    if transcript.stdout_lines.overflowed:
        return Cause(None, f"agy wrote a line of more than {MAX_LINE_BYTES >> 20} MiB, and no result that can be read.")
    return Cause(None, f"The engine ended with status {ending.exit_code} and no result. {said}".strip())


def _unusable_answer(transcript: Transcript, asked: TurnRequest, response: str, denials: list[Denial]) -> Cause | None:
    """Return why a turn that ran to its end gave no usable answer, or None if it gave one."""
    refused = {refusal.action for refusal in transcript.refusals}
    if stopping := [denial for denial in denials if denial.action not in refused or transcript.last != "answer"]:
        action = stopping[0].action
        grant = _GRANTS.get(action, f"--allow '{action}(TARGET)'")
        return Cause(Outcome.DENIED, f"agy stopped for want of the {action} permission. Grant it with {grant}.")
    if response.lstrip().startswith(f"Your previous response was {CONTENT_BLOCKED}"):
        return Cause(Outcome.CONTENT_BLOCKED, response.strip().partition("\n")[0][:1000])
    if _RETIRED.fullmatch(response.strip()):
        return Cause(Outcome.INVALID_MODEL, response.strip())
    only_narration = transcript.only_narrated and response == transcript.partial_text
    if asked.schema:
        data = _data(transcript, asked)
        # Without a finish step, the value may be an earlier turn's.
        if data is None or not transcript.finished_schema:
            return Cause(Outcome.SCHEMA, "No structured answer was given in this turn.")
        if nesting(data) > MAX_DEPTH:
            return Cause(Outcome.SCHEMA, f"The answer is nested more than {MAX_DEPTH} levels deep.")
        if asked.has_integers and _has_rounded_integer(data):
            problem = "The answer has an integer beyond 2^53, which Google's engine rounds. Make that field a string."
            return Cause(Outcome.INVALID_REQUEST, problem)
        if problems := violations(asked.schema, data):
            return Cause(Outcome.SCHEMA, "The answer does not match the schema: " + "; ".join(problems))
    elif not response.strip() or transcript.last == "error" or only_narration:
        return Cause(Outcome.EMPTY, "The turn ended without an answer.")
    if transcript.reading.unread:
        return Cause(Outcome.UNREAD, "The model answered without reading all of the document.")
    return None


def _data(transcript: Transcript, asked: TurnRequest) -> Any:
    """Give the structured answer, without the keys that belong to the tool call."""
    data = (transcript.result or {}).get("structured_output") if asked.schema else None
    if not (asked.schema and isinstance(data, dict)):
        return data
    foreign = [key for key in _TOOL_KEYS if key in data and f'"{key}"' not in json.dumps(asked.schema)]
    return {key: value for key, value in data.items() if key not in foreign}


def _has_rounded_integer(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_rounded_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) >= _LARGEST_EXACT


def _soft_denials(transcript: Transcript) -> list[Denial]:
    """List the permissions that agy denied because nobody was there to ask. Such a denial ends the turn."""
    denials = []
    for denied in field(transcript.result, "denied_actions", list)[:100]:
        action = field(denied, "action", str) or "unknown"
        denials.append(Denial(action=action[:50], display_name=field(denied, "display_name", str)[:100]))
    if not denials and (action := transcript.stderr.denied_permission):
        return [Denial(action=action, display_name=action)]
    return denials


def _usage(transcript: Transcript, asked: TurnRequest) -> Usage | None:
    """Return this attempt's own usage. A result counts the whole conversation, and steps can lack usage."""
    total = read_usage(transcript.result)
    before = asked.counted if asked.conversation and not wrong_conversation(transcript, asked) else Usage()
    own = total - before if total and before else None
    known = [usage for usage in (own, transcript.step_usage) if usage and usage.total_tokens]
    return max(known, key=lambda usage: usage.total_tokens, default=None)
