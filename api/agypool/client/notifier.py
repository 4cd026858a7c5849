"""Wakes asyncio's waits when their jobs change. Any number of waits share one subscription."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress

from agypool.client.session import Session
from agypool.model.errors import PoolUnavailable

_CHECK_EVERY = 2.0


class Notifier:
    """Rings the waits on an id when it changes."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._waits: defaultdict[str, set[Callable[[str], None]]] = defaultdict(set)
        self._lock = threading.Lock()
        self._listener: threading.Thread | None = None

    @contextmanager
    def on(self, ids: Iterable[str]) -> Iterator["Subscription"]:
        subscription, ids = Subscription(), list(ids)
        with self._lock:
            for it in ids:
                self._waits[it].add(subscription.notify)
            if not self._listener:
                self._listener = threading.Thread(target=self._listen, daemon=True)
                self._listener.start()
        try:
            yield subscription
        finally:
            for it in ids:
                self.off(it, subscription)

    def off(self, name: str, subscription: "Subscription") -> None:
        with self._lock:
            self._waits[name].discard(subscription.notify)
            if not self._waits[name]:
                del self._waits[name]

    def _listen(self) -> None:
        while self._wanted():
            try:
                with self._session() as store, closing(store.events.subscribe()) as changes:
                    self.notify(self._ids())  # for what changed before the subscription
                    while True:
                        until = time.monotonic() + _CHECK_EVERY
                        while (left := until - time.monotonic()) > 0:
                            self.notify(changes.next(left))
                        if not (ids := self._ids()):
                            break
                        self.notify(store.events.settled(ids))
            except PoolUnavailable:
                time.sleep(_CHECK_EVERY / 2)
                self.notify(self._ids())

    def _wanted(self) -> bool:
        with self._lock:
            self._listener = self._listener if self._waits else None
            return bool(self._waits)

    def _ids(self) -> list[str]:
        with self._lock:
            return list(self._waits)

    def notify(self, ids: Iterable[str]) -> None:
        with self._lock:
            rings = [(notify, it) for it in ids for notify in self._waits.get(it, ())]
        for notify, it in rings:
            notify(it)


class Subscription:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._event = asyncio.Event()
        self._ids: set[str] = set()

    def notify(self, name: str) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._note, name)

    async def next(self, seconds: float | None) -> set[str]:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._event.wait()
        self._event.clear()
        ids, self._ids = self._ids, set()
        return ids

    def _note(self, name: str) -> None:
        self._ids.add(name)
        self._event.set()
