"""Puts a checked batch in the store, without paying twice for what is already there."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import batched
from pathlib import Path
from typing import Any, Literal

from agypool.model.base import digest, now
from agypool.model.batch import BatchHeader, TableLayout
from agypool.model.engine import Requirement
from agypool.model.errors import Conflict, InvalidInput, NotFound
from agypool.model.ids import new_batch_id, row_job_id, row_number
from agypool.model.job import Job, JobError, StoredFile
from agypool.model.outcome import PERMANENT_ERRORS, UNREADABLE
from agypool.model.reasons import PauseReason
from agypool.model.record import NewJob
from agypool.model.retry import Retry
from agypool.model.row import MAX_RECORDS
from agypool.model.tier import quota_group
from agypool.store import Store
from agypool.store.drafts import AT_A_TIME
from agypool.submit.known_fields import KnownFields
from agypool.submit.packing import assign_packs
from agypool.submit.prepare import PreparedJob


@dataclass
class BatchItem:
    prepared: PreparedJob
    row: dict[str, Any] | None = None
    reuse: str | None = None
    reuse_document: list[Any] | None = None
    problem: str | None = None
    """Says why its document cannot be read, or its row makes no job. The job is then stored as failed."""
    text_to_pack: str | None = None
    """Holds its document's text, if that may share a run."""
    input: str | None = None
    question: str | None = None
    reading: int = 0
    pages: int = 0
    """So many pages or pictures are attached."""
    others: Sequence[BatchItem] = ()
    """The row's other jobs: the later parts of its document, and a second reading."""

    def preview(self) -> dict[str, Any]:
        job = self.prepared.spec.model_dump(mode="json", exclude_defaults=True) | {"prompt": self.prepared.task.prompt}
        return job | ({"problem": self.problem} if self.problem else {})


@dataclass(frozen=True)
class Submission:
    """A batch that has been checked whole. Its items are made again as they are stored, to keep memory flat."""

    kind: Literal["jobs", "extract"]
    name: str
    total: int
    fingerprint: str
    layout: TableLayout
    first: PreparedJob
    requirements: Collection[Requirement]
    items: Callable[[int], Iterator[BatchItem]]
    """Gives the items from an index on."""
    notes: Sequence[str] = ()
    """The caller should read these before the batch runs."""
    pack: int = 1
    pack_prompt: str = ""
    sampled_from: int = 0
    """For a sample, so many inputs could have been chosen."""
    command: str | None = None
    reuse_task: str | None = None
    extra_jobs: int = 0
    """The rows have so many jobs beyond one each."""
    answer_schema: dict[str, Any] | None = None
    field_keys: Mapping[str, str] = field(default_factory=dict)
    instructions: str | None = None
    reuses_fields: bool = True
    timeout_of: Callable[[int], timedelta | None] | None = None
    """Gives the timeout of the job at an index, where the jobs may differ in it."""


def check_runnable(store: Store, submission: Submission, key: str | None, fresh: bool) -> None:
    """Refuse a batch that no running worker could do, unless it is stored already or all its answers are."""
    escalate = submission.layout.escalate
    if escalate and (refusal := store.fleet.refusal([Requirement(escalate.model, escalate.effort)])):
        raise InvalidInput(f"{refusal.message} Nothing was queued.", refusal.code)
    if not (refusal := store.fleet.refusal(submission.requirements)):
        return
    if fresh or not ((key and store.batches.with_key(key)) or _all_answered(store, submission)):
        raise InvalidInput(f"{refusal.message} Nothing was queued.", refusal.code)


def check_budget_not_spent(store: Store, header: BatchHeader) -> None:
    """Refuse a new batch that would run, with no budget, what a budget has stopped, only because an input changed."""
    for batch_id in store.batches.unended() if header.command else ():
        try:
            is_same = store.batches.header(batch_id).command == header.command
            is_spent = is_same and store.batches.get(batch_id).paused is PauseReason.BUDGET
        except NotFound, Conflict:  # it has just been forgotten, or is a draft
            continue
        if is_spent:
            raise Conflict(
                f"Batch {batch_id} of the same command has spent its budget, and since the inputs have changed this "
                "would start another. Name a budget for the new one: --max-tokens N, or none."
            )


def _all_answered(store: Store, submission: Submission) -> bool:
    planned = planned_jobs(store, new_header(submission, None, None), 0, submission, fresh=False)
    return all(new.record.job.state.ended for chunk in planned for _, new in chunk)


def new_header(submission: Submission, key: str | None, max_tokens: int | None) -> BatchHeader:
    return BatchHeader(
        id=new_batch_id(),
        kind=submission.kind,
        name=submission.name,
        key=key and digest(key),
        fingerprint=submission.fingerprint,
        total=submission.total,
        group=quota_group(submission.first.choice.model),
        created_at=now(),
        layout=submission.layout,
        command=submission.command,
        max_tokens=max_tokens,
        max_job_tokens=submission.first.spec.max_tokens,
        reuse_task=submission.reuse_task,
        answer_schema=submission.answer_schema,
        instructions=submission.instructions,
        field_keys=dict(submission.field_keys),
    )


def retry_transient(store: Store, submission: Submission, batch_id: str, errors: Collection[str]) -> None:
    """Retry the jobs of a batch that was submitted before, if they failed for a transient reason."""
    timeout_of = submission.timeout_of or (lambda _: submission.first.spec.timeout)
    escalates = bool(submission.layout.escalate)
    if transient := set(errors).difference(PERMANENT_ERRORS):
        for job_ids in store.rows.job_ids(batch_id, *transient):
            timeouts = {job_id: timeout_of((row_number(job_id) or 1) - 1) for job_id in job_ids}
            seconds = {job_id: timeout.total_seconds() for job_id, timeout in timeouts.items() if timeout}
            store.jobs.retry(job_ids, Retry(transient, least_timeouts=seconds, rereads=escalates))


def new_jobs(
    store: Store, header: BatchHeader, index: int, submission: Submission, fresh: bool, attached: set[str]
) -> Iterator[NewJob]:
    """Make the batch's jobs from an index on, with the answers that can be reused. Their files go into `attached`."""
    for chunk in planned_jobs(store, header, index, submission, fresh):
        uploads: dict[Path, StoredFile] = {}
        for item, _ in chunk:
            uploads |= item.prepared.uploads
        attached.update(file.sha256 for file in uploads.values())
        store.attach(uploads, header.id)
        jobs = [new for _, new in chunk]
        if submission.pack > 1:
            jobs = assign_packs(jobs, [item.text_to_pack for item, _ in chunk], submission.pack_prompt, submission.pack)
        yield from jobs


def planned_jobs(
    store: Store | None, header: BatchHeader, index: int, submission: Submission, fresh: bool
) -> Iterator[list[tuple[BatchItem, NewJob]]]:
    """Give the jobs in chunks, each with what is known of its answer. This stores nothing."""
    known_fields = store and submission.reuses_fields and KnownFields(store, submission.field_keys)
    step, size = MAX_RECORDS if header.layout.each else 1, math.ceil(AT_A_TIME / submission.pack) * submission.pack
    for chunk in batched(enumerate(submission.items(index), index), size, strict=False):
        items = {
            row_job_id(header.id, at * step + 1, place): item
            for at, first in chunk
            for place, item in enumerate((first, *first.others))
        }
        earlier = store.reuse.find([item.reuse for item in items.values() if item.reuse]) if store and not fresh else {}
        jobs = [_job(job_id, header.id, item, earlier.get(item.reuse or ""), fresh) for job_id, item in items.items()]
        yield list(zip(items.values(), known_fields.fill(jobs) if known_fields else jobs, strict=True))


def _job(job_id: str, batch_id: str, item: BatchItem, earlier: Job | None, fresh: bool) -> NewJob:
    keys = {"reuse": item.reuse, "reuse_document": item.reuse_document, "question": item.question}
    record = item.prepared.record(job_id, batch_id, **keys, reading=item.reading, fresh=fresh)
    if item.problem:
        return NewJob(record.failed(JobError(code=UNREADABLE, message=item.problem), now()), None, item.row, item.input)
    return NewJob(record.after(earlier, now()), item.prepared.task, item.row, item.input)
