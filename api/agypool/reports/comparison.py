"""`--compare`: one sample, with its PDFs sent as files and as text."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from agypool.model.batch import Comparison, Difference, ReadModeStats
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.store import Store


def compare(store: Store, as_files: str, as_text: str) -> Comparison:
    """Of two batches over the same documents."""
    headers = [store.batches.header(batch_id) for batch_id in (as_files, as_text)]
    # A document that goes the same way in both has one answer, which would agree with itself.
    pairs = [it for it in zip(*map(store.batches.records, headers), strict=True) if it[0].reuse != it[1].reuse]
    answered = [pair for pair in pairs if all(record.job.state is State.SUCCEEDED for record in pair)]
    fields = list(headers[0].layout.fields) or ["response"]
    differences = [it for pair in answered for field in fields if (it := _difference(field, *pair))]
    return Comparison(
        documents=len(answered),
        agreement={field: len(answered) - sum(it.field == field for it in differences) for field in fields},
        differences=differences,
        file=_way(store, as_files, [file.job for file, _ in pairs]),
        text=_way(store, as_text, [text.job for _, text in pairs]),
    )


def _difference(field: str, *records: JobRecord) -> Difference | None:
    file, text = (_value(record.job, field) for record in records)
    row = records[0].row or {}
    return None if file == text else Difference(document=" ".join(row.values()), field=field, file=file, text=text)


def _value(job: Job, field: str) -> Any:
    return (job.response or "").strip() if job.data is None else job.data.get(field)


def _way(store: Store, batch_id: str, jobs: Sequence[Job]) -> ReadModeStats:
    # A reused answer cost what the job that first gave it did.
    paid = [it.job for it in store.jobs.records([job.reused_from or job.id for job in jobs])]
    paid = [job for job in paid if job.attempts or job.usage_is_share]
    tokens = _mean(job.usage.total_tokens for job in paid if job.usage)
    return ReadModeStats(
        batch=batch_id,
        answered=sum(job.state is State.SUCCEEDED for job in jobs),
        unanswered=sum(job.state is not State.SUCCEEDED for job in jobs),
        tokens_per_document=None if tokens is None else round(tokens),
        seconds_per_document=_mean(sum(it.duration_seconds or 0 for it in job.attempts) for job in paid),
    )


def _mean(values: Iterable[float]) -> float | None:
    return fmean(known) if (known := list(values)) else None
