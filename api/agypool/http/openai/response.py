"""The HTTP side of a turn. The status is chosen as late as possible, and a client that leaves cancels the turn."""

import asyncio
import time

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from agypool.http.openai.conversation import Chat
from agypool.http.openai.errors import ChatError, out_of_time, patience
from agypool.http.openai.turn import ChatTurn
from agypool.http.openai.wire import KEEP_ALIVE, Reply, Wire, event
from agypool.http.problems import openai_error, problem, status_of
from agypool.http.state import AppContext, hung_up
from agypool.model.errors import AgypoolError

_LONGEST_SILENCE = 15.0
"""Proxies and clients give up on a silent stream, and a model can think for minutes."""


class ChatResponse(Response):
    def __init__(self, context: AppContext, chat: Chat) -> None:
        super().__init__()
        self._context = context
        self._chat = chat
        self._wire = Wire(chat.request)
        self._streaming = False
        self._last_sent = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer(scope, receive))
            listening = tasks.create_task(hung_up(receive))
            answering.add_done_callback(lambda _: listening.cancel())
            listening.add_done_callback(lambda _: answering.cancel())

    async def _answer(self, scope: Scope, receive: Receive) -> None:
        try:
            with self._context.waiting():
                reply = await self._in_time(Headers(scope=scope))
        except AgypoolError as error:
            status, headers = (error.status, error.headers) if isinstance(error, ChatError) else (status_of(error), {})
            if self._streaming:
                # No finish_reason and no [DONE], so that no client takes what it has for the answer.
                return await self._stream(event(openai_error(status, error.code, error.message)), more=False)
            refused = problem(scope["path"], status, error.code, error.message, {**headers, **self._about()})
            return await refused(scope, receive, self._send)
        if self._chat.request.stream:
            return await self._stream(self._wire.closing(reply), more=False)
        return await JSONResponse(self._wire.whole(reply), headers=self._about())(scope, receive, self._send)

    async def _in_time(self, headers: Headers) -> Reply:
        try:
            async with asyncio.timeout(None if self._chat.request.stream else patience(headers)):
                return await ChatTurn(self._context.pool, self._chat, self._say).run()
        except TimeoutError:
            raise out_of_time() from None

    async def _say(self, text: str) -> None:
        silent = time.monotonic() - self._last_sent > _LONGEST_SILENCE
        if self._chat.request.stream and (text or silent):
            await self._stream(self._wire.text(text) if text else KEEP_ALIVE)

    async def _stream(self, body: bytes, more: bool = True) -> None:
        if not self._streaming:
            self._streaming, body = True, self._wire.opening() + body
            headers = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
            raw = [(name.encode(), value.encode()) for name, value in (headers | self._about()).items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": raw})
        self._last_sent = time.monotonic()
        await self._send({"type": "http.response.body", "body": body, "more_body": more})

    def _about(self) -> dict[str, str]:
        about = {"x-agypool-job": self._chat.job_id, "x-agypool-ignored": ", ".join(self._chat.request.ignored)}
        return {name: value for name, value in about.items() if value}
