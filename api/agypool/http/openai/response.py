"""Sends a turn over HTTP. The status is chosen as late as possible, and the turn ends with the request."""

import asyncio
import time

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from agypool.http.app_context import AppContext, wait_for_disconnect
from agypool.http.openai.chat import Chat
from agypool.http.openai.errors import FINAL, ChatError, client_timeout, shutting_down, timed_out
from agypool.http.openai.turn import ChatTurn
from agypool.http.openai.wire import KEEP_ALIVE, Reply, ReplyEncoder, event
from agypool.http.problems import openai_error, problem, status_of
from agypool.model.errors import AgypoolError, Conflict
from agypool.remote.drain import ShuttingDown

_LONGEST_SILENCE = 15.0
"""Proxies and clients give up on a silent stream, and a model can think for minutes."""


class ChatResponse(Response):
    def __init__(self, context: AppContext, chat: Chat) -> None:
        super().__init__()
        self._context = context
        self._chat = chat
        self._encoder = ReplyEncoder(chat.request, chat.key)
        self._streaming = False
        self._last_sent = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        async with asyncio.TaskGroup() as tasks:
            answering = tasks.create_task(self._answer(scope, receive))
            listening = tasks.create_task(wait_for_disconnect(receive))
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
            refused = problem(scope["path"], status, error.code, error.message, {**headers, **self._own_headers()})
            return await refused(scope, receive, self._send)
        if self._chat.request.stream:
            return await self._stream(self._encoder.closing(reply), more=False)
        return await JSONResponse(self._encoder.whole(reply), headers=self._own_headers())(scope, receive, self._send)

    async def _in_time(self, headers: Headers) -> Reply:
        seconds = None if self._chat.request.stream else client_timeout(headers)
        try:
            async with self._context.remote.drain.interrupting(may_finish=True), asyncio.timeout(seconds):
                return await ChatTurn(self._context.session, self._chat, self._say).run()
        except Conflict as error:  # OpenAI's clients would repeat a 409
            raise ChatError(409, error.code, error.message, FINAL) from None
        except ShuttingDown:
            await asyncio.to_thread(self._chat.jobs.close, abandon=False)
            raise shutting_down(self._chat.jobs.job_id, has_key=bool(self._chat.key)) from None
        except TimeoutError:
            raise timed_out(has_key=bool(self._chat.key)) from None
        finally:
            # Not awaited, since this task may be the one that is being cancelled.
            asyncio.get_running_loop().run_in_executor(None, self._chat.jobs.close)

    async def _say(self, text: str) -> None:
        silent = time.monotonic() - self._last_sent > _LONGEST_SILENCE
        if self._chat.request.stream and (text or silent):
            await self._stream(self._encoder.text(text) if text else KEEP_ALIVE)

    async def _stream(self, body: bytes, more: bool = True) -> None:
        if not self._streaming:
            self._streaming, body = True, self._encoder.opening() + body
            headers = {"content-type": "text/event-stream", "cache-control": "no-cache", "x-accel-buffering": "no"}
            raw = [(name.encode(), value.encode()) for name, value in (headers | self._own_headers()).items()]
            await self._send({"type": "http.response.start", "status": 200, "headers": raw})
        self._last_sent = time.monotonic()
        await self._send({"type": "http.response.body", "body": body, "more_body": more})

    def _own_headers(self) -> dict[str, str]:
        headers = {"x-agypool-job": self._chat.jobs.job_id, "x-agypool-ignored": ", ".join(self._chat.request.ignored)}
        return {name: value for name, value in headers.items() if value}
