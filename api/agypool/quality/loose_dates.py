"""Finds the dates that a plain text only implies: a range's ends, a day in words, or a month without a day."""

import re
from calendar import monthrange
from collections.abc import Iterable, Iterator

from agypool.quality.printed_dates import MONTHS, PrintedDate

_FIRST_NINE = "first second third fourth fifth sixth seventh eighth ninth"
_ORDINALS = [
    *_FIRST_NINE.split(),
    *["tenth", "eleventh", "twelfth", "thirteenth", "fourteenth", "fifteenth", "sixteenth", "seventeenth"],
    *["eighteenth", "nineteenth", "twentieth", *(f"twenty {word}" for word in _FIRST_NINE.split())],
    *["thirtieth", "thirty first"],
]
_NAME, _YEAR = r"\b(?P<month>[a-z]{3,12})\b\.?", r"(?P<year>(?:19|20)[0-9]{2})(?![0-9]|[.,/][0-9])"
_DAY = r"([0-9]{1,2})(?:st|nd|rd|th)?"
_RANGE = re.compile(rf"{_NAME} {_DAY} ?(?:-|to|through|thru) ?{_DAY},? {_YEAR}")
_IN_WORDS = re.compile(rf"\b(?P<day>{'|'.join(_ORDINALS).replace(' ', '[ -]')})\s(?:day\s)?of\s{_NAME},?\s{_YEAR}")
_MONTH_FORMS = [
    re.compile(rf"{_NAME}(?:,? |-| de ){_YEAR}"),
    re.compile(rf"(?<![\w./])(?<![a-z]-)(?P<month>[01]?[0-9])[/.]{_YEAR}"),
]


def loose_dates(text: str, exact: Iterable[PrintedDate]) -> list[PrintedDate]:
    """Give the dates besides the `exact` ones. A month stands for its first and its last day."""
    with_day = [
        *(date for found in _RANGE.finditer(text) for date in _on(found, int(found[2]), int(found[3]))),
        *(
            date
            for found in _IN_WORDS.finditer(text)
            for date in _on(found, _ORDINALS.index(found["day"].replace("-", " ")) + 1)
        ),
    ]
    ends = {date.end for date in (*exact, *with_day)}
    months = (found for form in _MONTH_FORMS for found in form.finditer(text) if found.end() not in ends)
    return with_day + [
        date
        for found in months
        if (month := _month(found))
        for date in _on(found, 1, monthrange(int(found["year"]), month)[1])
    ]


def _month(found: re.Match[str]) -> int | None:
    month = int(found["month"]) if found["month"].isdigit() else MONTHS.get(found["month"], 0)
    return month if 0 < month <= 12 else None


def _on(found: re.Match[str], *days: int) -> Iterator[PrintedDate]:
    if month := _month(found):
        yield from (PrintedDate(*found.span(), int(found["year"]), month, day) for day in days)
