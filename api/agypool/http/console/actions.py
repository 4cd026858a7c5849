"""Handles the console's buttons. Each answers with a page that says what it did, which the script shows in place."""

from fastapi import APIRouter, Response

from agypool.http.app_context import AppContext, Context
from agypool.http.console.formats import plural
from agypool.http.console.pages import FAILURE_BATCHES
from agypool.http.console.rendering import ConsoleRoute, page

router = APIRouter(route_class=ConsoleRoute)


@router.post("/pause")
def pause(context: Context) -> Response:
    context.operator_pool.pause()
    return _done(context, "The pool is paused. Running jobs stop, and continue when you resume.")


@router.post("/resume")
def resume(context: Context) -> Response:
    context.operator_pool.resume()
    return _done(context, "Resumed the pool.")


@router.post("/batches/{batch_id}/pause")
def pause_batch(context: Context, batch_id: str) -> Response:
    batch = context.operator_pool.batch(batch_id).pause()
    return _done(context, "The batch has already ended." if batch.state == "ended" else "The batch is paused.")


@router.post("/batches/{batch_id}/resume")
def resume_batch(context: Context, batch_id: str) -> Response:
    batch = context.operator_pool.batch(batch_id).resume()
    return _done(context, "The batch has ended." if batch.state == "ended" else "Resumed the batch.")


@router.post("/batches/{batch_id}/cancel")
def cancel_batch(context: Context, batch_id: str) -> Response:
    context.operator_pool.batch(batch_id).cancel()
    return _done(context, "The jobs that had not ended are cancelled. Finished results are kept.")


@router.post("/batches/{batch_id}/retry")
def retry_batch(context: Context, batch_id: str, code: str | None = None) -> Response:
    return _retried(context, context.operator_pool.batch(batch_id).retry(codes=[code] if code else ()))


@router.post("/jobs/{job_id}/cancel")
def cancel_job(context: Context, job_id: str) -> Response:
    state = context.operator_pool.job(job_id).cancel().state
    message = f"The job has ended as {state}." if state.ended else "The job ends when its worker has stopped it."
    return _done(context, message)


@router.post("/jobs/{job_id}/retry")
def retry_job(context: Context, job_id: str) -> Response:
    return _retried(context, context.operator_pool.job(job_id).retry())


@router.post("/failures/{code}/retry")
def retry_lone_jobs(context: Context, code: str) -> Response:
    """Retry the jobs that the failures page counts under this cause, and that are in no batch."""
    pool = context.operator_pool
    failures = pool.overview(FAILURE_BATCHES, hours=0).failures
    job_ids = [job_id for failure in failures if failure.code == code for job_id in failure.lone]
    return _retried(context, sum(pool.job(job_id).retry(codes=[code]) for job_id in job_ids))


def _retried(context: AppContext, count: int) -> Response:
    return _done(context, f"Queued {plural(count, 'job')} again." if count else "There was nothing to retry.")


def _done(context: AppContext, message: str) -> Response:
    return page(context, "message", None, title="Done", message=message, live=False)
