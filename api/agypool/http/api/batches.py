"""Serves /v1/batches and /v1/extractions."""

import asyncio
from collections.abc import AsyncIterable, AsyncIterator, Iterator
from typing import IO, Annotated, Any, Literal

from fastapi import Depends, Query
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent

from agypool.client.batch_handle import AsyncBatchHandle
from agypool.http.api import common
from agypool.http.api.common import BINARY, HELD, TEXT_BODY, Cursor, IdempotencyKey, Limit, Reply, Start
from agypool.http.app_context import Context
from agypool.model.base import Model
from agypool.model.batch import Batch, Comparison
from agypool.model.budget import Budget
from agypool.model.corrections import Corrections
from agypool.model.deletion import Erased
from agypool.model.errors import AgypoolError
from agypool.model.extract_spec import ExtractSpec
from agypool.model.page import FIRST_PAGE
from agypool.model.row import Result, RowStatus
from agypool.model.score import Score
from agypool.remote.requests import (
    BatchRequest,
    CorrectRequest,
    DecisionsRequest,
    ResumeRequest,
    RetryRequest,
    ScoreRequest,
)

routes = common.router("batches")
_PROGRESS_EVERY = 1.0


class Batches(Model):
    batches: list[Batch]
    next: str | None


class Results(Model):
    results: list[Result]
    total: int
    next: int | None


class Decided(Model):
    results: list[Result]


class RetriedBatch(Batch):
    retried: int


async def _batch(context: Context, batch_id: str) -> AsyncBatchHandle:
    return await context.pool.batch(batch_id)


Found = Annotated[AsyncBatchHandle, Depends(_batch)]


@routes.post("/batches", status_code=201, response_model=Batch, dependencies=[TEXT_BODY])
async def submit_batch(context: Context, request: BatchRequest, key: IdempotencyKey, reply: Reply) -> Any:
    """Submit a batch. One wrong job queues nothing, and the same key gives the same batch."""
    return await reply.created("batches", lambda: common.with_key(request, key).submit(context.pool))


@routes.post("/extractions", status_code=201, response_model=Batch, dependencies=[TEXT_BODY])
async def submit_extraction(context: Context, spec: ExtractSpec, key: IdempotencyKey, reply: Reply) -> Any:
    """Submit a batch with one job for each document."""
    return await reply.created("batches", lambda: context.pool.extract(common.with_key(spec, key)))


@routes.get("/batches")
async def list_batches(
    context: Context,
    key: str | None = None,
    state: Literal["running", "waiting", "paused", "ended"] | None = None,
    start: Cursor = FIRST_PAGE,
    limit: Limit = 100,
) -> Batches:
    """List batches, newest first."""
    batches, following = await asyncio.to_thread(context.remote.list_batches, key, state, start, limit)
    return Batches(batches=batches, next=following)


@routes.get("/batches/{batch_id}", response_model=Batch)
async def get_batch(context: Context, batch_id: str, reply: Reply) -> Any:
    """Give a batch by its id or key. A wait also ends when the batch has paused itself."""
    return await reply.show(lambda: context.pool.batch(batch_id))


@routes.get("/batches/{batch_id}/events", response_class=EventSourceResponse, dependencies=[HELD])
async def batch_events(context: Context, batch: Found) -> AsyncIterable[ServerSentEvent]:
    """Stream the whole batch as `progress` at each change, and last as `ended` or `paused`."""
    try:
        async for seen in context.remote.drain.until_stopping(_changes(batch)):
            name = "progress" if not seen.is_finished else "ended" if seen.state == "ended" else "paused"
            yield ServerSentEvent(id=str(seen.done), event=name, raw_data=seen.model_dump_json())
    except AgypoolError as error:
        yield common.error_event(error, batch.id)


async def _changes(batch: AsyncBatchHandle) -> AsyncIterator[Batch]:
    yield (last := await batch.get())
    while not last.is_finished:
        try:
            seen = await batch.wait(_PROGRESS_EVERY)
        except TimeoutError:
            seen = await batch.get()
        if (seen.state, seen.counts, seen.rows, seen.is_finished) != (last.state, last.counts, last.rows, False):
            yield (last := seen)


@routes.get("/batches/{batch_id}/results")
async def batch_results(batch: Found, start: Start = 0, limit: Limit = 100, status: RowStatus | None = None) -> Results:
    """Give a result for each row, or for each with this `status`, in input order. `total` counts all rows."""
    found = await batch.results(start, limit + 1, status)
    following = found.pop().number - 1 if len(found) > limit else None
    return Results(results=found, total=sum((await batch.get()).rows.values()), next=following)


@routes.post("/batches/{batch_id}/decisions", dependencies=[TEXT_BODY])
async def decide_rows(batch: Found, request: DecisionsRequest) -> Decided:
    """Accept, correct or undo, and give the rows as they then stand. One wrong decision stores nothing."""
    return Decided(results=await batch.decide(request.decisions, write_outputs=False))


@routes.post("/batches/{batch_id}/corrections", dependencies=[TEXT_BODY])
async def correct_batch(batch: Found, request: CorrectRequest) -> Corrections:
    """Take the decisions in an export that a person has edited. One wrong cell stores nothing."""
    return await request.correct(batch)


@routes.get("/batches/{batch_id}/score")
async def score_batch(
    batch: Found,
    truth: Annotated[str | None, Query(description=ScoreRequest.model_fields["truth"].description)] = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Score:
    """Measure the model's answers against the true values, or without `truth`, by the spot checks."""
    return await batch.score(truth, sheet=sheet, encoding=encoding)


@routes.get("/batches/{batch_id}/comparison")
async def batch_comparison(context: Context, batch: Found) -> Comparison:
    """Compare the two batches of an extraction with `compare`. Until both have ended, this is a conflict."""
    return await context.remote.comparison(batch)


@routes.get("/batches/{batch_id}/export", response_class=StreamingResponse, responses={200: {"content": BINARY}})
async def export_batch(
    context: Context,
    batch: Found,
    suffix: Annotated[Literal["csv", "tsv", "xlsx", "parquet", "json", "jsonl"], Query(alias="format")] = "csv",
    explode: Annotated[str | None, Query(description="A list field: one row for each of its items.")] = None,
    details: bool = False,
    cite: Annotated[bool, Query(description="Add the page and the quote of each extracted field.")] = False,
) -> StreamingResponse:
    """Give the table that `agypool export` writes."""
    file = await context.remote.export(batch, suffix, explode, details, cite)
    return StreamingResponse(_blocks(file), 200, common.download(f"{batch.id}.{suffix}"), "application/octet-stream")


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while block := file.read(1 << 18):
            yield block


@routes.post("/batches/{batch_id}/cancel")
async def cancel_batch(batch: Found) -> Batch:
    return await batch.cancel()


@routes.post("/batches/{batch_id}/pause")
async def pause_batch(batch: Found) -> Batch:
    return await batch.pause()


@routes.post("/batches/{batch_id}/resume")
async def resume_batch(
    batch: Found, max_tokens: Annotated[Budget | None, Query()] = None, request: ResumeRequest | None = None
) -> Batch:
    """End the batch's pause. A spent budget keeps it paused, until `max_tokens` is more or is `none`."""
    return await batch.resume(request.max_tokens if request and request.max_tokens else max_tokens)


@routes.post("/batches/{batch_id}/retry", dependencies=[TEXT_BODY])
async def retry_batch(batch: Found, request: RetryRequest | None = None) -> RetriedBatch:
    """Give fresh attempts to the jobs that failed or were cancelled. With `review`, read doubtful rows again."""
    retried = await batch.retry(**dict(request or {}))
    return RetriedBatch(**dict(await batch.get()), retried=retried)


@routes.delete("/batches/{batch_id}")
async def delete_batch(context: Context, batch: Found) -> Erased:
    """Forget an ended batch, the files that only it used, and its conversations."""
    return await context.pool.forget(batch.id)
