"""A handle on a batch."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from agypool.client.job_handle import Handle
from agypool.client.waiting import Timeout
from agypool.model.batch import Batch, Comparison, ExportTarget, Forecast, ReadMode, check_budget
from agypool.model.errors import InvalidInput
from agypool.model.job import Job
from agypool.reports.overview import forecast_more, read_batch
from agypool.store import Store

if TYPE_CHECKING:
    from agypool.model.row import Result


class BatchHandle(Handle):
    model: type[BaseModel] | None = None
    """If set, `results` gives instances of it."""
    already_done = 0
    """Jobs that had succeeded when this submission went on with an earlier batch."""
    ways: "Mapping[ReadMode, BatchHandle] | None" = None
    """With `compare`, the sample's two batches; this is one of them."""

    def get(self) -> Batch:
        with self._session() as store:
            return read_batch(store, self.id)

    def forecast(self, jobs: int) -> Forecast | None:
        """For so many more jobs like those that this batch has run."""
        with self._session() as store:
            return forecast_more(store, store.batches.get(self.id), jobs)

    def wait(self, timeout: Timeout = None, watch: Callable[[Batch], None] | None = None) -> Batch:
        """The batch once it has ended, or has paused itself. Past `timeout` this raises TimeoutError."""
        watch, first = watch or self._warn_once(), True

        def look(store: Store, seconds: float) -> Batch:
            nonlocal first
            if not first:
                time.sleep(min(seconds, 0.02))  # many jobs may end in a moment; one look serves them all
                store.batches.await_change(self.id, seconds)
            first = False
            return read_batch(store, self.id)

        for batch in self._watch(look, timeout):
            watch(batch)
            if batch.is_finished:
                break
        with self._session() as store:
            if self._session.local and self.id in store.batches.due_exports():
                from agypool.reports.export import write_scheduled_export

                write_scheduled_export(store, self.id)
        return batch

    def as_completed(self, timeout: Timeout = None) -> Iterator[Job]:
        """Each job as it ends, those that already have first. Stops where `wait` would return."""
        look = self.completions()
        for jobs, more in self._watch(lambda _, seconds: look(seconds), timeout):
            yield from jobs
            if more is None:
                return

    def completions(self) -> Callable[[float], tuple[list[Job], bool | None]]:
        """Each call waits up to so long, and gives newly ended jobs and whether more are ready; None at the end."""
        cursor, given, warn = "0", set[str](), self._warn_once()

        def look(seconds: float) -> tuple[list[Job], bool | None]:
            nonlocal cursor
            with self._session() as store:
                batch = store.batches.get(self.id)
                job_ids, after = store.batches.ended_since(self.id, cursor, 0 if batch.is_finished else seconds)
                jobs = [it.job for it in store.jobs.records(list(dict.fromkeys(job_ids))) if it.job.state.ended]
            warn(batch)
            jobs, cursor = [job for job in jobs if job.id not in given], after
            given.update(job.id for job in jobs)
            return jobs, None if batch.is_finished and not job_ids else bool(job_ids)

        return look

    def results(self, start: int = 0, count: int | None = None) -> Iterator["Result"]:
        """One for each input, in input order, as things stand now."""
        from agypool.reports.results import results

        with self._session() as store:
            yield from map(self._typed, results(store, store.batches.header(self.id), start, count))

    def rows(self, explode: str | None = None, details: bool = False) -> Iterator[dict[str, Any]]:
        """The rows that `export` would write."""
        from agypool.reports.export import Tabulator
        from agypool.reports.results import results

        with self._session() as store:
            header = store.batches.header(self.id)
            yield from Tabulator(header.layout, explode, details).rows(results(store, header))

    def export(self, path: str | Path, explode: str | None = None, details: bool = False) -> Counter[str]:
        """Write CSV, TSV, JSONL or XLSX, atomically, at any time. Gives the number of inputs in each status."""
        from agypool.reports.export import export

        with self._session() as store:
            return export(
                store, store.batches.header(self.id), ExportTarget(path=str(path), explode=explode, details=details)
            )

    def comparison(self, timeout: Timeout = None) -> Comparison:
        """Of an extraction with `compare`, once both ways have ended. `timeout` is for each."""
        from agypool.reports.comparison import compare

        if not self.ways:
            raise InvalidInput("This batch was read one way. Give extract a `sample` and `compare=True`.")
        for way in self.ways.values():
            way.wait(timeout)
        with self._session() as store:
            return compare(store, self.ways["file"].id, self.ways["text"].id)

    def unschedule_export(self) -> None:
        """The local pool need not write this batch when it ends."""
        with self._session() as store:
            store.batches.schedule_export(self.id, None)

    def pause(self) -> Batch:
        """Running jobs are interrupted, and resume their conversations later."""
        with self._session() as store:
            store.batches.pause(self.id)
            return read_batch(store, self.id)

    def resume(self, max_tokens: int | None = None) -> Batch:
        """`max_tokens` is the new budget. Without one, a batch that has spent its budget goes on with none."""
        check_budget(max_tokens)
        with self._session(work=True) as store:
            if max_tokens or store.batches.get(self.id).paused == "budget":
                store.batches.set_budget(self.id, max_tokens)
            store.locks.release_foreground(self.id)
            store.batches.resume(self.id)
            return read_batch(store, self.id)

    def cancel(self) -> Batch:
        with self._session() as store:
            store.batches.cancel(self.id)
        try:
            return self.wait(3, lambda _: None)
        except TimeoutError:
            return self.get()

    def job_ids(self, store: Store, *where: str) -> Iterator[list[str]]:
        return store.rows.job_ids(self.id, *where)

    def _after_retry(self, store: Store) -> None:
        """An operator's pause and a spent budget stand."""
        if store.batches.get(self.id).paused in ("failures", "unattended", "cancel"):
            store.batches.resume(self.id)

    def _typed(self, result: "Result") -> "Result":
        if not self.model or result.value is None:
            return result
        try:
            return replace(result, value=self.model.model_validate(result.value, strict=False))
        except ValidationError as error:  # a validator of the model's own, which no JSON Schema can express
            return replace(result, value=None, status="review", error=str(error))
