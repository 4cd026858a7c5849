"""Runs the turns of one engine process under the pool's own time limits, and ends its process group."""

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

_GRACE = 1
"""KILL follows this many seconds after TERM, which leaves the conversation resumable."""
_POLL = 0.25
"""While the engine is silent, the time limits and `must_stop` are checked at this interval in seconds."""


@dataclass(frozen=True)
class TimeLimits:
    """The seconds that the pool waits for an engine before it stops it."""

    past_timeout: float = 15
    to_init: float = 120
    silence: float = 900
    past_result: float = 5

    def scaled(self, scale: float) -> TimeLimits:
        return TimeLimits(*(scale * seconds for seconds in vars(self).values()))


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
    must_stop: Callable[[], Cause | None] = lambda: None
    on_progress: Callable[[], None] = lambda: None
    progress_interval: float = 1
    """`on_progress` is called at this interval in seconds until the result comes."""
    last: bool = True
    """The process ends with this turn."""


class EngineProcess:
    def __init__(self, child: Child, limits: TimeLimits) -> None:
        assert child.stdin and child.stdout and child.stderr  # noqa: PT018
        self._child, self._limits = child, limits
        self._stdin, self._stdout, self._stderr = child.stdin, child.stdout.fileno(), child.stderr.fileno()
        os.set_blocking(self._stdin.fileno(), False)
        self._open_pipes = {self._stdout, self._stderr}
        self._poll = select.poll()
        for pipe in self._open_pipes:
            self._poll.register(pipe, select.POLLIN)
        self._started = False
        self.signalled = False

    def take_turn(self, turn: Turn) -> Ending:
        """Send the message and follow the turn. The process stays only after the result of a turn that is not last."""
        self._turn, self._unsent = turn, memoryview(turn.message)
        self._began = self._heard_at = elapsed()
        self._feeds = {self._stdout: turn.transcript.feed_stdout, self._stderr: turn.transcript.feed_stderr}
        turn.transcript.started = self._started
        self._poll.register(self._stdin, select.POLLOUT)
        try:
            stopped = self._supervise()
        except BaseException:
            self.stop()
            raise
        if not self.signalled and self._child.poll() is None:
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
        """Follow the turn to its end, and return the cause if the pool stopped it before its result."""
        turn, result_at, report_at, reported_at = self._turn, None, None, self._began
        while self._child.poll() is None:
            if report_at and self._heard_at > reported_at:  # new output is waiting for its report
                self._pump(min(max(report_at - elapsed(), 0), _POLL))
            else:
                self._pump(_POLL)
            now = elapsed()
            if turn.transcript.result is not None:
                if not turn.last:
                    return None
                result_at, report_at = result_at or now, None
                if now - result_at > self._limits.past_result or turn.must_stop():
                    self._terminate()
                    return None
            elif cause := turn.must_stop() or self._overdue(now):
                self._terminate()
                return cause
            elif turn.transcript.started:
                report_at = report_at or now + turn.progress_interval
                if now >= report_at:
                    turn.on_progress()
                    report_at, reported_at = now + turn.progress_interval, now
        return None

    def _overdue(self, now: float) -> Cause | None:
        limits, transcript = self._limits, self._turn.transcript
        if now - self._began > self._turn.timeout + limits.past_timeout:
            return Cause(Outcome.TIMEOUT, "The engine ran past its timeout and was stopped.")
        if not transcript.started and now - self._began > limits.to_init:
            return Cause(Outcome.STALLED, f"The engine did not start within {format_duration(limits.to_init)}.")
        if transcript.started and not transcript.is_running_tool and now - self._heard_at > limits.silence:
            return Cause(Outcome.STALLED, f"The engine was silent for {format_duration(limits.silence)}.")
        return None

    def _terminate(self) -> None:
        self.signalled = True
        signal_group(self._child.pid, signal.SIGTERM)
        until = elapsed() + _GRACE
        while self._child.poll() is None and elapsed() < until:
            self._pump(_POLL)

    def _pump(self, seconds: float) -> bool:
        """Read and write whichever pipes are ready, so that none fills up, and tell whether any was."""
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
        self._feeds[pipe](chunk)
        if not chunk:
            self._poll.unregister(pipe)
            self._open_pipes.remove(pipe)
        elif pipe == self._stdout:
            self._heard_at = elapsed()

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
        """Read what is left, within a bound, since a process that left the group may hold the pipes open."""
        for _ in range(100):
            if not self._pump(0):
                break
        for pipe in self._open_pipes:
            self._feeds[pipe](b"")
