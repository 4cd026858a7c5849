"""Defines AsyncPool, the client for asyncio."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any

from agypool.client.batch_handle import AsyncBatchHandle
from agypool.client.handle import in_thread, in_thread_as
from agypool.client.job_handle import AsyncJobHandle
from agypool.client.pool import Pool
from agypool.client.session import Session
from agypool.client.waiting import JobCompletions, Timeout
from agypool.model.batch import Batch
from agypool.model.job import Job
from agypool.settings import Settings
from agypool.submit.prepare import JobLike


class AsyncPool(AbstractAsyncContextManager["AsyncPool"]):
    """Has the methods of Pool as coroutines. Where Pool gives an iterator without waiting, this gives a list."""

    def __init__(self, settings: Settings | Session | None = None, **options: Any) -> None:
        self._sync = Pool(settings, **options)
        self.settings = self._sync.settings

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    submit = in_thread_as(AsyncJobHandle, Pool.submit)
    delegate = in_thread_as(AsyncJobHandle, Pool.delegate)
    review = in_thread_as(AsyncJobHandle, Pool.review)
    job = in_thread_as(AsyncJobHandle, Pool.job)
    submit_many = in_thread_as(AsyncBatchHandle, Pool.submit_many)
    extract = in_thread_as(AsyncBatchHandle, Pool.extract)
    batch = in_thread_as(AsyncBatchHandle, Pool.batch)
    jobs = in_thread_as(list[Job], Pool.jobs)
    batches = in_thread_as(list[Batch], Pool.batches)
    overview = in_thread(Pool.overview)
    limit = in_thread(Pool.limit)
    quota = in_thread(Pool.quota)
    pause = in_thread(Pool.pause)
    resume = in_thread(Pool.resume)
    forget = in_thread(Pool.forget)
    prune = in_thread(Pool.prune)
    doctor = in_thread(Pool.doctor)
    close = in_thread(Pool.close)

    async def run(self, prompt: JobLike, **fields: Any) -> Job:
        return await (await self.submit(prompt, **fields)).wait()

    def as_completed(self, handles: Iterable[AsyncJobHandle], timeout: Timeout = None) -> AsyncIterator[Job]:
        completions = JobCompletions(self._sync._session, [handle.id for handle in handles], timeout)
        return (job async for jobs in completions for job in jobs)
