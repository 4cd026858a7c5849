"""Assesses one answer. Its document is parsed, and the user's checks are run, in a limited process."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from agypool.documents import pdf
from agypool.documents.media import HEAD_BYTES, image_ending
from agypool.model.errors import InvalidInput
from agypool.model.finding import Answer, Checked, Finding
from agypool.model.limited_process import Limits, OverLimit, call_limited
from agypool.quality.assess import Doubt, Rules, doubts, needs_text
from agypool.system.text import NotText, decode


class Part(NamedTuple):
    read: Callable[[], bytes]
    first_page: int


def assess(rules: Rules, answers: Sequence[Answer], parts: Sequence[Part]) -> list[Checked]:
    read, first_page = parts[0] if parts else (None, 1)
    found = [_one(rules, it.value, read, first_page) if isinstance(it.value, dict) else [] for it in answers]
    return [Checked([Finding(kind=kind, message=message) for kind, message in each], {}) for each in found]


def _one(rules: Rules, data: Mapping[str, Any], document: Callable[[], bytes] | None, first_page: int) -> list[Doubt]:
    """Give the reasons to review an answer. `document` is called only if a check needs the text."""
    content = document() if document and needs_text(rules, data) else None
    if content is None and not rules.checks:
        return list(doubts(rules, data, [], first_page))
    try:
        return call_limited(Limits.for_file(len(content or b"")), _assess, rules, data, content, first_page)
    except OverLimit as error:
        work = "running the checks" if content is None else "checking it against the document"
        return [("limit", f"The answer is unchecked: {work} {error}")]


def _assess(rules: Rules, data: Mapping[str, Any], content: bytes | None, first_page: int) -> list[Doubt]:
    return list(doubts(rules, data, _page_texts(content) if content else [], first_page))


def _page_texts(content: bytes) -> list[str]:
    """Return a stored document's text by page. It uses no temporary file, which every agy run could read."""
    if image_ending(content):
        return []
    if b"%PDF" in content[: 2 * HEAD_BYTES]:
        with suppress(InvalidInput):
            return pdf.page_texts(content)
    with suppress(NotText):
        return [decode(content).text]
    return []
