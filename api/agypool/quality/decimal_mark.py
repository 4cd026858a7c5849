"""Works out whether a text writes its decimals after a point or a comma."""

import re

_WITH_DECIMALS = re.compile(
    r"(?P<currency>[$€£] ?)?(?<![0-9.,])(?P<whole>[0-9]++(?:[.,'][0-9]{3})*)(?P<mark>[.,])(?P<decimals>[0-9]{1,2})"
    r"(?![.,]?[0-9])"
)
_LAST_DAY, _LAST_MINUTE = 31, 59


def decimal_mark(text: str) -> str | None:
    """Give the mark of the text's amounts, if it has no number with the other mark."""
    marks, has_amount = set(), False
    for found in _WITH_DECIMALS.finditer(text):
        marks.add(found["mark"])
        has_amount = has_amount or _is_amount(found)
    return marks.pop() if has_amount and len(marks) == 1 else None


def _is_amount(found: re.Match[str]) -> bool:
    """Tell an amount from a section, a time or a date, such as `2.1`, `10.30` or `31.12`."""
    whole, decimals = found["whole"], found["decimals"]
    is_large = len(whole) > 2 or int(whole) > _LAST_DAY or int(decimals) > _LAST_MINUTE
    return len(decimals) == 2 and (is_large or bool(found["currency"]))
