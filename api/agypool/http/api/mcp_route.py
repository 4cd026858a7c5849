"""Serves /mcp."""

import asyncio
import importlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from starlette.types import ASGIApp, Receive, Scope, Send

from agypool.http.app_context import AppContext
from agypool.http.security import BODY_LIMITS

PATH = "/mcp"


class McpRoute:
    """Starts at its first request, since importing mcp would add half a second to every start of `serve`."""

    def __init__(self, context: AppContext) -> None:
        self._context = context
        self._running: asyncio.Task[None] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._running:
            self._ready: asyncio.Future[ASGIApp] = asyncio.Future()
            self._running = asyncio.create_task(self._run())
        await (await asyncio.shield(self._ready))(scope, receive, send)

    @asynccontextmanager
    async def lifespan(self, app: object) -> AsyncIterator[None]:
        yield
        if self._running:
            self._running.cancel()
            await asyncio.wait([self._running])

    async def _run(self) -> None:
        try:
            server = await asyncio.to_thread(importlib.import_module, "agypool.mcp.server")
            async with server.over_http(self._context.remote, self._context.waiting, BODY_LIMITS[PATH]) as app:
                self._ready.set_result(app)
                await asyncio.Event().wait()
        except Exception as error:
            self._ready.set_exception(error)
