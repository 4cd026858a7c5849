"""What every route is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated

from fastapi import Depends, Request
from starlette.types import Receive

from agypool.client.async_pool import AsyncPool
from agypool.model.errors import AgypoolError
from agypool.remote.grants import Grants
from agypool.remote.service import Remote
from agypool.reports.details import Details
from agypool.system.tokens import Tokens

MAX_WAITING = 2000


@dataclass
class AppContext:
    pool: AsyncPool
    tokens: Tokens
    grants: Grants = field(default_factory=Grants)
    max_waiting: int = MAX_WAITING
    _waiting: int = 0

    @cached_property
    def remote(self) -> Remote:
        return Remote(self.pool, self.grants)

    @cached_property
    def details(self) -> Details:
        return Details(self.pool.sync.session, self.pool.sync.settings.state)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Hold this for as long as a reply is held open."""
        if self._waiting >= self.max_waiting:
            raise AgypoolError(
                f"{self.max_waiting:,} clients are waiting already. Ask again later.", "TOO_MANY_WAITING"
            )
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1


async def hung_up(receive: Receive) -> None:
    """Returns when the client has."""
    while (await receive())["type"] != "http.disconnect":
        pass


async def _context(request: Request) -> AppContext:
    context: AppContext = request.app.state.context
    return context


Context = Annotated[AppContext, Depends(_context)]
