"""Makes slots settle their jobs one at a time.

Slots that settle at once share the interpreter, so each takes as long as all together. Their next jobs would then start
and end at once too. Settling one by one spreads them out, which keeps more slots busy.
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
