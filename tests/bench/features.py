"""Each feature through each door, on a small input and a large one. agy is the compiled child."""

import os
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from agypool import ExtractSpec
from agypool.submit.extraction import Extraction
from agypool.submit.row_file import RowFile, from_file
from bench.callers import Cli, Console, Http, Mcp, Python
from bench.stage import stage, start_worker, table
from support.clients import git, repository
from support.documents import pdf, put
from support.environment import preparer_of
from support.large_batches import TEMPLATE, store_finished, write_rows

SIZES = {"small": (10, 3, 1000, 3), "large": (20_000, 1000, 50_000_000, 5000)}
"""Jobs in a batch, documents, bytes in an attachment, files in a repository."""
FIELDS = "number, total float, items[name, qty int]"
ITEMS = [{"name": f"Hinge model {chr(97 + at)}", "qty": at + 1} for at in range(25)]


def documents(folder, count):
    """Of three pages each, and unlike any before, so that nothing is reused."""
    lines, terms = [f"{it['name']} | {it['qty']} | 3.50" for it in ITEMS], ["Payment is due within 30 days."] * 40
    for number in range(count):
        head = ["Number: INV-1", "Total: 1,137.50", f"Reference {os.urandom(8).hex()}"]
        put(folder / f"{number}.pdf", pdf([head + lines, terms, terms]))
    return folder


def code(folder, count):
    repository(folder)
    for number in range(count):
        put(folder / f"src/part{number % 50}/file{number}.py", f"print({os.urandom(500).hex()!r})\n")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "More")
    put(folder / "src/main.py", "print(2)\n")
    return folder


def steps(environment, door, folder, size):
    """Each feature's name, and the call to time. What comes between two is set-up."""
    (jobs, papers, octets, files), pool = size, environment.pool()
    pool.pause()
    prompts = [f"Summarise {os.urandom(20).hex()}" for _ in range(jobs)]
    queued = yield f"Submit {jobs:,} jobs", "submit_many", prompts
    queued = queued or pool.submit_many(prompts).id
    for name in ("status", "pause", "resume", "cancel", "retry"):
        yield f"`{name}` of {jobs:,} jobs", name, queued
    pool.batch(queued).cancel()

    done = store_finished(
        pool, from_file(preparer_of(pool), RowFile(write_rows(folder / "rows.csv", jobs), TEMPLATE), {})
    )
    for name, label in (("results", "Read all results"), ("jobs", "List all"), ("export", "Export")):
        yield f"{label} of {jobs:,} jobs", name, done
    yield f"`forget` of {jobs:,} jobs", "forget", done

    for name, options in (("", {}), (", as text in packs", {"read": "text", "pack": 8})):
        scans = documents(folder / f"scans{len(options)}", papers)
        if queued := (yield f"Submit {papers:,} PDFs{name}", "extract", scans, FIELDS, options):
            pool.batch(queued).cancel()
    spec = ExtractSpec(paths=documents(folder / "scans", papers), fields=FIELDS, verify="number,total")
    with pool._session.preparer() as preparer:
        submission = Extraction(preparer, spec).submissions["file"]
        done = store_finished(pool, submission, {"number": "INV-1", "total": 1137.5, "items": ITEMS})
    pool.batch(done).wait()
    yield f"Read all results of {papers:,} verified PDFs", "results", done
    yield f"Export {papers:,} verified PDFs", "export", done

    pool.resume()
    job = yield f"Run with a file of {octets:,} bytes", "attach", put(folder / "file.bin", os.urandom(octets))
    yield f"Events of that job, {octets:,} bytes", "events", job
    repo = code(folder / "repo", files)
    yield f"`delegate` on {files:,} files", "delegate", repo
    yield f"Submit a `review` of {files:,} files", "review", repo


def main(runs, doors=(Cli, Python, Http, Mcp, Console)):
    for name, size in SIZES.items():
        times = defaultdict(lambda: defaultdict(list))
        for kind in doors:
            with stage(0) as environment, ExitStack() as stack:
                start_worker(environment, "agypool", 4)
                door = kind(environment, stack)
                for run in range(runs):
                    (folder := Path(environment.folder, f"run-{run}")).mkdir()
                    _time(steps(environment, door, folder, size), door, times)
        rows = [
            (label, *(f"{statistics.median(it):,.0f}" if (it := found[kind]) else "" for kind in doors))
            for label, found in times.items()
        ]
        table(f"Features, {name}, in milliseconds", ("", *(kind.name for kind in doors)), rows)


def _time(script, door, times):
    reply = None
    while True:
        try:
            label, method, *arguments = script.send(reply)
        except StopIteration:
            return
        found, reply, began = times[label][type(door)], None, time.perf_counter()
        if hasattr(door, method):
            reply = getattr(door, method)(*arguments)
            found.append(1000 * (time.perf_counter() - began))
