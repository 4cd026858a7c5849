"""/v1/jobs"""

import asyncio
from collections.abc import AsyncIterable, Iterator
from contextlib import suppress
from typing import Annotated, Any

from fastapi import Body, Depends, Header, Query, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from agypool.client.async_pool import AsyncJobHandle
from agypool.client.pool import Pool
from agypool.http.api.common import (
    BINARY,
    HELD,
    Cursor,
    IdempotencyKey,
    Limit,
    Reply,
    download,
    error_event,
    paged,
    router,
    with_key,
)
from agypool.http.state import Context
from agypool.model.base import Model
from agypool.model.deletion import Erased
from agypool.model.errors import AgypoolError, NotFound
from agypool.model.event import EVENT_ID, START
from agypool.model.ids import new_job_id
from agypool.model.job import Job, StoredFile
from agypool.model.outcome import State
from agypool.model.page import FIRST_PAGE
from agypool.remote.requests import JobFields, RetryRequest, ReviewRequest, keyed

routes = router("jobs")


class Jobs(Model):
    jobs: list[Job]
    next: str | None


class RetriedJob(Job):
    retried: int


async def _job(context: Context, job_id: str) -> AsyncJobHandle:
    return await context.pool.job(job_id)


Found = Annotated[AsyncJobHandle, Depends(_job)]


@routes.post("/jobs", status_code=201, response_model=Job)
async def submit_job(context: Context, fields: Annotated[JobFields, Body()], key: IdempotencyKey, reply: Reply) -> Any:
    """The same key with the same job gives that job. `repo` with `access: edit` delegates work on a clone."""
    return await reply.created("jobs", lambda: context.remote.submit(keyed(fields, key)))


@routes.post("/reviews", status_code=201, response_model=Job)
async def submit_review(context: Context, request: ReviewRequest, key: IdempotencyKey, reply: Reply) -> Any:
    """A job that reviews a repository's diff. Its `data` has `findings`."""
    return await reply.created("jobs", lambda: context.remote.review(with_key(request, key)))


@routes.get("/jobs")
async def list_jobs(
    context: Context,
    key: str | None = None,
    state: Annotated[list[State] | None, Query()] = None,
    batch: str | None = None,
    start: Cursor = FIRST_PAGE,
    limit: Limit = 100,
) -> Jobs:
    """Newest first; those of a `batch` in input order."""
    jobs, following = await paged(_walk(context.pool.sync, key, state or list(State), batch, start), limit)
    return Jobs(jobs=jobs, next=following)


def _walk(pool: Pool, key: str | None, states: list[State], batch: str | None, start: str) -> Iterator[tuple[str, Job]]:
    if key is None or batch:
        yield from ((place, job) for place, job in pool.walk_jobs(states, batch, start) if key in (None, job.key))
    elif start == "0":
        with suppress(NotFound):
            if (job := pool.job(new_job_id(key)).get()).state in states:
                yield start, job


@routes.get("/jobs/{job_id}", response_model=Job)
async def get_job(context: Context, job_id: str, reply: Reply) -> Any:
    """By id or key. A wait that runs out gives the job as it is, and cancels nothing."""
    return await reply.show(lambda: context.pool.job(job_id))


@routes.get("/jobs/{job_id}/events", response_class=EventSourceResponse, dependencies=[HELD])
async def job_events(
    job: Found,
    after: Annotated[str, Query(pattern=EVENT_ID)] = START,
    last: Annotated[str | None, Header(alias="Last-Event-ID", pattern=EVENT_ID)] = None,
) -> AsyncIterable[ServerSentEvent]:
    """From the start, or after an event's id, up to `ended`, which holds the job."""
    try:
        async for event in job.events(last or after):
            data = event.model_dump_json(include={name for name, value in event if value is not None})
            yield ServerSentEvent(id=event.id, event=event.type, raw_data=data)
    except AgypoolError as error:
        yield error_event(error)


@routes.post("/jobs/{job_id}/cancel")
async def cancel_job(job: Found) -> Job:
    return await job.cancel()


@routes.post("/jobs/{job_id}/retry")
async def retry_job(context: Context, job: Found, request: RetryRequest | None = None) -> RetriedJob:
    """Fresh attempts for a job that failed or was cancelled."""
    retried = await context.remote.retry(job, request or RetryRequest())
    return RetriedJob(**dict(await job.get()), retried=retried)


@routes.delete("/jobs/{job_id}")
async def delete_job(context: Context, job: Found) -> Erased:
    """Forget an ended job, the files that only it used, and its conversation."""
    return await context.pool.forget(job.id)


@routes.get("/jobs/{job_id}/outputs")
async def list_outputs(job: Found) -> list[StoredFile]:
    return (await job.get()).outputs


@routes.get("/jobs/{job_id}/outputs/{name:path}", response_class=Response, responses={200: {"content": BINARY}})
async def get_output(job: Found, name: str) -> Response:
    try:
        content = await asyncio.to_thread(job.sync.output, name)
    except FileNotFoundError:
        raise NotFound(f"The file store no longer has {name!r}.") from None
    return Response(content, headers=download(name.rpartition("/")[2]), media_type="application/octet-stream")
