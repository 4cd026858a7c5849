"""A batch's jobs as results, each with a status that says whether to trust it."""

from collections.abc import Iterator
from typing import Any

from agypool.model.batch import BatchHeader
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.model.row import Result
from agypool.store import Store


def results(store: Store, header: BatchHeader, start: int = 0, count: int | None = None) -> Iterator[Result]:
    """In input order."""
    reviewer = _Reviewer(store, header) if header.kind == "extract" and header.layout.fields else None
    for record in store.batches.records(header, start, count):
        job, result = record.job, unanswered(record)
        if job.state is State.SUCCEEDED:
            doubts = reviewer.doubts(record) if reviewer else []
            value = job.response if job.data is None else job.data
            result = Result(job, result.row, "review" if doubts else "ok", "; ".join(doubts) or None, value)
        yield result


def unanswered(record: JobRecord) -> Result:
    """The job's row and its error, without the cost of looking at an answer."""
    job, row = record.job, record.row or {"key": record.job.key}
    if job.error:
        return Result(job, row, "failed", f"{job.error.code}: {job.error.message}")
    return Result(job, row, "pending")


class _Reviewer:
    """Judges answers after the fact. The model never hears of a check, so it cannot make an answer fit one."""

    def __init__(self, store: Store, header: BatchHeader) -> None:
        from agypool.quality.checks import Check

        self._store = store
        self._verify = header.layout.verify
        self._checks = [Check(expression, header.layout.fields) for expression in header.layout.checks]

    def doubts(self, record: JobRecord) -> list[str]:
        from agypool.quality.completeness import lists_of, uncovered
        from agypool.quality.verify import unverified

        data = record.job.data
        if all(value is None for value in data.values()) or (_blank(data) and None in data.values()):
            return ["No field was found in the document"]
        doubts = [problem for check in self._checks if (problem := check.problem(data))]
        pages = self._pages(record) if self._verify or lists_of(data) else []
        if self._verify:
            text = "\n".join(pages)
            doubts += unverified(data, self._verify, text) if text.strip() else ["There is no text to verify against"]
        first_page = int((record.row or {}).get("_pages", "").partition("-")[0] or 1)
        gap = uncovered(data, pages, first_page) if lists_of(data) else None
        return [*doubts, gap] if gap else doubts

    def _pages(self, record: JobRecord) -> list[str]:
        from agypool.documents.identify import texts_of

        try:
            return texts_of(self._store.files.read(record.files[0]))
        except FileNotFoundError:
            return []


def _blank(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_blank, value.values() if isinstance(value, dict) else value))
    return value is None or value == ""
