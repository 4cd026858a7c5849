"""Makes slots settle their jobs one at a time.

Threads that share the interpreter all finish late together, so jobs that once started together would go on ending
together, and waiting for each other. In single file they spread out.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from agypool_worker.clock import elapsed

_LONGEST_HOLD = 0.02
"""A slot that holds the lock longer is waiting for git, the file store or Redis, so the others go past it."""


class SettleLock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered_at = 0.0

    @contextmanager
    def hold(self) -> Iterator[None]:
        acquired = self._lock.acquire(blocking=False)
        while not acquired and elapsed() - self._entered_at < _LONGEST_HOLD:
            acquired = self._lock.acquire(timeout=_LONGEST_HOLD)
        if acquired:
            self._entered_at = elapsed()
        try:
            yield
        finally:
            if acquired:
                self._lock.release()
