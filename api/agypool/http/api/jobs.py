"""Serves /v1/jobs and /v1/reviews."""

import asyncio
from collections.abc import AsyncIterable
from typing import Annotated, Any

from fastapi import Body, Depends, Header, Query, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent

from agypool.client.job_handle import AsyncJobHandle
from agypool.http.api import common
from agypool.http.api.common import BINARY, HELD, TEXT_BODY, Cursor, IdempotencyKey, Limit, Reply
from agypool.http.app_context import Context
from agypool.model.base import Model
from agypool.model.deletion import Erased
from agypool.model.errors import AgypoolError
from agypool.model.event import EVENT_ID, START
from agypool.model.job import Job, StoredFile
from agypool.model.outcome import State
from agypool.model.page import FIRST_PAGE
from agypool.remote.requests import JobFields, RetryRequest, ReviewRequest

routes = common.router("jobs")


class Jobs(Model):
    jobs: list[Job]
    next: str | None


class RetriedJob(Job):
    retried: int


async def _job(context: Context, job_id: str) -> AsyncJobHandle:
    return await context.pool.job(job_id)


Found = Annotated[AsyncJobHandle, Depends(_job)]


@routes.post("/jobs", status_code=201, response_model=Job, dependencies=[TEXT_BODY])
async def submit_job(context: Context, fields: Annotated[JobFields, Body()], key: IdempotencyKey, reply: Reply) -> Any:
    """Submit a job. The same key with the same job gives that job. `repo` with `access: edit` edits a clone."""
    fields["key"] = common.one_key(fields.get("key"), key)
    return await reply.created("jobs", lambda: context.pool.submit(fields))


@routes.post("/reviews", status_code=201, response_model=Job, dependencies=[TEXT_BODY])
async def submit_review(context: Context, request: ReviewRequest, key: IdempotencyKey, reply: Reply) -> Any:
    """Submit a job that reviews a repository's diff. Its `data` has `findings`."""
    return await reply.created("jobs", lambda: common.with_key(request, key).submit(context.pool))


@routes.get("/jobs")
async def list_jobs(
    context: Context,
    key: str | None = None,
    state: Annotated[list[State] | None, Query()] = None,
    batch: str | None = None,
    start: Cursor = FIRST_PAGE,
    limit: Limit = 100,
) -> Jobs:
    """List jobs, newest first, or those of a `batch` in input order."""
    jobs, following = await asyncio.to_thread(context.remote.list_jobs, key, state or list(State), batch, start, limit)
    return Jobs(jobs=jobs, next=following)


@routes.get("/jobs/{job_id}", response_model=Job)
async def get_job(context: Context, job_id: str, reply: Reply) -> Any:
    """Give a job by its id or key. A wait that runs out gives the job as it is, and cancels nothing."""
    return await reply.show(lambda: context.pool.job(job_id))


@routes.get("/jobs/{job_id}/events", response_class=EventSourceResponse, dependencies=[HELD])
async def job_events(
    context: Context,
    job: Found,
    after: Annotated[str, Query(pattern=EVENT_ID)] = START,
    last: Annotated[str | None, Header(alias="Last-Event-ID", pattern=EVENT_ID)] = None,
) -> AsyncIterable[ServerSentEvent]:
    """Stream events from the start, or after an event's id, up to `ended`, which holds the job."""
    try:
        async for event in context.remote.drain.until_stopping(job.events(last or after)):
            data = event.model_dump_json(include={name for name, value in event if value is not None})
            yield ServerSentEvent(id=event.id, event=event.type, raw_data=data)
    except AgypoolError as error:
        yield common.error_event(error, job.id)


@routes.post("/jobs/{job_id}/cancel")
async def cancel_job(job: Found) -> Job:
    return await job.cancel()


@routes.post("/jobs/{job_id}/resume")
async def resume_job(job: Found) -> Job:
    """Move a job that is held for the sign-in that it was submitted under to the local pool's present one."""
    return await job.resume()


@routes.post("/jobs/{job_id}/retry", dependencies=[TEXT_BODY])
async def retry_job(job: Found, request: RetryRequest | None = None) -> RetriedJob:
    """Give fresh attempts to a job that failed or was cancelled."""
    retried = await job.retry(**dict(request or {}))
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
    content = await job.output(name)
    return Response(content, headers=common.download(name.rpartition("/")[2]), media_type="application/octet-stream")
