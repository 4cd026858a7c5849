"""Assesses a document's answers. The document is parsed, and the user's checks are run, in a limited process."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from agypool.documents.ocr import has_ocr
from agypool.documents.pages import read_pages, with_ocr
from agypool.model.finding import Answer, Checked, Finding
from agypool.model.limited_process import Limits, OverLimit, call_limited, extend_limit
from agypool.model.page_text import Page
from agypool.quality.assess import Rules, check_answers, needs_document

_MOST_WORK_IN_PROCESS = 10_000_000
"""Without a loop, the work of the rules is bounded by their size times the answer's."""
_OCR_MEGABYTES = 2048
_INDEX_EXPANSION = 100
"""The index of a text takes up to this many times its size."""
_CHARACTERS_A_SECOND = 20_000
"""The checks get a second for this many characters of document and answer, which is some ten times their need."""


class Part(NamedTuple):
    """One of the stored files that together are a document."""

    read: Callable[[], bytes]
    first_page: int


def assess(rules: Rules, answers: Sequence[Answer], parts: Sequence[Part]) -> list[Checked]:
    """Give the findings and the evidence of each answer. A row of a `batch` has no parts."""
    files = [(part.read(), part.first_page) for part in parts] if needs_document(answers) else []
    if not files and _are_quick(rules.checks, answers):
        return check_answers(rules, answers, [])
    limits = Limits.for_file(sum(len(content) for content, _ in files), _INDEX_EXPANSION)
    try:
        checked, has_scans = call_limited(limits, _assess, rules, answers, files, use_ocr=False)
        # OCR takes seconds for a page, so it runs only where the text alone leaves something open.
        if has_scans and any(each.is_unchecked for each in checked) and has_ocr():
            limits = limits._replace(megabytes=limits.megabytes + _OCR_MEGABYTES)
            checked, _ = call_limited(limits, _assess, rules, answers, files, use_ocr=True)
    except OverLimit as error:
        work = "checking it against the document" if files else "running the checks"
        return [
            Checked([Finding(kind="limit", message=f"The answer is unchecked: {work} {error}")], {}) for _ in answers
        ]
    return checked


def _are_quick(checks: Sequence[str], answers: Sequence[Answer]) -> bool:
    """Tell whether the rules need no limited process, whose start a person who corrects a row would wait for."""
    text = " ".join(checks)
    return not text or ("for" not in text and len(text) * len(repr(answers)) <= _MOST_WORK_IN_PROCESS)


def _assess(
    rules: Rules, answers: Sequence[Answer], files: Sequence[tuple[bytes, int]], use_ocr: bool
) -> tuple[list[Checked], bool]:
    """Check the answers, and tell whether a page is unread."""
    pages: list[Page] = []
    for content, first_page in files:
        own = with_ocr(content, read_pages(content)) if use_ocr else read_pages(content)
        pages += [page._replace(number=number) for number, page in enumerate(own, first_page)]
    if pages:
        extend_limit((sum(len(page.text) for page in pages) + len(repr(answers))) / _CHARACTERS_A_SECOND)
    return check_answers(rules, answers, pages), any(page.is_unread for page in pages)
