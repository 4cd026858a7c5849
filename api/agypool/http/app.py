"""The application: its routes behind the guard, and one way to report errors."""

from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from agypool.http import api, chat, console, metrics
from agypool.http.door import Door
from agypool.http.guard import Guard
from agypool.http.problems import problem, status_of
from agypool.model.errors import AgypoolError
from agypool.version import VERSION


def build(door: Door, hosts: Collection[str] = (), any_address: bool = False) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for enter in app.state.lifespans:
                await stack.enter_async_context(enter())
            yield

    # No documentation pages: they would load scripts from elsewhere.
    app = FastAPI(title="agypool", version=VERSION, docs_url=None, redoc_url=None, lifespan=lifespan)
    app.state.door, app.state.lifespans = door, []
    for part in (api, chat, metrics, console):
        part.mount(app, door)
    for kind in (AgypoolError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _report)
    app.add_middleware(Guard, tokens=door.tokens, hosts=hosts, any_address=any_address)
    return app


async def _report(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        cause = first.get("ctx", {}).get("error")
        if not isinstance(cause, AgypoolError):
            return problem(path, 422, "INVALID_REQUEST", f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
        error = cause
    if isinstance(error, HTTPException):
        code = {400: "INVALID_REQUEST", 413: "BODY_TOO_LARGE"}.get(
            error.status_code, HTTPStatus(error.status_code).name
        )
        return problem(path, error.status_code, code, error.detail, error.headers)
    assert isinstance(error, AgypoolError)
    return problem(path, status_of(error), error.code, error.message)
