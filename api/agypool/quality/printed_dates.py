"""Finds the dates in a plain text, and works out whether it writes the day or the month first."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

# English, German, French, Spanish, Italian, Dutch and Portuguese, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio januari janeiro",
    "february februar fevrier febrero febbraio februari fevereiro",
    "march marz maerz mrz mars marzo maart mrt marco",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre setiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
    if name[:length] != "jui"
}
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|er|o|°)?"
_NAME = r"(?P<month>[^\W\d_][^\W\d_]{2,11}+)"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2}(?!:))"
_GAP = r"[\s.,/'-]{0,4}(?:(?:day of|of|del?)\s{1,3})?"
_UNTIL = r"\.? ?(?:-|to|bis|au) ?[0-9]{1,2}(?:st|nd|rd|th)?"


def _form(pattern: str) -> re.Pattern[str]:
    # It is a lookahead, so that a false start does not use up the date that follows it.
    return re.compile(rf"(?<![0-9])(?<![0-9][./-])(?=(?P<date>{pattern})(?![0-9]|[./][0-9]))")


_IN_DIGITS = _form(rf"(?P<first>[0-9]{{1,2}})(?P<mark>[./-]) ?(?P<second>[0-9]{{1,2}})(?P=mark) ?{_YEAR}")
_PLAIN_FORMS = [
    _form(r"(?P<year>[0-9]{4}) ?[./年년-] ?(?P<month>[0-9]{1,2}) ?[./月월-] ?(?P<day>[0-9]{1,2})"),
    _form(r"(?<![a-z])(?<![a-z]-)(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})"),
    _form(rf"{_DAY}(?:{_UNTIL})?{_GAP}{_NAME}{_GAP}{_YEAR}(?!,[0-9]{{2}}\b)"),
    _form(rf"\b{_NAME}{_GAP}{_DAY}(?![0-9]){_GAP}{_YEAR}(?!,[0-9]{{2}}\b)"),
    _form(rf"(?P<year>[0-9]{{4}})[ /-]{_NAME}[ /-]{_DAY}"),
]
_IN_DIGITS_WITHOUT_YEAR = _form(
    r"(?P<first>[0-9]{1,2})(?P<mark>[./-])(?P<second>[0-9]{1,2})(?:(?<=[/-][0-9]{2})|(?<=/[0-9])|\.)(?![-,][0-9])"
)
_FORMS_WITHOUT_YEAR = [
    _form(rf"{_DAY}{_GAP}{_NAME}(?!{_GAP}[0-9]{{4}})"),
    _form(rf"\b{_NAME}{_GAP}{_DAY}(?![0-9]|{_GAP}[0-9]{{4}}(?![.,][0-9]))"),
]
_IN_ANOTHER_LANGUAGE = re.compile(r"[0-9]{1,2}\.? (?P<month>[^\W\d_]+)\.? (?:19|20)[0-9]{2}")
# The start of a range, as in 01.03.2018-31.03.2018, is no part of the date after it.
_RANGE = re.compile(r"(?<=[./][0-9]{4})-|(?<=[./][0-9]{2})-(?=[0-9]{1,2}[./])")
_DAY_FIRST = re.compile(r"\b(?:dd|tt|jj)[/-]mm\b|£")
_MONTH_FIRST = re.compile(r"\bmm[/-]dd\b|, (?!de|fr|es|it)[a-z]{2} [0-9]{5}\b")
_DECIMAL_MARK = re.compile(r"[0-9]([.,])[0-9]{2}(?![.,]?[0-9])")
"""Where no date shows the order, these do: a stated format, pounds, a US state and ZIP code, or decimal commas."""
_ABROAD = re.compile(r"\b[a-z]{1,2}[0-9][a-z0-9]? [0-9][a-z]{2}\b|€|\b(?:vat|iban|abn|gstin|sort code)\b|\+[2-9][0-9]")
"""A British postcode, or another sign of a party outside the US, does not show the order but puts it in doubt."""


class PrintedDate(NamedTuple):
    start: int
    end: int
    year: int | None
    """A year of two digits is not expanded."""
    month: int | None
    """A month's name in a language that is not listed here could be any month."""
    day: int
    is_swapped: bool = False
    """The digits give this date only if they are read against the document's own order."""


def dates(text: str) -> list[PrintedDate]:
    """Give every date that the text could mean."""
    text = _RANGE.sub(" ", text)
    sure = [date for form in _PLAIN_FORMS for date in _named(form, text)]
    in_digits = list(_IN_DIGITS.finditer(text))
    taken = {date.start for date in sure} | {found.start() for found in in_digits}
    in_digits += [found for found in _IN_DIGITS_WITHOUT_YEAR.finditer(text) if found.start() not in taken]
    orders = {mark: _orders(text, mark, in_digits, sure) for mark in {found["mark"] for found in in_digits}}
    printed = sure + [date for form in _FORMS_WITHOUT_YEAR for date in _named(form, text)]
    for found in in_digits:
        for is_day_first, month, day in _both_ways(found):
            is_swapped = is_day_first not in orders[found["mark"]] and month != day <= 12
            printed.append(PrintedDate(*found.span("date"), _year(found), month, day, is_swapped))
    return printed


def _named(form: re.Pattern[str], text: str) -> Iterator[PrintedDate]:
    for found in form.finditer(text):
        month = int(found["month"]) if found["month"].isdecimal() else MONTHS.get(found["month"])
        if (month and month <= 12) or _IN_ANOTHER_LANGUAGE.fullmatch(found["date"]):
            yield PrintedDate(*found.span("date"), _year(found), month, int(found["day"]))


def _year(found: re.Match[str]) -> int | None:
    return int(found["year"]) if "year" in found.re.groupindex else None


def _both_ways(found: re.Match[str]) -> list[tuple[bool, int, int]]:
    """Give whether the day is first, the month and the day, for each way of reading that makes a date."""
    first, second = int(found["first"]), int(found["second"])
    ways = ((True, second, first), (False, first, second))
    return [(is_day_first, month, day) for is_day_first, month, day in ways if 0 < month <= 12 and 0 < day <= 31]


def _orders(text: str, mark: str, in_digits: list[re.Match[str]], sure: list[PrintedDate]) -> set[bool]:
    """Tell whether the dates with this mark have the day first. If nothing shows it, both are possible."""
    spelled = {(date.month, date.day) for date in sure}
    shown: Counter[tuple[bool, bool]] = Counter()
    for found in in_digits:
        if found["mark"] == mark and _year(found) is not None:
            ways = _both_ways(found)
            twins = [way for way in ways if way[1:] in spelled]
            shown.update((len(ways) == 1, each[0][0]) for each in (ways, twins) if len(each) == 1)
    if proven := {order for is_proof, order in shown if is_proof}:
        return proven
    if mark == ".":
        return {True}
    hinted = {order for order, signs in ((True, _DAY_FIRST), (False, _MONTH_FIRST)) if signs.search(text)}
    marks = Counter(_DECIMAL_MARK.findall(text))
    hinted |= {True} if marks[","] > marks["."] else set()
    hinted |= {True} if hinted and "mm/dd" not in text and _ABROAD.search(text) else set()
    return {order for _, order in shown} or hinted or {True, False}
