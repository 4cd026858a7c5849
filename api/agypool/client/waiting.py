"""Decides how long a wait goes on."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from agypool.model.duration import parse_span
from agypool.model.errors import PoolUnavailable

Timeout = float | timedelta | str | None
"""Of a wait: seconds, or a duration such as "2m"."""
_OUTAGE = 600.0
"""Seconds without Redis that a wait outlasts."""


class WaitDeadline:
    """How long a wait goes on: until its timeout, and through a restart of Redis."""

    def __init__(self, what: str, timeout: Timeout) -> None:
        self._what = what
        self._seconds = (
            parse_span(timeout, "timeout").total_seconds() if isinstance(timeout, timedelta | str) else timeout
        )
        self._end = time.monotonic() + (math.inf if self._seconds is None else self._seconds)
        self._away_since: float | None = None

    def slice(self, most: float) -> float:
        return max(0, min(most, self._end - time.monotonic()))

    def left(self) -> float | None:
        """None without a timeout. Raises TimeoutError once it has passed."""
        if self._seconds is not None and not self.slice(math.inf):
            raise TimeoutError(f"{self._what} has not ended after {self._seconds:g} s. It goes on.")
        return None if self._seconds is None else self.slice(math.inf)

    @contextmanager
    def tolerate_outage(self, pause: float = 0) -> Iterator[None]:
        try:
            yield
        except PoolUnavailable as error:
            self._away_since = self._away_since or time.monotonic()
            if error.code != "REDIS_UNAVAILABLE" or time.monotonic() > min(self._end, self._away_since + _OUTAGE):
                raise
            time.sleep(pause)
        else:
            self._away_since = None
