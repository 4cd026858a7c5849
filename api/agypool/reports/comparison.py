"""`--compare`: one sample, with its PDFs sent as files and as text."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from agypool.model.batch import Comparison, Difference, ReadModeStats
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.reports.results import rows_with_jobs
from agypool.store import Store


def compare(store: Store, as_files: str, as_text: str) -> Comparison:
    """Compare two batches over the same documents."""
    headers = [store.batches.header(batch_id) for batch_id in (as_files, as_text)]
    both = zip(*(rows_with_jobs(store, header) for header in headers), strict=True)
    # A document that goes the same way in both has one answer, which would agree with itself.
    pairs = [(row, file.job, text.job) for (row, file), (_, text) in both if file.reuse != text.reuse]
    answered = [(row, file, text) for row, file, text in pairs if file.state is text.state is State.SUCCEEDED]
    fields = list(headers[0].layout.fields) or ["response"]
    differences = [
        Difference(
            document=" ".join(row.columns.values()), field=name, file=_value(file, name), text=_value(text, name)
        )
        for row, file, text in answered
        for name in fields
        if _value(file, name) != _value(text, name)
    ]
    return Comparison(
        documents=len(answered),
        agreement={name: len(answered) - sum(each.field == name for each in differences) for name in fields},
        differences=differences,
        file=_stats(store, as_files, [file for _, file, _ in pairs]),
        text=_stats(store, as_text, [text for _, _, text in pairs]),
    )


def _value(job: Job, field: str) -> Any:
    return (job.response or "").strip() if job.data is None else job.data.get(field)


def _stats(store: Store, batch_id: str, jobs: Sequence[Job]) -> ReadModeStats:
    # A reused answer cost what the job that first gave it did.
    paid = [record.job for record in store.jobs.records([job.reused_from or job.id for job in jobs])]
    paid = [job for job in paid if job.attempts or job.usage_is_share]
    tokens = _mean(job.usage.total_tokens for job in paid if job.usage)
    return ReadModeStats(
        batch=batch_id,
        answered=sum(job.state is State.SUCCEEDED for job in jobs),
        unanswered=sum(job.state is not State.SUCCEEDED for job in jobs),
        tokens_per_document=None if tokens is None else round(tokens),
        seconds_per_document=_mean(sum(each.duration_seconds or 0 for each in job.attempts) for job in paid),
    )


def _mean(values: Iterable[float]) -> float | None:
    return fmean(known) if (known := list(values)) else None
