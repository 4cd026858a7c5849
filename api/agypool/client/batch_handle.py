"""Defines the sync and async handles on a batch."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from agypool.client.handle import AsyncHandle, Handle, in_thread, in_thread_as
from agypool.client.outputs import Outputs, export_target
from agypool.client.session import Session
from agypool.client.waiting import BatchCompletions, BatchEnd, Timeout, assess_some
from agypool.model.base import now
from agypool.model.batch import Batch, Comparison, Forecast
from agypool.model.budget import parse_budget
from agypool.model.corrections import Corrections
from agypool.model.decision import Decision
from agypool.model.encoding import check_encoding
from agypool.model.errors import InvalidInput, NotFound
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.row import ROW_STATUSES, Result, RowStatus
from agypool.model.schema_shape import json_types
from agypool.model.score import Score, of_spot_checks
from agypool.model.tier import Choice
from agypool.reports.comparison import compare
from agypool.reports.overview import forecast_more, read_batch
from agypool.reports.results import results
from agypool.reports.tabulator import Tabulator
from agypool.store import Store
from agypool.store.deletion import Eraser
lazy from agypool.reports.decisions import Decider
lazy from agypool.reports.row_assessor import RowAssessor
lazy from agypool.reports.sheets.corrector import correct
lazy from agypool.reports.sheets.scoring import score
lazy from agypool.tables.read import ReadOptions

log = logging.getLogger("agypool")


class BatchHandle(Handle):
    def __init__(
        self, session: Session, batch_id: str, model: type[BaseModel] | None = None, compared: Sequence[str] = ()
    ) -> None:
        """Take the `model` that `results` gives instances of, and the ids of a comparison: as files, and as text."""
        super().__init__(session, batch_id)
        self._model = model
        self._compared = compared

    def get(self) -> Batch:
        with self._store(starts_work=False) as store:
            batch = read_batch(store, self.id)
            # With no worker, nobody else would finish the batch of a caller who polls.
            is_stuck = batch.checking and (batch.state == "ended" or not store.fleet.read().workers)
            return read_batch(store, self.id) if is_stuck and assess_some(store, self.id) else batch

    def forecast(self, jobs: int) -> Forecast | None:
        """Estimate the tokens and time for so many more jobs like those that this batch has run."""
        with self._store(starts_work=False) as store:
            return forecast_more(store, store.batches.get(self.id), max(jobs, 0))

    def wait(self, timeout: Timeout = None) -> Batch:
        """Give the batch once it has ended, or has paused itself. Past `timeout` this raises TimeoutError."""
        return BatchEnd(self._session, self.id, timeout).last()

    def as_completed(self, timeout: Timeout = None) -> Iterator[Job]:
        """Give each job as it ends, first those that already have. This stops where `wait` would return."""
        return (job for jobs in BatchCompletions(self._session, self.id, timeout) for job in jobs)

    def results(self, start: int = 0, count: int | None = None, status: RowStatus | None = None) -> Iterator[Result]:
        """Give up to `count` results after row number `start`, in input order. `status` leaves out the others."""
        if status not in (None, *ROW_STATUSES):
            raise InvalidInput(f"There is no status {status!r}. The statuses are {', '.join(ROW_STATUSES)}.")
        if min(start, count or 0) < 0:
            raise InvalidInput("`start` and `count` cannot be negative.")
        with self._store(starts_work=False) as store:
            header = store.batches.header(self.id)
            if status:
                RowAssessor(store, header).assess_all()  # which moves each row to the right index
            # The model's own validators can turn any answer into one for review, which no index knows.
            index = None if self._model and status == "review" else status
            found = map(self._as_model, results(store, header, start, None if status else count, index))
            yield from islice((result for result in found if status in (None, result.status)), count)

    def rows(self, explode: str | None = None, details: bool = False, cite: bool = False) -> Iterator[dict[str, Any]]:
        """Give the rows that `export` would write."""
        with self._store(starts_work=False) as store:
            header = store.batches.header(self.id)
            self._session.settings.make_home()
            tabulator = Tabulator(header.layout, explode, details, cite, any(store.rows.count(self.id, "unchecked")))
            with tabulator.table(results(store, header), self._session.settings.state) as (_, rows):
                yield from rows

    def export(
        self, path: str | Path, explode: str | None = None, details: bool = False, cite: bool = False
    ) -> Counter[str]:
        """Write the table in the format of the path's ending, at any time, and count the inputs in each status.

        A file that the pool did not write, or that has been edited, is first renamed: out.csv to out.1.csv.
        """
        return Outputs(self._session).export(self.id, export_target(path, explode, details, cite))

    def decide(self, decisions: Iterable[Decision | Mapping[str, Any]], write_outputs: bool = True) -> list[Result]:
        """Accept, correct or undo, and give the rows as they then stand. One wrong decision stores nothing.

        Without `write_outputs`, the local pool writes the batch's `-o` files a moment after this has returned.
        """
        parsed = [each if isinstance(each, Decision) else Decision.parse(each) for each in decisions]
        known = Outputs(self._session).notes(self.id) if write_outputs else []
        with self._store(starts_work=False) as store:
            found = Decider(store, store.batches.header(self.id)).decide(parsed)
        for note in self._write_outputs() if write_outputs else ():
            if note not in known:
                log.warning("%s", note)
        return list(map(self._as_model, found))

    def correct(
        self,
        path: str | Path,
        *,
        dry_run: bool = False,
        overwrite: bool = False,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Corrections:
        """Take the decisions in an export that a person has edited. One wrong cell stores nothing.

        With `overwrite`, each cell counts as it is, also where the row has changed since the export.
        """
        how = ReadOptions(sheet, encoding and check_encoding(encoding))
        with self._session.preparer() as preparer, self._store(starts_work=False) as store:
            file = preparer.table_file(str(path))
            # Nothing tells two people's uploads apart but their content, so only the same upload is the same file.
            source = file.relative_to(preparer.scratch) if file.is_relative_to(preparer.scratch) else file.resolve()
            done = correct(store, store.batches.header(self.id), file, str(source), how, dry_run, overwrite)
        return done if dry_run else done.replace(notes=[*done.notes, *self._write_outputs()])

    def score(self, truth: str | Path | None = None, *, sheet: str | None = None, encoding: str | None = None) -> Score:
        """Measure the model's answers against a table of the true values, or without one, by the spot checks."""
        how = ReadOptions(sheet, encoding and check_encoding(encoding))
        with self._store(starts_work=False) as store:
            header = store.batches.header(self.id)
            if truth is None:
                return of_spot_checks(store.reviews.spot_checks(self.id).values(), header.definitions)
            with self._session.preparer() as preparer:
                return score(store, header, preparer.table_file(str(truth)), how)

    def comparison(self, timeout: Timeout = None) -> Comparison:
        """Compare the two batches of an extraction with `compare`, once `wait` would return for both."""
        as_files, as_text = (BatchEnd(self._session, each, timeout).last() for each in self._compared_ids())
        with self._store(starts_work=False) as store:
            return compare(store, as_files.id, as_text.id)

    def pause(self) -> Batch:
        """Pause the batch. Running jobs are interrupted, and resume their conversations later."""
        with self._store(starts_work=False) as store:
            store.batches.pause(self.id)
            return read_batch(store, self.id)

    def resume(self, max_tokens: int | str | None = None) -> Batch:
        """End the batch's pause. A spent budget keeps it paused, until `max_tokens` is more or is "none"."""
        budget = parse_budget(max_tokens)
        with self._store() as store:
            if budget:
                store.batches.set_budget(self.id, budget)
            store.foreground.release(self.id)
            store.batches.resume(self.id)
            return read_batch(store, self.id)

    def cancel(self) -> Batch:
        """Cancel the jobs that have not ended, here and in the other batch of a comparison.

        A batch that is still being submitted is removed, and its submit fails.
        """
        with self._store(starts_work=False) as store:
            before = store.batches.get(self.id)
            if Eraser(store, self._session.settings).discard_draft(self.id):
                counts = dict.fromkeys(State, 0) | {State.CANCELLED: before.total}
                return before.replace(state="ended", counts=counts, waiting=None, paused=None, ended_at=now())
            for batch_id in store.batches.with_compared(self.id):
                store.batches.cancel(batch_id)
        try:
            return self.wait(3)
        except TimeoutError:
            return self.get()

    def _write_outputs(self) -> list[str]:
        """Write the outputs that are due, and say which edited files were set aside for them, and what failed."""
        outputs = Outputs(self._session)
        outputs.catch_up(self.id)
        return [*outputs.notes(self.id), *self.get().export_errors.values()]

    def _job_ids(self, store: Store, *where: str) -> Iterable[list[str]]:
        return store.rows.job_ids(self.id, *where)

    def _read_again(self, store: Store, choice: Choice, rows: Collection[int]) -> int:
        assessor = RowAssessor(store, store.batches.header(self.id))
        if missing := set(rows) - {row.number for row in store.rows.read(self.id, rows)}:
            raise NotFound(f"Batch {self.id} has no row {min(missing):,}.")
        if rows:
            return assessor.read_again(sorted(rows), choice)
        assessor.assess_all()
        return sum(assessor.read_again([row.number for row in it], choice) for it in store.rows.walk(self.id, "review"))

    def _compared_ids(self) -> Sequence[str]:
        with self._store(starts_work=False) as store:
            if batch_ids := self._compared or store.batches.comparison_ids(self.id):
                return batch_ids
        raise InvalidInput("This batch is in no comparison. Give extract a `sample` and `compare`.")

    @cached_property
    def _is_wrapped(self) -> bool:
        """Tell whether the model is no object, so that its answers come inside one."""
        schema = self._model.model_json_schema() if self._model else {}
        return json_types(schema, schema) != {"object"}

    def _as_model(self, result: Result) -> Result:
        if not self._model or result.value is None:
            return result
        try:
            value = result.value
            if self._is_wrapped:
                (value,) = value.values()
            return replace(result, value=self._model.model_validate(value, strict=False))
        except ValidationError as error:  # a validator of the model's own, which no JSON Schema can express
            return replace(result, value=None, status="review", error=str(error))


class AsyncBatchHandle(AsyncHandle[BatchHandle]):
    get = in_thread(BatchHandle.get)
    forecast = in_thread(BatchHandle.forecast)
    results = in_thread_as(list[Result], BatchHandle.results)
    rows = in_thread_as(list[dict[str, Any]], BatchHandle.rows)
    export = in_thread(BatchHandle.export)
    decide = in_thread(BatchHandle.decide)
    correct = in_thread(BatchHandle.correct)
    score = in_thread(BatchHandle.score)
    pause = in_thread(BatchHandle.pause)
    resume = in_thread(BatchHandle.resume)
    cancel = in_thread(BatchHandle.cancel)

    async def wait(self, timeout: Timeout = None) -> Batch:
        return await BatchEnd(self._session, self.id, timeout).last_async()

    def as_completed(self, timeout: Timeout = None) -> AsyncIterator[Job]:
        return (job async for jobs in BatchCompletions(self._session, self.id, timeout) for job in jobs)

    async def comparison(self, timeout: Timeout = None) -> Comparison:
        for batch_id in await asyncio.to_thread(self._sync._compared_ids):
            await BatchEnd(self._session, batch_id, timeout).last_async()
        return await asyncio.to_thread(self._sync.comparison, timeout)
