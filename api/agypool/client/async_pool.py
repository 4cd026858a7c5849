"""AsyncPool: the same client for asyncio."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from agypool.client.batch_handle import BatchHandle
from agypool.client.job_handle import Handle, JobHandle
from agypool.client.notifier import Notifier
from agypool.client.pool import Pool
from agypool.client.waiting import Timeout, WaitDeadline
from agypool.model.batch import Batch
from agypool.model.event import START, Event
from agypool.model.job import Job
from agypool.settings import Settings
from agypool.submit.prepare import JobLike

if TYPE_CHECKING:
    from agypool.model.row import Result

_Arguments = ParamSpec("_Arguments")
_Value = TypeVar("_Value")
_Sync = TypeVar("_Sync", bound=Handle)


def _in_thread(
    method: Callable[Concatenate[Any, _Arguments], _Value],
) -> Callable[Concatenate[Any, _Arguments], Awaitable[_Value]]:
    """The method of the wrapped object, off the event loop."""

    @wraps(method)
    async def call(self: Any, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Value:
        return await asyncio.to_thread(method, self.sync, *args, **kwargs)

    return call


class _AsyncHandle(Generic[_Sync]):
    def __init__(self, pool: "AsyncPool", sync: _Sync) -> None:
        self.id = sync.id
        self.sync = sync
        self._pool = pool

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    retry = _in_thread(Handle.retry)

    async def _watch(self, look: Callable[[], _Value], timeout: Timeout) -> AsyncGenerator[_Value, None]:
        deadline = WaitDeadline(self.id, timeout)
        with self._pool.notifier.on([self.id]) as subscription:
            while True:
                with deadline.tolerate_outage():
                    yield await asyncio.to_thread(look)
                await subscription.next(deadline.left())


class AsyncJobHandle(_AsyncHandle[JobHandle]):
    get = _in_thread(JobHandle.get)
    cancel = _in_thread(JobHandle.cancel)
    raw_events = _in_thread(JobHandle.raw_events)
    save_outputs = _in_thread(JobHandle.save_outputs)

    async def wait(self, timeout: Timeout = None) -> Job:
        """The ended job. Past `timeout` this raises TimeoutError, and the job goes on."""
        async with aclosing(self._watch(self.sync.get, timeout)) as looks:
            async for job in looks:
                if job.state.ended:
                    break
        return job

    async def events(self, after: str = START, timeout: Timeout = None) -> AsyncIterator[Event]:
        async with aclosing(self._watch(lambda: self.sync.events_after(after), timeout)) as looks:
            async for events in looks:
                for event in events:
                    yield event
                    if event.job:
                        return
                    after = event.id

    async def reply(self, prompt: str, **fields: Any) -> "AsyncJobHandle":
        return await self._pool.submit(prompt, follow=self.id, **fields)


class AsyncBatchHandle(_AsyncHandle[BatchHandle]):
    get = _in_thread(BatchHandle.get)
    pause = _in_thread(BatchHandle.pause)
    resume = _in_thread(BatchHandle.resume)
    cancel = _in_thread(BatchHandle.cancel)

    async def export(self, path: str | Path, explode: str | None = None, details: bool = False) -> Counter[str]:
        return await asyncio.to_thread(self.sync.export, path, explode, details)

    async def results(self, start: int = 0, count: int | None = None) -> list["Result"]:
        return await asyncio.to_thread(lambda: list(self.sync.results(start, count)))

    async def wait(self, timeout: Timeout = None) -> Batch:
        async with aclosing(self._watch(self.sync.get, timeout)) as looks:
            async for batch in looks:
                if batch.is_finished:
                    break
                await asyncio.sleep(0.02)  # many jobs may end in a moment; one look serves them all
        return batch

    async def as_completed(self, timeout: Timeout = None) -> AsyncIterator[Job]:
        look = self.sync.completions()
        async with aclosing(self._watch(lambda: look(0), timeout)) as looks:
            async for jobs, more in looks:
                for job in jobs:
                    yield job
                if more is None:
                    return
                if more:
                    self._pool.notifier.notify([self.id])


class AsyncPool:
    """Takes what Pool takes. `sync` is the Pool beneath it."""

    def __init__(self, settings: Settings | None = None, **options: Any) -> None:
        self.sync = Pool(settings, **options)
        self.notifier = Notifier(self.sync.session)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.sync.close()

    overview = _in_thread(Pool.overview)
    limit = _in_thread(Pool.limit)
    quota = _in_thread(Pool.quota)
    pause = _in_thread(Pool.pause)
    resume = _in_thread(Pool.resume)
    forget = _in_thread(Pool.forget)
    prune = _in_thread(Pool.prune)
    doctor = _in_thread(Pool.doctor)

    async def run(self, prompt: JobLike, **fields: Any) -> Job:
        return await (await self.submit(prompt, **fields)).wait()

    async def submit(self, prompt: JobLike, **fields: Any) -> AsyncJobHandle:
        return AsyncJobHandle(self, await asyncio.to_thread(self.sync.submit, prompt, **fields))

    async def delegate(self, prompt: str, repo: str | Path, **fields: Any) -> AsyncJobHandle:
        return AsyncJobHandle(self, await asyncio.to_thread(self.sync.delegate, prompt, repo, **fields))

    async def review(self, repo: str | Path, **options: Any) -> AsyncJobHandle:
        return AsyncJobHandle(self, await asyncio.to_thread(self.sync.review, repo, **options))

    async def job(self, id_or_key: str) -> AsyncJobHandle:
        return AsyncJobHandle(self, await asyncio.to_thread(self.sync.job, id_or_key))

    async def submit_many(self, jobs: Iterable[JobLike], **options: Any) -> AsyncBatchHandle:
        return AsyncBatchHandle(self, await asyncio.to_thread(self.sync.submit_many, jobs, **options))

    async def extract(self, paths: Any, schema: Any = None, **options: Any) -> AsyncBatchHandle:
        return AsyncBatchHandle(self, await asyncio.to_thread(self.sync.extract, paths, schema, **options))

    async def batch(self, id_or_key: str) -> AsyncBatchHandle:
        return AsyncBatchHandle(self, await asyncio.to_thread(self.sync.batch, id_or_key))

    async def jobs(self, state: Any = None, batch: str | None = None, limit: int | None = None) -> list[Job]:
        return await asyncio.to_thread(lambda: list(self.sync.jobs(state, batch, limit)))

    async def batches(self, limit: int | None = None) -> list[Batch]:
        return await asyncio.to_thread(lambda: list(self.sync.batches(limit)))

    async def as_completed(self, handles: Iterable[AsyncJobHandle], timeout: Timeout = None) -> AsyncIterator[Job]:
        """Each job as it ends, those that already have first."""
        pending = {handle.id for handle in handles}
        deadline, due = WaitDeadline("A job", timeout), set(pending)
        with self.notifier.on(pending) as subscription:
            while pending:
                with deadline.tolerate_outage():
                    for job in await asyncio.to_thread(self.sync.ended, list(due & pending)):
                        pending.remove(job.id)
                        self.notifier.off(job.id, subscription)
                        yield job
                    due.clear()
                due |= await subscription.next(deadline.left()) if pending else set()
