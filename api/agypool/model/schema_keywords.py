"""Makes jsonschema read keywords as pydantic and zod mean them: Unicode patterns, decimal multiples, and formats."""

import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from functools import cache, lru_cache
from ipaddress import IPv4Address, IPv6Address
from typing import Any

lazy import regex
lazy from jsonschema import FormatChecker, ValidationError
lazy from jsonschema.validators import extend
lazy from pydantic import AnyUrl, TypeAdapter

_BRACED_ESCAPE = re.compile(r"\\\\|\\[ux]\{([0-9A-Fa-f]{1,6})\}")
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?"
_LABEL = r"[^\W_]([\w-]{0,61}[^\W_])?"


@cache
def extended(draft: Any) -> Any:
    keywords = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _with_patterns(draft.VALIDATORS["additionalProperties"]),
        "multipleOf": _multiple_of,
    }
    return extend(draft, keywords)  # type: ignore[no-untyped-call]


@cache
def format_checker() -> Any:
    """Give a checker that is the same for every draft, whatever else is installed."""
    # A time needs no zone, since documents seldom print one, and a model would have to invent it.
    formats: dict[str, tuple[str, Callable[[str], object]]] = {
        "date": (r"\d{4}-\d\d-\d\d", date.fromisoformat),
        "date-time": (rf"\d{{4}}-\d\d-\d\dT{_CLOCK}", datetime.fromisoformat),
        "time": (_CLOCK, time.fromisoformat),
        "duration": (r"-?P.+", TypeAdapter(timedelta).validate_python),
        "email": (r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", str),
        "hostname": (rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*\.?", str),
        "ipv4": (".+", IPv4Address),
        "ipv6": (".+", IPv6Address),
        "regex": ("(?s).*", _compiled),
        "uri": (r"\S+", AnyUrl),
        **{f"uuid{version}": (r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", str) for version in ("", *"1345678")},
    }
    checker = FormatChecker(())
    for name, (form, parse) in formats.items():
        checker.checks(name, ValueError)(_format(re.compile(form), parse))
    return checker


def _format(form: re.Pattern[str], parse: Callable[[str], object]) -> Callable[[object], bool]:
    return lambda value: not isinstance(value, str) or bool(form.fullmatch(value) and parse(value) is not None)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    """Compile a pattern of JavaScript, Rust or Python. `regex` knows them all, but for an escape in braces."""
    try:
        return regex.compile(_BRACED_ESCAPE.sub(lambda it: f"\\U{it[1]:0>8}" if it[1] else it[0], pattern))
    except regex.error as error:
        raise ValueError(str(error)) from None


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[Exception]:
    if isinstance(value, str) and not _compiled(pattern).search(value):
        yield _error(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: dict[str, Any], value: Any, schema: Any) -> Iterator[Exception]:
    for pattern, inner in patterns.items() if isinstance(value, dict) else ():
        for key in filter(_compiled(pattern).search, value):
            yield from validator.descend(value[key], inner, path=key, schema_path=pattern)


def _with_patterns(additional_properties: Callable[..., Any]) -> Callable[..., Any]:
    """Hand the library's check only the keys that no pattern takes, so that it compiles none itself."""

    def check(validator: Any, allowed: Any, value: Any, schema: Any) -> Any:
        if isinstance(value, dict) and (patterns := list(map(_compiled, schema.get("patternProperties", ())))):
            value = {key: inner for key, inner in value.items() if not any(it.search(key) for it in patterns)}
        return additional_properties(validator, allowed, value, {"properties": schema.get("properties", {})})

    return check


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[Exception]:
    # As binary floats, 19.99 is no multiple of 0.01.
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield _error(f"{value!r} is not a multiple of {step}")


def _error(message: str) -> Exception:
    return ValidationError(message)
