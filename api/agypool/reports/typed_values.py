"""Reads a value that a person typed as its field's type, and refuses one that could mean two things. Pure."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from agypool.model.column_type import ColumnType
from agypool.model.errors import InvalidInput
from agypool.quality.plain_text import plain
from agypool.quality.printed_dates import dates

NUMBERS = ("integer", "number", "decimal")
_TRUE = "true yes y 1 wahr ja vrai oui verdadero sí si vero verdadeiro sim waar sant sand tosi prawda pravda истина да"
_FALSE = "false no n 0 falsch nein faux non falso não onwaar nee falskt falsk usann epätosi fałsz nepravda ложь нет"
BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
"""These hold the words that spreadsheets write in their languages."""
_CURRENCY = re.compile(r"(?:[A-Z]{1,2})?[$€£¥₹₽₩₺]|\b(?:EUR|USD|GBP|CHF|JPY|CAD|AUD|SEK|NOK|DKK|PLN|kr\.?|zł|Kč)(?!\w)")
_WIDE = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")
_SIGNED = re.compile(r"\(\s*([^()]+?)\s*\)|[-−–]\s*(.+)|(.+?)[-−]|\+?\s*(?P<positive>.+)")
_FORMS = {
    mark: re.compile(
        rf"(?P<whole>[0-9]*|[1-9][0-9]{{0,2}}(?:(?:[{group}'’\s][0-9]{{3}})+{lakhs}))"
        rf"(?:[{mark}](?P<fraction>[0-9]*))?(?P<power>[eE][+-]?[0-9]{{1,3}})?"
    )
    for mark, group, lakhs in ((".", ",", "|(?:,[0-9]{2})+,[0-9]{3}"), (",", ".", ""))
}
_CLOCK = re.compile(r"(?:^|[ t,]+)([0-9]{1,2}):([0-9]{2})(?::([0-9]{2})(?:[.,][0-9]+)?)?\s?([ap]m)?$")
_TWO_NUMBERS = re.compile(r"\d\D+\d|\d{8}")
_WEEKDAY = re.compile(r"(?:[^\W\d]+\.?,? )?")
_LONGEST = 60
_FIRST_YEAR = 1950
"""A year of two digits is taken to lie in the hundred years from this one."""


class Notation(NamedTuple):
    """How a sheet writes numbers and dates, as far as its other cells show that."""

    decimal_mark: str | None = None
    is_day_first: bool | None = None


class Moment(NamedTuple):
    day: date
    clock: time | None
    is_day_first: bool | None
    """This is None where the order does not matter, as with a month's name."""


_UNKNOWN = Notation()


def typed(kind: ColumnType, value: Any, notation: Notation = _UNKNOWN, choices: Sequence[str] = ()) -> Any:
    """Give the value in the field's type. Text is read as people write that type, and an empty one is null."""
    if isinstance(kind, list) and isinstance(value, list):
        return [typed(kind[0], each, notation, choices) if each != "" else each for each in value]
    if isinstance(kind, dict) and isinstance(value, dict):
        return {name: each if _is_text(kind.get(name)) else typed(kind[name], each) for name, each in value.items()}
    if not isinstance(value, str):
        return int(value) if kind == "integer" and isinstance(value, float) and value.is_integer() else value
    if not (text := value.strip()):
        return None
    if _is_text(kind):
        return _choice(text, choices)
    if kind in NUMBERS:
        return _number(text, notation.decimal_mark, is_whole=kind == "integer")
    if kind in ("date", "date-time"):
        return _date(text, notation.is_day_first, has_time=kind == "date-time")
    if kind == "boolean":
        if text.casefold() not in BOOLEANS:
            raise InvalidInput(f"{text[:80]!r} is neither yes nor no.")
        return BOOLEANS[text.casefold()]
    try:
        found = json.loads(text)
    except ValueError, RecursionError:
        found = text
    if not isinstance(found, list | dict | None):
        example = '["a", "b"]' if isinstance(kind, list) else '{"a": 1}'
        raise InvalidInput(f"{text[:80]!r} is not valid JSON, such as {example}.")
    return typed(kind, found, choices=choices)


@lru_cache(maxsize=4096)
def numbers(text: str) -> dict[str, Decimal]:
    """Give the number that a text is with a decimal point, and with a decimal comma, where it is one."""
    if len(text) > _LONGEST or not (signed := _SIGNED.fullmatch(_CURRENCY.sub("", text.translate(_WIDE), 1).strip())):
        return {}
    found = {}
    for mark, form in _FORMS.items():
        if (parts := form.fullmatch(signed[signed.lastindex or 0])) and (parts["whole"] or parts["fraction"]):
            digits = f"{re.sub(r'[^0-9]', '', parts['whole'])}.{parts['fraction'] or ''}{parts['power'] or ''}"
            found[mark] = Decimal(digits if signed["positive"] else f"-{digits}")
    return found


@lru_cache(maxsize=4096)
def moments(text: str) -> list[Moment]:
    """Give each date, with any time of day, that the whole text could be."""
    if len(text) > _LONGEST or not _TWO_NUMBERS.search(text):
        return []
    (text, clock), found = split_clock(text), []
    first = re.fullmatch(r"([0-9]{1,2})[/-] ?[0-9]{1,2}[/-] ?[0-9]+", text)
    for each in dates(text):
        is_whole = _WEEKDAY.fullmatch(text[: each.start]) and text[each.end :] in ("", ".", "日", "일")
        if is_whole and each.year is not None and each.month and not each.is_swapped:
            year = each.year if each.year > 99 else _FIRST_YEAR + (each.year - _FIRST_YEAR) % 100
            is_day_first = int(first[1]) == each.day if first and each.day != each.month else None
            with suppress(ValueError):
                found.append(Moment(date(year, each.month, each.day), clock, is_day_first))
    return list(dict.fromkeys(found))


def split_clock(text: str) -> tuple[str, time | None]:
    """Take a time of day off the end of a text, and give the rest in plain letters."""
    text = plain(text).strip()
    if shown := _CLOCK.search(text):
        hour = int(shown[1]) % 12 + 12 * (shown[4] == "pm") if shown[4] else int(shown[1])
        with suppress(ValueError):
            return text[: shown.start()], time(hour, int(shown[2]), int(shown[3] or 0))
    return text, None


def _is_text(kind: ColumnType) -> bool:
    return kind in (None, "string")


def _choice(text: str, choices: Sequence[str]) -> str:
    alike = {choice for choice in choices if choice.casefold() == text.casefold()}
    return alike.pop() if len(alike) == 1 else text


def _number(text: str, mark: str | None, is_whole: bool) -> int | float:
    found = numbers(text)
    if not found or not all(math.isfinite(each) for each in found.values()):
        raise InvalidInput(f"{text[:80]!r} is not a number.")
    meant = {found[mark]} if mark in found else set(found.values())
    if is_whole and not (meant := {each for each in meant if each == int(each)}):
        raise InvalidInput(f"{text[:80]!r} is not a whole number.")
    if len(meant) > 1:
        small, large = sorted(meant, key=abs)
        raise InvalidInput(f"{text!r} could be {large} or {small}. Write {large}, or {small}0.")
    return int(meant.pop()) if is_whole else float(meant.pop())


def _date(text: str, is_day_first: bool | None, has_time: bool) -> str:
    if has_time and "T" in text:
        with suppress(ValueError):
            datetime.fromisoformat(text)
            return text
    found = moments(text)
    found = [each for each in found if each.is_day_first == is_day_first] or found
    if not found:
        raise InvalidInput(f"{text[:80]!r} is not a date. Write it like 2026-12-31{' 14:30' * has_time}.")
    if len(found) > 1:
        raise InvalidInput(f"{text!r} could be {' or '.join(str(each.day) for each in found)}. Write one of those.")
    day, clock, _ = found[0]
    return datetime.combine(day, clock or time()).isoformat() if has_time else day.isoformat()
