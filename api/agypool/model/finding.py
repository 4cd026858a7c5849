"""What the checks on an answer take and give."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NotRequired, TypedDict

from pydantic import Field

from agypool.model.base import Model

TEXT_FIELD = "response"
"""Findings and decisions treat an answer that is a text as one field of this name."""


class Finding(Model):
    """One reason why an answer needs review."""

    kind: str
    """The check that found it."""
    message: str
    fields: list[str] = Field(default_factory=list)
    """The top-level fields that it doubts. A finding about the whole row has none."""
    rule: str | None = None
    """The caller's own rule that is broken, as `TableLayout.rules` names it."""


class Evidence(TypedDict):
    """Where a value stands in its document."""

    page: int
    quote: str
    """The document's own words, label included."""
    start: int
    end: int
    """The value's place in the page's text, in characters."""
    box: NotRequired[tuple[float, float, float, float]]
    """Left, top, right and bottom, as shares of the page as it is shown. A text document has none."""


class Answer(NamedTuple):
    value: Any
    """The fields, or a text."""
    quotes: Mapping[str, str]
    """By top-level field, the words that the model says it took the value from."""
    pages: tuple[int, int] | None = None
    """The first and last page of one record among several."""


class Checked(NamedTuple):
    findings: list[Finding]
    evidence: dict[str, Evidence]
    """By a value's path, such as `total` or `items[0].price`."""
    is_unchecked: bool = False
    """The document has no text to check against."""


def is_within(path: str, outer: str) -> bool:
    """Tell whether a value's path is this one, or leads through it."""
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))
