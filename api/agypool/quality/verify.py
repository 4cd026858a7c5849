"""Checks, for `--verify`, that the values of an answer occur in the document's own text."""

import re
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from typing import Any

from agypool.quality.expressions import show
from agypool.quality.number_date_formats import dates, fold, numbers

_MAX_SHOWN = 3
_ISO_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})")
_AMOUNT = re.compile(r"[-−]?[0-9]+(?:[.,'][0-9]+)+|[-−][0-9]+")
# Scripts that are written without spaces have a boundary at every character.
_TOKEN = re.compile(r"(?:[^\W_\u0e00-\u0eff\u2e80-\ud7ff]|(?<=[0-9])[.,](?=[0-9]))+|\S")
# At the end of a line, nobody can tell a word's own hyphen from the typesetter's.
_HYPHEN = re.compile(r"(?<=[^\W\d])-(?=\s*[^\W\d])")


def unverified(data: Mapping[str, Any], fields: Collection[str], text: str) -> list[str]:
    """Give one reason for review for each of `fields` that has a value which is not in `text`."""
    document = _Text(text)
    reasons = []
    for field in fields:
        absent = [(path, value) for path, value in _leaves(field, data.get(field)) if not document.holds(value)]
        if absent:
            shown = ", ".join(f"{path} {show(value)}" for path, value in absent[:_MAX_SHOWN])
            more = f" and {len(absent) - _MAX_SHOWN} more" if len(absent) > _MAX_SHOWN else ""
            reasons.append(f"{shown}{more} {'is' if len(absent) == 1 else 'are'} not in the document's text")
    return reasons


class _Text:
    def __init__(self, text: str) -> None:
        self.text = text

    def holds(self, value: str | float) -> bool:
        if not isinstance(value, str):
            return Decimal(str(value)) in self._numbers
        if iso := _ISO_DATE.fullmatch(value):
            year, month, day = map(int, iso.groups())
            if (year, month, day) in self._dates or (year % 100, month, day) in self._dates:
                return True
        # A field with no type gives its amount as a string, and the sign matters there too.
        if _AMOUNT.fullmatch(value) and (readings := numbers(value)):
            return not readings.isdisjoint(self._numbers)
        return self._has_words("".join(_tokens(value)))

    def _has_words(self, words: str) -> bool:
        joined, boundaries = self._words
        at = joined.find(words)
        while at >= 0 and not (at in boundaries and at + len(words) in boundaries):
            at = joined.find(words, at + 1)
        return at >= 0

    @cached_property
    def _numbers(self) -> set[Decimal]:
        return numbers(self.text)

    @cached_property
    def _dates(self) -> set[tuple[int, int, int]]:
        return dates(self.text)

    @cached_property
    def _words(self) -> tuple[str, set[int]]:
        """Return the text without whitespace, and the offsets in it at which tokens start or end."""
        tokens = _tokens(self.text)
        return "".join(tokens), set(accumulate(map(len, tokens), initial=0))


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(_HYPHEN.sub(" ", fold(text).replace("−", "-")))


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _leaves(f"{path}.{key}", inner)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _leaves(f"{path}[{index}]", inner)
    elif value is not None and not isinstance(value, bool):
        yield path, value
