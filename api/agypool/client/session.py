"""Connects to the store: the operator's Redis, or the local pool, started on demand."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from agypool.client.notifier import Notifier
from agypool.local.control import LocalPool
from agypool.settings import Settings
from agypool.store import Store, is_in_use
from agypool.store.connection import connect, wrap_redis_errors
from agypool.store.migration import OldWorkersRunning
from agypool.submit.prepare import JobPreparer

log = logging.getLogger("agypool")
_HELD = (
    "%d unfinished job(s) or batch(es) were submitted under %s, and are held. `agypool resume ID` moves one to this "
    "sign-in: %s"
)


class Session:
    def __init__(
        self, settings: Settings, make_preparer: Callable[..., JobPreparer] = JobPreparer, warns: bool = False
    ) -> None:
        """Take the kind of preparer that all the session's work must pass. With `warns`, waits log why they hang."""
        self.settings = settings
        self.warns = warns
        self.notifier = Notifier(self)
        self._make_preparer = make_preparer
        self.local = None if settings.redis_url else LocalPool(settings)
        self.url = self.local.paths.caller_url if self.local else str(settings.redis_url)
        self._store: Store | None = None
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, starts_work: bool = False) -> Iterator[Store]:
        """Open the store, and raise Redis's errors as PoolUnavailable. `starts_work` also starts the local worker."""
        has_started = starts_work and self.local and self.local.ensure(starts_work=True)
        with self._wrap_errors():
            store = self.store()
            if has_started and (held := store.payer.held()):
                log.warning(_HELD, len(held), ", ".join(sorted(set(held.values()))), ", ".join(sorted(held)[:3]))
            if starts_work:
                store.check_files()
            # A local worker that was already up has not seen this command's settings.
            if starts_work and self.local and self.settings.reserve is not None:
                store.quota.set_reserve(self.settings.reserve)
            yield store

    @contextmanager
    def preparer(self) -> Iterator[JobPreparer]:
        """Give a preparer for one request. Store its jobs within the block, since their files may be temporary."""
        with self._wrap_errors(), closing(self._make_preparer(self.settings, self.store)) as preparer:
            yield preparer

    def store(self) -> Store:
        with self._lock:
            if not self._store:
                self.settings.make_home()
                client = connect(self.url, revive=self.local.revive if self.local else None)
                try:
                    self._store = Store(client, self.settings.file_store)
                except OldWorkersRunning:
                    if not (self.local and self.local.stop_if_idle()):
                        raise
                    client.connection_pool.disconnect()  # so that the next command starts a pool of this release
                    self._store = Store(client, self.settings.file_store)
            return self._store

    def has_data(self) -> bool:
        """Tell whether the pool has ever been used, without starting it or writing to it."""
        if self.local:
            return self.local.paths.folder.exists()
        with self._wrap_errors(), connect(self.url) as client:
            return is_in_use(client)

    def close(self) -> None:
        if self._store:
            self._store.close()

    def _wrap_errors(self) -> AbstractContextManager[None]:
        return wrap_redis_errors(self.url, self.local.paths.log if self.local else None)
