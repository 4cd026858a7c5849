"""Holds what the routes for jobs and for batches share."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.security import HTTPBearer
from fastapi.sse import ServerSentEvent
from starlette.requests import ClientDisconnect

from agypool.http.app_context import AppContext, Context, wait_for_disconnect
from agypool.http.problems import Problem
from agypool.model.errors import AgypoolError, InvalidInput, did_you_mean
from agypool.model.page import CURSOR
from agypool.model.spec import WithJobOptions
from agypool.remote.granted_pool import Work
from agypool.remote.requests import LAST_ROW, check_text

MAX_WAIT = 600
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[str, Query(pattern=CURSOR, description="The `next` of the page before.")]
Start = Annotated[int, Query(ge=0, le=LAST_ROW, description="The `next` of the page before.")]
_PROBLEM = {
    "description": "An RFC 9457 problem document, with agypool's `code`.",
    "content": {"application/problem+json": {"schema": Problem.model_json_schema()}},
}


def router(tag: str) -> APIRouter:
    # SecurityMiddleware checks the token; HTTPBearer only puts it in the OpenAPI document.
    checks = [Depends(HTTPBearer(auto_error=False)), Depends(_check_query)]
    return APIRouter(prefix="/v1", tags=[tag], dependencies=checks, responses={"4XX": _PROBLEM, "5XX": _PROBLEM})


async def _check_query(request: Request) -> None:
    """Refuse a query parameter that the route does not have. FastAPI would answer as if it had not been sent."""
    for name in request.query_params:
        if name not in (known := _query_names(request.scope["route"].dependant)):
            hint = did_you_mean(name, known) or f" It takes {', '.join(known) or 'none'}."
            raise InvalidInput(f"This route has no query parameter {name[:80]!r}.{hint}")


def _query_names(dependant: Dependant) -> list[str]:
    own = [parameter.alias for parameter in dependant.query_params]
    return own + [name for each in dependant.dependencies for name in _query_names(each)]


class Replier:
    """Replies with a job or a batch, after waiting for its end if the caller asked for that."""

    def __init__(self, context: AppContext, request: Request, response: Response, seconds: float) -> None:
        self._context, self._request, self._response, self._seconds = context, request, response, seconds

    async def show(self, get: Callable[[], Awaitable[Work]]) -> Any:
        remote = self._context.remote
        if not self._seconds:
            return await remote.wait_at_most(await get(), 0)
        # Before `get`, so that a submit that is turned away has queued nothing.
        with self._context.waiting():
            return await self._while_connected(remote.wait_at_most(await get(), self._seconds))

    async def created(self, kind: str, submit: Callable[[], Awaitable[Work]]) -> Any:
        self._context.remote.drain.refuse_new_work()
        shown = await self.show(submit)
        self._response.headers["Location"] = f"/v1/{kind}/{shown.id}"
        return shown

    async def _while_connected(self, wait: Awaitable[Any]) -> Any:
        """Await the reply, but stop if the client hangs up, so that it no longer counts as waiting."""
        waiting, gone = asyncio.ensure_future(wait), asyncio.ensure_future(wait_for_disconnect(self._request.receive))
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


async def _check_body(request: Request) -> None:
    with suppress(json.JSONDecodeError, UnicodeDecodeError, RecursionError):  # FastAPI reports these, if it matters
        check_text(await request.json())


def error_event(error: AgypoolError, work_id: str) -> ServerSentEvent:
    """Report an error in a stream that has already sent its status."""
    return ServerSentEvent(event="error", data={"id": work_id, "code": error.code, "detail": error.message})


def with_key[Request: WithJobOptions](request: Request, key: str | None) -> Request:
    return request.replace(key=one_key(request.key, key))


def one_key(in_body: Any, in_header: str | None) -> Any:
    """Give the request's key, which may come in the body or as Idempotency-Key."""
    if in_header and in_body not in (None, in_header):
        raise InvalidInput("Idempotency-Key and `key` differ. Give one.")
    return in_header or in_body


def download(name: str) -> dict[str, str]:
    """Make headers that keep a browser from showing what a model wrote as a page of ours."""
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "X-Content-Type-Options": "nosniff",
    }


HELD = Depends(_hold)
TEXT_BODY = Depends(_check_body)
Reply = Annotated[Replier, Depends(_replier)]
IdempotencyKey = Annotated[str | None, Depends(_key)]
BINARY: dict[str, Any] = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
