"""Cancels a call over HTTP when its client hangs up, or sends `notifications/cancelled`.

Without sessions, the library does neither for a client of a protocol that begins with `initialize`.
"""

import asyncio
import json
import secrets
from typing import Any

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SESSION = "mcp-session-id"


class CancellableCalls:
    """Gives each client a session id, only to tell its request ids from another's. Any server accepts any such id."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._running: dict[tuple[str, str], asyncio.Future[None]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        body, session = await request.body(), request.headers.get(_SESSION)
        message = _parse(body)
        method, unread = message.get("method"), [{"type": "http.request", "body": body}]
        if session and method == "notifications/cancelled":
            self._cancel(session, message.get("params"))
        gone, has_started = asyncio.ensure_future(receive()), False  # after the body, only a disconnect can come

        async def replaying() -> Message:
            return unread.pop() if unread else await asyncio.shield(gone)

        async def sending(reply: Message) -> None:
            nonlocal has_started
            if method == "initialize" and not has_started:
                MutableHeaders(scope=reply)[_SESSION] = secrets.token_hex(16)
            has_started = True
            await send(reply)

        name = (session or secrets.token_hex(16), str(message.get("id")))
        call = self._running[name] = asyncio.ensure_future(self._app(scope, replaying, sending))
        gone.add_done_callback(lambda _: has_started or call.cancel())
        try:
            await asyncio.wait([call])
        finally:
            self._running.pop(name, None)
            gone.cancel()
            call.cancel()
        if not call.cancelled():
            call.result()
        elif not has_started:
            await Response(status_code=202)(scope, receive, send)

    def _cancel(self, session: str, params: Any) -> None:
        if isinstance(params, dict) and (call := self._running.get((session, str(params.get("requestId"))))):
            call.cancel()


def _parse(body: bytes) -> dict[str, Any]:
    """Give the message, or an empty one for a body that the library will refuse."""
    try:
        message = json.loads(body)
    except ValueError, RecursionError:
        return {}
    return message if isinstance(message, dict) else {}
