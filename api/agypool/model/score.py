"""Measures a run: the accuracy of each field, and how many `ok` rows are wrong. Pure."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Literal

from pydantic import Field, computed_field

from agypool.model.base import Model

MOST_LISTED = 20
"""A score lists so many differences and unmatched rows, and counts the rest."""
_Z_95 = 1.959964


class FieldScore(Model):
    compared: int
    right: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def accuracy(self) -> float | None:
        return self.right / self.compared if self.compared else None


class WrongValue(Model):
    row: int
    name: str
    """The row's file, key or number."""
    status: str
    field: str
    expected: Any
    found: Any


class Unmatched(Model):
    count: int = 0
    first: list[str] = Field(default_factory=list)


class Score(Model):
    """The model's answers are measured, and the status that the checks gave them, as before any person's decision."""

    source: Literal["truth", "spot_checks"]
    ok_rows: int
    """The `ok` rows that were compared."""
    wrong_ok_rows: int
    review_rows: int = 0
    wrong_review_rows: int = 0
    unanswered_rows: int = 0
    """Rows of the truth that have failed or are pending. They count for no field."""
    decided_rows: int = 0
    """Of the rows that were compared, those that a person has accepted or corrected since."""
    fields: dict[str, FieldScore] = Field(default_factory=dict)
    differences: list[WrongValue] = Field(default_factory=list)
    """The first ones, those of `ok` rows before the others."""
    truth_without_row: Unmatched = Unmatched()
    rows_without_truth: Unmatched = Unmatched()
    ignored_columns: list[str] = Field(default_factory=list)
    """The truth's columns that are no field of the batch."""
    fields_without_truth: list[str] = Field(default_factory=list)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def error_rate(self) -> float | None:
        """The share of the `ok` rows that are wrong."""
        return self.wrong_ok_rows / self.ok_rows if self.ok_rows else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Wilson interval of `error_rate`. With no rows it is from 0 to 1."""
        return wilson_interval(self.wrong_ok_rows, self.ok_rows)


def wilson_interval(hits: int, trials: int) -> tuple[float, float]:
    if not trials:
        return 0.0, 1.0
    square = _Z_95**2
    centre, spread = hits + square / 2, _Z_95 * math.sqrt(hits * (trials - hits) / trials + square / 4)
    low, high = (centre - spread) / (trials + square), (centre + spread) / (trials + square)
    return low if hits else 0.0, high if hits < trials else 1.0


def of_spot_checks(checks: Collection[Collection[str]], fields: Iterable[str]) -> Score:
    """Score the `ok` rows that were drawn at random. Each check names the fields that a person found wrong."""
    wrong = Counter(name for check in checks for name in check)
    return Score(
        source="spot_checks",
        ok_rows=len(checks),
        wrong_ok_rows=sum(map(bool, checks)),
        decided_rows=len(checks),
        fields={name: FieldScore(compared=len(checks), right=len(checks) - wrong[name]) for name in fields},
    )
