"""Wakes async waits when their jobs or batches change. Any number of waits share one connection to Redis."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress

from agypool.model.errors import PoolUnavailable
from agypool.store import Store

_POLL_EVERY = 2.0


class Subscription:
    """Collects the ids that have changed, for one wait."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._changed: asyncio.Queue[str] = asyncio.Queue()

    def notify(self, changed_id: str) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._changed.put_nowait, changed_id)

    async def next(self, seconds: float) -> set[str]:
        """Give the ids that have changed since the last call, waiting up to so long for one."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                first = await self._changed.get()
                return {first, *(self._changed.get_nowait() for _ in range(self._changed.qsize()))}
        return set()


class Notifier:
    """Listens in a thread of its own for as long as there are subscriptions."""

    def __init__(self, open_store: Callable[[], AbstractContextManager[Store]]) -> None:
        self._open_store = open_store
        self._subscriptions: defaultdict[str, set[Subscription]] = defaultdict(set)
        self._lock = threading.Lock()
        self._is_listening = False

    @contextmanager
    def subscribe(self, ids: Iterable[str]) -> Iterator[Subscription]:
        subscription, ids = Subscription(), set(ids)
        with self._lock:
            for work_id in ids:
                self._subscriptions[work_id].add(subscription)
            if not self._is_listening:
                self._is_listening = True
                threading.Thread(target=self._listen, daemon=True).start()
        try:
            yield subscription
        finally:
            with self._lock:
                for work_id in ids:
                    self._subscriptions[work_id].discard(subscription)
                    if not self._subscriptions[work_id]:
                        del self._subscriptions[work_id]

    def _listen(self) -> None:
        while self._keep_listening():
            try:
                with self._open_store() as store, closing(store.events.subscribe()) as changes:
                    self._notify(self._ids())  # for what changed before the subscription
                    while self._ids():
                        poll_at = time.monotonic() + _POLL_EVERY
                        while (left := poll_at - time.monotonic()) > 0:
                            self._notify(changes.next(left))
                        self._notify(store.events.settled(self._ids()))
            except PoolUnavailable:
                time.sleep(_POLL_EVERY / 2)
                self._notify(self._ids())

    def _keep_listening(self) -> bool:
        with self._lock:
            self._is_listening = bool(self._subscriptions)
            return self._is_listening

    def _ids(self) -> list[str]:
        with self._lock:
            return list(self._subscriptions)

    def _notify(self, ids: Iterable[str]) -> None:
        with self._lock:
            for work_id in ids:
                for subscription in self._subscriptions.get(work_id, ()):
                    subscription.notify(work_id)
