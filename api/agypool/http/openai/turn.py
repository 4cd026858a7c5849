"""Follows a chat's job to its reply."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from agypool.client.job_handle import JobHandle
from agypool.client.session import Session
from agypool.client.waiting import JobEvents
from agypool.http.openai.chat import Chat
from agypool.http.openai.errors import ChatError, failure, opened, refusal, unexpected_tool
from agypool.http.openai.stop_sequences import StopSequences
from agypool.http.openai.stream_buffer import StreamBuffer
from agypool.http.openai.wire import Reply
from agypool.model.base import now
from agypool.model.errors import PoolUnavailable
from agypool.model.event import Event, position
from agypool.model.job import Job, JobError, Usage, Waiting, total_usage
from agypool.model.outcome import Outcome
from agypool.model.reasons import WaitReason
from agypool.remote.chat_jobs import StartedTurn

MAX_ATTEMPTS = 6
"""The pool retries through an outage without end, which is longer than anyone waits for a chat."""
_NO_WORKER_TIMEOUT = 30.0
_LOOK_EVERY = 1.0


class ChatTurn:
    def __init__(self, session: Session, chat: Chat, say: Callable[[str], Awaitable[None]]) -> None:
        """Take `say`, which gets each piece of text to stream, and an empty one now and then while there is none."""
        self._session = session
        self._chat = chat
        self._say = say
        self._buffer = StreamBuffer()
        # JSON that is cut short would break its schema.
        self._stops = StopSequences(() if chat.answer_format.content else chat.request.stop)
        # With a schema, the deltas are unchecked JSON. Only the validated result is the answer.
        self._live = chat.request.stream and chat.answer_format.schema is None

    async def run(self) -> Reply:
        try:
            started = await asyncio.to_thread(self._chat.start)
            jobs = [await self._follow(started)]
            if started.follows and jobs[0].error and jobs[0].error.code == Outcome.CONVERSATION_LOST:
                jobs.append(await self._follow(await asyncio.to_thread(self._chat.start, replay=True)))
        except ChatError:
            await asyncio.to_thread(self._chat.jobs.reject)
            raise
        return await self._conclude(jobs[-1], total_usage(job.usage for job in jobs))

    async def _conclude(self, job: Job, usage: Usage | None) -> Reply:
        if job.error and job.error.code == Outcome.CONTENT_BLOCKED:
            return Reply(None, usage=usage, blocked=True)
        if job.error:
            raise failure(job.error)
        if self._live:
            await self._say(self._stops.feed(self._buffer.finish(job.response or ""), last=True))
            reply = Reply(self._stops.sent, usage=usage)
        else:
            form = self._chat.answer_format
            content, calls = await asyncio.to_thread(form.read, job.data, job.id) if form.schema else (job.response, [])
            reply = Reply(content and self._stops.feed(content, last=True), calls, usage)
            await self._say(reply.content or "")
        # This comes before the reply ends, because the next request can come at once. A conversation that has said
        # more than the caller saw is not continued.
        if not self._stops.has_stopped:
            await asyncio.to_thread(self._chat.remember, reply, job.id)
        return reply

    async def _follow(self, started: StartedTurn) -> Job:
        """Stream the job's text, and give the ended job. Raise if it is held up for longer than a chat waits."""
        wait = JobEvents(self._session, started.job_id)
        wait.async_interval = _LOOK_EVERY
        worker_seen = time.monotonic()
        async for events in wait:
            _check(events, started)
            await self._say(self._stops.feed(self._to_send(events, started)) if self._live else "")
            if events and (job := events[-1].job):
                break
            silence = time.monotonic() - worker_seen
            may_be_held = events[-1].type == "attempt_ended" if events else silence >= _LOOK_EVERY
            why = await asyncio.to_thread(self._why_waiting, started.job_id) if may_be_held else None
            if refused := refusal(why, now(), silence > _NO_WORKER_TIMEOUT * self._session.settings.time_scale):
                raise refused
            if (events or may_be_held) and not (why and why.reason is WaitReason.NO_WORKER):
                worker_seen = time.monotonic()
        assert job
        return job

    def _why_waiting(self, job_id: str) -> Waiting | None:
        with suppress(PoolUnavailable):  # the wait for events outlasts an outage, or reports it
            return JobHandle(self._session, job_id).get().waiting
        return None

    def _to_send(self, events: Sequence[Event], started: StartedTurn) -> str:
        ended = [event.attempt for event in events if event.type == "attempt_ended" and event.attempt]
        failed = {attempt.number for attempt in ended if attempt.outcome is not Outcome.SUCCESS}
        pieces = []
        for event in events:
            if event.type == "attempt_started" and event.attempt:
                continues = event.attempt.resumed and event.attempt.number > 1
                # The sdk engine puts the files in the message, so there is none to wait for.
                unread = started.attached if event.attempt.engine == "cli" else ()
                self._buffer.restart(None if continues else unread)
            elif event.tool:
                pieces.append(self._buffer.tool(opened(event.tool, started.attached)))
            elif event.text and position(event.id)[0] not in failed:
                pieces.append(self._buffer.text(event.text))
        return "".join(pieces)


def _check(events: Sequence[Event], started: StartedTurn) -> None:
    """Raise if agy ran a tool of its own, or the job has had too many attempts."""
    for event in events:
        ended = event.attempt if event.type == "attempt_ended" else None
        for call in ended.tool_calls if ended else filter(None, [event.tool]):
            if error := unexpected_tool(call, started.readable):
                raise error
        if ended and ended.outcome and ended.number >= MAX_ATTEMPTS and not events[-1].job:
            raise failure(JobError(code=ended.outcome, message=ended.message or "agy gave no answer."))
