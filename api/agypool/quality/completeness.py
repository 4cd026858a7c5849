"""Whether a list stops short of the table that it was taken from. Pure."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from agypool.quality.number_date_formats import fold

_FEWEST = 5
"""Lines that must be left over: totals and taxes often look like items."""
_SHARE = 0.2
_FIGURE = re.compile(r"[-−]?\d[\d.,'/:-]*")
_WORDS = re.compile(r"[^\W\d][\w'’.,&/-]*(?:\s+[^\W\d][\w'’.,&/-]*)*")


def lists_of(data: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """The answer's lists of objects that have any."""
    lists = {name: value for name, value in data.items() if isinstance(value, list) and value}
    return {name: items for name, items in lists.items() if all(isinstance(item, dict) for item in items)}


def uncovered(data: Mapping[str, Any], pages: Sequence[str], first_page: int = 1) -> str | None:
    """The reason for doubt, if many more lines are laid out like the items' own lines than there are items."""
    lists = lists_of(data)
    lines = [(number, fold(line)) for number, page in enumerate(pages, first_page) for line in page.splitlines()]
    items = [item for found in lists.values() for item in found]
    own = {at for item in items if (at := _line_of(item, lines)) is not None}
    # One figure is as likely a page number or an address.
    shapes = {shape for at in own if (shape := _shape(lines[at][1])).count("9") > 1}
    alike = [at for at, (_, line) in enumerate(lines) if _shape(line) in shapes]
    if len(alike) - len(items) < max(_FEWEST, _SHARE * len(alike)):
        return None
    page = next(lines[at][0] for at in alike if at not in own)
    return (
        f"{' and '.join(lists)} may be incomplete: the answer has {len(items):,}, and {len(alike):,} lines look like "
        f"them (the first other one is on page {page})"
    )


def _line_of(item: Mapping[str, Any], lines: Sequence[tuple[int, str]]) -> int | None:
    """The first line that holds the item's longest text."""
    text = max((fold(value).strip() for value in item.values() if isinstance(value, str)), key=len, default="")
    return next((at for at, (_, line) in enumerate(lines) if text in line), None) if text else None


def _shape(line: str) -> str:
    """`Brass hinge | 12 | 3.50` is `a|9|9`."""
    return "".join(_FIGURE.sub("9", _WORDS.sub("a", line)).split())
