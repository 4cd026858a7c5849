"""Following a chat's job to its reply."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing

from agypool.client.async_pool import AsyncPool
from agypool.client.job_handle import JobHandle
from agypool.client.waiting import WaitDeadline
from agypool.http.openai.conversation import Chat, Started
from agypool.http.openai.errors import failure, opened, refusal, unexpected_tool
from agypool.http.openai.stream_buffer import StreamBuffer
from agypool.http.openai.wire import Reply
from agypool.model.base import now
from agypool.model.event import START, Event, place
from agypool.model.job import Job, JobError, Usage, total_usage
from agypool.model.outcome import Outcome

MAX_ATTEMPTS = 6
"""The pool retries through an outage without end, which is longer than anyone waits for a chat."""
_WORKER_PATIENCE = 30.0
_LOOK_EVERY = 1.0


class ChatTurn:
    def __init__(self, pool: AsyncPool, chat: Chat, say: Callable[[str], Awaitable[None]]) -> None:
        """`say` gets each piece of text to stream, and an empty one now and then while there is none."""
        self._pool = pool
        self._chat = chat
        self._say = say
        self._buffer = StreamBuffer()
        # With a schema, the deltas are drafts of JSON. Only the validated result is the answer.
        self._live = chat.request.stream and chat.form.schema is None

    async def run(self) -> Reply:
        try:
            started = await asyncio.to_thread(self._chat.start)
            jobs = [await self._follow(started)]
            if started.follows and jobs[0].error and jobs[0].error.code == Outcome.CONVERSATION_LOST:
                jobs.append(await self._follow(await asyncio.to_thread(self._chat.start, replay=True)))
        finally:
            # Not awaited, since this task may be the one that is being cancelled.
            asyncio.get_running_loop().run_in_executor(None, self._chat.close)
        return await self._conclude(jobs[-1], total_usage(job.usage for job in jobs))

    async def _conclude(self, job: Job, usage: Usage | None) -> Reply:
        if job.error and job.error.code == Outcome.CONTENT_BLOCKED:
            return Reply(None, usage=usage, blocked=True)
        if job.error:
            raise failure(job.error)
        if self._live:
            await self._say(self._buffer.finish(job.response or ""))
            reply = Reply(self._buffer.sent, usage=usage)
        else:
            form = self._chat.form
            content, calls = await asyncio.to_thread(form.read, job.data) if form.schema else (job.response, [])
            reply = Reply(content, calls, usage)
            await self._say(content or "")
        # Before the reply ends, because the next request can come at once.
        await asyncio.to_thread(self._chat.remember, reply, job.id)
        return reply

    async def _follow(self, started: Started) -> Job:
        async with aclosing(self._news(started.handle)) as news:
            async for events in news:
                _check(events, started)
                await self._say(self._to_send(events, started) if self._live else "")
                if events and (job := events[-1].job):
                    break
        assert job
        return job

    def _to_send(self, events: Sequence[Event], started: Started) -> str:
        ended = [event.attempt for event in events if event.type == "attempt_ended" and event.attempt]
        failed = {attempt.number for attempt in ended if attempt.outcome is not Outcome.SUCCESS}
        pieces = []
        for event in events:
            if event.type == "attempt_started" and event.attempt:
                goes_on = event.attempt.resumed and event.attempt.number > 1
                # The sdk engine puts the files in the message, so there is none to wait for.
                unread = started.attached if event.attempt.engine == "cli" else ()
                self._buffer.restart(None if goes_on else unread)
            elif event.tool:
                pieces.append(self._buffer.tool(opened(event.tool, started.attached)))
            elif event.text and place(event.id)[0] not in failed:
                pieces.append(self._buffer.text(event.text))
        return "".join(pieces)

    async def _news(self, handle: JobHandle) -> AsyncGenerator[list[Event], None]:
        """All that is new at each look, which `events()` would hand out singly. Raises if the job is held up."""
        patience, cursor, stalled = WaitDeadline(handle.id, None), START, False
        worker_seen, worker_patience = time.monotonic(), _WORKER_PATIENCE * self._pool.sync.settings.time_scale
        with self._pool.notifier.on([handle.id]) as subscription:
            while True:
                with patience.tolerate_outage():
                    events = await asyncio.to_thread(handle.events_after, cursor)
                    yield events
                    cursor = events[-1].id if events else cursor
                    if stalled or (events and events[-1].type == "attempt_ended"):
                        why = (await asyncio.to_thread(handle.get)).waiting
                        if refused := refusal(why, now(), time.monotonic() - worker_seen > worker_patience):
                            raise refused
                        worker_seen = worker_seen if why and why.reason == "no_worker" else time.monotonic()
                    elif events:
                        worker_seen = time.monotonic()
                stalled = not await subscription.next(_LOOK_EVERY)


def _check(events: Sequence[Event], started: Started) -> None:
    """Raises if the turn must not go on."""
    for event in events:
        ended = event.attempt if event.type == "attempt_ended" else None
        for call in [event.tool] if event.tool else ended.tool_calls if ended else []:
            if error := unexpected_tool(call, started.readable):
                raise error
        if ended and ended.outcome and ended.number >= MAX_ATTEMPTS and not events[-1].job:
            raise failure(JobError(code=ended.outcome, message=ended.message or "agy gave no answer."))
