"""/v1/batches"""

from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import suppress
from typing import IO, Annotated, Any, Literal

from fastapi import Depends, Query
from fastapi.responses import StreamingResponse
from fastapi.sse import EventSourceResponse, ServerSentEvent

from agypool.client.async_pool import AsyncBatchHandle
from agypool.client.pool import Pool
from agypool.http.api.common import (
    BINARY,
    HELD,
    Cursor,
    IdempotencyKey,
    Limit,
    Reply,
    Start,
    download,
    error_event,
    paged,
    router,
    with_key,
)
from agypool.http.state import Context
from agypool.model.base import Model
from agypool.model.batch import Batch
from agypool.model.deletion import Erased
from agypool.model.errors import AgypoolError, NotFound
from agypool.model.page import FIRST_PAGE
from agypool.model.row import Result
from agypool.remote.requests import BatchRequest, ExtractRequest, RetryRequest
from agypool.remote.service import look

routes = router("batches")
_PROGRESS_EVERY = 1.0


class Batches(Model):
    batches: list[Batch]
    next: str | None


class Results(Model):
    results: list[Result]
    total: int
    next: int | None


class RetriedBatch(Batch):
    retried: int


async def _batch(context: Context, batch_id: str) -> AsyncBatchHandle:
    return await context.pool.batch(batch_id)


Found = Annotated[AsyncBatchHandle, Depends(_batch)]


@routes.post("/batches", status_code=201, response_model=Batch)
async def submit_batch(context: Context, request: BatchRequest, key: IdempotencyKey, reply: Reply) -> Any:
    """All jobs are checked first, and one that is wrong queues nothing. The same key gives the same batch."""
    return await reply.created("batches", lambda: context.remote.submit_many(with_key(request, key)))


@routes.post("/extractions", status_code=201, response_model=Batch)
async def submit_extraction(context: Context, request: ExtractRequest, key: IdempotencyKey, reply: Reply) -> Any:
    """A batch with one job for each document."""
    return await reply.created("batches", lambda: context.remote.extract(with_key(request, key)))


@routes.get("/batches")
async def list_batches(
    context: Context,
    key: str | None = None,
    state: Literal["running", "waiting", "paused", "ended"] | None = None,
    start: Cursor = FIRST_PAGE,
    limit: Limit = 100,
) -> Batches:
    """Newest first."""
    wanted = (found for found in _walk(context.pool.sync, key, start) if state in (None, found[1].state))
    batches, following = await paged(wanted, limit)
    return Batches(batches=batches, next=following)


def _walk(pool: Pool, key: str | None, start: str) -> Iterator[tuple[str, Batch]]:
    if key is None:
        yield from pool.walk_batches(start)
    elif start == FIRST_PAGE:
        with suppress(NotFound):
            yield start, pool.batch(key).get()


@routes.get("/batches/{batch_id}", response_model=Batch)
async def get_batch(context: Context, batch_id: str, reply: Reply) -> Any:
    """By id or key. A wait also ends when the batch has paused itself."""
    return await reply.show(lambda: context.pool.batch(batch_id))


@routes.get("/batches/{batch_id}/events", response_class=EventSourceResponse, dependencies=[HELD])
async def batch_events(batch: Found) -> AsyncIterable[ServerSentEvent]:
    """The whole batch as `progress` at each change, so a new stream misses nothing; then `ended` or `paused`."""
    try:
        async for seen in _changes(batch):
            name = "progress" if not seen.is_finished else "ended" if seen.state == "ended" else "paused"
            yield ServerSentEvent(id=str(seen.done), event=name, raw_data=seen.model_dump_json())
    except AgypoolError as error:
        yield error_event(error)


async def _changes(batch: AsyncBatchHandle) -> AsyncIterator[Batch]:
    yield (last := await batch.get())
    while not last.is_finished:
        seen = await look(batch, _PROGRESS_EVERY)
        assert isinstance(seen, Batch)
        if (seen.state, seen.counts, seen.is_finished) != (last.state, last.counts, False):
            yield (last := seen)


@routes.get("/batches/{batch_id}/results")
async def batch_results(batch: Found, start: Start = 0, limit: Limit = 100) -> Results:
    """One for each input, in input order, as things stand now."""
    total, end = (await batch.get()).total, start + limit
    return Results(results=await batch.results(start, limit), total=total, next=end if end < total else None)


@routes.get("/batches/{batch_id}/export", response_class=StreamingResponse, responses={200: {"content": BINARY}})
async def export_batch(
    context: Context,
    batch: Found,
    ending: Annotated[Literal["csv", "tsv", "jsonl", "xlsx"], Query(alias="format")] = "csv",
    explode: Annotated[str | None, Query(description="A list field: one row for each of its items.")] = None,
    details: bool = False,
) -> StreamingResponse:
    """The table that `agypool export` writes."""
    file = await context.remote.export(batch, ending, explode, details)
    return StreamingResponse(_blocks(file), 200, download(f"{batch.id}.{ending}"), "application/octet-stream")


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
    context: Context, batch: Found, max_tokens: Annotated[int | None, Query(ge=1, le=10**15)] = None
) -> Batch:
    """`max_tokens` is the new budget. Without one, a batch that has spent its budget goes on with none."""
    return await context.remote.resume(batch, max_tokens)


@routes.post("/batches/{batch_id}/retry")
async def retry_batch(context: Context, batch: Found, request: RetryRequest | None = None) -> RetriedBatch:
    """Fresh attempts for the jobs that failed or were cancelled."""
    retried = await context.remote.retry(batch, request or RetryRequest())
    return RetriedBatch(**dict(await batch.get()), retried=retried)


@routes.delete("/batches/{batch_id}")
async def delete_batch(context: Context, batch: Found) -> Erased:
    """Forget an ended batch, the files that only it used, and its conversations."""
    return await context.pool.forget(batch.id)
