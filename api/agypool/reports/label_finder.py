"""Finds the likeliest place of a value that has no evidence: a figure that is much like it, or its field's label."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from agypool.documents.pages import read_pages
from agypool.model.finding import Evidence
from agypool.model.limited_process import Limits, OverLimit, call_limited
from agypool.quality.document import Document
from agypool.store import Store

_MOST_BYTES = 10_000_000
_LIMITS = Limits(seconds=2)
"""A person is waiting for the page, which is of use without the label too."""

_FIGURE = re.compile(r"[0-9](?:[0-9.,'/-]*[0-9])?")
_FEWEST_DIGITS, _LEAST_LIKENESS = 4, 0.75

Wanted = tuple[tuple[str, str, tuple[str, ...]], ...]
"""Holds each field with its value, and the words that may label it, the likeliest first."""


@lru_cache(maxsize=64)
def find_labels(
    store: Store, sha256: str, first_page: int, wanted: Wanted, pages: tuple[int, int] | None
) -> dict[str, Evidence]:
    """Give the likeliest place of each field on these pages of a stored file, or on any of them."""
    try:
        content = store.files.read(sha256)
        return call_limited(_LIMITS, _find, content, first_page, wanted, pages) if len(content) < _MOST_BYTES else {}
    except OverLimit, FileNotFoundError:
        return {}


def _find(content: bytes, first_page: int, wanted: Wanted, pages: tuple[int, int] | None) -> dict[str, Evidence]:
    document = Document([page._replace(number=number) for number, page in enumerate(read_pages(content), first_page)])
    start, end = document.window(pages)

    figures = {_digits(found[0]): found.span() for found in _FIGURE.finditer(document.text, start, end)}

    def place(value: str, labels: Sequence[str]) -> Evidence | None:
        digits = _digits(value)
        alike = get_close_matches(digits, figures, 1, _LEAST_LIKENESS) if len(digits) >= _FEWEST_DIGITS else []
        # The last one, since a column's heading comes before the total that has the same name.
        spans = (span for label in labels for span in reversed(document.find(label)) if start <= span[0] < end)
        span = figures[alike[0]] if alike else next(spans, None)
        return span and document.evidence(span, document.words(span))

    return {name: found for name, value, labels in wanted if (found := place(value, labels))}


def _digits(text: str) -> str:
    return re.sub("[^0-9]", "", text)
