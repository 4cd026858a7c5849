"""The clock for leases and timeouts."""

import time

# Linux's monotonic clock stands still while a laptop sleeps; a lease in Redis does not.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def elapsed() -> float:
    """Return the seconds since boot, which are the same in every process of this machine."""
    return time.clock_gettime(_CLOCK)
