"""The processes of a local pool."""

import json
from contextlib import suppress

import psutil


def supervisor(environment, state=""):
    return json.loads((environment.home / state / "pool/supervisor.json").read_text())


def processes(environment):
    """The supervisor, the server, and the others."""
    record = supervisor(environment)
    return [record["pid"], *map(int, record["children"])]


def child(environment, word):
    """The supervisor's living child that has this word in its command line, if there is one."""
    for pid in processes(environment)[1:]:
        with suppress(psutil.Error):
            if word in " ".join((process := psutil.Process(pid)).cmdline()):
                return process
    return None
