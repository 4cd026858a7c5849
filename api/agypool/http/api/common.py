"""What the routes for jobs and for batches share."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Annotated, Any, TypeVar
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.security import HTTPBearer
from fastapi.sse import ServerSentEvent
from starlette.requests import ClientDisconnect

from agypool.http.problems import Problem
from agypool.http.state import AppContext, Context, hung_up
from agypool.model.base import Input
from agypool.model.errors import AgypoolError
from agypool.model.page import CURSOR, Page, take_page
from agypool.remote.requests import keyed
from agypool.remote.service import Work, look

MAX_WAIT = 600
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str, Query(pattern=CURSOR, description="The `next` of the page before.")]
Start = Annotated[int, Query(ge=0, le=10**9, description="The `next` of the page before.")]
_Item = TypeVar("_Item")
_Request = TypeVar("_Request", bound=Input)
_PROBLEM = {
    "description": "An RFC 9457 problem document, with agypool's `code`.",
    "content": {"application/problem+json": {"schema": Problem.model_json_schema()}},
}


def router(tag: str) -> APIRouter:
    # The guard checks the token; this only puts it in the OpenAPI document.
    bearer = Depends(HTTPBearer(auto_error=False))
    return APIRouter(prefix="/v1", tags=[tag], dependencies=[bearer], responses={"4XX": _PROBLEM, "5XX": _PROBLEM})


class Replier:
    """Replies with a job or a batch, after waiting for its end if the caller asked for that."""

    def __init__(self, context: AppContext, request: Request, response: Response, seconds: float) -> None:
        self._context, self._request, self._response, self._seconds = context, request, response, seconds

    async def show(self, get: Callable[[], Awaitable[Work]]) -> Any:
        if not self._seconds:
            return await look(await get(), 0)
        # Before `get`, so that a submit that is turned away has queued nothing.
        with self._context.waiting():
            return await self._while_connected(look(await get(), self._seconds))

    async def created(self, kind: str, submit: Callable[[], Awaitable[Work]]) -> Any:
        shown = await self.show(submit)
        self._response.headers["Location"] = f"/v1/{kind}/{shown.id}"
        return shown

    async def _while_connected(self, wait: Awaitable[Any]) -> Any:
        """A client that has hung up must not keep its place among those that wait."""
        waiting, gone = asyncio.ensure_future(wait), asyncio.ensure_future(hung_up(self._request.receive))
        try:
            await asyncio.wait((waiting, gone), return_when=asyncio.FIRST_COMPLETED)
            if waiting.done():
                return waiting.result()
            gone.result()
            raise ClientDisconnect
        finally:
            waiting.cancel()
            gone.cancel()


async def _replier(
    context: Context,
    request: Request,
    response: Response,
    wait: Annotated[float, Query(ge=0, le=MAX_WAIT, description="Hold the reply until it ends, or so long.")] = 0,
) -> Replier:
    return Replier(context, request, response, wait)


async def _key(
    key: Annotated[str | None, Header(alias="Idempotency-Key", min_length=1, description="The same as `key`.")] = None,
) -> str | None:
    # Headers arrive as Latin-1, and the same key in a body is UTF-8.
    try:
        return key and key.encode("latin-1").decode()
    except UnicodeError:
        return key


async def _hold(context: Context) -> AsyncIterator[None]:
    with context.waiting():
        yield


async def paged(walk: Iterable[tuple[str, _Item]], limit: int) -> Page[_Item]:
    return await asyncio.to_thread(take_page, walk, limit)


def error_event(error: AgypoolError) -> ServerSentEvent:
    """For a stream that has already sent its status."""
    return ServerSentEvent(event="error", data={"code": error.code, "detail": error.message})


def with_key(request: _Request, key: str | None) -> _Request:
    return request.replace(**keyed({"key": dict(request)["key"]}, key))


def download(name: str) -> dict[str, str]:
    """Headers that keep a browser from showing what a model wrote as a page of ours."""
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "X-Content-Type-Options": "nosniff",
    }


HELD = Depends(_hold)
Reply = Annotated[Replier, Depends(_replier)]
IdempotencyKey = Annotated[str | None, Depends(_key)]
BINARY: dict[str, Any] = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
