"""Signals, waiting, standard input and child processes."""

import os
import select
import signal
import sys
import time
lazy import subprocess

# Long enough to pass for ever, short enough that a stray simulator does not stay for good.
FOREVER = 3600.0


class Interrupted(Exception):
    pass


class Process:
    """The simulator's process. A signal takes effect only during a wait, so it never cuts a line or a file short."""

    def __init__(self) -> None:
        self.ignores_term = False
        self._parent = os.getppid()
        self._unread = bytearray()
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._wait([], max(seconds, 0))
        while (left := deadline - time.monotonic()) > 0:
            self._wait([], left)

    def read_line(self) -> bytes:
        """Return the next line of stdin with its newline, or nothing at the end."""
        while b"\n" not in self._unread:
            if self._wait([0], None):
                chunk = os.read(0, 1 << 20)
                if not chunk:
                    break
                self._unread += chunk
        line, newline, self._unread = self._unread.partition(b"\n")
        return bytes(line + newline)

    def kill_parent(self) -> None:
        # If the parent has died, the new parent is another program, which must not be killed.
        if os.getppid() == self._parent > 1:
            os.kill(self._parent, signal.SIGKILL)

    def _wait(self, descriptors: list[int], seconds: float | None) -> bool:
        ready = select.select([self._signals, *descriptors], [], [], seconds)[0]
        if self._signals in ready:
            received = set(os.read(self._signals, 256))
            if not self.ignores_term or received != {signal.SIGTERM}:
                raise Interrupted
        return any(descriptor in ready for descriptor in descriptors)


def start_child(kind: str) -> int:
    # The child inherits the blocked signal: a handler would leave a moment in which SIGTERM still works.
    before = signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM] if kind == "ignore_term" else [])
    command, nowhere = [sys.executable, "-IS", "-c", "import time; time.sleep(120)"], subprocess.DEVNULL
    child = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=kind == "setsid")
    signal.pthread_sigmask(signal.SIG_SETMASK, before)
    return child.pid
