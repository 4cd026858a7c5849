"""Gives HTTP and MCP a pool that enforces the grants, and the few calls that they need beyond it."""

import asyncio
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO

from agypool.client.async_pool import AsyncPool
from agypool.client.batch_handle import AsyncBatchHandle, BatchHandle
from agypool.client.job_handle import AsyncJobHandle
from agypool.client.pool import Pool, find_handle
from agypool.client.session import Session
from agypool.model.batch import Batch, Comparison
from agypool.model.errors import Conflict, NotFound, PoolUnavailable
from agypool.model.ids import new_job_id
from agypool.model.job import Job
from agypool.model.outcome import CANCELLED, State
from agypool.model.page import FIRST_PAGE, Page, take_page
from agypool.remote import uploads
from agypool.remote.drain import Drain, ShuttingDown
from agypool.remote.grant_checker import GrantChecker
from agypool.remote.grants import Grants
from agypool.settings import Settings
from agypool.store import pagination
from agypool.store.abandoned import AbandonedWork
from agypool.system.engines import agy_home

Work = AsyncJobHandle | AsyncBatchHandle
_THREADS = 32
_STOPS_WITHIN = 3


class Remote:
    """Serves remote callers. Its `pool`, and every handle that comes from that, starts only what the grants allow."""

    def __init__(self, settings: Settings, grants: Grants) -> None:
        # A root such as the user's home folder would otherwise open the token, and agy's sign-in.
        private = (settings.home, agy_home(settings) / ".gemini")
        self.grants = replace(grants, withheld=tuple(folder.resolve() for folder in private))
        self._session = Session(settings, partial(GrantChecker, grants=self.grants))
        self._sync_pool = Pool(self._session)
        self.pool = AsyncPool(self._session)
        self.drain = Drain()

    async def find(self, id_or_key: str) -> Work:
        found = await asyncio.to_thread(find_handle, self._sync_pool, id_or_key)
        return AsyncBatchHandle(found) if isinstance(found, BatchHandle) else AsyncJobHandle(found)

    async def wait_at_most(self, work: Work, seconds: float) -> Job | Batch:
        """Give the job or batch once it has ended, or as it is after so many seconds or when the server stops."""
        try:
            if seconds:
                with suppress(TimeoutError, ShuttingDown):
                    async with self.drain.interrupting():
                        return await work.wait(seconds)
            return await work.get()
        except PoolUnavailable as error:  # after a submit, this is the caller's only chance to learn the id
            raise PoolUnavailable(f"{error.message} The work is stored as {work.id}.", error.code) from None

    def abandon(self, work: Work, is_own: Callable[[Job | Batch], bool], has_key: bool) -> None:
        """Cancel the job, or the batches of a comparison, that a call has started itself. This blocks."""
        with self._session() as store:
            if isinstance(work, AsyncJobHandle):
                found: list[Job | Batch] = [store.jobs.get(work.id)]
            else:
                found = [store.batches.get(batch_id) for batch_id in store.batches.with_compared(work.id)]
            for created in filter(is_own, found):
                if isinstance(created, Job):
                    self._sync_pool.job(created.id).cancel()
                else:
                    store.batches.cancel(created.id)
                    with suppress(TimeoutError):  # `revive` can retry only the jobs that have stopped
                        self._sync_pool.batch(created.id).wait(_STOPS_WITHIN)
                if has_key:
                    AbandonedWork(store.scripts).add(created.id)

    def revive(self, work: Work) -> list[str]:
        """Undo `abandon`, since the caller has asked for the work again, and name what was revived. This blocks."""
        with self._session() as store:
            ids = [work.id] if isinstance(work, AsyncJobHandle) else store.batches.with_compared(work.id)
            abandoned = list(filter(AbandonedWork(store.scripts).take, ids))
        return [each for each in abandoned if find_handle(self._sync_pool, each).retry(codes=CANCELLED)]

    def list_jobs(self, key: str | None, states: list[State], batch: str | None, start: str, limit: int) -> Page[Job]:
        """Read a page of jobs. This blocks."""
        with self._session() as store:
            if key is None or batch:
                walk = pagination.jobs(store, states, batch and self._sync_pool.batch(batch).id, start)
                return take_page(((cursor, job) for cursor, job in walk if key in (None, job.key)), limit)
            records = store.jobs.records([new_job_id(key)] if start == FIRST_PAGE else [])
            return Page([record.job for record in records if record.job.state in states], None)

    def list_batches(self, key: str | None, state: str | None, start: str, limit: int) -> Page[Batch]:
        """Read a page of batches. This blocks."""
        with self._session() as store, suppress(NotFound):
            if key is None or start == FIRST_PAGE:
                walk = pagination.batches(store, start) if key is None else [(start, self._sync_pool.batch(key).get())]
                return take_page(((cursor, batch) for cursor, batch in walk if state in (None, batch.state)), limit)
        return Page([], None)

    async def comparison(self, batch: AsyncBatchHandle) -> Comparison:
        """Give the batch's comparison without waiting, or name the batch that has not ended."""
        own = await batch.get()
        for each in [own, await (await self.pool.batch(own.compared_with)).get()] if own.compared_with else []:
            if each.state != "ended":
                advice = "Resume it" if each.paused else "Wait for it"
                raise Conflict(f"The comparison needs batch {each.id}, which is {each.state}. {advice}, and ask again.")
        return await batch.comparison()

    async def upload(self, name: str, content: AsyncIterable[bytes]) -> uploads.Upload:
        uploads.check_name(name)
        with self._session.preparer() as preparer:
            path = preparer.scratch / "upload"
            with path.open("wb") as file:
                async for block in content:
                    await asyncio.to_thread(file.write, block)
            return await asyncio.to_thread(lambda: uploads.keep(self._session.store(), path, name))

    async def export(
        self, batch: AsyncBatchHandle, suffix: str, explode: str | None, details: bool, cite: bool = False
    ) -> IO[bytes]:
        """Write the table, and give it as an open file that is gone once it is closed."""
        with self._session.preparer() as preparer:
            path = preparer.scratch / f"export.{suffix}"
            await batch.export(path, explode, details, cite)
            return path.open("rb")


def enlarge_executor() -> None:
    """Add threads, since asyncio's few would let a handful of exports or cancels hold up every submit."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
