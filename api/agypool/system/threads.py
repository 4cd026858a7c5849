"""Repeats a step in the background."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def repeating(step: Callable[[], None], every: float) -> Iterator[None]:
    """Call `step` in a thread, so many seconds apart, until the block ends."""
    ended = threading.Event()

    def loop() -> None:
        while not ended.wait(every):
            step()

    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(2 * every)
