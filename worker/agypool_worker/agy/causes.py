"""What one of agy's errors means. Only error fields are read, never an answer, and no bare digits of an id."""

import re
from dataclasses import dataclass
from typing import Any

from agypool.model.duration import PATTERN, parse_duration
from agypool.model.outcome import Outcome
from agypool_worker.agy.transcript import field

CONTENT_BLOCKED = "blocked by content safety filters"
_SHORT_WAIT = 120
"""A 429 that ends within so many seconds, and names no quota, is a rate limit."""

_RESET = re.compile(rf"(?i)(?:resets?|refresh(?:es)?|retry|try again) (?:in|after):? ~?({PATTERN})\b")
_CODE = re.compile(r"(?i)\b(?:code|error|status|http)[ :=]{1,2}([45]\d\d)\b(?!-)")
_SPENT = (
    r"quota reached|exhausted your (daily )?quota|credits? balance|per.?day|daily|spend(ing)? cap|credits are depleted"
)
_PER_MINUTE = r"per.?minute|rate.?limit"
_QUOTA = r"exceeded your current quota|quota (is |was )?(exceeded|exhausted)|QUOTA_EXHAUSTED|usage limit"

# The first match wins: words, then HTTP codes.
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
    (Outcome.TIMEOUT, r"print.timeout|timeout waiting for response|timed out waiting for response", ()),
    (Outcome.CAPACITY, r"RESOURCE_EXHAUSTED|exhausted your capacity", (429,)),
    (Outcome.AUTH, r"PERMISSION_DENIED", (403,)),
    (
        Outcome.INVALID_REQUEST,
        r"INVALID_ARGUMENT|invalid (value .{0,80} for flag )?--?\w|provided but not defined|unknown (agent|flag)"
        r"|agent .{0,80}not found|stream.input",
        (400, 413),
    ),
    (
        Outcome.CAPACITY,
        r"\bUNAVAILABLE\b|no capacity|high traffic|overloaded|DEADLINE_EXCEEDED|deadline exceeded|i/o timeout|\bEOF\b"
        r"|connection (reset|refused|closed|timed out|abort)|network (error|issue)|TLS handshake|broken pipe"
        r"|stream was interrupted|eligibility check failed|\bINTERNAL \(code",
        (408, 499, 500, 502, 503, 504, 529),
    ),
    (Outcome.INTERRUPTED, r"^(error: )?(interrupted|context canceled)$|\ninterrupted$", ()),
)


@dataclass(frozen=True)
class Cause:
    outcome: Outcome | None
    """None for an error that says nothing that we know."""
    message: str
    resets_in: float | None = None


def cause_of_text(text: str) -> Cause:
    message = text.strip()[:1000]
    return _cause(message, message, 0)


def cause_of_agy_error(error: dict[str, Any]) -> Cause:
    message = field(error, "short_error", str)[:1000]
    words = "\n".join(filter(None, (message, field(error, "status", str), field(error, "reason", str))))
    cause = _cause(words, message or words, field(error, "error_code", int))
    return Cause(Outcome.CAPACITY, cause.message) if not cause.outcome and field(error, "retryable", bool) else cause


def _cause(words: str, message: str, code: int) -> Cause:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, words, re.IGNORECASE))

    codes = {code, *map(int, _CODE.findall(words))}
    outcome = next((outcome for outcome, sign, listed in _SIGNS if says(sign) or codes.intersection(listed)), None)
    if outcome not in (Outcome.ACCOUNT_BLOCKED, Outcome.AUTH, Outcome.INVALID_MODEL):
        hint = _RESET.search(words)
        resets_in = parse_duration(hint[1]) if hint else None
        limited = 429 in codes or says("RESOURCE_EXHAUSTED|exhausted your|quota|credits")
        if limited and (says(_SPENT) or (resets_in or 0) > _SHORT_WAIT):
            # A daily cap's "retry in 20s" is not its reset.
            daily = says("per.?day") and (resets_in or 0) <= _SHORT_WAIT
            return Cause(Outcome.QUOTA, message, None if daily else resets_in)
        if says(_PER_MINUTE) or (says(_QUOTA) and resets_in is not None):
            return Cause(Outcome.CAPACITY, message)
        if says(_QUOTA):
            return Cause(Outcome.QUOTA, message)
    return Cause(outcome, message)
