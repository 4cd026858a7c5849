"""Stores prepared jobs and batches. Every interface starts its work here."""

import logging
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from agypool.client.foreground import Foreground, renewing
from agypool.client.session import Session
from agypool.model.base import now
from agypool.model.batch import BatchHeader, ExportTarget
from agypool.model.budget import NO_BUDGET, parse_budget
from agypool.model.errors import Conflict, InvalidInput, NotFound, PoolUnavailable
from agypool.model.ids import new_job_id
from agypool.model.outcome import State
from agypool.model.reasons import PauseReason
from agypool.reports.export import check_target, is_folder
from agypool.store import Store
from agypool.store.connection import StoreError
from agypool.store.deletion import Eraser
from agypool.store.drafts import draft_erased
from agypool.store.exports import export_name
from agypool.submit.batch import (
    Submission,
    check_budget_not_spent,
    check_runnable,
    new_header,
    new_jobs,
    retry_transient,
)
from agypool.submit.code_review import NO_CHANGES, prepare_review
from agypool.submit.estimate import Estimate, estimate
from agypool.submit.prepare import JobLike, PreparedJob
lazy from agypool.submit.extraction import Extraction

log = logging.getLogger("agypool")


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """Says how a batch is run, apart from what is in it."""

    key: str | None = None
    rerun: bool = False
    """The same jobs, with or without a key, go on with their batch, and its transient failures are retried.
    Otherwise a key only makes a repeated request harmless."""
    ends_interruption: bool = False
    """This is the command whose interruption paused the batch, so it ends that pause. It ends no other."""
    fresh: bool = False
    max_tokens: int | str | None = None
    target: ExportTarget | None = None
    """The local pool writes the batch there whenever it ends or pauses itself."""
    is_sample: bool = False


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
            earlier = store.jobs.submit(record, prepared.task, in_foreground=bool(self._foreground))
        if key and earlier and not prepared.repeats(earlier):
            raise Conflict(f"The key {key!r} belongs to another job, {job_id}. Choose a new key.")
        if self._foreground:
            self._foreground.hold(job_id)
        return job_id

    def start_batch(self, submission: Submission, options: BatchOptions) -> StartedBatch:
        """Queue a batch, or give the stored one that its key or, for a rerun, its jobs name."""
        budget = parse_budget(options.max_tokens)
        if options.key and options.fresh:
            raise InvalidInput("A key names one batch, and `fresh` always starts another. Give one of them.")
        if options.target:
            check_target(submission.kind, submission.layout, options.target)
        key = options.key or (submission.fingerprint if options.rerun else None)
        with self._session(starts_work=True) as store:
            check_runnable(store, submission, key, options.fresh)
            header = new_header(submission, key, budget if isinstance(budget, int) else None)
            if not (budget or options.key or options.fresh or (key and store.batches.with_key(key))):
                check_budget_not_spent(store, header)
            self._check_output_is_free(store, header, options)
            earlier = self._begin(store, header, options.fresh, submission.extra_jobs)
            if earlier:
                return self._go_on(store, earlier, submission, options)
            attached: set[str] = set()
            try:
                with renewing(self._session, lambda store: store.drafts.renew(header.id)):
                    self._attend(store, header.id)
                    self._schedule_output(store, header.id, options)
                    store.drafts.fill(header, new_jobs(store, header, 0, submission, options.fresh, attached))
            except BaseException as error:
                with suppress(StoreError):  # a worker erases it once its lease has lapsed
                    was_erased = not store.batches.exists(header.id)
                    Eraser(store, self._session.settings).discard_draft(header.id, attached)
                    if was_erased and isinstance(error, OSError):  # the file that it was uploading went too
                        raise draft_erased(header.id) from None
                raise
        return StartedBatch(header.id, submission.total + submission.extra_jobs, 0)

    def estimate(self, submission: Submission, key: str | None, fresh: bool) -> Estimate:
        """Tell what a batch would cost. That needs no pool, but only a pool can say what is paid for already."""
        try:
            if self._session.has_data():
                with self._session() as store:
                    return estimate(store, submission, key, fresh)
        except PoolUnavailable as error:
            log.warning("Every row counts as new, since the pool cannot be asked: %s", error.message)
        return estimate(None, submission, key, fresh)

    def start_extraction(
        self, extraction: Extraction, from_command: bool = False, target: ExportTarget | None = None
    ) -> Iterator[StartedBatch]:
        """Start the extraction's batch and, when the caller asks for the next, the other batch of a comparison.

        One from a command, or without a key, is a rerun. The batches of a comparison share the budget.
        """
        spec, key, ids = extraction.spec, extraction.spec.key, {}
        rerun, budget = from_command or not key, spec.max_tokens
        if isinstance(budget, int):
            budget = math.ceil(budget / len(extraction.submissions))
        for read, submission in extraction.submissions.items():
            if read != spec.read:
                key = None if rerun else f"{key}/{read}"
                target = None
            options = BatchOptions(
                key=key,
                rerun=rerun,
                ends_interruption=from_command,
                fresh=spec.fresh,
                max_tokens=budget,
                target=target,
                is_sample=bool(spec.sample),
            )
            started = self.start_batch(submission, options)
            ids[read] = started.id
            if len(ids) == len(extraction.submissions):
                extraction.discard_copies()
            if len(ids) == 2:
                with self._session() as store:
                    store.batches.link_comparison(ids["file"], ids["text"])
            yield started

    def _begin(self, store: Store, header: BatchHeader, fresh: bool, extra_jobs: int) -> BatchHeader | None:
        """Create the batch's draft, or give the whole batch that its key names."""
        while (batch_id := store.drafts.begin(header, fresh, extra_jobs)) != header.id:
            store.drafts.await_owner(batch_id)
            Eraser(store, self._session.settings).discard_abandoned()
            if not store.drafts.is_draft(batch_id) and store.batches.exists(batch_id):
                earlier = store.batches.header(batch_id)
                if earlier.fingerprint != header.fingerprint:
                    raise Conflict(f"That key belongs to another batch, {batch_id}. Choose a new key.")
                return earlier
        return None

    def _go_on(self, store: Store, header: BatchHeader, submission: Submission, options: BatchOptions) -> StartedBatch:
        """Take up a batch that was submitted before."""
        if submission.first.spec.max_tokens not in (None, header.max_job_tokens):
            raise Conflict(
                f"These jobs are batch {header.id}, whose jobs have another budget. To change that, cancel the batch "
                f"and run `agypool retry {header.id} --max-tokens N`."
            )
        # A request that is only being repeated must not undo a change of budget since.
        if (budget := parse_budget(options.max_tokens)) and (
            options.rerun or budget != (header.max_tokens or NO_BUDGET)
        ):
            store.batches.set_budget(header.id, budget)
        earlier = store.batches.get(header.id)
        if options.ends_interruption:
            store.foreground.release(header.id)
        self._attend(store, header.id)
        if options.ends_interruption:
            store.batches.resume(header.id, only=PauseReason.UNATTENDED)
        if options.rerun:
            retry_transient(store, submission, header.id, earlier.errors)
        if (stored := store.drafts.stored_rows(header.id)) < header.total:  # a killed submit of format 1
            store.drafts.fill(header, new_jobs(store, header, stored, submission, False, set()), stored)
        self._schedule_output(store, header.id, options)
        return StartedBatch(header.id, earlier.total, earlier.counts[State.SUCCEEDED] - earlier.reused)

    def _attend(self, store: Store, batch_id: str) -> None:
        """Tie the batch to its foreground command, before any of it can run."""
        if self._foreground:
            store.foreground.renew(batch_id)
            self._foreground.hold(batch_id)

    def _check_output_is_free(self, store: Store, header: BatchHeader, options: BatchOptions) -> None:
        """Refuse to take a path from a running batch whose results this one would not replace."""
        if not (self._session.local and (target := options.target)):
            return
        owner = store.exports.get(export_name(target.path))
        if not (owner and (options.is_sample or is_folder(header.kind, header.layout, Path(target.path)))):
            return
        with suppress(NotFound):
            is_same = store.batches.header(owner.batch_id).key == header.key
            if not is_same and store.batches.get(owner.batch_id).state in ("running", "waiting"):
                raise Conflict(
                    f"Batch {owner.batch_id} has yet to write {target.path}. Wait, cancel it, or name another -o."
                )

    def _schedule_output(self, store: Store, batch_id: str, options: BatchOptions) -> None:
        if options.is_sample != store.exports.is_sample(batch_id):
            store.exports.mark_sample(batch_id, options.is_sample)
        if self._session.local and options.target:
            store.exports.schedule(batch_id, options.target)
