"""Stores prepared jobs and batches. Every interface starts its work here."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from agypool.client.foreground import Foreground
from agypool.client.session import Session
from agypool.model.base import now
from agypool.model.batch import ExportTarget, check_budget
from agypool.model.errors import InvalidInput
from agypool.model.ids import new_job_id
from agypool.model.outcome import State
from agypool.reports.export import check_target
from agypool.submit.batch import Submission, check_runnable, new_header, new_jobs, resume_existing
from agypool.submit.code_review import NO_CHANGES, prepare_review
from agypool.submit.prepare import JobLike, PreparedJob

if TYPE_CHECKING:
    from agypool.submit.extraction import Extraction


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """Says how a batch is run, apart from what is in it."""

    key: str | None = None
    rerun: bool = False
    """The same jobs, with or without a key, resume their batch, and its transient failures are retried.
    Otherwise a key only makes a repeated request harmless, and undoes no cancel, pause or budget."""
    fresh: bool = False
    max_tokens: int | None = None
    target: ExportTarget | None = None
    """The local pool writes the batch there when it ends."""


class StartedBatch(NamedTuple):
    id: str
    total: int
    already_done: int
    """So many jobs had succeeded in an earlier run of this batch."""


class Submitter:
    """Starts work. With a `foreground`, the work is leased from before it can run."""

    def __init__(self, session: Session, foreground: Foreground | None = None) -> None:
        self._session = session
        self._foreground = foreground

    def submit(self, job: JobLike, defaults: Mapping[str, Any] | None = None) -> str:
        with self._session.preparer() as preparer:
            return self.queue(preparer.prepare(preparer.spec(job, defaults)))

    def review(self, repo: Path, fields: Mapping[str, Any]) -> str:
        with self._session.preparer() as preparer:
            prepared, has_changes = prepare_review(preparer, repo, fields)
            return self.queue(prepared, None if has_changes else NO_CHANGES)

    def queue(self, prepared: PreparedJob, answer: Any = None) -> str:
        """Store a prepared job, and give its id. One whose `answer` is known already is stored as succeeded."""
        key = prepared.spec.key
        job_id = new_job_id(key)
        record = prepared.record(job_id, fingerprint=prepared.fingerprint if key else None)
        if answer:
            record = record.with_job(state=State.SUCCEEDED, data=answer, response=answer["status"], ended_at=now())
        with self._session(starts_work=not answer) as store:
            if prepared.requirement.cli_option and (refusal := store.fleet.refusal([prepared.requirement])):
                raise refusal
            store.attach(prepared.uploads)
            store.jobs.submit(record, prepared.task, in_foreground=bool(self._foreground))
        if self._foreground:
            self._foreground.hold(job_id)
        return job_id

    def start_batch(self, submission: Submission, options: BatchOptions) -> StartedBatch:
        """Queue a batch, or give the stored one that its key or, for a rerun, its jobs name."""
        check_budget(options.max_tokens)
        if options.key and options.fresh:
            raise InvalidInput("A key names one batch, and `fresh` always starts another. Give one of them.")
        if options.target:
            check_target(submission.kind, submission.layout, options.target)
        key = options.key or (submission.fingerprint if options.rerun else None)
        with self._session(starts_work=True) as store:
            check_runnable(store, submission, key, options.fresh)
            wanted, already_done = new_header(submission, key), 0
            header, stored_rows = store.batches.begin(wanted, options.fresh)
            if self._foreground:
                store.foreground.renew(header.id)
                self._foreground.hold(header.id)
            else:
                store.foreground.release(header.id)
            if header is wanted or options.rerun:
                store.batches.set_budget(header.id, options.max_tokens)
            if header is not wanted and options.rerun:
                earlier = store.batches.get(header.id)
                already_done = earlier.counts[State.SUCCEEDED] - earlier.reused
                resume_existing(store, submission, header.id, earlier.errors)
            store.batches.fill(header, stored_rows, new_jobs(store, header, stored_rows, submission, options.fresh))
            if self._session.local and options.target:
                store.batches.schedule_export(header.id, options.target)
        return StartedBatch(header.id, submission.total, already_done)

    def start_extraction(
        self, extraction: "Extraction", rerun: bool = False, target: ExportTarget | None = None
    ) -> Iterator[StartedBatch]:
        """Start the extraction's batch and, when the caller asks for the next, the other batch of a comparison.

        An extraction without a key is always a rerun. The batches of a comparison share the budget.
        """
        spec, key, ids = extraction.spec, extraction.spec.key, {}
        rerun = rerun or not key
        budget = spec.max_tokens and math.ceil(spec.max_tokens / len(extraction.submissions))
        for read, submission in extraction.submissions.items():
            if read != spec.read:
                key = None if rerun else f"{key}/{read}"
                target = None
            options = BatchOptions(key=key, rerun=rerun, fresh=spec.fresh, max_tokens=budget, target=target)
            started = self.start_batch(submission, options)
            ids[read] = started.id
            if len(ids) == 2:
                with self._session() as store:
                    store.batches.link_comparison(ids["file"], ids["text"])
            yield started

    def unschedule_export(self, batch_id: str) -> None:
        """Tell the local pool not to write the batch when it ends."""
        with self._session() as store:
            store.batches.schedule_export(batch_id, None)
