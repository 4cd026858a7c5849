"""Runs all the checks on one answer. The model never hears of a check, so it cannot make an answer fit one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from agypool.model.batch import TableLayout
from agypool.model.row import Finding
from agypool.quality.checks import Check
from agypool.quality.completeness import incomplete_reason, lists_of
from agypool.quality.verify import unverified


class Assessor:
    def __init__(self, layout: TableLayout) -> None:
        self._verify = layout.verify
        self._checks = [Check(expression, layout.fields) for expression in layout.checks]

    def findings(self, data: Mapping[str, Any], pages: Callable[[], Sequence[str]], first_page: int) -> list[Finding]:
        """Give the reasons to review the answer. `pages` gives the document's text, and is called only if needed."""
        return [Finding(kind=kind, message=message) for kind, message in self._doubts(data, pages, first_page)]

    def _doubts(
        self, data: Mapping[str, Any], pages: Callable[[], Sequence[str]], first_page: int
    ) -> Iterator[tuple[str, str]]:
        if all(value is None for value in data.values()) or (_is_blank(data) and None in data.values()):
            yield "empty", "No field was found in the document"
            return
        yield from (("check", problem) for check in self._checks if (problem := check.problem(data)))
        texts = pages() if self._verify or lists_of(data) else []
        if self._verify and (text := "\n".join(texts)).strip():
            yield from (("verify", problem) for problem in unverified(data, self._verify, text))
        elif self._verify:
            yield "verify", "There is no text to verify against"
        if lists_of(data) and (gap := incomplete_reason(data, texts, first_page)):
            yield "incomplete", gap


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_blank, value.values() if isinstance(value, dict) else value))
    return value is None or value == ""
