"""Puts a checked batch in the store, without paying twice for what is already there."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from agypool.model.base import digest, now
from agypool.model.batch import BatchHeader, TableLayout
from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput
from agypool.model.ids import new_batch_id, row_job_id
from agypool.model.job import Job, JobError, StoredFile
from agypool.model.outcome import PERMANENT_ERRORS, UNREADABLE, State
from agypool.model.record import NewJob
from agypool.model.tier import quota_group
from agypool.store import Store
from agypool.store.batches import AT_A_TIME
from agypool.submit.packing import assign_packs
from agypool.submit.prepare import PreparedJob


@dataclass
class BatchItem:
    prepared: PreparedJob
    row: dict[str, Any] | None = None
    reuse: str | None = None
    problem: str | None = None
    """Says why its document cannot be read. The job is then stored as failed."""
    text_to_pack: str | None = None
    """Holds its document's text, if that may share a run."""

    def preview(self) -> dict[str, Any]:
        job = self.prepared.spec.model_dump(mode="json", exclude_defaults=True) | {"prompt": self.prepared.task.prompt}
        return job | {"row": self.row} | ({"problem": self.problem} if self.problem else {})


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


def check_runnable(store: Store, submission: Submission, key: str | None, fresh: bool) -> None:
    """Refuse a batch that no running worker could do, unless it is stored already or all its answers are."""
    if not (refusal := store.fleet.refusal(submission.requirements)):
        return
    if fresh or not ((key and store.batches.with_key(key)) or _all_answered(store, submission)):
        raise InvalidInput(f"{refusal.message} Nothing was queued.", refusal.code)


def _all_answered(store: Store, submission: Submission) -> bool:
    for item in submission.items(0):
        earlier = store.reuse.find([item.reuse]).get(item.reuse) if item.reuse else None
        if not (item.problem or (earlier and earlier.state is State.SUCCEEDED)):
            return False
    return True


def new_header(submission: Submission, key: str | None) -> BatchHeader:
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
    )


def resume_existing(store: Store, submission: Submission, batch_id: str, errors: Collection[str]) -> None:
    """Resume a batch that was submitted before, and retry the jobs that failed for a transient reason."""
    timeout = submission.first.spec.timeout
    if transient := set(errors).difference(PERMANENT_ERRORS):
        for job_ids in store.rows.job_ids(batch_id, *transient):
            store.jobs.retry(job_ids, transient, None, timeout.total_seconds() if timeout else None, only_longer=True)
    store.batches.resume(batch_id)


def new_jobs(store: Store, header: BatchHeader, index: int, submission: Submission, fresh: bool) -> Iterator[NewJob]:
    """Make the batch's jobs from an index on, store their files, and give them the answers that can be reused."""
    items, pack = submission.items(index), submission.pack
    while chunk := list(islice(items, math.ceil(AT_A_TIME / pack) * pack)):
        uploads: dict[Path, StoredFile] = {}
        for item in chunk:
            uploads |= item.prepared.uploads
        store.attach(uploads)
        known = {} if fresh else store.reuse.find([item.reuse for item in chunk if item.reuse])
        jobs = [_job(header, at, item, known.get(item.reuse or ""), fresh) for at, item in enumerate(chunk, index)]
        if pack > 1:
            jobs = assign_packs(jobs, [item.text_to_pack for item in chunk], submission.first.task.prompt, pack)
        yield from jobs
        index += len(chunk)


def _job(header: BatchHeader, index: int, item: BatchItem, earlier: Job | None, fresh: bool) -> NewJob:
    record = item.prepared.record(row_job_id(header.id, index + 1), header.id, reuse=item.reuse, fresh=fresh)
    if item.problem:
        return NewJob(record.failed(JobError(code=UNREADABLE, message=item.problem), now()), None, item.row)
    # A refusal is as sure to come again as an answer, and would be paid for again.
    if earlier and (earlier.state is State.SUCCEEDED or (earlier.error and earlier.error.code in PERMANENT_ERRORS)):
        record = record.reusing(earlier, now())
    return NewJob(record, item.prepared.task, item.row)
