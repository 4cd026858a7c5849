"""Formats numbers, times and users' values for the pages. The templates escape all of it."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from agypool.model.base import now

_BLOCK = 20_000


def number(value: float) -> str:
    return f"{value:,.0f}"


def compact(value: float) -> str:
    for size, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{letter}" if value < size * 999.5 else f"{value / size:,.0f}{letter}"
    return f"{value:.3g}"


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0", "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def span(seconds: float) -> str:
    """Format a duration in its two largest units."""
    if seconds < 9.95:
        return f"{seconds:.1f} s".replace(".0", "")
    minutes = round(seconds / 60)
    if minutes < 2:
        return f"{seconds:.0f} s"
    parts = zip(divmod(round(minutes / 60), 24), ("d", "h"), strict=True)
    if minutes < 48 * 60:
        parts = zip(divmod(minutes, 60), ("h", "min"), strict=True)
    return " ".join(f"{amount} {unit}" for amount, unit in parts if amount)


def relative(time: datetime) -> str:
    seconds = round((time - now()).total_seconds())
    return f"in {span(seconds)}" if seconds > 0 else f"{span(-seconds)} ago" if seconds < -1 else "just now"


def text(value: Any, longest: int | None = None, indent: int | None = None) -> str:
    """Format a value of an answer, whole or cut to the length of a table's cell."""
    shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)
    return shown if longest is None or len(shown) <= longest else f"{shown[:longest]}…"


def blocks(whole: str) -> Iterator[str]:
    """Cut a long text between lines, so that a browser can lay out only the blocks that are in view."""
    start = 0
    while start < len(whole):
        end = start + _BLOCK
        if end < len(whole):
            end = whole.rfind("\n", start, end) + 1 or whole.rfind(" ", start, end) + 1 or end
        yield whole[start:end]
        start = end


def columns(value: Any) -> list[str]:
    """Name the columns of a list of objects, which reads best as a table. Any other value has none."""
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return []
    return list(dict.fromkeys(name for item in value for name in item))
