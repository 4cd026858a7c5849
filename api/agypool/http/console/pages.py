"""Serves the console's pages, which only read."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from agypool.http.api.batches import Found, export_batch
from agypool.http.api.common import Cursor
from agypool.http.app_context import Context
from agypool.http.console import charts
from agypool.http.console.rendering import ConsoleRoute, page
from agypool.model.batch import MAX_JOBS
from agypool.model.outcome import State
from agypool.model.page import FIRST_PAGE
from agypool.model.row import MAX_RECORDS, RowStatus, RowTag
from agypool.reports.console_queries import PAGE_SIZE, Values

router = APIRouter(route_class=ConsoleRoute)
FAILURE_BATCHES = 50


@router.get("")
def overview(context: Context, hours: Annotated[int, Query(ge=1, le=48)] = 12) -> Response:
    found = context.operator_pool.overview(hours=hours)
    throughput = charts.rates(found.history, "succeeded", "failed")
    spend = charts.quota(found.history) if found.gauged else charts.rates(found.history, "tokens")
    values: Values = {"overview": found, "hours": hours, "throughput": throughput, "spend": spend}
    return page(context, "overview", found.fleet, holds=found.holds, **values)


@router.get("/batches")
def batches(context: Context, start: Cursor = FIRST_PAGE) -> Response:
    return page(context, "batches", later=start != FIRST_PAGE, **context.queries.batches(start))


@router.get("/batches/{batch_id}")
def batch(
    context: Context,
    batch_id: str,
    state: Literal[RowStatus, RowTag, "running"] | None = None,
    code: str | None = None,
    start: Annotated[int, Query(ge=0, le=10**12)] = 0,
    row: Annotated[int | None, Query(ge=1, le=MAX_JOBS * MAX_RECORDS)] = None,
    document: Annotated[int | None, Query(ge=1, le=MAX_JOBS)] = None,
) -> Response:
    """Show a page of rows from `start`, or from a `row`, or with `each` from a `document`'s first record."""
    handle = context.operator_pool.batch(batch_id)
    start = row - 1 if row else (document - 1) * MAX_RECORDS if document else start
    values = context.queries.batch(handle.id, code or state, start)
    values["score"] = handle.score() if values["batch"].reviewed and values["layout"] else None
    return page(context, "batch", state="failed" if code else state, code=code, step=PAGE_SIZE, **values)


@router.get("/batches/{batch_id}/export")
async def download(
    context: Context,
    batch: Found,
    suffix: Annotated[Literal["xlsx", "csv", "parquet", "jsonl"], Query(alias="format")] = "xlsx",
    explode: str = "",
    details: bool = False,
    cite: bool = False,
) -> Response:
    return await export_batch(context, batch, suffix, explode=explode or None, details=details, cite=cite)


@router.get("/search")
def search(
    context: Context,
    q: Annotated[str, Query(max_length=2000)] = "",
    start: Cursor = FIRST_PAGE,
    after: Annotated[int, Query(ge=0, le=MAX_JOBS * MAX_RECORDS)] = 0,
) -> Response:
    values = context.queries.search(q.strip(), start, after)
    return page(context, "search", words=q.strip(), later=start != FIRST_PAGE, live=False, **values)


@router.get("/jobs")
def jobs(context: Context, state: State | None = None, start: Cursor = FIRST_PAGE) -> Response:
    return page(context, "jobs", state=state, later=start != FIRST_PAGE, **context.queries.jobs(state, start))


@router.get("/jobs/{job_id}")
def job(context: Context, job_id: str) -> Response:
    return page(context, "job", **context.queries.job(context.operator_pool.job(job_id).id))


@router.get("/jobs/{job_id}/pages/{number}")
def source_page(context: Context, job_id: str, number: int) -> Response:
    picture, media_type = context.queries.picture(context.operator_pool.job(job_id).id, number)
    return Response(picture, media_type=media_type)


@router.get("/failures")
def failures(context: Context) -> Response:
    found = context.operator_pool.overview(FAILURE_BATCHES, hours=0)
    by_id = {batch.id: batch for batch in found.batches}
    examples = context.queries.examples(found.failures)
    return page(context, "failures", found.fleet, overview=found, batches=by_id, **examples)


@router.get("/workers")
def workers(context: Context) -> Response:
    return page(context, "workers", **context.queries.workers())
