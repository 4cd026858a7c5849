"""A row of a batch, and its result."""

from dataclasses import dataclass
from typing import Any, Literal

from agypool.model.job import Job

RowStatus = Literal["ok", "review", "failed", "pending"]


@dataclass(frozen=True)
class Result:
    job: Job
    row: dict[str, Any]
    """The caller's columns; for an extraction, `_file` and perhaps `_pages`."""
    status: RowStatus
    error: str | None = None
    """Why it failed, or why it needs review."""
    value: Any = None
    """The structured answer, or else the text. None unless the job succeeded."""
