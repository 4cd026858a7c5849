"""Tells whether a list in an answer stops short of the table that it was taken from."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from agypool.quality.number_date_formats import fold

_MIN_EXTRA_LINES = 5
"""Fewer extra lines than this raise no doubt, since totals and taxes often look like items."""
_MIN_EXTRA_SHARE = 0.2
_NUMBER = re.compile(r"[-−]?\d[\d.,'/:-]*")
_WORDS = re.compile(r"[^\W\d][\w'’.,&/-]*(?:\s+[^\W\d][\w'’.,&/-]*)*")


def lists_of(data: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """Return the answer's non-empty lists of objects, by field."""
    lists = {name: value for name, value in data.items() if isinstance(value, list) and value}
    return {name: items for name, items in lists.items() if all(isinstance(item, dict) for item in items)}


def incomplete_reason(data: Mapping[str, Any], pages: Sequence[str], first_page: int = 1) -> str | None:
    """Give a reason for review if far more lines of the pages look like items than the answer has items."""
    lists = lists_of(data)
    lines = [(number, fold(line)) for number, page in enumerate(pages, first_page) for line in page.splitlines()]
    items = [item for found in lists.values() for item in found]
    item_lines = {index for item in items if (index := _line_of(item, lines)) is not None}
    # A line with only one number is as likely a page number or an address.
    shapes = {shape for index in item_lines if (shape := _shape(lines[index][1])).count("9") > 1}
    alike = [index for index, (_, line) in enumerate(lines) if _shape(line) in shapes]
    if len(alike) - len(items) < max(_MIN_EXTRA_LINES, _MIN_EXTRA_SHARE * len(alike)):
        return None
    page = next(lines[index][0] for index in alike if index not in item_lines)
    return (
        f"{' and '.join(lists)} may be incomplete: the answer has {len(items):,}, and {len(alike):,} lines look like "
        f"them (the first other one is on page {page})"
    )


def _line_of(item: Mapping[str, Any], lines: Sequence[tuple[int, str]]) -> int | None:
    """Return the index of the first line that holds the item's longest text."""
    text = max((fold(value).strip() for value in item.values() if isinstance(value, str)), key=len, default="")
    return next((index for index, (_, line) in enumerate(lines) if text in line), None) if text else None


def _shape(line: str) -> str:
    """Reduce a line to its layout: `Brass hinge | 12 | 3.50` becomes `a|9|9`."""
    return "".join(_NUMBER.sub("9", _WORDS.sub("a", line)).split())
