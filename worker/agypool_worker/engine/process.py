"""One agy process, from launch to the end of its group, on the pool's own clocks."""

import os
import select
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agypool.model.duration import format_duration
from agypool.model.outcome import Outcome
from agypool_worker.clock import elapsed
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.judge import Ending
from agypool_worker.engine.transcript import Transcript

_POLL = 0.25
"""Seconds between looks at the clocks, and for word to stop, while agy is silent."""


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


@dataclass(frozen=True)
class Launch:
    command: list[str]
    cwd: Path
    env: dict[str, str]
    stdin: bytes
    timeout: float
    note_every: float
    """Seconds between notes of progress. A run that ends sooner needs none."""


class Process:
    def __init__(self, launch: Launch, transcript: Transcript, clocks: Clocks) -> None:
        self._timeout, self._note_every = launch.timeout, launch.note_every
        self._transcript = transcript
        self._clocks = clocks
        self._child = subprocess.Popen(
            launch.command,
            cwd=launch.cwd,
            env=launch.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        stdin, stdout, stderr = self._child.stdin, self._child.stdout, self._child.stderr
        assert stdin and stdout and stderr  # noqa: PT018
        os.set_blocking(stdin.fileno(), False)
        self._stdin, self._stdout, self._unsent = stdin, stdout.fileno(), memoryview(launch.stdin)
        self._readers = {stdout.fileno(): transcript.feed_stdout, stderr.fileno(): transcript.feed_stderr}
        self._poll = select.poll()
        self._poll.register(stdin, select.POLLOUT)
        for pipe in self._readers:
            self._poll.register(pipe, select.POLLIN)
        self._began = self._heard = elapsed()
        self._result_at: float | None = None
        self.signalled = False

    def watch(self, must_stop: Callable[[], Cause | None], note: Callable[[], None]) -> Ending:
        """Pump the pipes until agy has exited or been stopped. `note` is called now and then before the result."""
        with self._child:
            try:
                stopped = self._supervise(must_stop, note)
            finally:
                # Whatever agy started ends with it.
                self._signal(signal.SIGKILL)
                exit_code = self._child.wait()
            self._drain()
        # The guard may have ended agy while this worker stood still.
        if self._transcript.result is None:
            stopped = stopped or must_stop()
        return Ending(128 - exit_code if exit_code < 0 else exit_code, stopped)

    def _supervise(self, must_stop: Callable[[], Cause | None], note: Callable[[], None]) -> Cause | None:
        note_at, noted = None, self._began
        while self._alive():
            self._pump(min(max(note_at - elapsed(), 0), _POLL) if note_at and self._heard > noted else _POLL)
            now = elapsed()
            if self._transcript.result is not None:
                self._result_at, note_at = self._result_at or now, None
                if now - self._result_at > self._clocks.past_result or must_stop():
                    self._terminate()
                    return None
            elif cause := must_stop() or self._overdue(now):
                self._terminate()
                return cause
            elif self._transcript.started:
                note_at = note_at or now + self._note_every
                if now >= note_at:
                    note()
                    note_at, noted = now + self._note_every, now
        return None

    def _overdue(self, now: float) -> Cause | None:
        clocks, run = self._clocks, self._transcript
        if now - self._began > self._timeout + clocks.past_timeout:
            return Cause(Outcome.TIMEOUT, "agy ran past its timeout and was stopped.")
        if not run.started and now - self._began > clocks.to_init:
            return Cause(Outcome.STALLED, f"agy did not start within {format_duration(clocks.to_init)}.")
        if run.started and not run.tool_runs and now - self._heard > clocks.silence:
            return Cause(Outcome.STALLED, f"agy was silent for {format_duration(clocks.silence)}.")
        return None

    def _terminate(self) -> None:
        self.signalled = True
        self._signal(signal.SIGTERM)
        until = elapsed() + self._clocks.to_die
        while self._alive() and elapsed() < until:
            self._pump(_POLL)

    def _alive(self) -> bool:
        return self._child.poll() is None

    def _pump(self, seconds: float) -> bool:
        """Move what is ready, in both directions at once, so that neither side can block on a full pipe."""
        if not self._readers:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(seconds)
            return False
        ready = self._poll.poll(seconds * 1000)
        for pipe, _ in ready:
            if pipe in self._readers:
                self._read(pipe)
            else:
                self._send()
        return bool(ready)

    def _read(self, pipe: int) -> None:
        chunk = os.read(pipe, 1 << 16)
        self._readers[pipe](chunk)
        if not chunk:
            self._poll.unregister(pipe)
            del self._readers[pipe]
        elif pipe == self._stdout:
            self._heard = elapsed()

    def _send(self) -> None:
        try:
            self._unsent = self._unsent[self._stdin.write(self._unsent) or 0 :]
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if not self._unsent:
            # Closing stdin is what makes agy exit after this turn.
            self._poll.unregister(self._stdin)
            self._stdin.close()

    def _drain(self) -> None:
        """Read what is left. Bounded, since a child that left the group may hold the pipes open."""
        for _ in range(100):
            if not self._pump(0):
                break
        for feed in self._readers.values():
            feed(b"")

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)
