"""The judge: from what a run said to how it ended. Pure.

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

_STANDING = (Outcome.ACCOUNT_BLOCKED, Outcome.AUTH, Outcome.INVALID_MODEL, Outcome.QUOTA)
"""Causes that a timeout can mask, and that no resume would get past."""
_CUTS = frozenset((Outcome.TIMEOUT, Outcome.STALLED, Outcome.INTERRUPTED, Outcome.WORKER_LOST))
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
class Asked:
    conversation: str | None = None
    schema: dict[str, Any] | None = None
    counted: Usage | None = None
    """What the conversation's earlier runs are known to have used, if they were all this job's."""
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
    """Why the pool stopped the run, if it did so before there was a result."""


def judge(run: Transcript, asked: Asked, ending: Ending) -> Verdict:
    result = run.result or {}
    response = field(result, "response", str) or run.partial_text
    denials = _soft_denials(run)
    cause = _lost(run, asked) or summarised(run, asked)
    cause = cause or _failure(run, asked, ending) or _shortfall(run, asked, response, denials)
    soft = {denial.action for denial in denials}
    return Verdict(
        outcome=(cause.outcome or Outcome.CRASH) if cause else Outcome.SUCCESS,
        message=cause.message if cause else "",
        progress=progress(run, succeeded=not cause),
        response=response,
        data=None if cause else _data(run, asked),
        usage=_usage(run, asked),
        denials=denials + [refusal for refusal in run.refusals if refusal.action not in soft],
        resets_in=cause.resets_in if cause else None,
        tool_calls=list(run.tool_calls.values()),
        exit_code=ending.exit_code,
        stderr_tail=run.stderr.tail[-STDERR_TAIL:],
    )


def progress(run: Transcript, succeeded: bool = False) -> Progress:
    spoke = bool(field(run.result, "response", str))
    reached = run.reached_model or succeeded
    return Progress(
        conversation_id=run.conversation_id,
        delivered=run.delivered or spoke,
        opened=not run.reading.unread,
        read=run.reading.read,
        reached_model=reached,
        subagents=frozenset(run.subagents),
    )


def wrong_conversation(run: Transcript, asked: Asked) -> bool:
    """agy only warns of an id that it does not know, and carries on in a new conversation."""
    return bool(asked.conversation) and run.conversation_id not in (None, asked.conversation)


def summarised(run: Transcript, asked: Asked) -> Cause | None:
    """Give the cause if the engine replaced a document with a summary. No later answer in its conversation counts."""
    if asked.must_read and run.compacted:
        return Cause(Outcome.UNREAD, "The engine cut the document down to a summary before the answer. Split it.")
    return None


def _lost(run: Transcript, asked: Asked) -> Cause | None:
    if wrong_conversation(run, asked) or (run.stderr.conversation_not_found and not run.conversation_id):
        return Cause(
            Outcome.CONVERSATION_LOST, f"The engine does not have conversation {asked.conversation} on this host."
        )
    return None


def _failure(run: Transcript, asked: Asked, ending: Ending) -> Cause | None:
    """Why the turn did not run to its end, if it did not."""
    result, stderr = run.result, run.stderr
    status, reason = field(result, "status", str), field(result, "finished_reason", str)
    fresh = stderr.agy_error and cause_of_agy_error(stderr.agy_error)
    text = _error_text(result) or (stderr.error_line if status != "SUCCESS" else "")
    stated = cause_of_text(text) if text else None
    # The pool resumes after a timeout or an interruption, and that error can be repeated beside the answer.
    answered_since = _CUTS.intersection(asked.earlier_outcomes) and run.last == "answer" and ending.exit_code == 0
    cut = _cut_short(run, ending, [it for it in (fresh, None if answered_since else stated) if it], status, reason)

    if not cut and result and (not fresh or _blames_past_step(run)) and _recovered(run, asked, ending, text):
        return None
    if stated and (fresh or cut) and _stale(run, asked, stated):
        stated = None
    causes = [cause for cause in (fresh, stated) if cause]
    if standing := [cause for cause in causes if cause.outcome in _STANDING]:
        return max(standing, key=lambda cause: cause.resets_in is not None)
    if cut:
        # agy retries through an outage until its timeout, and then more time is not what the job needs.
        outage = cut.outcome is Outcome.TIMEOUT and run.last == "error" and not run.reached_model
        return next((cause for cause in causes if outage and cause.outcome is Outcome.CAPACITY), cut)
    if known := [cause for cause in causes if cause.outcome]:
        return known[0]
    if result is None:
        return _without_result(run, ending, causes)
    if status == "INVALID":
        return Cause(Outcome.INVALID_REQUEST, text[:1000] or "agy called the request invalid.")
    if status == "CANCELED" and _soft_denials(run):
        return _shortfall(run, asked, "", _soft_denials(run))
    # A normal finish has no reason.
    if causes or status != "SUCCESS" or reason:
        ended = f"agy ended with status {status[:50] or 'unknown'} ({reason[:50] or 'no reason given'})."
        return causes[0] if causes else Cause(None, ended)
    return None


def _error_text(result: dict[str, Any] | None) -> str:
    return field(result, "error", str) or field(field(result, "error", dict), "message", str)


def _cut_short(run: Transcript, ending: Ending, causes: list[Cause], status: str, reason: str) -> Cause | None:
    outcomes = {cause.outcome for cause in causes}
    if reason == "print_timeout" or run.stderr.timed_out or Outcome.TIMEOUT in outcomes:
        return Cause(Outcome.TIMEOUT, "The turn had not ended when the timeout came.")
    if ending.stopped:
        return ending.stopped
    # Older versions report a soft denial as CANCELED.
    cancelled = status == "CANCELED" and not _soft_denials(run)
    if cancelled or reason == "interrupted" or status == "INTERRUPTED" or Outcome.INTERRUPTED in outcomes:
        return Cause(Outcome.INTERRUPTED, "The engine was interrupted.")
    return None


def _blames_past_step(run: Transcript) -> bool:
    """Whether AGY_ERROR, whose id ends in a step's index, is about an error that the model went on from."""
    blamed = re.fullmatch(r"[\w-]{36}-(\d+)(-\d+)?", field(run.stderr.agy_error, "error_id", str))
    return blamed is not None and blamed[1] == str(run.error_step) and run.last != "error"


def _recovered(run: Transcript, asked: Asked, ending: Ending, text: str) -> bool:
    """An error can stay in the result after agy got past it, in this turn or an earlier one."""
    status, response = field(run.result, "status", str), field(run.result, "response", str)
    answered = run.last == "answer" or (run.last == "nothing" and bool(response.strip()) and ending.exit_code == 0)
    inherited = bool(asked.conversation) and run.error_step is None
    # What follows the filter is an excuse, and what follows a cut-off may be the answer's tail alone.
    if not inherited and (CONTENT_BLOCKED in text or (CUT_OFF in text and not run.finished_schema)):
        return False
    # The turn may also have gone on to a denial, or to nothing: that is then its fault, and the old error is not.
    silent = inherited and ending.exit_code == 0 and not (response or run.partial_text).strip()
    fell_short = run.last == "work" and run.reached_model and (silent or bool(_soft_denials(run)))
    old = inherited or run.error_step is not None or text.startswith("API error (attempt")
    return (answered or fell_short) and bool(text) and (status == "SUCCESS" or (status == "ERROR" and old))


def _stale(run: Transcript, asked: Asked, stated: Cause) -> bool:
    """A resumed conversation repeats old errors. One of this run's own leaves an error step behind."""
    past_it = run.reached_model or any(stated.message in earlier for earlier in asked.earlier_errors)
    return bool(asked.conversation) and run.last != "error" and past_it


def _without_result(run: Transcript, ending: Ending, causes: list[Cause]) -> Cause:
    said = causes[0].message if causes else run.stderr.tail.strip()[-300:]
    # Go's runtime exits 2 as well, when it panics.
    if ending.exit_code == 2 and not run.started and not run.stderr.panicked:
        return Cause(Outcome.INVALID_REQUEST, said or "agy refused its command line.")
    if not (run.started or run.stderr.panicked) and (cause := cause_of_text(said.rpartition("\n")[2])).outcome:
        return cause
    if run.overflowed:
        return Cause(None, f"agy wrote a line of more than {MAX_LINE_BYTES >> 20} MiB, and no result that can be read.")
    return Cause(None, f"The engine ended with status {ending.exit_code} and no result. {said}".strip())


def _shortfall(run: Transcript, asked: Asked, response: str, denials: list[Denial]) -> Cause | None:
    """Why a turn that ran to its end gave no answer that can be used."""
    refused = {refusal.action for refusal in run.refusals}
    if stopping := [denial for denial in denials if denial.action not in refused or run.last != "answer"]:
        action = stopping[0].action
        grant = _GRANTS.get(action, f"--allow '{action}(TARGET)'")
        return Cause(Outcome.DENIED, f"agy stopped for want of the {action} permission. Grant it with {grant}.")
    if response.lstrip().startswith(f"Your previous response was {CONTENT_BLOCKED}"):
        return Cause(Outcome.CONTENT_BLOCKED, response.strip().partition("\n")[0][:1000])
    if _RETIRED.fullmatch(response.strip()):
        return Cause(Outcome.INVALID_MODEL, response.strip())
    if asked.schema:
        data = _data(run, asked)
        # Without a finish step, the value may be an earlier turn's.
        if data is None or not run.finished_schema:
            return Cause(Outcome.SCHEMA, "No structured answer was given in this turn.")
        if nesting(data) > MAX_DEPTH:
            return Cause(Outcome.SCHEMA, f"The answer is nested more than {MAX_DEPTH} levels deep.")
        if asked.has_integers and _has_rounded_integer(data):
            problem = "The answer has an integer beyond 2^53, which Google's engine rounds. Make that field a string."
            return Cause(Outcome.INVALID_REQUEST, problem)
        if problems := violations(asked.schema, data):
            return Cause(Outcome.SCHEMA, "The answer does not match the schema: " + "; ".join(problems))
    elif not response.strip() or run.last == "error" or (run.only_narrated and response == run.partial_text):
        return Cause(Outcome.EMPTY, "The turn ended without an answer.")
    if run.reading.unread:
        return Cause(Outcome.UNREAD, "The model answered without reading all of the document.")
    return None


def _data(run: Transcript, asked: Asked) -> Any:
    """Give the structured answer, without the keys that belong to the tool call."""
    data = (run.result or {}).get("structured_output") if asked.schema else None
    if not (asked.schema and isinstance(data, dict)):
        return data
    foreign = [key for key in _TOOL_KEYS if key in data and f'"{key}"' not in json.dumps(asked.schema)]
    return {key: value for key, value in data.items() if key not in foreign}


def _has_rounded_integer(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_rounded_integer, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int) and abs(value) >= _LARGEST_EXACT


def _soft_denials(run: Transcript) -> list[Denial]:
    denials = [
        Denial(action=(field(it, "action", str) or "unknown")[:50], display_name=field(it, "display_name", str)[:100])
        for it in field(run.result, "denied_actions", list)[:100]
    ]
    if not denials and (action := run.stderr.denied_permission):
        return [Denial(action=action, display_name=action)]
    return denials


def _usage(run: Transcript, asked: Asked) -> Usage | None:
    """This run's alone. A result counts the whole conversation, and steps can lack usage."""
    total = read_usage(run.result)
    before = asked.counted if asked.conversation and not wrong_conversation(run, asked) else Usage()
    own = total - before if total and before else None
    known = [usage for usage in (own, run.step_usage) if usage and usage.total_tokens]
    return max(known, key=lambda usage: usage.total_tokens, default=None)
