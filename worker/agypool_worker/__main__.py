"""`python -m agypool_worker work|work-locally|examine`, with the settings that its parent hands over."""

import os
import signal
import sys
import threading

from agypool import logs
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.settings import Settings


def main(role: str) -> int:
    settings = Settings.handed_over()
    settings.make_home()
    if role == "examine":
        from agypool_worker.checks import examine

        print(examine(settings).model_dump_json())
        return 0

    from agypool.store.connection import reaching
    from agypool_worker.worker import Worker

    assert settings.redis_url
    logs.configure(settings)
    local = role == "work-locally"
    with reaching(settings.redis_url):
        worker = Worker(settings, settings.redis_url, local)
    if local:
        threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    with reaching(settings.redis_url):
        return 0 if worker.run() else 3


def _stop_with_supervisor() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    try:
        status = main(sys.argv[1])
    except AgypoolError as error:
        print(f"agypool: {error.code}: {error.message}", file=sys.stderr)
        if sys.argv[1] == "work-locally":  # for the command that waits on the supervisor
            print(error.code, error.message)
        status = 2 if isinstance(error, InvalidInput) else 3
    sys.stdout.flush()
    # Not a plain exit, which would wait for a slot that is still waiting for Redis.
    os._exit(status)
