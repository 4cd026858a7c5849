"""Gives rows their status once their jobs have ended or a decision has changed, and has doubtful ones read again."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import batched

from agypool.model.base import now
from agypool.model.batch import BatchHeader
from agypool.model.decision import ABOUT_RECORDS
from agypool.model.ids import row_job_id
from agypool.model.limited_process import MOST_CHILDREN
from agypool.model.record import SECOND_READING, JobRecord, NewJob
from agypool.model.row import NO_DOCUMENT, UNASSESSED, Row, first_of_document
from agypool.model.tier import Choice
from agypool.reports.outcome import model_answer, result_of
from agypool.store import Store
from agypool.store.reviews import Assessed, RowChange
from agypool.store.rows import CHUNK
from agypool.submit.known_fields import KnownFields
lazy from agypool.reports.examination import Examiner

_SECONDS_AT_A_TIME = 0.25
_FIRST_TAKE, _LARGEST_TAKE = 2, 64
"""A take grows while rows are quick. One scan can take seconds."""
_FEWEST_FOR_THREADS = 16
"""Each thread starts a process for the parsers, which costs more than a few documents do."""
_NO_FAULT_OF_THE_MODEL = ("missing", "limit", "redefined", *ABOUT_RECORDS)


class RowAssessor:
    def __init__(self, store: Store, header: BatchHeader) -> None:
        self._store, self._header = store, header

    def assess_some(self) -> int:
        """Assess, for a moment, rows that nobody else is assessing, and count them."""
        until, count, size = time.monotonic() + _SECONDS_AT_A_TIME, 0, _FIRST_TAKE
        while time.monotonic() < until and (rows := self._store.rows.take_unassessed(self._header.id, size)):
            self.assess(rows)
            count, size = count + len(rows), min(2 * size, _LARGEST_TAKE)
        return count

    def assess_all(self, after: int = 0) -> None:
        for code in (UNASSESSED, NO_DOCUMENT):
            for chunk in self._store.rows.walk(self._header.id, code, after):
                self.assess(chunk)

    def assess(self, rows: Sequence[Row]) -> None:
        """Store the status of each of these rows that is due, also if it changes meanwhile."""
        store, header = self._store, self._header
        while rows := [row for row in rows if row.is_due]:
            jobs = self._jobs(rows)
            rows = [row for row in rows if jobs[row.number]]  # The others are being forgotten.
            examined = self._examine(rows, jobs)
            changes = [self._change(row, own, jobs[row.number]) for row, own in zip(rows, examined, strict=True)]
            changes = [it for it in changes if [each.row for each in it.assessed[:1]] != [it.before]]
            if header.layout.escalate and not store.reviews.is_cancelled(header.id):
                changes = [self._escalated(it, jobs[it.before.number], header.layout.escalate) for it in changes]
            held = store.reviews.save(header.id, changes)
            if needless := [job_id for it in changes for job_id in _needless_jobs(it, jobs[it.before.number])]:
                store.jobs.cancel(needless)
            again = [
                it.before.number for it, has_held in zip(changes, held, strict=True) if it.new_jobs or not has_held
            ]
            rows = store.rows.read(header.id, again) if again and not store.drafts.is_draft(header.id) else []

    def read_again(self, numbers: Sequence[int], choice: Choice) -> int:
        """Have another model read the documents of these rows, and count those that it had not read yet."""
        store, header, count = self._store, self._header, 0
        if header.layout.each:
            numbers = list(dict.fromkeys(map(first_of_document, numbers)))
        while rows := store.rows.read(header.id, numbers):
            jobs = self._jobs(rows)
            changes = [RowChange(row, (), self._new_jobs(row, jobs[row.number], choice)) for row in rows]
            changes = [change for change in changes if change.new_jobs]
            held = store.reviews.save(header.id, changes)
            count += sum(held)
            numbers = [it.before.number for it, has_held in zip(changes, held, strict=True) if not has_held]
            if numbers and (store.reviews.is_cancelled(header.id) or store.drafts.is_draft(header.id)):
                break
        return count

    @cached_property
    def examiner(self) -> Examiner:
        return Examiner(self._store, self._header)

    @cached_property
    def _known_fields(self) -> KnownFields:
        return KnownFields(self._store, self._header.field_keys)

    def _jobs(self, rows: Sequence[Row]) -> dict[int, list[JobRecord]]:
        wanted = {row.number: row.jobs or [row.job_id] for row in rows}
        job_ids = list(dict.fromkeys(job_id for own in wanted.values() for job_id in own))
        chunks = self._store.jobs.records_in_chunks(batched(job_ids, CHUNK, strict=False))
        found = {record.job.id: record for chunk in chunks for record in chunk}
        return {
            number: [found[job_id] for job_id in own] if all(job_id in found for job_id in own) else []
            for number, own in wanted.items()
        }

    def _examine(self, rows: Sequence[Row], jobs: dict[int, list[JobRecord]]) -> list[list[Row]]:
        def examine(row: Row) -> list[Row]:
            return [row] if row.checked else self.examiner.examine(row, jobs[row.number])

        is_large = self._header.kind == "extract" and self._header.total >= _FEWEST_FOR_THREADS
        if not is_large or sum(not row.checked for row in rows) < 2:
            return list(map(examine, rows))
        threads = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_CHILDREN))
        try:
            return list(threads.map(examine, rows))
        finally:
            threads.shutdown(cancel_futures=True)

    def _change(self, before: Row, examined: Sequence[Row], jobs: Sequence[JobRecord]) -> RowChange:
        by_id = {record.job.id: record.job for record in jobs}
        error = next((job.error_code for job in by_id.values() if job.error), None)
        assessed = []
        for row in examined:
            row = row._replace(status="ok", broken=())
            result = result_of(self._header, row, by_id[row.job_id])
            if result.reviewed and self._header.layout.rules:
                is_as_answered = result.value == model_answer(self._header, row, result.job)
                known = [finding for finding in row.findings if finding.rule]
                row = row._replace(broken=(known if is_as_answered else self.examiner.broken_rules(result.value)) or ())
                result = result_of(self._header, row, by_id[row.job_id])
            code = NO_DOCUMENT if not row.checked else error if row.jobs else None
            assessed.append(Assessed(row._replace(status=result.status, code=code), result))
        return RowChange(before, assessed)

    def _escalated(self, change: RowChange, jobs: Sequence[JobRecord], choice: Choice) -> RowChange:
        findings = (finding for _, result in change.assessed for finding in result.findings)
        is_doubtful = any(finding.kind not in _NO_FAULT_OF_THE_MODEL for finding in findings)
        # Only a new answer is escalated, so that an undo spends nothing.
        if change.before.checked or not is_doubtful or any(record.reading > SECOND_READING for record in jobs):
            return change
        new = self._new_jobs(change.before, jobs, choice)
        earlier = self._store.reuse.find([it.record.reuse for it in new if it.record.reuse and not it.record.fresh])
        return change._replace(
            new_jobs=[it._replace(record=it.record.after(earlier.get(it.record.reuse or ""), now())) for it in new]
        )

    def _new_jobs(self, row: Row, jobs: Sequence[JobRecord], choice: Choice) -> list[NewJob]:
        """Make the jobs of another reading, unless one is under way, or this model has given one."""
        given = ((it.job.model, it.effort) for it in jobs if not it.job.error)
        if (
            row.status == "failed"
            or not all(it.job.state.ended for it in jobs)
            or (choice.model, choice.effort) in given
        ):
            return []
        reading, new = max([SECOND_READING, *(record.reading for record in jobs)]) + 1, []
        for index, loaded in enumerate(self._store.jobs.load_many([it.job.id for it in jobs if not it.reading])):
            task = loaded.task
            if not task or task.may_write or task.continues:  # To run it twice might do harm.
                return []
            job_id = row_job_id(self._header.id, row.number, len(jobs) + index)
            record = loaded.record.read_again(job_id, reading, task.host, now()).on_model(
                choice, self._header.reuse_task
            )
            record = record.with_timeout(max(record.job.timeout_seconds, choice.timeout))
            new.append(NewJob(record, task.replace(pack=None, pack_member=None), input=row.input))
        return self._known_fields.fill(new)


def _needless_jobs(change: RowChange, jobs: Sequence[JobRecord]) -> list[str]:
    """Name the jobs that would read a row again although a person has just settled it. Records share theirs."""
    row, result = change.assessed[0]
    is_settled = result.reviewed and result.status == "ok" and not row.record
    return [it.job.id for it in jobs if is_settled and it.reading > SECOND_READING and not it.job.state.ended]
