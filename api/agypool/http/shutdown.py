"""Stops the server in order: a signal begins the drain, and no request is left with a bare 500."""

import asyncio
import os
import signal
import socket
import time
from types import FrameType

import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agypool.http.problems import problem
from agypool.remote.drain import Drain, ShuttingDown

_LAST_REPLIES = 3
"""After the drain, replies get so many seconds to be sent."""


class DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, drain: Drain, seconds: float) -> None:
        config.timeout_graceful_shutdown = round(seconds) + _LAST_REPLIES
        super().__init__(config)
        self._drain = drain
        self._seconds = seconds

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._drain.begin(self._seconds)
        cut_off_at = time.monotonic() + (self.config.timeout_graceful_shutdown or 0)
        await super().shutdown(sockets)
        if time.monotonic() >= cut_off_at:
            await asyncio.sleep(0.1)  # for the replies of AnswerWhenCutOff
            # An orderly exit would let a thread finish its submit, and start a batch whose id nobody gets.
            os._exit(1)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Let a second Ctrl-C end the drain, and only a third stop the server without its last replies."""
        if self.should_exit and sig == signal.SIGINT and self._seconds:
            self._seconds = 0
            asyncio.get_running_loop().call_soon_threadsafe(self._drain.begin, 0)
        else:
            super().handle_exit(sig, frame)


class AnswerWhenCutOff:
    """Answers a request that outlasts the drain, such as a very large submit. uvicorn would send a bare 500."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_started = False

        async def noting(message: Message) -> None:
            nonlocal has_started
            has_started = True
            await send(message)

        try:
            await self._app(scope, receive, noting)
        except asyncio.CancelledError:
            if has_started or scope["type"] != "http":
                raise
            detail = "The server stopped before it had finished. Send the request again, with the same key."
            await problem(scope["path"], 503, ShuttingDown.code, detail)(scope, receive, send)
