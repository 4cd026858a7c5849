"""Defines the outcomes of attempts, and the states and error codes of jobs."""

from collections.abc import Iterable
from enum import StrEnum

from agypool.model.errors import InvalidInput, did_you_mean


class Outcome(StrEnum):
    SUCCESS = "SUCCESS"
    TIMEOUT = "TIMEOUT"
    STALLED = "STALLED"
    SCHEMA = "SCHEMA"
    EMPTY = "EMPTY"
    UNREAD = "UNREAD"
    CRASH = "CRASH"
    QUOTA = "QUOTA"
    CAPACITY = "CAPACITY"
    AUTH = "AUTH"
    ACCOUNT_BLOCKED = "ACCOUNT_BLOCKED"
    INTERRUPTED = "INTERRUPTED"
    WORKER_LOST = "WORKER_LOST"
    CONVERSATION_LOST = "CONVERSATION_LOST"
    DENIED = "DENIED"
    CONTENT_BLOCKED = "CONTENT_BLOCKED"
    INVALID_MODEL = "INVALID_MODEL"
    INVALID_REQUEST = "INVALID_REQUEST"


class State(StrEnum):
    QUEUED = "queued"
    WAITING = "waiting"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def ended(self) -> bool:
        return self in (State.SUCCEEDED, State.FAILED, State.CANCELLED)


# Error codes of jobs that ended for another reason than an attempt's outcome.
BUDGET = "BUDGET"
CANCELLED = "CANCELLED"
DEADLINE = "DEADLINE"
UNREADABLE = "UNREADABLE"

PERMANENT_ERRORS = (Outcome.DENIED, Outcome.CONTENT_BLOCKED, Outcome.INVALID_REQUEST, UNREADABLE)
"""The same job would fail with these errors again."""
CODES = (
    *(outcome.value for outcome in Outcome if outcome is not Outcome.SUCCESS),
    BUDGET,
    CANCELLED,
    DEADLINE,
    UNREADABLE,
)


def parse_codes(given: str | Iterable[str]) -> set[str]:
    """Parse error codes, in any case, from a comma-separated string or from several. Refuse an unknown one."""
    words = ",".join([given] if isinstance(given, str) else given).split(",") if given else []
    codes = {word.strip().upper() for word in words}
    if unknown := sorted(codes.difference(CODES)):
        hint = did_you_mean(unknown[0], CODES, 0)
        raise InvalidInput(f"There is no error code {unknown[0][:80]!r}.{hint}")
    return codes
