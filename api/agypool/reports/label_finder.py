"""Finds where a document names a field, for a value that is not there itself and so has no evidence."""

from collections.abc import Sequence
from functools import lru_cache

from agypool.documents.pages import read_pages
from agypool.model.finding import Evidence
from agypool.model.limited_process import Limits, OverLimit, call_limited
from agypool.quality.document import Document
from agypool.store import Store

_MOST_BYTES = 10_000_000
_LIMITS = Limits(seconds=2)
"""A person is waiting for the page, which is of use without the label too."""

Wanted = tuple[tuple[str, tuple[str, ...]], ...]
"""Pairs each field with the words that may label it, the likeliest first."""


@lru_cache(maxsize=64)
def find_labels(
    store: Store, sha256: str, first_page: int, wanted: Wanted, pages: tuple[int, int] | None
) -> dict[str, Evidence]:
    """Give the place of each field's label on these pages of a stored file, or on any of them."""
    try:
        content = store.files.read(sha256)
        return call_limited(_LIMITS, _find, content, first_page, wanted, pages) if len(content) < _MOST_BYTES else {}
    except OverLimit, FileNotFoundError:
        return {}


def _find(content: bytes, first_page: int, wanted: Wanted, pages: tuple[int, int] | None) -> dict[str, Evidence]:
    document = Document([page._replace(number=number) for number, page in enumerate(read_pages(content), first_page)])
    start, end = document.window(pages)

    def place(labels: Sequence[str]) -> Evidence | None:
        # The last one, since a column's heading comes before the total that has the same name.
        spans = (span for label in labels for span in reversed(document.find(label)) if start <= span[0] < end)
        return next((document.evidence(span, document.words(span)) for span in spans), None)

    return {name: found for name, labels in wanted if (found := place(labels))}
