"""The pages. They only read, and none reads more when more is stored."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Response

from agypool.http.console import charts, source
from agypool.http.console.rendering import ConsoleRoute, page
from agypool.http.state import Context
from agypool.model.batch import MAX_JOBS, row_number
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.reports.results import unanswered
from agypool.store import Store
from agypool.store.listing import Listing, Page

router = APIRouter(route_class=ConsoleRoute)

Start = Annotated[int, Query(ge=0, le=10**12)]
ROWS = 25
FAILURE_BATCHES = 50
_EXAMPLES = 3
_MOST_RUNNING = 500


@router.get("")
def overview(context: Context, hours: Annotated[int, Query(ge=1, le=48)] = 12) -> Response:
    it = context.pool.sync.overview(hours=hours)
    return page(
        context,
        "overview",
        it.fleet,
        overview=it,
        hours=hours,
        throughput=charts.rates(it.history, "succeeded", "failed"),
        spend=charts.quota(it.history) if it.gauged else charts.rates(it.history, "tokens"),
    )


@router.get("/batches")
def batches(context: Context, start: Start = 0) -> Response:
    pool = context.pool.sync
    with pool.session() as store:
        listed = Listing(store.scripts).batches(start, ROWS)
        found = pool.read_batches(listed.ids)
        return page(context, "batches", store.fleet.read(), batches=found, start=start, next=listed.next, step=ROWS)


@router.get("/batches/{batch_id}")
def batch(
    context: Context,
    batch_id: str,
    state: State | None = None,
    code: str | None = None,
    start: Start = 0,
    row: Annotated[int | None, Query(ge=1, le=MAX_JOBS)] = None,
) -> Response:
    handle = context.pool.sync.batch(batch_id)
    it, state = handle.get(), State.FAILED if code else state
    with context.pool.sync.session() as store:
        header = store.batches.header(handle.id)
        if state:
            listed = Listing(store.scripts).search(header, state, code, start, ROWS)
            rows = [unanswered(record) for record in store.jobs.records(sorted(listed.ids, key=row_number))]
            following = None if len(rows) == (it.errors.get(code, 0) if code else it.counts[state]) else listed.next
        else:
            start = min(row - 1 if row else start, max(it.total - 1, 0))
            rows, following = list(handle.results(start, ROWS)), start + ROWS if start + ROWS < it.total else None
        paging = {"start": start, "next": following, "step": ROWS}
        return page(
            context,
            "batch",
            store.fleet.read(),
            batch=it,
            layout=header.layout,
            rows=rows,
            state=state,
            code=code,
            **paging,
        )


@router.get("/jobs")
def jobs(context: Context, state: State | None = None, start: Start = 0) -> Response:
    with context.pool.sync.session() as store:
        if state:
            listed = Listing(store.scripts).jobs(state, start, ROWS)
        else:
            listed = Page([job_id for _, job_id in islice(store.jobs.ids(list(State)), ROWS)], None)
        prompts = {loaded.id: loaded.task.prompt for loaded in store.jobs.load_many(listed.ids) if loaded.task}
        shown = {"records": store.jobs.records(listed.ids), "prompts": prompts, "counts": store.fleet.counts()}
        paging = {"start": start, "next": listed.next, "step": ROWS}
        return page(context, "jobs", store.fleet.read(), state=state, **shown, **paging)


@router.get("/jobs/{job_id}")
def job(context: Context, job_id: str, sheet: Annotated[int, Query(alias="page", ge=1)] = 1) -> Response:
    pool = context.pool.sync
    handle = pool.job(job_id)
    with pool.session() as store:
        loaded, it = store.jobs.load(handle.id), handle.get()
        header = store.batches.header(it.batch) if it.batch else None
        row = row_number(it.id) if header else 0
        result = document = None
        if header and header.kind == "extract":
            result = next(pool.batch(header.id).results(row - 1, 1), None)
            document = source.describe(pool.session, loaded)
        live = handle.events_after(f"{len(it.attempts)}-0") if it.state is State.RUNNING else []
        values = {"job": it, "task": loaded.task, "record": loaded.record, "header": header, "row": row, "events": live}
        return page(context, "job", store.fleet.read(), result=result, source=document, sheet=sheet, **values)


@router.get("/jobs/{job_id}/pages/{number}")
def source_page(context: Context, job_id: str, number: int) -> Response:
    pool = context.pool.sync
    with pool.session() as store:
        picture, media_type = source.picture(pool.session, store.jobs.load(pool.job(job_id).id), number)
    return Response(picture, media_type=media_type)


@router.get("/failures")
def failures(context: Context) -> Response:
    it = context.pool.sync.overview(FAILURE_BATCHES, hours=0)
    with context.pool.sync.session() as store:
        examples = {each.code: _examples(store, each.code, each.lone, [*each.batches]) for each in it.failures}
    named = {batch.id: batch for batch in it.batches}
    return page(context, "failures", it.fleet, overview=it, batches=named, examples=examples)


@router.get("/workers")
def workers(context: Context) -> Response:
    with context.pool.sync.session() as store:
        running: dict[str, list[JobRecord]] = {}
        for record in store.jobs.records(Listing(store.scripts).jobs(State.RUNNING, 0, _MOST_RUNNING).ids):
            running.setdefault(record.job.attempts[-1].worker, []).append(record)
        return page(context, "workers", store.fleet.read(), running=running, most=_MOST_RUNNING)


def _examples(store: Store, code: str, lone: Sequence[str], batch_ids: Sequence[str]) -> list[JobRecord]:
    job_ids = [*lone[:_EXAMPLES]]
    if batch_ids and not job_ids:
        job_ids = (
            Listing(store.scripts).search(store.batches.header(batch_ids[0]), State.FAILED, code, 0, _EXAMPLES).ids
        )
    return [record for record in store.jobs.records(job_ids) if record.job.error]
