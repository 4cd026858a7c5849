"""Finds the numbers of a plain text that are written in English words, or with a fraction."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal

from agypool.quality.printed_numbers import Figure

_UNITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = dict(zip(f"zero {_UNITS} {_TEENS} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9}
_SMALL = rf"(?:{'|'.join(_WORDS)})\b(?:(?<=ty)[- ](?:{_UNITS.replace(' ', '|')})\b)?+"
_HUNDREDS = rf"{_SMALL}(?:\shundred\b(?:(?:\sand)?\s{_SMALL}(?!\shundred))?)?"
_SCALE = rf"\s(?:{'|'.join(_SCALES)})\b"
_SPELLED = re.compile(rf"\b{_HUNDREDS}(?:{_SCALE}(?:(?:,?\s{_HUNDREDS}{_SCALE}){{0,2}}(?:,?\s{_HUNDREDS})?))?")
_REST = re.compile(rf"\sand\s{_SMALL}(?!\shundred|{_SCALE})")
_FRACTION = re.compile(r"(?:(?<![0-9.,])([0-9]{1,6}) ?)?([¼½¾⅛⅜⅝⅞])( ?%)?")


def spelled_numbers(text: str) -> Iterator[Figure]:
    for found in _SPELLED.finditer(text):
        yield Figure(*found.span(), frozenset([_size(found[0])]), is_main=False)
        # In `two thousand and fifty`, the `and` may as well part two numbers.
        if found[0].endswith(tuple(_SCALES)) and (rest := _REST.match(text, found.end())):
            yield Figure(found.start(), rest.end(), frozenset([_size(found[0] + rest[0])]), is_main=False)
    for found in _FRACTION.finditer(text):
        size = int(found[1] or 0) + Decimal(unicodedata.numeric(found[2]))
        yield Figure(found.start(), found.end(2), frozenset([size, size / 100] if found[3] else [size]), is_main=False)


def _size(words: str) -> Decimal:
    total = group = 0
    for word in re.findall("[a-z]+", words):
        if word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group = group * 100 if word == "hundred" else group + _WORDS.get(word, 0)
    return Decimal(total + group)
