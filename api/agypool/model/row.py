"""A row of a batch: what is stored for one input, and the result that callers get for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, get_args

from agypool.model.decision import Reviewed, StoredDecision
from agypool.model.finding import Evidence, Finding
from agypool.model.job import Job

RowStatus = Literal["ok", "review", "failed", "pending"]
ROW_STATUSES: tuple[RowStatus, ...] = get_args(RowStatus)
RowTag = Literal["unchecked", "reviewed", "denied"]
"""Rows are also indexed by these: no text to check against, a person's decision, and a denied tool."""

UNASSESSED = "UNASSESSED"
"""A row has this code from when its answer or its decision changes until its status is stored."""
REREADING = "REREADING"
"""A row has this code while a stronger model reads it. Its earlier answer stands meanwhile."""
NO_DOCUMENT = "NO_DOCUMENT"
"""The file store lacked the row's document. It may come back, so each reader tries the checks again."""

MAX_RECORDS = 100_000
"""With `each`, a document's rows are numbered from one past a multiple of this, so that they stay in order."""


class Standing(TypedDict):
    """The answer that stands for a row of several jobs, or for one record of an answer."""

    job: str
    value: NotRequired[Any]
    """This is left out where it is that job's own answer."""
    tokens: NotRequired[int]


class Row(NamedTuple):
    number: int
    """Rows count from 1, in input order."""
    jobs: list[str]
    """The ids of the jobs that were asked for this row. A document's later records have none of their own."""
    status: RowStatus
    code: str | None
    """The error code of one of its jobs, or one of the codes above."""
    columns: dict[str, Any]
    """The caller's columns; for an extraction, `_file` and perhaps `_pages`."""
    findings: list[Finding]
    evidence: dict[str, Evidence]
    standing: Standing | None
    checked: str | None
    """This is None until the checks have run on its answer, and "unchecked" if they had no text."""
    input: str | None
    """A hash of the input's content. Rows that share it share their paid answers and their decisions."""
    record: str
    """With `each`, this tells the document's records apart."""
    revision: int
    """This counts the changes of its jobs."""
    decision: StoredDecision | None
    broken: Sequence[Finding] = ()
    """With a decision, the caller's rules that the decided values break. `findings` are on the model's values."""

    @property
    def is_due(self) -> bool:
        """Tell whether a reader should assess the row before using it."""
        return self.code in (UNASSESSED, NO_DOCUMENT)

    @property
    def job_id(self) -> str:
        return self.standing["job"] if self.standing else self.jobs[0]

    @property
    def version(self) -> str:
        return f"{self.revision}.{self.decision.revision if self.decision else 0}"


@dataclass(frozen=True)
class Result:
    job: Job
    """The job whose answer stands. Of a document in parts, this is the first."""
    row: dict[str, Any]
    """The caller's columns; for an extraction, `_file` and perhaps `_pages`."""
    status: RowStatus
    error: str | None = None
    """Why it failed, or why it needs review."""
    value: Any = None
    """The structured answer, or else the text, with a person's corrections. It is None without an answer."""
    number: int = 0
    """The row's number, from 1. As `start`, it gives the results after this one."""
    findings: list[Finding] = field(default_factory=list)
    evidence: dict[str, Evidence] = field(default_factory=dict)
    """Where each value stands in the document, by its path, such as `total` or `items[0].price`."""
    reviewed: Reviewed | None = None
    unchecked: bool = False
    """The document has no text that the values could be checked against, and no person has decided."""
    tokens: int | None = None
    """What all the row's jobs used."""
    version: str = ""
    """A decision that carries this is refused if the row has changed since."""
    warnings: list[str] = field(default_factory=list)
    """The rules that a corrected row breaks. It is `ok` all the same, since a person has decided."""


def status_of(findings: Sequence[Finding]) -> RowStatus:
    """Give the status of an answered row."""
    return "review" if findings else "ok"


def first_of_document(number: int) -> int:
    """Give the number of the first row of this row's document, in a batch with `each`."""
    return number - (number - 1) % MAX_RECORDS


def row_label(number: int, has_records: bool) -> str:
    """Give a row's number as people see it. With `each`, 2.3 is the third record of the second document."""
    document, record = divmod(number - 1, MAX_RECORDS)
    return f"{document + 1:,}.{record + 1}" if has_records else f"{number:,}"
