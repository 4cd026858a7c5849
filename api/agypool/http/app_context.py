"""Defines the context that every route is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import Depends, Request
from starlette.types import Receive

from agypool.client.pool import Pool
from agypool.client.session import Session
from agypool.model.errors import AgypoolError
from agypool.remote.granted_pool import Remote
from agypool.remote.grants import Grants
from agypool.reports.console_queries import ConsoleQueries
from agypool.reports.review_queries import ReviewQueries
from agypool.settings import Settings
from agypool.system.server_secrets import Tokens

_MAX_WAITING = 2000


class AppContext:
    def __init__(self, settings: Settings, tokens: Tokens, grants: Grants, max_waiting: int | None = None) -> None:
        self.settings = settings
        self.tokens = tokens
        self.remote = Remote(settings, grants)
        self.pool = self.remote.pool
        self.session = Session(settings)
        """This session knows no grants. It is for the console, metrics and chat, and never for the job API."""
        self.operator_pool = Pool(self.session)
        self.queries = ConsoleQueries(self.session, settings.state)
        self.reviews = ReviewQueries(self.session, settings.state)
        self._max_waiting = max_waiting or _MAX_WAITING
        self._waiting = 0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count one more client whose reply is held open, or refuse it if there are too many."""
        if self._waiting >= self._max_waiting:
            raise AgypoolError(f"{self._waiting:,} clients are waiting already. Ask again later.", "TOO_MANY_WAITING")
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1


async def wait_for_disconnect(receive: Receive) -> None:
    """Wait until the client closes its connection."""
    while (await receive())["type"] != "http.disconnect":
        pass


async def _context(request: Request) -> AppContext:
    context: AppContext = request.app.state.context
    return context


Context = Annotated[AppContext, Depends(_context)]
