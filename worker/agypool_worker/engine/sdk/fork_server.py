"""The process that imports the SDK once and forks a runner for each request. It never starts a thread."""

import gc
import os
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from agypool_worker.engine.sdk import runner

_PIPES = 4
"""A request brings the runner's stdin, stdout and stderr, and a pipe for its pid and exit code."""


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    # The SDK reaches its engine over loopback, and would send that through a proxy too.
    bypassed = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if bypassed != "*":
        os.environ["no_proxy"] = ",".join(filter(None, (bypassed, "localhost", "127.0.0.1")))
    runner.warm_up()
    gc.freeze()  # a collection in a runner would otherwise copy the pages that it shares with us
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control.sendall(b".")
    while True:
        request, pipes, _, _ = socket.recv_fds(control, 1, _PIPES)
        if not request:
            return
        with suppress(OSError):  # out of memory or processes: the worker sees the pipes close
            if len(pipes) == _PIPES and os.fork() == 0:
                _become_runner(control, pipes)
        for pipe in pipes:
            os.close(pipe)


def _become_runner(control: socket.socket, pipes: list[int]) -> NoReturn:
    *standard, status = pipes
    code = 1
    try:
        control.close()
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for number, pipe in enumerate(standard):
            os.dup2(pipe, number)
            os.close(pipe)
        os.write(status, b"%d\n" % os.getpid())
        code = runner.main()
    except BaseException as error:
        message = f"fatal error: {traceback.format_exc()}error: The runner broke: {type(error).__name__}."
        print(message, file=sys.stderr, flush=True)
    finally:
        with suppress(OSError):
            os.write(status, b"%d\n" % code)
        os._exit(code)


if __name__ == "__main__":
    main()
