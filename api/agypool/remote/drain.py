"""Tells the requests in flight that the server is stopping, so that each can still give a proper answer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from agypool.model.errors import AgypoolError


class ShuttingDown(AgypoolError):
    code = "SHUTTING_DOWN"


class Drain:
    def __init__(self) -> None:
        self._deadline: float | None = None
        self._scopes: dict[asyncio.Timeout, bool] = {}

    def begin(self, seconds: float) -> None:
        """End all waits now, and give what must finish so many seconds. A later call can only shorten that."""
        deadline = asyncio.get_running_loop().time() + seconds
        self._deadline = deadline if self._deadline is None else min(deadline, self._deadline)
        for scope, may_finish in self._scopes.items():
            if not scope.expired():
                scope.reschedule(self._end_of(may_finish))

    def refuse_new_work(self) -> None:
        if self._deadline is not None:
            raise ShuttingDown("The server is stopping, and nothing was queued. Send the request again.")

    @asynccontextmanager
    async def interrupting(self, may_finish: bool = False) -> AsyncIterator[None]:
        """Interrupt the block with ShuttingDown when the drain begins or, if it `may_finish`, when its time is up."""
        scope = asyncio.timeout_at(self._end_of(may_finish))
        try:
            async with scope:
                self._scopes[scope] = may_finish
                yield
        except TimeoutError:
            if scope.expired():
                raise ShuttingDown("The server is stopping. The work goes on; ask again.") from None
            raise
        finally:
            self._scopes.pop(scope, None)

    async def until_stopping[Item](self, items: AsyncIterator[Item]) -> AsyncIterator[Item]:
        """Pass the items on, and raise ShuttingDown when the drain begins."""
        while True:
            try:
                async with self.interrupting():
                    item = await anext(items)
            except StopAsyncIteration:
                return
            yield item

    def _end_of(self, may_finish: bool) -> float | None:
        return self._deadline if may_finish or self._deadline is None else 0
