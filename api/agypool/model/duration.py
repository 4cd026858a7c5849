"""Parses and formats Go's duration syntax, which agy takes and prints."""

import re
from datetime import timedelta

from agypool.model.errors import InvalidInput

CEILING = 4 * 3600.0
"""The longest that one attempt may run, in seconds."""

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_UNITS)})")
PATTERN = rf"(?:{_NUMBER}(?:{'|'.join(_UNITS)}))+"
_LONGEST_TEXT = 40


def parse_duration(text: str) -> float | None:
    """Return the seconds in a duration such as `1h30m` or `7d`, or None if the text is not one."""
    text = re.sub(r"(?<=[a-z])\s+", "", text.strip().lower())
    if len(text) > _LONGEST_TEXT or not re.fullmatch(PATTERN, text):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def format_duration(seconds: float) -> str:
    """Format seconds as the shortest Go duration, to the millisecond."""
    minutes, millis = divmod(round(seconds * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (millis / 1000, "s"))
    return "".join(f"{amount:.10g}{unit}" for amount, unit in parts if amount) or "0s"


def parse_timeout(value: object) -> float:
    """Return the seconds that an attempt may take, given a duration, bare milliseconds or a timedelta."""
    text = str(value).strip()
    if isinstance(value, timedelta):
        seconds: float | None = value.total_seconds()
    elif len(text) <= _LONGEST_TEXT and re.fullmatch(_NUMBER, text):
        if 0 < float(text) < 10_000:
            problem = f"timeout {text} would be {text} milliseconds. Did you mean seconds? Write {text}s."
            raise InvalidInput(problem, "INVALID_TIMEOUT")
        seconds = float(text) / 1000
    else:
        seconds = parse_duration(text)
    if seconds is None or seconds < 0:
        problem = f"timeout {text[:_LONGEST_TEXT]!r} is not a duration. Write it like 90s, 10m or 1h30m."
        raise InvalidInput(problem, "INVALID_TIMEOUT")
    # The result is at least a millisecond, since agy reads 0s as no limit.
    return min(max(round(seconds, 3), 0.001), CEILING) if seconds else CEILING


def parse_timedelta(value: object, name: str) -> timedelta:
    """Parse a duration for the setting or option `name`. A bare number other than 0 is refused as ambiguous."""
    if isinstance(value, timedelta):
        return value
    seconds = 0.0 if value in (0, "0") else parse_duration(str(value))
    if seconds is None or seconds > 100 * 365 * 86400:
        raise InvalidInput(f"{name} {value!r} is not a duration. Write it like 90s, 1h30m or 7d.")
    return timedelta(seconds=seconds)


def next_timeout(seconds: float) -> float:
    return min(seconds * 2, CEILING)
