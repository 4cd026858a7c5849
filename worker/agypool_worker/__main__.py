"""`python -m agypool_worker work|work-locally|examine|agy`, with the settings that its parent hands over."""

import os
import signal
import sys

from agypool.model.errors import AgypoolError, InvalidInput
from agypool.settings import Settings
from agypool.system import logs
from agypool.system.processes import stop_with_parent
lazy from agypool.store.connection import wrap_redis_errors
lazy from agypool_worker.doctor import examine
lazy from agypool_worker.engine.cli.binary import Binary
lazy from agypool_worker.engine.environment import environment
lazy from agypool_worker.worker import Worker


def main(role: str, *arguments: str) -> int:
    settings = Settings.from_parent()
    settings.make_home()
    if role == "examine":
        print(examine(settings).model_dump_json())
        return 0

    if role == "agy":
        binary = Binary(settings, environment(settings))
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execve(binary.command[0], [*binary.command, *binary.sign_in_flags(), *arguments], binary.env)

    assert settings.redis_url
    logs.configure(settings)
    local = role == "work-locally"
    with wrap_redis_errors(settings.redis_url):
        worker = Worker(settings, settings.redis_url, local)
        if local:
            stop_with_parent()
        return 0 if worker.run() else 3


if __name__ == "__main__":
    try:
        status = main(*sys.argv[1:])
    except AgypoolError as error:
        print(f"agypool: {error.code}: {error.message}", file=sys.stderr)
        if sys.argv[1] == "work-locally":  # for the command that waits on the supervisor
            print(error.code, error.message)
        status = 2 if isinstance(error, InvalidInput) else 3
    sys.stdout.flush()
    # Not a plain exit, which would wait for a slot that is still waiting for Redis.
    os._exit(status)
