"""Calls a function in a child process, under limits of CPU time and memory.

Whatever parses a user's file or runs a user's pattern goes through here. A small input can keep a parser busy for
hours, or make it abort, and a thread can neither be stopped nor crash alone. This bounds resources; it is no sandbox.
"""

import atexit
import gc
import os
import pickle
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from queue import LifoQueue
from subprocess import DEVNULL, Popen
from typing import Any, NamedTuple, cast
lazy from multiprocessing.connection import Connection, Pipe

lazy import psutil

from agypool.model.errors import AgypoolError, PoolUnavailable

MOST_CHILDREN = 4
_IDLE_SECONDS = 30
_RETIRE_AFTER_SECONDS, _RETIRE_AFTER_MEGABYTES = 1, 1024
"""A call that took this long, or was allowed this much, may have left a heap that would count against the next."""
_STALL_FACTOR = 20
"""The limit counts CPU time, so that a busy machine fails no input. A blocked child gets this many times as long."""
_WATCH_SECONDS = 0.1
_CANNOT_START, _CRASHED = 1, 70
_is_child = False


class Limits(NamedTuple):
    seconds: int
    megabytes: int = 512

    @classmethod
    def for_file(cls, size: int, expansion: int = 5) -> Limits:
        """Give limits that grow with a file, which may honestly take `expansion` times its size in memory."""
        return cls(5 + 2 * size // 1_000_000, 512 + expansion * size // 1_000_000)


class OverLimit(Exception):
    """The call was stopped, or crashed. The message is written to follow a subject, such as "Reading it"."""


def call_limited[**P, T](limits: Limits, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a module's function in a child. Paths must be absolute, since the child outlasts a change of folder.

    An AgypoolError, OSError or ImportError is raised here as it was there. Any other failure raises OverLimit.
    """
    request, idle = pickle.dumps((tuple(limits), function, args, kwargs)), _idle
    child = idle.get()
    try:
        result, error = child.call(request, limits)
    except BaseException:
        child.stop()  # or the next call would get this one's reply
        raise
    finally:
        idle.put(child)
    if error:
        raise error
    return cast(T, result)


def extend_limit(seconds: float) -> None:
    """Give the running call more CPU time for a step that it has finished, so that a long, honest input can end."""
    if _is_child and (left := signal.getitimer(signal.ITIMER_PROF)[0]):
        signal.setitimer(signal.ITIMER_PROF, left + seconds)


class _Child:
    """A process that starts at first use, serves one thread at a time, and exits when it is idle or its parent ends."""

    def __init__(self) -> None:
        self._running: tuple[Popen[bytes], Connection] | None = None

    def call(self, request: bytes, limits: Limits) -> tuple[Any, Exception | None]:
        killed = False
        while True:
            is_new = not self._running
            process, pipe = self._running = self._running or _start()
            with suppress(EOFError, OSError):
                pipe.send_bytes(request)
                _await_reply(process.pid, pipe, limits)
                return cast(tuple[Any, Exception | None], pipe.recv())
            pipe.close()
            status, self._running = process.wait(), None
            if status == -signal.SIGPROF:
                raise OverLimit(f"took more than {limits.seconds} s of CPU")
            if status == _CANNOT_START or (status == 0 and is_new):
                raise _cannot_start(f"it ended with status {status}")
            # A child that retired, or that someone else ended, says nothing about this input.
            if status in (-signal.SIGKILL, -signal.SIGTERM) and not killed:
                killed = True
            elif status:
                raise OverLimit(f"needed more than {limits.megabytes:,} MB of memory, or crashed")

    def stop(self) -> None:
        if self._running:
            (process, pipe), self._running = self._running, None
            process.kill()
            process.wait()
            pipe.close()


def _start() -> tuple[Popen[bytes], Connection]:
    # -P, so that a file in the working directory cannot stand in for a module.
    command = [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"]
    try:
        ours, theirs = Pipe()
        with theirs:
            process = Popen(command, stdin=theirs.fileno(), stdout=DEVNULL, start_new_session=True)
    except OSError as error:
        raise _cannot_start(str(error)) from None
    return process, ours


def _cannot_start(reason: str) -> PoolUnavailable:
    """Make an error that no caller takes for the fault of an input."""
    return PoolUnavailable(f"The process that parses inputs cannot start: {reason}. Check the installation.")


def _await_reply(pid: int, pipe: Connection, limits: Limits) -> None:
    """Wait for the child, and watch what it cannot: a stall, and its memory where the system enforces no limit."""
    for _ in range(round(limits.seconds * _STALL_FACTOR / _WATCH_SECONDS)):
        if pipe.poll(_WATCH_SECONDS):
            return

        with suppress(psutil.Error):
            if psutil.Process(pid).memory_info().rss > limits.megabytes << 20:
                raise _out_of_memory(limits.megabytes)
    raise OverLimit(f"did not end within {limits.seconds * _STALL_FACTOR} s")


def _out_of_memory(megabytes: int) -> OverLimit:
    return OverLimit(f"needed more than {megabytes:,} MB of memory")


def _serve() -> None:
    global _is_child
    _is_child, pipe = True, Connection(0)
    gc.set_threshold(100_000)  # A parser makes many objects that last, and each collection would walk them all.
    os.dup2(1, 2)  # A parser's last words would land among the command's own.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    inherited = resource.getrlimit(resource.RLIMIT_DATA)
    try:
        while pipe.poll(_IDLE_SECONDS):
            started = time.process_time()
            reply, is_sound = _answer(pipe.recv_bytes(), inherited)
            pipe.send_bytes(reply)
            del reply
            if not is_sound or time.process_time() - started > _RETIRE_AFTER_SECONDS:
                break
    except BaseException:  # The parent has gone, or a library in Rust has panicked.
        os._exit(_CRASHED)
    os._exit(0)


def _answer(request: bytes, inherited: tuple[int, int]) -> tuple[bytes, bool]:
    """Run one request. Give the pickled reply, and whether this process is fit for another."""
    megabytes = 0
    try:
        (seconds, megabytes), function, args, kwargs = pickle.loads(request)
        soft, hard = inherited
        most = megabytes << 20 if soft == resource.RLIM_INFINITY else min(megabytes << 20, soft)
        with suppress(ValueError, OSError):  # macOS refuses this limit.
            resource.setrlimit(resource.RLIMIT_DATA, (most, hard))
        signal.setitimer(signal.ITIMER_PROF, seconds)  # SIGPROF ends the process, even inside a library.
        return pickle.dumps((function(*args, **kwargs), None)), megabytes < _RETIRE_AFTER_MEGABYTES
    except (AgypoolError, OSError, ImportError) as error:
        return pickle.dumps((None, error)), megabytes < _RETIRE_AFTER_MEGABYTES
    except MemoryError:
        failure = _out_of_memory(megabytes)
    except Exception as error:
        failure = OverLimit(f"failed with {repr(error)[:200]}")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_DATA, inherited)
    return pickle.dumps((None, failure)), False


def _new_children() -> LifoQueue[_Child]:
    # Last in, first out: a second process starts only when the first is busy.
    children = LifoQueue[_Child]()
    for _ in range(MOST_CHILDREN):
        children.put(_Child())
    return children


def _forget_children() -> None:
    global _idle
    _idle = _new_children()


@atexit.register
def _stop_children() -> None:
    for child in list(_idle.queue):
        child.stop()


_idle = _new_children()
os.register_at_fork(after_in_child=_forget_children)  # Two processes on one pipe would get each other's replies.
