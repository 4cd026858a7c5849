"""What HTTP and MCP share: the client, behind the operator's grants."""

import asyncio
from collections.abc import AsyncIterable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeVar

from agypool.client.async_pool import AsyncBatchHandle, AsyncJobHandle, AsyncPool
from agypool.client.batch_handle import BatchHandle
from agypool.model.batch import Batch
from agypool.model.job import Job
from agypool.remote import uploads
from agypool.remote.client import GrantedPool
from agypool.remote.grants import Grants
from agypool.remote.requests import BatchRequest, ExtractRequest, RetryRequest, ReviewRequest, encodable
from agypool.system.agy_home import agy_home

Work = AsyncJobHandle | AsyncBatchHandle
_THREADS = 32
_Value = TypeVar("_Value")


class Remote:
    """All that starts work goes through here. Reading, cancelling and forgetting need no grant, and use `pool`."""

    def __init__(self, pool: AsyncPool, grants: Grants) -> None:
        self.pool = pool
        # A root such as the user's home folder would otherwise open the token, and agy's sign-in.
        private = (pool.sync.settings.home, agy_home(pool.sync.settings) / ".gemini")
        self.grants = replace(grants, withheld=tuple(folder.resolve() for folder in private))

    async def submit(self, fields: Mapping[str, Any]) -> AsyncJobHandle:
        return AsyncJobHandle(self.pool, await self._call(lambda pool: pool.submit(encodable(fields))))

    async def review(self, request: ReviewRequest) -> AsyncJobHandle:
        return AsyncJobHandle(self.pool, await self._call(lambda pool: pool.start_review(request)))

    async def submit_many(self, request: BatchRequest) -> AsyncBatchHandle:
        return AsyncBatchHandle(self.pool, await self._call(lambda pool: pool.start_batch(request)))

    async def extract(self, request: ExtractRequest) -> AsyncBatchHandle:
        return AsyncBatchHandle(self.pool, await self._call(lambda pool: pool.start_extraction(request)))

    async def retry(self, work: Work, request: RetryRequest) -> int:
        await self._call(lambda pool: pool.check_stored(work.sync))
        return await work.retry(**request.model_dump())

    async def resume(self, batch: AsyncBatchHandle, max_tokens: int | None = None) -> Batch:
        await self._call(lambda pool: pool.check_stored(batch.sync))
        return await batch.resume(max_tokens)

    async def find(self, id_or_key: str) -> Work:
        found = await asyncio.to_thread(self.pool.sync.find, id_or_key)
        if isinstance(found, BatchHandle):
            return AsyncBatchHandle(self.pool, found)
        return AsyncJobHandle(self.pool, found)

    async def upload(self, name: str, content: AsyncIterable[bytes]) -> uploads.Upload:
        def keep(path: Path) -> uploads.Upload:
            with pool.session() as store:
                return uploads.keep(store, path, name)

        uploads.check_name(name)
        with self._granted() as pool:
            path = pool.scratch() / "upload"
            with path.open("wb") as file:
                async for block in content:
                    await asyncio.to_thread(file.write, block)
            return await asyncio.to_thread(keep, path)

    async def export(self, batch: AsyncBatchHandle, ending: str, explode: str | None, details: bool) -> IO[bytes]:
        """The table, as an open file that is gone once it is closed."""

        def write(pool: GrantedPool) -> IO[bytes]:
            path = pool.scratch() / f"export.{ending}"
            batch.sync.export(path, explode, details)
            return path.open("rb")

        return await self._call(write)

    async def _call(self, act: Callable[[GrantedPool], _Value]) -> _Value:
        def call() -> _Value:
            with self._granted() as pool:
                return act(pool)

        return await asyncio.to_thread(call)

    def _granted(self) -> GrantedPool:
        return GrantedPool(self.pool.sync.session, self.grants)


def enlarge_executor() -> None:
    """asyncio's few threads would let a handful of exports, extractions or cancels hold up every submit."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))


async def look(work: Work, seconds: float) -> Job | Batch:
    """As it is once it has ended, or after so many seconds."""
    if seconds:
        with suppress(TimeoutError):
            return await work.wait(seconds)
    return await work.get()
