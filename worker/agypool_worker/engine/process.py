"""One process of an engine, from its first turn to the end of its group, on the pool's own clocks."""

import os
import select
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Protocol

from agypool.model.duration import format_duration
from agypool.model.outcome import Outcome
from agypool_worker.clock import elapsed
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.judge import Ending
from agypool_worker.engine.transcript import Transcript
from agypool_worker.guard import signal_group

_POLL = 0.25
"""Seconds between looks at the clocks, and for word to stop, while the engine is silent."""


@dataclass(frozen=True)
class Clocks:
    past_timeout: float = 15
    to_init: float = 120
    silence: float = 900
    past_result: float = 5
    to_die: float = 1
    """From TERM, which leaves the conversation resumable, to KILL."""

    def scaled(self, scale: float) -> "Clocks":
        return Clocks(*(scale * it for it in (self.past_timeout, self.to_init, self.silence, self.past_result)))


class Child(Protocol):
    """An engine's process. It leads a process group, and its three pipes are unbuffered."""

    pid: int
    stdin: IO[bytes] | None
    stdout: IO[bytes] | None
    stderr: IO[bytes] | None

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


@dataclass(frozen=True)
class Turn:
    message: bytes
    timeout: float
    transcript: Transcript
    must_stop: Callable[[], Cause | None]
    note: Callable[[], None]
    """Called now and then before the result."""
    note_every: float
    """Seconds between notes of progress. A turn that ends sooner needs none."""
    last: bool = True
    """The process ends with this turn."""


class Process:
    """Takes turns on a child, one at a time."""

    def __init__(self, child: Child, clocks: Clocks) -> None:
        assert child.stdin and child.stdout and child.stderr  # noqa: PT018
        self._child, self._clocks = child, clocks
        self._stdin, self._stdout = child.stdin, child.stdout.fileno()
        os.set_blocking(self._stdin.fileno(), False)
        self._open_pipes = {self._stdout, child.stderr.fileno()}
        self._poll = select.poll()
        for pipe in self._open_pipes:
            self._poll.register(pipe, select.POLLIN)
        self._started = False
        self.signalled = False

    def take_turn(self, turn: Turn) -> Ending:
        """Send the message and follow the turn. The process stays only after the result of a turn that is not last."""
        self._turn, self._unsent = turn, memoryview(turn.message)
        self._began = self._heard = elapsed()
        turn.transcript.started = self._started
        self._poll.register(self._stdin, select.POLLOUT)
        try:
            stopped = self._supervise()
        except BaseException:
            self.stop()
            raise
        if not self.signalled and self._alive():
            self._started = True
            return Ending(None)
        exit_code = self.stop()
        self._drain()
        # The guard may have ended the engine while this worker stood still.
        if turn.transcript.result is None:
            stopped = stopped or turn.must_stop()
        return Ending(exit_code, stopped)

    def stop(self) -> int:
        """End the process and whatever it started, and give its exit code."""
        signal_group(self._child.pid)
        exit_code = self._child.wait()
        return 128 - exit_code if exit_code < 0 else exit_code

    def _supervise(self) -> Cause | None:
        turn, result_at, note_at, noted = self._turn, None, None, self._began
        while self._alive():
            self._pump(min(max(note_at - elapsed(), 0), _POLL) if note_at and self._heard > noted else _POLL)
            now = elapsed()
            if turn.transcript.result is not None:
                if not turn.last:
                    return None
                result_at, note_at = result_at or now, None
                if now - result_at > self._clocks.past_result or turn.must_stop():
                    self._terminate()
                    return None
            elif cause := turn.must_stop() or self._overdue(now):
                self._terminate()
                return cause
            elif turn.transcript.started:
                note_at = note_at or now + turn.note_every
                if now >= note_at:
                    turn.note()
                    note_at, noted = now + turn.note_every, now
        return None

    def _overdue(self, now: float) -> Cause | None:
        clocks, run = self._clocks, self._turn.transcript
        if now - self._began > self._turn.timeout + clocks.past_timeout:
            return Cause(Outcome.TIMEOUT, "The engine ran past its timeout and was stopped.")
        if not run.started and now - self._began > clocks.to_init:
            return Cause(Outcome.STALLED, f"The engine did not start within {format_duration(clocks.to_init)}.")
        if run.started and not run.tool_runs and now - self._heard > clocks.silence:
            return Cause(Outcome.STALLED, f"The engine was silent for {format_duration(clocks.silence)}.")
        return None

    def _terminate(self) -> None:
        self.signalled = True
        signal_group(self._child.pid, signal.SIGTERM)
        until = elapsed() + self._clocks.to_die
        while self._alive() and elapsed() < until:
            self._pump(_POLL)

    def _alive(self) -> bool:
        return self._child.poll() is None

    def _pump(self, seconds: float) -> bool:
        """Move what is ready, in both directions at once, so that neither side can block on a full pipe."""
        if not self._open_pipes:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds)
            return False
        ready = self._poll.poll(seconds * 1000)
        for pipe, _ in ready:
            if pipe in self._open_pipes:
                self._read(pipe)
            else:
                self._send()
        return bool(ready)

    def _read(self, pipe: int) -> None:
        chunk = os.read(pipe, 1 << 16)
        self._feed(pipe, chunk)
        if not chunk:
            self._poll.unregister(pipe)
            self._open_pipes.remove(pipe)
        elif pipe == self._stdout:
            self._heard = elapsed()

    def _feed(self, pipe: int, chunk: bytes) -> None:
        transcript = self._turn.transcript
        (transcript.feed_stdout if pipe == self._stdout else transcript.feed_stderr)(chunk)

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._poll.unregister(self._stdin)
            # Closing stdin is what makes the engine exit after this turn.
            if self._turn.last:
                self._stdin.close()

    def _drain(self) -> None:
        """Read what is left. Bounded, since a child that left the group may hold the pipes open."""
        for _ in range(100):
            if not self._pump(0):
                break
        for pipe in self._open_pipes:
            self._feed(pipe, b"")
