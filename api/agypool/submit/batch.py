"""Putting a checked batch in the store, without paying twice for what is already there."""

import math
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from agypool.model.base import digest, now
from agypool.model.batch import Layout, Plan
from agypool.model.engine import Need
from agypool.model.errors import InvalidInput
from agypool.model.job import Job, JobError, StoredFile
from agypool.model.outcome import LASTING, UNREADABLE, State
from agypool.model.record import Record
from agypool.model.task import Task
from agypool.model.tier import quota_group
from agypool.store import Store
from agypool.store.batches import AT_A_TIME
from agypool.submit.packing import seated
from agypool.submit.prepare import Draft


@dataclass
class Item:
    draft: Draft
    row: dict[str, Any] | None = None
    reuse: str | None = None
    problem: str | None = None
    """Why its document cannot be read; the job is then stored as failed."""
    small: str | None = None
    """Its document's text, if that may share a run."""

    def preview(self) -> dict[str, Any]:
        job = self.draft.spec.model_dump(mode="json", exclude_defaults=True) | {"prompt": self.draft.task.prompt}
        return job | {"row": self.row} | ({"problem": self.problem} if self.problem else {})


@dataclass(frozen=True)
class Submission:
    """A batch that has been checked whole. Its items are made again as they are stored, to keep memory flat."""

    kind: Literal["jobs", "extract"]
    name: str
    total: int
    fingerprint: str
    layout: Layout
    first: Draft
    needs: Collection[Need]
    items: Callable[[int], Iterator[Item]]
    """From that index on."""
    notes: Sequence[str] = ()
    """What the caller should know before it runs."""
    pack: int = 1

    @property
    def timeout(self) -> float | None:
        return self.first.spec.timeout.total_seconds() if self.first.spec.timeout else None


def check_runnable(store: Store, submission: Submission, key: str | None, fresh: bool) -> None:
    """Refuse a batch that no running worker could do, unless it is stored already or all its answers are."""
    if not (refusal := store.fleet.refusal(submission.needs)):
        return
    if fresh or not ((key and store.batches.with_key(key)) or _all_answered(store, submission)):
        raise InvalidInput(f"{refusal.message} Nothing was queued.", refusal.code)


def _all_answered(store: Store, submission: Submission) -> bool:
    for item in submission.items(0):
        earlier = store.jobs.answered([item.reuse]).get(item.reuse) if item.reuse else None
        if not (item.problem or (earlier and earlier.state is State.SUCCEEDED)):
            return False
    return True


def submit(
    store: Store, submission: Submission, key: str | None, fresh: bool, begun: Callable[[str, bool], None]
) -> tuple[Plan, int]:
    """Gives the plan, and how many jobs it already had. `begun` gets its id, and whether it is new, before any job."""
    wanted = Plan(
        id=f"b-{secrets.token_hex(5)}",
        kind=submission.kind,
        name=submission.name,
        key=key and digest(key),
        fingerprint=submission.fingerprint,
        total=submission.total,
        group=quota_group(submission.first.choice.model),
        created_at=now(),
        layout=submission.layout,
    )
    plan, had = store.batches.begin(wanted, fresh)
    begun(plan.id, plan is wanted)
    store.batches.fill(plan, had, _jobs(store, plan, had, submission, fresh))
    return plan, had


def go_on(store: Store, submission: Submission, batch_id: str, errors: Collection[str]) -> None:
    """With a batch that was submitted before. What failed for a passing reason is retried."""
    if passing := set(errors).difference(LASTING):
        for job_ids in store.batches.chunks(store.batches.plan(batch_id)):
            store.jobs.retry(job_ids, passing, None, submission.timeout, only_longer=True)
    store.batches.resume(batch_id)


def _jobs(
    store: Store, plan: Plan, index: int, submission: Submission, fresh: bool
) -> Iterator[tuple[Record, Task | None]]:
    items, pack = submission.items(index), submission.pack
    while chunk := list(islice(items, math.ceil(AT_A_TIME / pack) * pack)):
        uploads: dict[Path, StoredFile] = {}
        for item in chunk:
            uploads |= item.draft.uploads
        store.attach(uploads)
        known = {} if fresh else store.jobs.answered([item.reuse for item in chunk if item.reuse])
        jobs = [_job(plan, at, item, known.get(item.reuse or ""), fresh) for at, item in enumerate(chunk, index)]
        yield from (
            seated(jobs, [item.small for item in chunk], submission.first.task.prompt, pack) if pack > 1 else jobs
        )
        index += len(chunk)


def _job(plan: Plan, index: int, item: Item, earlier: Job | None, fresh: bool) -> tuple[Record, Task | None]:
    record = item.draft.record(plan.job_id(index), plan.id, row=item.row, reuse=item.reuse, fresh=fresh)
    if item.problem:
        return record.failed(JobError(code=UNREADABLE, message=item.problem), now()), None
    # A refusal is as sure to come again as an answer, and would be paid for again.
    if earlier and (earlier.state is State.SUCCEEDED or (earlier.error and earlier.error.code in LASTING)):
        record = record.reusing(earlier, now())
    return record, item.draft.task
