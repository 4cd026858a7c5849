"""A row of a batch: what is stored for one input, and the result that callers get for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from agypool.model.base import Model
from agypool.model.job import Job

RowStatus = Literal["ok", "review", "failed", "pending"]
ROW_STATUSES: tuple[RowStatus, ...] = get_args(RowStatus)
UNASSESSED = "UNASSESSED"
"""A row has this code once it has an answer, until all the checks have been run on that."""


class Finding(Model):
    """One reason why an answer needs review."""

    kind: str
    """The check that found it: empty, check, verify, incomplete, missing or limit."""
    message: str


DOCUMENT_MISSING = Finding.model_construct(kind="missing", message="The file store has no document to check against")
"""This finding is not final, since the document may come back."""


class Row(NamedTuple):
    number: int
    """Rows count from 1, in input order."""
    jobs: list[str]
    """The ids of the jobs that were asked for this row. The last one's answer stands."""
    status: RowStatus
    code: str | None
    """The error code of a failed row, or UNASSESSED."""
    columns: dict[str, Any]
    """The caller's columns; for an extraction, `_file` and perhaps `_pages`."""
    findings: list[Finding]

    @property
    def is_assessed(self) -> bool:
        return self.status in ("ok", "review") and not self.code

    @property
    def job_id(self) -> str:
        return self.jobs[-1]


@dataclass(frozen=True)
class Result:
    job: Job
    row: dict[str, Any]
    """The caller's columns; for an extraction, `_file` and perhaps `_pages`."""
    status: RowStatus
    error: str | None = None
    """Why it failed, or why it needs review."""
    value: Any = None
    """The structured answer, or else the text. It is None unless the job succeeded."""
    number: int = 0
    """The row's number, from 1. As `start`, it gives the results after this one."""


def status_of(findings: Sequence[Finding]) -> RowStatus:
    """Give the status of an answered row."""
    return "review" if findings else "ok"
