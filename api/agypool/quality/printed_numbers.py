"""Finds the numbers in a plain text, in the usual ways of writing them."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from agypool.quality.plain_text import NO_BREAK

CURRENCY = (
    r"(?:(?:us|au|ca|[acr])?[$€£¥₹₩₺₽₪]|(?<![a-z])"
    r"(?:eur|usd|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|kr\.?|fr\.?|rs\.?))"
)
_DIGITS = re.compile(rf"(?:(?<![\w.,)])\.)?[0-9]+(?:[.,'][0-9]+|{NO_BREAK}[0-9]{{3}}(?![0-9]))*")
_GROUP = re.compile(r"[0-9]{3}(?:[.,][0-9]+)?")
_FORMS = [
    re.compile(rf"({whole})(?:{point}([0-9]+))?")
    for point, groups in ((r"\.", ",'"), (",", ".'"))
    for whole in ("[0-9]*", rf"[1-9][0-9]{{0,2}}(?:[{groups} {NO_BREAK}][0-9]{{3}})+")
] + [re.compile(r"([1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.([0-9]+))?")]  # India: 12,34,567.00
_NOT_GROUPED_BY_SPACES = re.compile(r"(?<![0-9.,])[0-9]{1,3}[.,']?[0-9]{3}[.,][0-9]{2}(?![.,]?[0-9])")
_MOST_GROUPS, _MOST_DIGITS = 7, 100
_DECIMALS = re.compile(r"[.,]([0-9]{1,2}|[0-9]{4,})\Z")
_IN_A_WORD = re.compile(r"(?:[a-z]{2}|[a-wyz])\Z")
_IN_A_CODE = re.compile(r"[a-z][0-9]*[-/_](?:[0-9]+[-/_])*\Z")
_IN_A_CHAIN = re.compile(r"(?<![0-9.,])[0-9]+(?:[-/][0-9]+){2,}(?![.,]?[0-9])")
_AFTER_CURRENCY = re.compile(rf"{CURRENCY}-?\Z")
_MAY_BE_SIGNED = re.compile(r"[-−(]|cr")
_MINUS_BEFORE = re.compile(rf"(?:(?<![\w-])|{CURRENCY})(?:-|− ?)(?:{CURRENCY} ?)?\Z")
_MINUS_AFTER = re.compile(rf"(?: ?{CURRENCY})?[-−](?![\w-])")
_CREDIT = re.compile(rf"(?: ?{CURRENCY})? ?cr\b")
_DASH_BEFORE = re.compile(rf"(?<![\w-])- (?:{CURRENCY} ?)?\Z")
_DASH_AFTER = re.compile(rf"(?: ?{CURRENCY})? [-−] *(?:[\r\n]|\Z)")
_OPEN = re.compile(rf"\( ?(?:{CURRENCY} ?)?\Z")
_CLOSE = re.compile(rf" ?(?:{CURRENCY} ?)?\)")
_CSV_LINE = re.compile(r'^(?=.*(?:[a-z"],[^\s]|,[a-z",]|(?:,[^\s,]+){3})).*', re.MULTILINE)
_POWERS = {
    word: power
    for power, words in (
        (-2, "% percent prozent"),
        (3, "k thousand tsd"),
        (5, "lakh"),
        (6, "m mm mn mio million millions millionen"),
        (7, "crore"),
        (9, "b bn mrd billion milliard milliarden"),
    )
    for word in words.split()
}
_SCALE = re.compile(rf" ?({'|'.join(_POWERS)})(?![a-z])")
_LENGTH = re.compile(rf"(?: ?mm| [mb])(?![a-z]| ?{CURRENCY})")
"""Without a currency, these are likelier metres or a size than a scale."""
_NEXT_AMOUNT = re.compile(rf" +(?:{CURRENCY} ?)?([0-9][0-9.,']*)")
_AFTER_AMOUNT_IN_WORDS = re.compile(r"\b(?:dollars?|euros?|pounds?|cents?|only)\s\([^(]*\Z")
_GOES_ON = re.compile(rf"[,.;](?![0-9.])| (?!{CURRENCY}|[cd]r\b)[a-z]{{2}}")


class Figure(NamedTuple):
    start: int
    end: int
    sizes: frozenset[Decimal]
    """Holds each value that it could have, without its sign: `1.234` may be 1234 or 1.234."""
    signs: tuple[int, ...] = (1,)
    decimals: int = 0
    is_credit: bool = False
    """It is marked `CR`, which is a minus on a bill and a plus on a bank statement."""
    within: tuple[int, int] | None = None
    """It may be only a piece of this longer number, as `234,56` is of `1 234,56`."""
    is_main: bool = True
    """It is the likeliest way to read these characters."""


def figures(
    text: str, is_apart: Callable[[int, int], bool] = lambda one, other: False, mark: str | None = None
) -> Iterator[Figure]:
    """Give every number of the text.

    `is_apart` tells whether two offsets are in different columns. `mark` is the decimal mark, if that is known.
    """
    # The parts of a date or an account number are no numbers.
    text = _IN_A_CHAIN.sub(lambda found: "x" * len(found[0]), text)
    has_spaced_groups = not _NOT_GROUPED_BY_SPACES.search(text)
    for run in (part for joined in _runs(text, is_apart) for part in _without_quantity(text, joined)):
        whole = run[0][0], run[-1][1]
        is_one = len(run) > 1 and has_spaced_groups and bool(readings(text[whole[0] : whole[1]]))
        # No number starts with a zero, so a group that does belongs to the one before.
        cuts = [at for at in range(len(run) + 1) if at in (0, len(run)) or text[run[at][0]] != "0"]
        for index, first in enumerate(cuts):
            for last in cuts[index + 1 :]:
                span = run[first][0], run[last - 1][1]
                is_main = span == whole if is_one else last == cuts[index + 1]
                yield from _figure(text, span, mark, whole if is_one and not is_main else None, is_main)
    for line in _CSV_LINE.finditer(text):
        for found in _DIGITS.finditer(text, *line.span()):
            if "," in found[0] and readings(found[0]):
                for span in _between_commas(found):
                    yield from _figure(text, span, mark, within=found.span(), is_main=False)


@lru_cache(maxsize=4096)
def readings(written: str) -> frozenset[Decimal]:
    matches = filter(None, (form.fullmatch(written) for form in _FORMS if len(written) < _MOST_DIGITS))
    return frozenset(Decimal(f"0{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}") for found in matches)


def _runs(text: str, is_apart: Callable[[int, int], bool]) -> Iterator[list[tuple[int, int]]]:
    """Give the digits that single spaces may join into one number."""
    run: list[tuple[int, int]] = []
    for found in _DIGITS.finditer(text):
        start, end = run[-1] if run else (0, 0)
        is_open = end - start <= 3 and text[start:end].isdigit() and text[end : found.start()] == " "
        if is_open and len(run) < _MOST_GROUPS and _GROUP.fullmatch(found[0]) and not is_apart(start, found.start()):
            run.append(found.span())
            continue
        if run:
            yield run
        *before, last = _between_commas(found) if "," in found[0] and not readings(found[0]) else [found.span()]
        yield from ([span] for span in before)
        run = [last]
    if run:
        yield run


def _without_quantity(text: str, run: list[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """Part `2 150.00` where `300.00` follows. A leading 1 shows nothing, since a total of 1 200 may have 200 of tax."""
    if len(run) == 2 and (following := _NEXT_AMOUNT.match(text, run[1][1])):
        count, price = (text[start:end] for start, end in run)
        if int(count) > 1 and price[0] != "0" and {int(count) * it for it in readings(price)} & readings(following[1]):
            return [run[:1], run[1:]]
    return [run]


def _between_commas(found: re.Match[str]) -> list[tuple[int, int]]:
    return [(found.start() + part.start(), found.start() + part.end()) for part in re.finditer("[^,]+", found[0])]


def _figure(
    text: str, span: tuple[int, int], mark: str | None, within: tuple[int, int] | None, is_main: bool
) -> Iterator[Figure]:
    start, end = span
    written = text[start:end]
    before, after = (side.replace(NO_BREAK, " ") for side in (text[max(start - 16, 0) : start], text[end : end + 12]))
    decimals = len(found[1]) if (found := _DECIMALS.search(written)) else 0
    is_in_an_id = _IN_A_WORD.search(before) or (len(written) > 2 and _IN_A_CODE.search(before))
    if not (sizes := readings(written)) or (is_in_an_id and decimals != 2 and not _AFTER_CURRENCY.search(before)):
        return
    if mark and len(sizes) > 1:
        sizes = frozenset([min(sizes) if mark in written else max(sizes)])
    signs = _signs(before, written, after) if _MAY_BE_SIGNED.search(before + after) else (1,)
    yield Figure(start, end, sizes, signs, decimals, bool(signs == (-1,) and _CREDIT.match(after)), within, is_main)
    if (scale := _SCALE.match(after)) and (not _LENGTH.match(after) or _AFTER_CURRENCY.search(before.rstrip())):
        scaled = frozenset(size.scaleb(_POWERS[scale[1]]) for size in sizes)
        yield Figure(start, end + scale.end(), scaled, signs, decimals, within=within, is_main=False)


def _signs(before: str, written: str, after: str) -> tuple[int, ...]:
    if _MINUS_BEFORE.search(before) or _MINUS_AFTER.match(after) or _CREDIT.match(after):
        return (-1,)
    if _OPEN.search(before) and (close := _CLOSE.match(after)):
        if _AFTER_AMOUNT_IN_WORDS.search(before):
            return (1,)
        # `(3)`, and any number in the middle of a sentence, is as often an aside as a loss.
        return (1, -1) if written.isdigit() or _GOES_ON.match(after, close.end()) else (-1,)
    # A dash that stands apart may be a minus, or only punctuation.
    return (1, -1) if _DASH_BEFORE.search(before) or _DASH_AFTER.match(after) else (1,)
