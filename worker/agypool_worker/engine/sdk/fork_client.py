"""The worker's side of the fork server."""

import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from agypool.model.errors import PoolUnavailable
from agypool_worker.guard import signal_group

_START_SECONDS = 60


class RunnerProcess:
    """A process that the fork server has forked. It is not our child, so it tells its pid and exit code on a pipe."""

    def __init__(self, stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes], status: IO[bytes]) -> None:
        self.stdin: IO[bytes] | None = stdin
        self.stdout: IO[bytes] | None = stdout
        self.stderr: IO[bytes] | None = stderr
        self._status = status
        self._exit_code: int | None = None
        if not (_readable(status, _START_SECONDS) and (line := status.readline())):
            raise OSError("the SDK's fork server started no process")
        self.pid = int(line)

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)
        return None

    def wait(self, timeout: float | None = None) -> int:
        if self._exit_code is None:
            if not _readable(self._status, timeout):
                raise subprocess.TimeoutExpired("runner", timeout or 0)
            self._exit_code = int(self._status.readline() or -signal.SIGKILL)
        return self._exit_code


class ForkServer:
    """The worker's handle on the fork server, which exits when the worker's end of their socket closes."""

    def __init__(self, env: dict[str, str], folder: Path) -> None:
        self._env, self._folder = env, folder
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def ensure(self) -> socket.socket:
        """Start the server unless it is running, wait until it has imported the SDK, and return its socket."""
        with self._lock:
            if not self._running or self._running[0].poll() is not None:
                if self._running:
                    self._running[1].close()
                self._running = self._start()
            return self._running[1]

    @contextmanager
    def fork(self) -> Iterator[RunnerProcess]:
        """Start a runner. At the end of the block, its process group is killed."""
        with ExitStack() as ours:
            with ExitStack() as theirs:
                pipes, sent = [], []
                for we_write in (True, False, False, False):
                    reader, writer = os.pipe()
                    near, far = (writer, reader) if we_write else (reader, writer)
                    theirs.callback(os.close, far)
                    sent.append(far)
                    pipes.append(ours.enter_context(os.fdopen(near, "wb" if we_write else "rb", buffering=0)))
                socket.send_fds(self.ensure(), [b"."], sent)
            runner = RunnerProcess(*pipes)
            ours.callback(signal_group, runner.pid)
            yield runner

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        near, far = socket.socketpair()
        with far:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.fork_server"],
                cwd=self._folder,
                env=self._env,
                stdin=far.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        assert process.stderr
        with process.stderr:
            if _readable(near, _START_SECONDS) and near.recv(1):
                return process, near
            near.close()
            process.kill()
            process.wait()
            said = process.stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise PoolUnavailable(f"Google's SDK cannot be loaded: {said or 'no reason was given'}.", "SDK_NOT_FOUND")


def _readable(source: IO[bytes] | socket.socket, timeout: float | None) -> bool:
    # select() would fail on the high descriptors of a worker with many slots.
    poll = select.poll()
    poll.register(source, select.POLLIN)
    return bool(poll.poll(None if timeout is None else timeout * 1000))
