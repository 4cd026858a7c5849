"""Large batches without running them, and what a command takes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from agypool.model.base import now
from agypool.model.batch import BatchHeader
from agypool.model.ids import row_job_id
from agypool.model.job import Attempt, Usage
from agypool.model.outcome import Outcome, State
from agypool.model.record import NewJob
from agypool.submit.row_file import RowFile, from_file
from support.environment import preparer_of

TEMPLATE = "Summarise {title}"
ANSWER = "The article argues that small, frequent releases fail less often, and gives figures from three teams. "
# A child's peak starts at its parent's size, so a small process of its own starts the command.
_MEASURE = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024), usage.ru_utime + usage.ru_stime)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    stdout: str


def measured(*arguments, **env):
    """Run an agypool command."""
    command = [sys.executable, "-S", "-c", _MEASURE, Path(sys.executable).parent / "agypool", *map(str, arguments)]
    start = time.monotonic()
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - start
    assert done.returncode == 0, done.stderr
    *output, figures = done.stdout.splitlines()
    megabytes, cpu_seconds = map(float, figures.split())
    return Cost(seconds, cpu_seconds, megabytes, "\n".join(output))


def write_rows(path, count):
    lines = (f"{number:06},The title of article number {number},Köln\n" for number in range(count))
    path.write_text("id,title,city\n" + "".join(lines), encoding="utf-8")
    return path


def finished_batch(pool, path):
    """The id of a batch of these rows, stored as if each had been answered at its first attempt."""
    return store_finished(pool, from_file(preparer_of(pool), RowFile(path, TEMPLATE), {}))


def store_finished(pool, submission, data=None):
    at = now()
    header = BatchHeader(
        id=f"b-{os.urandom(5).hex()}",
        kind=submission.kind,
        fingerprint=submission.fingerprint,
        total=submission.total,
        group="gemini",
        created_at=at,
        layout=submission.layout,
    )
    spent = {
        "usage": Usage(input_tokens=15_010, output_tokens=25, total_tokens=15_035),
        "conversation_id": "0b5f3a52-6f0e-4c5e-9d0a-7d1c2e9b4a11",
        "started_at": at,
    }
    who = {"worker": "w-00000000", "host": "h-0000000000", "agy_version": "1.5.19"}
    attempt = Attempt(
        number=1,
        outcome=Outcome.SUCCESS,
        timeout_seconds=600,
        duration_seconds=8.2,
        exit_code=0,
        **spent,
        **who,
    )

    def jobs():
        for index, item in enumerate(submission.items(0)):
            record = item.prepared.record(row_job_id(header.id, index + 1), header.id)
            ended = {"state": State.SUCCEEDED, "response": f"{ANSWER}{index}", "attempts": [attempt], "ended_at": at}
            store.attach(item.prepared.uploads)
            if not index % 100:
                store.drafts.renew(header.id)
            yield NewJob(record.with_job(**ended, **spent, data=data), item.prepared.task, item.row)

    with pool._session() as store:
        store.drafts.begin(header)
        store.drafts.fill(header, jobs())
    return header.id
