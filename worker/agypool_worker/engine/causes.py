"""Finds what an engine's error means. It reads only error fields, never an answer or the bare digits of an id."""

import re
from dataclasses import dataclass
from typing import Any

from agypool.model.duration import PATTERN, parse_duration
from agypool.model.outcome import Outcome
from agypool_worker.engine.transcript import field

CONTENT_BLOCKED = "blocked by content safety filters"
CUT_OFF = "output token limit"
UNKNOWN_MODEL = re.compile(
    r"not recognized as a known model(?![^\n]*\nAvailable models:\s+\S)|plan model not specified"
)
"""agy says this of a model that the sign-in lacks, but also of any model while it cannot fetch its list."""
_LONGEST_WAIT = 31 * 86400
_SHORT_WAIT = 120
"""A 429 that ends within so many seconds, and names no quota, is a rate limit."""

# These errors go on to quote the model or the caller, whose words must not close a gate.
_QUOTING = re.compile(
    r"(?i)(?:error: )?(?:Your previous response [^:\n]*|invalid --[\w-]+|invalid model selection|--settings"
    r"|model output error: [^'\"`/\n]*|\"schema://[^ ]*\" is not valid against metaschema)"
)
_URL = re.compile(r"https?://\S+|[\w-]{1,63}\.googleapis\.com")
_UNIT_WORD = re.compile(r"(?<=\d) ?(?=(.))(?:days?|hours?|min(?:ute)?s?|sec(?:ond)?s?|[dhms])\b(?:,? (?=\d))?")
_RESET = re.compile(rf"(?i)(?:resets?|refresh(?:es)?|retry|try again) (?:in|after):? ~?({PATTERN})\b")
_CODE = re.compile(r"(?i)\b(?:code|error|status|http)[ :=]{1,2}([45]\d\d)\b(?!-)")
_USED_UP = (
    r"quota reached|exhausted your (daily )?quota|credits? balance|per.?day|daily|spend(ing)? cap|credits are depleted"
)
_PER_MINUTE = r"per.?minute|rate.?limit"
_QUOTA = r"exceeded your current quota|quota (is |was )?(exceeded|exhausted)|QUOTA_EXHAUSTED|usage limit"

# Each row has an outcome, its words and its HTTP codes. The first row that matches wins.
_SIGNS: tuple[tuple[Outcome, str, tuple[int, ...]], ...] = (
    (
        Outcome.ACCOUNT_BLOCKED,
        r"TOS_VIOLATION|terms of service|verify your account|VALIDATION_REQUIRED|account .{0,30}(suspended|disabled)"
        r"|not eligible|ineligible|location is not supported|not .{0,20}available in your (location|country|region)",
        (),
    ),
    (Outcome.CAPACITY, r"plan model not specified|dial tcp|no such host|network is unreachable", ()),
    (
        Outcome.AUTH,
        r"authentication (required|failed|expired|timed out)|UNAUTHENTICATED|please (sign|log) (back )?in|invalid_grant"
        r"|not (logged|signed) in|API.key.(not.valid|invalid|expired)|GEMINI_API_KEY|default credentials",
        (401,),
    ),
    (
        Outcome.INVALID_MODEL,
        r"invalid model|unknown model|not recognized as a known model|models?[/ ]\S* ?(is |was )?(not found|no longer)",
        (),
    ),
    (
        Outcome.CONTENT_BLOCKED,
        rf"{CONTENT_BLOCKED}|safety filter|content filter|PROHIBITED_CONTENT|prohibited use policy|recitation",
        (),
    ),
    (Outcome.SCHEMA, r"arguments do not match schema: jsonschema validation", ()),
    (Outcome.EMPTY, r"must contain either output text or tool calls", ()),
    (Outcome.TIMEOUT, r"print.timeout|timeout waiting for response|timed out waiting for response", ()),
    (Outcome.CAPACITY, r"RESOURCE_EXHAUSTED|resource has been exhausted|exhausted your capacity", (429,)),
    (Outcome.AUTH, r"PERMISSION_DENIED", (403,)),
    (
        Outcome.INVALID_REQUEST,
        r"INVALID_ARGUMENT|invalid (value .{0,80} for flag )?--?\w|provided but not defined|unknown (agent|flag)"
        r"|agent .{0,80}not found|stream.input|^(error: )?--settings|not valid against metaschema"
        r"|converted to zero chat messages",
        (400, 413),
    ),
    (
        Outcome.CAPACITY,
        r"\bUNAVAILABLE\b|no capacity|high traffic|overloaded|DEADLINE_EXCEEDED|deadline exceeded|i/o timeout|\bEOF\b"
        r"|connection (reset|refused|closed|timed out|abort|los[st])|network (error|issue)|TLS handshake|broken pipe"
        r"|request failed: |(read|write|proxyconnect) tcp|no route to host|\bhttp2: |\bnet/http: |\bx509: "
        r"|stream was interrupted|eligibility check failed|\bINTERNAL \(code"
        r"|NOT_FOUND .{0,100}response may be truncated",
        (408, 499, 500, 502, 503, 504, 529),
    ),
    (Outcome.INTERRUPTED, r"^(error: )?(interrupted|context canceled)$|\ninterrupted$", ()),
)


@dataclass(frozen=True)
class Cause:
    outcome: Outcome | None
    """It is None for an error that is not recognised."""
    message: str
    resets_in: float | None = None


def signed_out(found: object) -> bool:
    """Tell whether the reply to a probe shows that the sign-in does not work."""
    return isinstance(found, Cause) and found.outcome is Outcome.AUTH


def cause_of_text(text: str) -> Cause:
    return _cause(text.strip(), text.strip(), 0)


def cause_of_agy_error(error: dict[str, Any]) -> Cause:
    message = field(error, "short_error", str)[:3000]
    words = "\n".join(filter(None, (message, field(error, "status", str), field(error, "reason", str))))
    cause = _cause(words, message or words, field(error, "error_code", int))
    return Cause(Outcome.CAPACITY, cause.message) if not cause.outcome and field(error, "retryable", bool) else cause


def _cause(words: str, message: str, code: int) -> Cause:
    message, words = message[:1000], words[:4000]
    if UNKNOWN_MODEL.search(words) and _QUOTING.match(words):
        return Cause(Outcome.CAPACITY, message)
    # Addresses are removed, since one of Google's hosts is named "daily".
    words = head[0] if (head := _QUOTING.match(words)) else _URL.sub("", words)

    def says(pattern: str) -> bool:
        return bool(re.search(pattern, words, re.IGNORECASE))

    codes = {code, *map(int, _CODE.findall(words))}
    outcome = next((outcome for outcome, sign, listed in _SIGNS if says(sign) or codes.intersection(listed)), None)
    if outcome not in (Outcome.ACCOUNT_BLOCKED, Outcome.AUTH, Outcome.INVALID_MODEL):
        hint = _RESET.search(_UNIT_WORD.sub(r"\1", words))
        resets_in = parse_duration(hint[1]) if hint else None
        resets_in = resets_in and min(resets_in, _LONGEST_WAIT)
        limited = 429 in codes or says("RESOURCE_EXHAUSTED|exhausted your|quota|credits")
        if limited and (says(_USED_UP) or (resets_in or 0) > _SHORT_WAIT):
            # A daily cap's "retry in 20s" is not its reset.
            daily = says("per.?day") and (resets_in or 0) <= _SHORT_WAIT
            return Cause(Outcome.QUOTA, message, None if daily else resets_in)
        if says(_PER_MINUTE) or (says(_QUOTA) and resets_in is not None):
            return Cause(Outcome.CAPACITY, message, resets_in or None)
        if says(_QUOTA):
            return Cause(Outcome.QUOTA, message)
    return Cause(outcome, message)
