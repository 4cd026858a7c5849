"""Handles the console's buttons. Each answers with a page that says what it did, which the script shows in place."""

from collections.abc import Sequence
from contextlib import suppress

from fastapi import APIRouter, Response

from agypool.client.pool import find_handle
from agypool.http.app_context import AppContext, Context
from agypool.http.console.formats import plural
from agypool.http.console.pages import FAILURE_BATCHES
from agypool.http.console.rendering import ConsoleRoute, Posted, one, page
from agypool.http.console.review import RowNumber
from agypool.model.errors import NotFound
from agypool.model.holds import Hold
from agypool.model.outcome import BUDGET
from agypool.model.reasons import HoldCause

router = APIRouter(route_class=ConsoleRoute)


@router.post("/pause")
def pause(context: Context) -> Response:
    context.operator_pool.pause()
    return _done(context, "The pool is paused. Running jobs stop, and continue when you resume.")


@router.post("/resume")
def resume(context: Context) -> Response:
    context.operator_pool.resume()
    return _done(context, "Resumed the pool." + _still_held(context.operator_pool.overview(0, hours=0).holds))


@router.post("/batches/{batch_id}/pause")
def pause_batch(context: Context, batch_id: str) -> Response:
    batch = context.operator_pool.batch(batch_id).pause()
    return _done(context, "The batch has already ended." if batch.state == "ended" else "The batch is paused.")


@router.post("/batches/{batch_id}/resume")
def resume_batch(context: Context, batch_id: str, form: Posted) -> Response:
    batch = context.operator_pool.batch(batch_id).resume(one(form, "max_tokens") or None)
    if batch.state == "ended":
        return _done(context, "The batch has ended.")
    if batch.paused and batch.usage and batch.holds[0].cause is HoldCause.BUDGET:
        used = plural(batch.usage.total_tokens, "token")
        return _done(context, f"The batch stays paused: it has used {used}, so it needs a larger total, or no budget.")
    return _done(context, "Resumed the batch." + _still_held(batch.holds))


@router.post("/batches/{batch_id}/cancel")
def cancel_batch(context: Context, batch_id: str) -> Response:
    pool = context.operator_pool
    batch = pool.batch(batch_id).cancel()
    try:
        pool.batch(batch.id)
    except NotFound:
        return _done(context, "The batch was still being submitted, and has been removed. Nothing ran.", is_gone=True)
    if left := batch.total - batch.done:
        return _done(context, f"Cancelling. {plural(left, 'job')} will end once a worker has stopped them.")
    return _done(context, "The jobs that had not ended are cancelled. Finished results are kept.")


@router.post("/batches/{batch_id}/retry")
def retry_batch(context: Context, batch_id: str, code: str | None = None) -> Response:
    handle = context.operator_pool.batch(batch_id)
    count, batch = handle.retry(codes=[code] if code else ()), handle.get()
    return _retried(context, count, _still_held(batch.holds), code or (BUDGET if BUDGET in batch.errors else ""))


@router.post("/batches/{batch_id}/rows/{number}/retry")
def retry_row(context: Context, batch_id: str, number: RowNumber) -> Response:
    pool = context.operator_pool
    handle = pool.batch(batch_id)
    jobs = [job for job in context.reviews.row(handle.id, number, with_source=False).jobs if job.error]
    count = sum(pool.job(job.id).retry() for job in jobs)
    return _retried(context, count, _still_held(handle.get().holds), jobs[0].error_code if jobs else "")


@router.post("/jobs/{job_id}/cancel")
def cancel_job(context: Context, job_id: str) -> Response:
    state = context.operator_pool.job(job_id).cancel().state
    message = f"The job has ended as {state}." if state.ended else "The job ends when its worker has stopped it."
    return _done(context, message)


@router.post("/jobs/{job_id}/retry")
def retry_job(context: Context, job_id: str) -> Response:
    handle = context.operator_pool.job(job_id)
    count, job = handle.retry(), handle.get()
    return _retried(context, count, f" {job.waiting.message}" if job.waiting else "", job.error_code)


@router.post("/failures/{code}/retry")
def retry_cause(context: Context, code: str, lone: bool = False) -> Response:
    """Retry the jobs that the failures page counts under this cause, or only the `lone` ones, in no batch."""
    pool, count = context.operator_pool, 0
    failures = [it for it in pool.overview(FAILURE_BATCHES, hours=0).failures if it.code == code]
    for work_id in (each for it in failures for each in (*it.lone, *(() if lone else it.batches))):
        with suppress(NotFound):  # forgotten meanwhile
            count += find_handle(pool, work_id).retry(codes=[code])
    holds = [hold for hold in pool.overview(0, hours=0).holds if not hold.cause.is_own]
    return _retried(context, count, _still_held(holds), code)


def _still_held(holds: Sequence[Hold]) -> str:
    titles = [hold.title for hold in holds if not hold.cause.is_brief]
    return f" Still held: {'; '.join(titles)}." if titles else ""


def _retried(context: AppContext, count: int, held: str, code: str) -> Response:
    message = f"Queued {plural(count, 'job')} again.{held}" if count else "There was nothing to retry."
    if code == BUDGET:
        message += " A job that has spent its own budget needs `agypool retry ID --max-tokens N`."
    return _done(context, message)


def _done(context: AppContext, message: str, is_gone: bool = False) -> Response:
    """Say what was done. If what the page showed `is_gone`, the script shows this page instead."""
    return page(context, "message", None, title="Done", message=message, live=False, is_gone=is_gone)
