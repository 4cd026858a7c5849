"""A small process that ends a worker's runs when the worker cannot: when it is killed, or frozen.

The worker sends the guard lines, each with a deadline on the shared clock and the tags of runs that have ended. A run's
processes carry its tag in their environment, so the guard also finds those that have left the run's process group.
"""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from agypool_worker.clock import elapsed

TAG = "AGY_POOL_RUN"
_GRACE = 0.5


def run_tag(worker: str, job_id: str, attempt: int) -> str:
    return f"{worker}/{job_id}/{attempt}/"


def signal_group(group: int, number: int = signal.SIGKILL) -> bool:
    """Send a signal to a process group, and tell whether the group was there to get it."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


def end_tagged(prefixes: Iterable[str], grace: float = 0) -> None:
    """Kill each process whose tag starts with one of the prefixes, and its group. TERM comes `grace` seconds before."""
    prefixes = tuple(prefixes)
    if grace and _signal_tagged(prefixes, signal.SIGTERM):
        time.sleep(grace)
    # Repeat until none is found, since a process may fork meanwhile.
    for _ in range(20):
        if not _signal_tagged(prefixes, signal.SIGKILL):
            return
        time.sleep(0.01)


def _tags_by_pid(prefixes: tuple[str, ...]) -> dict[int, str]:
    found = {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if (tag := psutil.Process(pid).environ().get(TAG, "")).startswith(prefixes):
                found[pid] = tag
    return found


def _signal_tagged(prefixes: tuple[str, ...], number: int) -> bool:
    found = False
    for pid in _tags_by_pid(prefixes):
        with suppress(OSError):
            if (group := os.getpgid(pid)) != os.getpgrp():
                found |= signal_group(group, number)
    return found


class Guard:
    """The worker's handle on its guard process, which it restarts if that has died."""

    def __init__(self, worker: str, private: Path) -> None:
        self._command = [sys.executable, "-P", "-m", __name__, f"{worker}/", str(private)]
        self._process = self._start()

    def tell(self, deadline: float, ended: Iterable[str]) -> None:
        """Send the time at which the worker counts as frozen, and the tags of runs whose processes may be killed."""
        if self._process.poll() is not None:
            self._process = self._start()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(" ".join((str(deadline), *ended)).encode() + b"\n")
            self._process.stdin.flush()

    def close(self) -> None:
        with suppress(OSError, subprocess.TimeoutExpired):
            self._process.communicate(timeout=5)

    def _start(self) -> subprocess.Popen[bytes]:
        # The guard gets a session of its own, so that a signal to the worker's group spares it.
        return subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True)


def main(prefix: str, private: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    deadline, pending = float("inf"), b""
    while True:
        if select.select([0], [], [], 0.1)[0]:
            if not (chunk := os.read(0, 1 << 20)):
                break
            *lines, pending = (pending + chunk).split(b"\n")
            messages = [line.decode().split() for line in lines]
            deadline = float(messages[-1][0]) if messages else deadline
            if ended := [tag for message in messages for tag in message[1:]]:
                end_tagged(ended)
        elif elapsed() > deadline:
            # End only the runs that exist now: the worker may wake at any moment, renew, and start new ones.
            overdue = set(_tags_by_pid((prefix,)).values())
            if overdue and not select.select([0], [], [], 0)[0]:
                end_tagged(overdue, _GRACE)
    end_tagged([prefix], _GRACE)
    shutil.rmtree(private, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
