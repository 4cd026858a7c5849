"""Takes an answer apart into its values, and tells which of them must be printed in the document."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from functools import lru_cache
from typing import Any, NamedTuple

from agypool.quality.plain_text import plain
from agypool.quality.printed_dates import dates
from agypool.quality.printed_numbers import CURRENCY
from agypool.quality.vocabulary import (
    AMOUNT_FIELDS,
    COMPOSED_FIELDS,
    COUNTED_FIELD,
    CURRENCY_SIGNS,
    ID_FIELDS,
    JUDGED_FIELDS,
    PARTIES,
    PHONE_FIELDS,
)

ISO_DATE = re.compile(r"([0-9]{4})-([0-9]{2})-([0-9]{2})(?:[t ][0-9]{2}:[0-9:.+z-]+)?")
_AMOUNT = re.compile(rf"[-−(]?(?:{CURRENCY} ?)?[-−]?[0-9]+(?:[.,'][0-9]+|\s[0-9]{{3}})*(?: ?(?:{CURRENCY}|%))?[-)]?")
_NUMBER = re.compile(r"(?:[0-9]+|[0-9]{1,3}(?:[.,'\s][0-9]{2,3})+)(?:[.,][0-9]+)?")
_TIME_OR_MONTH = re.compile(r"[0-9]{1,2}:[0-9]{2}.*|[0-9]{4}-(?:[01][0-9]|q[1-4])")
_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.[a-z]+")
_SMALL_NUMBER = re.compile(r"-?(?:[0-9]{1,2}|100)(?:\.[0-9]+)?")
_LONGEST_ID, _LONGEST_NAME = 50, 100


class Kind(Enum):
    NUMBER = auto()
    DATE = auto()
    ID = auto()
    NAME = auto()
    """These four must be printed."""
    TEXT = auto()
    """It may be copied, or put in the model's own words."""
    COMPOSED = auto()
    """It is a choice or a judgement, so not even its quote is held against it."""


FIGURES = (Kind.NUMBER, Kind.DATE, Kind.ID)


class Value(NamedTuple):
    path: str
    field: str
    """The top-level field that it is in."""
    name: tuple[str, ...]
    """The words of its own key."""
    content: Any
    kind: Kind
    item: str | None
    """The path of the innermost list item that it is in."""

    @property
    def must_be_printed(self) -> bool:
        return self.kind not in (Kind.TEXT, Kind.COMPOSED)

    @property
    def is_amount(self) -> bool:
        return self.kind is Kind.NUMBER and not AMOUNT_FIELDS.isdisjoint(self.name)


def values_of(field: str, content: Any, is_choice: bool = False) -> Iterator[Value]:
    """Give the scalars of one top-level field, without nulls and empty texts."""

    def walk(path: str, name: tuple[str, ...], content: Any, item: str | None) -> Iterator[Value]:
        if isinstance(content, Mapping):
            for key, inner in content.items():
                words = name_words(key)
                yield from walk(f"{path}.{key}", (*name, *words) if words == ("name",) else words, inner, item)
        elif isinstance(content, list):
            for index, inner in enumerate(content):
                yield from walk(f"{path}[{index}]", name, inner, f"{path}[{index}]")
        elif content is not None and (not isinstance(content, str) or content.strip()):
            yield Value(path, field, name, content, Kind.COMPOSED if is_choice else _kind(name, content), item)

    return walk(field, name_words(field), content, None)


@lru_cache(maxsize=1024)
def name_words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))) or ("",)


def is_blank(content: Any) -> bool:
    return next(values_of("", content), None) is None


def is_computed(name: tuple[str, ...], content: Any) -> bool:
    """Tell whether a number is a score or a count. A large one, such as a credit score, is read from the page."""
    if name in (("word", "count"), ("page", "count")):
        return True
    is_named_so = name[-1] in JUDGED_FIELDS or COUNTED_FIELD.fullmatch(" ".join(name))
    return bool(is_named_so and _SMALL_NUMBER.fullmatch(str(content)))


def _kind(name: tuple[str, ...], content: Any) -> Kind:
    if is_computed(name, content):
        return Kind.COMPOSED
    if not isinstance(content, str):
        return Kind.COMPOSED if isinstance(content, bool) else Kind.NUMBER
    text = plain(content).strip()
    if name[-1] in COMPOSED_FIELDS or (content.isupper() and text in CURRENCY_SIGNS):
        return Kind.COMPOSED
    if len(text) <= _LONGEST_ID and (kind := _printed_kind(name, content, text)):
        return kind
    party = name[-2] if name[-1] == "name" and len(name) > 1 else name[-1]
    is_name = party in PARTIES or name == ("name",)
    return Kind.NAME if is_name and len(text) <= _LONGEST_NAME else Kind.TEXT


def _printed_kind(name: tuple[str, ...], content: str, text: str) -> Kind | None:
    digits, words = sum(map(str.isdigit, text)), len(text.split())
    if ISO_DATE.fullmatch(text):
        return Kind.DATE
    if name[-1] in ID_FIELDS | PHONE_FIELDS and (words == 1 or (digits and words <= 3)):
        return Kind.ID
    if not text.isdigit() and _AMOUNT.fullmatch(text) and _NUMBER.fullmatch(re.sub(r"^\D+|\D+$", "", text)):
        return Kind.NUMBER
    if digits > 3 and not text.isdigit() and any(d.end - d.start == len(text) and d.year for d in dates(text)):
        return Kind.DATE
    is_upper = content == content.upper()
    is_code = digits >= (3 if is_upper else 4) if words == 1 else digits >= 6 and is_upper
    return (
        Kind.ID
        if text.isdigit() or _EMAIL.fullmatch(text) or (is_code and not _TIME_OR_MONTH.fullmatch(text))
        else None
    )
