"""The pages. They only read, and none reads more when more is stored."""

from collections.abc import Sequence
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Response

from agypool.http.console import charts, source
from agypool.http.console.rendering import ConsoleRoute, page
from agypool.http.state import AtDoor
from agypool.model.batch import MAX_JOBS, row_number
from agypool.model.outcome import State
from agypool.model.record import Record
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
def overview(door: AtDoor, hours: Annotated[int, Query(ge=1, le=48)] = 12) -> Response:
    it = door.pool.sync.overview(hours=hours)
    return page(
        door,
        "overview",
        it.fleet,
        overview=it,
        hours=hours,
        throughput=charts.rates(it.history, "succeeded", "failed"),
        spend=charts.quota(it.history) if it.gauged else charts.rates(it.history, "tokens"),
    )


@router.get("/batches")
def batches(door: AtDoor, start: Start = 0) -> Response:
    pool = door.pool.sync
    with pool.session() as store:
        listed = Listing(store.link).batches(start, ROWS)
        found = pool.read_batches(listed.ids)
        return page(door, "batches", store.fleet.read(), batches=found, start=start, next=listed.next, step=ROWS)


@router.get("/batches/{batch_id}")
def batch(
    door: AtDoor,
    batch_id: str,
    state: State | None = None,
    code: str | None = None,
    start: Start = 0,
    row: Annotated[int | None, Query(ge=1, le=MAX_JOBS)] = None,
) -> Response:
    handle = door.pool.sync.batch(batch_id)
    it, state = handle.get(), State.FAILED if code else state
    with door.pool.sync.session() as store:
        plan = store.batches.plan(handle.id)
        if state:
            listed = Listing(store.link).search(plan, state, code, start, ROWS)
            rows = [unanswered(record) for record in store.jobs.records(sorted(listed.ids, key=row_number))]
            following = None if len(rows) == (it.errors.get(code, 0) if code else it.counts[state]) else listed.next
        else:
            start = min(row - 1 if row else start, max(it.total - 1, 0))
            rows, following = list(handle.results(start, ROWS)), start + ROWS if start + ROWS < it.total else None
        paging = {"start": start, "next": following, "step": ROWS}
        return page(
            door, "batch", store.fleet.read(), batch=it, layout=plan.layout, rows=rows, state=state, code=code, **paging
        )


@router.get("/jobs")
def jobs(door: AtDoor, state: State | None = None, start: Start = 0) -> Response:
    with door.pool.sync.session() as store:
        if state:
            listed = Listing(store.link).jobs(state, start, ROWS)
        else:
            listed = Page([job_id for _, job_id in islice(store.jobs.ids(list(State)), ROWS)], None)
        prompts = {entry.id: entry.task.prompt for entry in store.jobs.entries(listed.ids) if entry.task}
        shown = {"records": store.jobs.records(listed.ids), "prompts": prompts, "counts": store.fleet.counts()}
        paging = {"start": start, "next": listed.next, "step": ROWS}
        return page(door, "jobs", store.fleet.read(), state=state, **shown, **paging)


@router.get("/jobs/{job_id}")
def job(door: AtDoor, job_id: str, sheet: Annotated[int, Query(alias="page", ge=1)] = 1) -> Response:
    pool = door.pool.sync
    handle = pool.job(job_id)
    with pool.session() as store:
        entry, it = store.jobs.entry(handle.id), handle.get()
        plan = store.batches.plan(it.batch) if it.batch else None
        row = row_number(it.id) if plan else 0
        result = document = None
        if plan and plan.kind == "extract":
            result = next(pool.batch(plan.id).results(row - 1, 1), None)
            document = source.describe(pool.session, entry)
        live = handle.events_after(f"{len(it.attempts)}-0") if it.state is State.RUNNING else []
        values = {"job": it, "task": entry.task, "record": entry.record, "plan": plan, "row": row, "events": live}
        return page(door, "job", store.fleet.read(), result=result, source=document, sheet=sheet, **values)


@router.get("/jobs/{job_id}/pages/{number}")
def source_page(door: AtDoor, job_id: str, number: int) -> Response:
    pool = door.pool.sync
    with pool.session() as store:
        picture, media_type = source.picture(pool.session, store.jobs.entry(pool.job(job_id).id), number)
    return Response(picture, media_type=media_type)


@router.get("/failures")
def failures(door: AtDoor) -> Response:
    it = door.pool.sync.overview(FAILURE_BATCHES, hours=0)
    with door.pool.sync.session() as store:
        examples = {each.code: _examples(store, each.code, each.lone, [*each.batches]) for each in it.failures}
    named = {batch.id: batch for batch in it.batches}
    return page(door, "failures", it.fleet, overview=it, batches=named, examples=examples)


@router.get("/workers")
def workers(door: AtDoor) -> Response:
    with door.pool.sync.session() as store:
        running: dict[str, list[Record]] = {}
        for record in store.jobs.records(Listing(store.link).jobs(State.RUNNING, 0, _MOST_RUNNING).ids):
            running.setdefault(record.job.attempts[-1].worker, []).append(record)
        return page(door, "workers", store.fleet.read(), running=running, most=_MOST_RUNNING)


def _examples(store: Store, code: str, lone: Sequence[str], batch_ids: Sequence[str]) -> list[Record]:
    job_ids = [*lone[:_EXAMPLES]]
    if batch_ids and not job_ids:
        job_ids = Listing(store.link).search(store.batches.plan(batch_ids[0]), State.FAILED, code, 0, _EXAMPLES).ids
    return [record for record in store.jobs.records(job_ids) if record.job.error]
