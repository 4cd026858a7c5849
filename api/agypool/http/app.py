"""Builds the application: its routes behind SecurityMiddleware, and one way to report errors."""

import warnings
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from agypool.http import api, console, metrics
from agypool.http.app_context import AppContext
from agypool.http.openai import routes as openai_routes
from agypool.http.problems import problem, status_of
from agypool.http.security import SecurityMiddleware
from agypool.http.shutdown import AnswerWhenCutOff
from agypool.model.errors import AgypoolError
from agypool.remote.granted_pool import enlarge_executor
from agypool.version import VERSION

# FastAPI silences this as it declares a body, but our models are built later, at their first request.
warnings.filterwarnings("ignore", "The 'alias' attribute with value .* was provided to the `Field")


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    enlarge_executor()
    yield


def build(context: AppContext, hosts: Collection[str] = (), any_address: bool = False) -> FastAPI:
    # No documentation pages: they would load scripts from elsewhere.
    app = FastAPI(
        title="agypool",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        lifespan=_lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.context = context
    for part in (api, openai_routes, metrics, console):
        part.mount(app, context)
    for kind in (AgypoolError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _report)
    app.add_middleware(SecurityMiddleware, context.tokens, hosts, any_address, context.settings.simulate)
    app.add_middleware(AnswerWhenCutOff)
    return app


async def _report(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if isinstance(first.get("input"), bytes):
            return problem(path, 422, "INVALID_REQUEST", "Send JSON, with `Content-Type: application/json`.")
        cause = first.get("ctx", {}).get("error")
        if not isinstance(cause, AgypoolError):
            return problem(path, 422, "INVALID_REQUEST", f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")
        error = cause
    if isinstance(error, HTTPException):
        status = error.status_code
        code = {400: "INVALID_REQUEST", 413: "BODY_TOO_LARGE"}.get(status, HTTPStatus(status).name)
        return problem(path, status, code, error.detail, error.headers)
    if isinstance(error, ClientDisconnect):
        return problem(path, 400, "INVALID_REQUEST", "The client hung up.")
    if not isinstance(error, AgypoolError):
        return problem(path, 500, "INTERNAL", "The server failed. Its log has the cause.")
    return problem(path, status_of(error), error.code, error.message)
