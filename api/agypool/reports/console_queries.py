"""The console's queries. Each gives the values of one page, and none reads more when more is stored."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from agypool.model.errors import Conflict
from agypool.model.holds import standing
from agypool.model.ids import row_number
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.page import Page, take_page
from agypool.model.row import RowTag
from agypool.reports import preview, search_queries
from agypool.reports.outcome import result_of
from agypool.reports.overview import Failure, read_batch, with_forecast
from agypool.reports.results import results, stored_results
from agypool.store import Store, pagination

PAGE_SIZE = 25
_EXAMPLES = 3
_MOST_RUNNING = 500
_TO_DO = (State.QUEUED, State.WAITING)
Values = dict[str, Any]


class ConsoleQueries:
    def __init__(self, open_store: Callable[[], AbstractContextManager[Store]], scratch: Path) -> None:
        self._open_store = open_store
        self._scratch = scratch

    def batches(self, cursor: str) -> Values:
        with self._open_store() as store:
            found, following = take_page(pagination.batches(store, cursor), PAGE_SIZE)
            batches = [with_forecast(store, batch) for batch in found]
            return {"fleet": store.fleet.read(), "batches": batches, "next": following}

    def batch(self, batch_id: str, where: str | None, start: int) -> Values:
        """Give the batch, and a page of its rows. `where` is a row's status, code or tag, or `running`."""
        with self._open_store() as store:
            batch = read_batch(store, batch_id)
            values: Values = {"batch": batch, "holds": batch.holds, "fleet": store.fleet.read()}
            try:
                header = store.batches.header(batch_id)
            except Conflict:  # a draft, whose rows are not all there
                return values | {"layout": None}
            start = start if header.layout.each else min(start, max(header.total - 1, 0))
            if where == State.RUNNING:
                jobs = [job for job in _running(store) if job.batch == batch_id]
                rows = store.rows.of_jobs(jobs)
                found = {rows[job.id].number: result_of(header, rows[job.id], job) for job in jobs if job.id in rows}
                page = Page([found[number] for number in sorted(found)], None)
            else:
                # A worker checks the rows of a batch that is still open.
                read = results if batch.state == "ended" else stored_results
                walk = read(store, header, start, PAGE_SIZE + 1, where)
                page = take_page(((str(each.number - 1), each) for each in walk), PAGE_SIZE)
            values |= {"layout": header.layout, "start": start, "next": page.next}
            tags = dict(zip(get_args(RowTag), store.rows.count(batch_id, *get_args(RowTag)), strict=True))
            return values | {
                "rows": page.items,
                "inputs": header.total,
                "row_counts": store.rows.counts(batch_id) | tags,
            }

    def jobs(self, state: State | None, cursor: str) -> Values:
        """Give a page of jobs. Queued and waiting ones are listed together, since no index tells them apart."""
        with self._open_store() as store:
            fleet = store.fleet.read()
            counts, holds = standing(fleet, store.batches.backlogs(fleet))
            wanted = _TO_DO if state in _TO_DO else (state,) if state else tuple(State)
            stored = {*wanted, State.RUNNING} if state in _TO_DO and fleet.lapsed else wanted
            job_ids, following = take_page(pagination.job_ids(store, stored, cursor), PAGE_SIZE)
            jobs = [record.job for record in store.jobs.records(job_ids) if record.job.state in wanted]
            prompts = {loaded.id: loaded.task.prompt for loaded in store.jobs.load_many(job_ids) if loaded.task}
            values = {"jobs": jobs, "prompts": prompts, "columns": _columns(store, jobs), "next": following}
            return values | {"fleet": fleet, "counts": counts, "holds": holds}

    def job(self, job_id: str) -> Values:
        with self._open_store() as store:
            loaded, job, header = store.jobs.load(job_id), store.jobs.get(job_id), None
            with suppress(Conflict):  # the job's batch is a draft
                header = store.batches.header(job.batch) if job.batch else None
            events = store.events.after(job_id, f"{len(job.attempts)}-0") if job.state is State.RUNNING else []
            values = {"job": job, "task": loaded.task, "header": header, "row": row_number(job_id), "events": events}
            return values | {"fleet": store.fleet.read(), "columns": _columns(store, [job]).get(job_id, {})}

    def search(self, words: str, cursor: str, after: int) -> Values:
        with self._open_store() as store:
            found = search_queries.find(store, words, cursor, after) if words else search_queries.Found()
            return {"fleet": store.fleet.read(), "found": found, "columns": _columns(store, found.jobs)}

    def picture(self, job_id: str, page: int) -> tuple[bytes, str]:
        with self._open_store() as store:
            return preview.picture(store, self._scratch, store.jobs.load(job_id), page)

    def examples(self, failures: Sequence[Failure]) -> Values:
        """Give a few failed jobs for each error code."""
        examples = {}
        with self._open_store() as store:
            for failure in failures:
                job_ids = failure.lone[:_EXAMPLES]
                if not job_ids:
                    chunks = store.rows.walk(next(iter(failure.batches)), failure.code, count=_EXAMPLES)
                    job_ids = [row.job_id for chunk in chunks for row in chunk]
                records = store.jobs.records(job_ids)
                examples[failure.code] = [record.job for record in records if record.job.error]
            return {"examples": examples, "columns": _columns(store, [job for got in examples.values() for job in got])}

    def workers(self) -> Values:
        with self._open_store() as store:
            jobs, running = _running(store), dict[str, list[Job]]()
            for job in jobs:
                running.setdefault(job.attempts[-1].worker, []).append(job)
            values = {"running": running, "columns": _columns(store, jobs), "most": _MOST_RUNNING}
            return values | {"fleet": store.fleet.read()}


def _running(store: Store) -> list[Job]:
    return [job for _, job in islice(pagination.jobs(store, [State.RUNNING]), _MOST_RUNNING)]


def _columns(store: Store, jobs: Sequence[Job]) -> dict[str, dict[str, Any]]:
    return {job_id: row.columns for job_id, row in store.rows.of_jobs(jobs).items()}
