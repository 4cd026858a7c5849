"""The buttons. Each answers with a page that says what it did; the script shows those words in place."""

from fastapi import APIRouter, Response

from agypool.http.console.formats import plural
from agypool.http.console.pages import FAILURE_BATCHES
from agypool.http.console.rendering import ConsoleRoute, page
from agypool.http.state import AtDoor, Door

router = APIRouter(route_class=ConsoleRoute)


@router.post("/pause")
def pause(door: AtDoor) -> Response:
    door.pool.sync.pause()
    return _done(door, "The pool is paused. Running jobs stop, and go on when you resume.")


@router.post("/resume")
def resume(door: AtDoor) -> Response:
    door.pool.sync.resume()
    return _done(door, "The pool goes on.")


@router.post("/batches/{batch_id}/pause")
def pause_batch(door: AtDoor, batch_id: str) -> Response:
    batch = door.pool.sync.batch(batch_id).pause()
    return _done(door, "The batch has already ended." if batch.state == "ended" else "The batch is paused.")


@router.post("/batches/{batch_id}/resume")
def resume_batch(door: AtDoor, batch_id: str) -> Response:
    batch = door.pool.sync.batch(batch_id).resume()
    return _done(door, "The batch has ended." if batch.state == "ended" else "The batch goes on.")


@router.post("/batches/{batch_id}/cancel")
def cancel_batch(door: AtDoor, batch_id: str) -> Response:
    door.pool.sync.batch(batch_id).cancel()
    return _done(door, "The jobs that had not ended are cancelled. Finished results are kept.")


@router.post("/batches/{batch_id}/retry")
def retry_batch(door: AtDoor, batch_id: str, code: str | None = None) -> Response:
    return _retried(door, door.pool.sync.batch(batch_id).retry(codes=[code] if code else ()))


@router.post("/jobs/{job_id}/cancel")
def cancel_job(door: AtDoor, job_id: str) -> Response:
    state = door.pool.sync.job(job_id).cancel().state
    return _done(
        door, f"The job has ended as {state}." if state.ended else "The job ends when its worker has stopped it."
    )


@router.post("/jobs/{job_id}/retry")
def retry_job(door: AtDoor, job_id: str) -> Response:
    return _retried(door, door.pool.sync.job(job_id).retry())


@router.post("/failures/{code}/retry")
def retry_lone_jobs(door: AtDoor, code: str) -> Response:
    """Those that the failures page counts under this cause, and that are in no batch."""
    pool = door.pool.sync
    job_ids = [
        job_id for it in pool.overview(FAILURE_BATCHES, hours=0).failures if it.code == code for job_id in it.lone
    ]
    return _retried(door, sum(pool.job(job_id).retry(codes=[code]) for job_id in job_ids))


def _retried(door: Door, count: int) -> Response:
    return _done(door, f"Queued {plural(count, 'job')} again." if count else "There was nothing to retry.")


def _done(door: Door, message: str) -> Response:
    return page(door, "message", None, title="Done", message=message, live=False)
