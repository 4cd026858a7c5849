"""What the benchmarks share: a fresh server with the shipped configuration, each system's worker, and the figures."""

import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil
import pytest

from support.environment import BIN, ROOT, Environment

_BUILD = tempfile.TemporaryDirectory()
"""Removed only at exit: for minutes after many files are deleted, ext4 can be slow to make new ones."""
_RQ = "rq worker-pool --url {url} --num-workers {slots} --quiet"
WORKERS = {
    "agypool": "agypool worker --slots {slots}",
    "RQ, default worker": _RQ
    + " --worker-class bench.peers.on_rq.Worker",  # which has it import the job before forking
    "RQ, SimpleWorker": _RQ + " --worker-class rq.SimpleWorker",
    "RQ, watchful": _RQ + " --worker-class bench.peers.on_rq.Watchful",
    "Dramatiq": "dramatiq bench.peers.on_dramatiq --processes 1 --threads {slots}",
    "Taskiq": "taskiq worker bench.peers.on_taskiq:broker --workers 1 --max-threadpool-threads {slots} "
    "--max-async-tasks {slots} --max-prefetch {slots} --log-level WARNING",
    "Celery": "celery --app bench.peers.on_celery worker --concurrency {slots} --loglevel WARNING",
}


@cache
def child():
    path = Path(_BUILD.name, "child")
    subprocess.run(["cc", "-O2", "-o", path, Path(__file__).with_name("child.c")], check=True)
    return path


@contextmanager
def stage(milliseconds=None, redis=True):
    """With `milliseconds`, agy is the compiled child and takes so long; otherwise it is the simulator."""
    with pytest.MonkeyPatch.context() as patch:
        environment = Environment(Path(tempfile.mkdtemp(dir=_BUILD.name)), patch)
        environment.spans = environment.folder / "spans"
        environment.spans.touch()
        environment.setenv(PYTHONPATH=ROOT / "tests")
        if redis:
            environment.use_redis()
        if milliseconds is not None:
            environment.setenv(AGYPOOL_AGY=child(), AGY_SIM_MILLISECONDS=milliseconds, AGY_SIM_SPANS=environment.spans)
        try:
            yield environment
        finally:
            for process in environment.processes:
                kill_tree(process)
            environment.close()


def start(environment, command):
    log = environment.folder / f"process-{len(environment.processes)}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, cwd=environment.folder, stdout=output, stderr=output, start_new_session=True
        )
    process.log = log
    environment.processes.append(process)
    return process


def start_worker(environment, system, slots):
    program, *arguments = WORKERS[system].format(url=environment.server.url, slots=slots).split()
    return start(environment, [BIN / program, *arguments])


def enqueue(environment, system, prompts, slots, **options):
    if system == "agypool":
        environment.pool().limit(slots)
        return environment.pool().submit_many(prompts, **options)
    # In a process of its own, since each library reads the server's address once.
    module = f"bench.peers.on_{system.partition(',')[0].lower()}"
    code = f"import sys, {module} as peer; peer.enqueue(sys.stdin.read().splitlines())"
    subprocess.run([sys.executable, "-c", code], input="\n".join(prompts), text=True, check=True)
    return None


def tree(process):
    with suppress(psutil.Error):
        root = psutil.Process(process.pid)
        return [root, *root.children(recursive=True)] if process.poll() is None else []
    return []


def kill_tree(process):
    for member in tree(process):
        with suppress(psutil.Error):
            member.kill()
    process.wait()


def memory(process):
    """MiB of proportional set size, of a worker and its helpers but not of agy."""
    total = 0
    for member in tree(process):
        with suppress(psutil.Error):
            total += member.memory_full_info().pss if member.name() != "child" else 0
    return total / 2**20


def spread(values, digits=0):
    """The median, with the least and the most."""
    low, middle, high = (f"{it:,.{digits}f}" for it in (min(values), statistics.median(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def spreads(runs, digits):
    """For each figure of several runs."""
    return [
        "" if None in it else spread(it, places) for it, places in zip(zip(*runs, strict=True), digits, strict=True)
    ]


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def machine():
    return f"{os.cpu_count()} cores, Python {sys.version.split()[0]}"
