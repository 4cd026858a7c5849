"""Makes sure that work either reaches its caller or stops. The reply to a cancelled call is never sent."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Coroutine
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from agypool.model.base import now
from agypool.model.batch import Batch
from agypool.model.errors import AgypoolError, PoolUnavailable
from agypool.model.job import Job
from agypool.remote.granted_pool import Remote, Work

log = logging.getLogger("agypool")
GetWork = Callable[[], Awaitable[Work]]


@dataclass(eq=False)
class _Call:
    names: set[str]
    """Holds the work's key and, once that is known, its id."""
    began: datetime = field(default_factory=now)
    submitted: datetime | None = None
    revived: Collection[str] = ()
    over: asyncio.Event = field(default_factory=asyncio.Event)
    """Is set once the call has been answered or cancelled."""
    is_known: bool = False
    """Another call has given the caller the id."""
    stopping: asyncio.Future[None] | None = None

    def has_started(self, work: Job | Batch) -> bool:
        """Tell whether this call started the work. What an earlier call created is older than this one."""
        return work.id in self.revived or self.began <= work.created_at <= (self.submitted or self.began)


class Handover:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._calls: set[_Call] = set()
        self._abandoning: set[asyncio.Task[None]] = set()

    async def submit(self, submit: GetWork, key: str | None, seconds: float) -> Job | Batch:
        """Submit, and wait up to so long. If the call is cancelled, so is the work that it created."""
        self._remote.drain.refuse_new_work()
        call = _Call({key} if key else set())
        self._calls.add(call)
        # A thread does the submit, and would finish it unseen.
        submitting = asyncio.ensure_future(self._submit(call, submit, bool(key)))
        try:
            return await self._show(call, await asyncio.shield(submitting), seconds)
        except asyncio.CancelledError:
            self._in_background(self._abandon(call, submitting, bool(key)))
            raise
        except Exception:
            self._calls.discard(call)
            raise
        finally:
            call.over.set()

    async def wait(self, id_or_key: str, seconds: float) -> Job | Batch:
        """Wait up to so long for work that the caller can name. A cancel of this call stops nothing."""
        call = _Call({id_or_key})
        self._calls.add(call)
        try:
            return await self._show(call, await self._remote.find(id_or_key), seconds)
        finally:
            self._calls.discard(call)
            call.over.set()

    async def close(self) -> None:
        """Wait until the calls, which the server has cancelled, have stopped their work."""
        for call in list(self._calls):
            await call.over.wait()
        await asyncio.gather(*self._abandoning)

    async def _submit(self, call: _Call, submit: GetWork, has_key: bool) -> Work:
        if stopping := [other.stopping for other in self._others(call) if other.stopping]:
            await asyncio.wait(stopping)  # or it would cancel the work after this call has revived it
        work = await submit()
        call.submitted = now()
        call.names.add(work.id)
        if has_key:
            call.revived = await asyncio.to_thread(self._remote.revive, work)
        return work

    async def _show(self, call: _Call, work: Work, seconds: float) -> Job | Batch:
        call.names.add(work.id)
        seen = await self._remote.wait_at_most(work, seconds)
        for other in self._others(call):
            other.is_known = True
        self._calls.discard(call)
        return seen

    async def _abandon(self, call: _Call, submitting: Awaitable[Work], has_key: bool) -> None:
        try:
            work = await submitting
            # A repeat of the call may be about to give the caller the id.
            while repeat := next((other for other in self._others(call) if not other.over.is_set()), None):
                await repeat.over.wait()
            if not call.is_known:
                stop = asyncio.to_thread(self._remote.abandon, work, call.has_started, has_key)
                call.stopping = asyncio.ensure_future(stop)
                await call.stopping
        except PoolUnavailable as error:
            log.warning("The work of a cancelled call may still run: %s", error.message)
        except AgypoolError:
            pass  # it was refused, or has been forgotten
        finally:
            self._calls.discard(call)

    def _others(self, call: _Call) -> list[_Call]:
        """Give the other calls that are about the same work."""
        return [other for other in self._calls if other is not call and not other.names.isdisjoint(call.names)]

    def _in_background(self, step: Coroutine[Any, Any, None]) -> None:
        # The library cancels every later await of a cancelled call.
        task = asyncio.create_task(step)
        self._abandoning.add(task)
        task.add_done_callback(self._abandoning.discard)
