"""Defines the errors that the library, the CLI and the servers report."""

from collections.abc import Iterable
lazy from difflib import get_close_matches


class AgypoolError(Exception):
    """An error with a stable `code`, and a message that names the cause and the fix."""

    code = "ERROR"

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code


class InvalidInput(AgypoolError, ValueError):
    """The request is wrong, and nothing was queued."""

    code = "INVALID_REQUEST"


class Conflict(InvalidInput):
    """The request is at odds with what is stored."""

    code = "CONFLICT"


class Forbidden(InvalidInput):
    """A remote caller asked for more than the operator granted."""

    code = "FORBIDDEN"


class NotFound(InvalidInput, LookupError):
    code = "NOT_FOUND"


class PoolUnavailable(AgypoolError):
    """The pool cannot work: no Redis, no agy, no sign-in."""

    code = "POOL_UNAVAILABLE"


class JobFailed(AgypoolError):
    """Raised by `Job.raise_for_error`; `code` is the job's error code."""


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence, with a leading space, that suggests the nearest choice, or '' if none is near."""
    spellings = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower(), spellings, n=1, cutoff=cutoff)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
