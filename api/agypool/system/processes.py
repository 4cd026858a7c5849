"""Helps the pool's own processes start and stop."""

import os
import resource
import signal
import threading
from contextlib import suppress


def raise_file_limit() -> None:
    """Allow up to 8,192 open files. Each slot or client holds a few, and macOS allows 256 by default."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192 if hard < 0 else min(hard, 8192)), hard))


def stop_with_parent() -> None:
    """Send this process SIGTERM when its stdin, which must be a pipe from the supervisor, closes."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
