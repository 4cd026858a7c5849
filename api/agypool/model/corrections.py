"""What an edited export decided."""

from typing import Any

from pydantic import Field

from agypool.model.base import Model


class Change(Model):
    row: int
    line: int
    field: str
    before: Any
    after: Any


class Corrections(Model):
    """The three counts are of the rows that the file has."""

    corrected: int
    accepted: int
    unchanged: int
    dry_run: bool = False
    changes: list[Change] = Field(default_factory=list)
    """The first of the corrected values."""
    notes: list[str] = Field(default_factory=list)
    """What was left out, and which cells differ from their rows and were not taken for edits."""
