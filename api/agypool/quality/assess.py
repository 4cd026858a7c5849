"""Runs all the checks on one answer. The model never hears of a check, so it cannot make an answer fit one."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from agypool.quality.checks import Check
from agypool.quality.completeness import incomplete_reason, lists_of
from agypool.quality.verify import unverified

Doubt = tuple[str, str]
"""A finding's kind and message."""


class Rules(NamedTuple):
    fields: tuple[str, ...]
    checks: tuple[str, ...] = ()
    verify: tuple[str, ...] = ()
    no_verify: tuple[str, ...] = ()
    require: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    hints: tuple[tuple[str, str], ...] = ()
    has_records: bool = False
    is_part: bool = False


def needs_text(rules: Rules, data: Mapping[str, Any]) -> bool:
    return bool(rules.verify or lists_of(data)) and not _is_empty(data)


def doubts(rules: Rules, data: Mapping[str, Any], pages: Sequence[str], first_page: int) -> Iterator[Doubt]:
    """Give the reasons to review the answer. `pages` has the document's text, if `needs_text` asks for it."""
    if _is_empty(data):
        yield "empty", "No field was found in the document"
        return
    yield from (("check", problem) for check in _checks(rules) if (problem := check.problem(data)))
    if rules.verify and (text := "\n".join(pages)).strip():
        yield from (("verify", problem) for problem in unverified(data, rules.verify, text))
    elif rules.verify:
        yield "verify", "There is no text to verify against"
    if lists_of(data) and (gap := incomplete_reason(data, pages, first_page)):
        yield "incomplete", gap


@lru_cache(maxsize=16)
def _checks(rules: Rules) -> list[Check]:
    return [Check(expression, rules.fields) for expression in rules.checks]


def _is_empty(data: Mapping[str, Any]) -> bool:
    return all(value is None for value in data.values()) or (_is_blank(data) and None in data.values())


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return value is None or value == ""
