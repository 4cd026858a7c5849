"""Finds the pages that a conversion of a document, such as to Markdown, has skipped."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from agypool.model.page_text import Page
from agypool.quality.plain_text import words_of

_COPIED, _MISSING = 0.7, 0.3
"""A page counts as copied above the first share of its phrases, and as missing below the second."""
_LEAST_COPIED_SHARE = 0.5
"""Whole pages make up this much of a conversion. A summary or a translation copies none, or only a title page."""
_LEAST_OWN_PHRASES = 3


def skipped_pages(answer: str, pages: Sequence[Page]) -> list[int]:
    """Give the numbers of the pages whose words the answer lacks, if it is evidently a conversion."""
    said = words_of(answer)
    said_words, said_pairs = set(said), set(pairwise(said))
    words = [words_of(page.text) for page in pages]
    pairs = [set(pairwise(each)) for each in words]
    copied = set().union(*(each & said_pairs for each in pairs if len(each & said_pairs) > _COPIED * len(each)))
    if len(copied) <= _LEAST_COPIED_SHARE * len(said_pairs):
        return []
    # Headers and footers are on every page, so only what a page has alone shows that it was copied.
    pair_counts = Counter(pair for each in pairs for pair in each)
    word_counts = Counter(word for each in words for word in set(each))
    skipped = []
    for page, its_words, its_pairs in zip(pages, words, pairs, strict=True):
        own_pairs = [pair in said_pairs for pair in its_pairs if pair_counts[pair] == 1]
        own_words = [word in said_words for word in set(its_words) if word_counts[word] == 1]
        # A table that is copied in another order keeps its words, but not their pairs.
        lacks_words = sum(own_words) <= _COPIED * len(own_words)
        if len(own_pairs) >= _LEAST_OWN_PHRASES and sum(own_pairs) < _MISSING * len(own_pairs) and lacks_words:
            skipped.append(page.number)
    return skipped


def name_pages(numbers: Sequence[int], most: int = 8) -> str:
    """Name pages as in `pages 2, 5-7`."""
    runs = [[it for _, it in run] for _, run in groupby(enumerate(sorted(set(numbers))), lambda it: it[1] - it[0])]
    named = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    return f"page{'s' * (len(set(numbers)) > 1)} {', '.join(named[:most])}{' and more' * (len(named) > most)}"
