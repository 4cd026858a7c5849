"""Waiting in the foreground: a live display on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agypool.cli import views
from agypool.cli.output import plain, say
from agypool.client.batch_handle import BatchHandle
from agypool.client.job_handle import JobHandle
from agypool.model.batch import Batch
from agypool.model.errors import PoolUnavailable
from agypool.model.event import START
from agypool.model.job import Job, Waiting

if TYPE_CHECKING:
    from rich.progress import Progress

_NO_WORKER_PATIENCE = 30
_LINE_EVERY = 5
_HOPELESS = {"auth": "AUTH", "blocked": "ACCOUNT_BLOCKED"}


class _Waits:
    """Says why the work waits, once for each wait, and gives up where only a person can help."""

    def __init__(self, time_scale: float) -> None:
        self._patience = _NO_WORKER_PATIENCE * time_scale
        self._last: tuple[str, int] | None = None
        self._since = 0.0

    def see(self, why: Waiting | None) -> None:
        if why and why.reason in _HOPELESS:
            raise PoolUnavailable(why.message, _HOPELESS[why.reason])
        current = (why.reason, int(why.until.timestamp() // 5) if why.until else 0) if why else None
        if why and current != self._last:
            say(views.waiting(why))
            self._since = time.monotonic()
        self._last = current
        if why and why.reason == "no_worker" and time.monotonic() - self._since > self._patience:
            raise PoolUnavailable(why.message, "NO_WORKER")


def watch_job(handle: JobHandle, time_scale: float) -> Job:
    waits, told, cursor, live = _Waits(time_scale), 0, START, ""

    def see(job: Job) -> None:
        nonlocal told, cursor, live
        waits.see(job.waiting)
        for attempt in job.attempts[told : len(job.attempts) - job.state.ended]:
            if attempt.outcome:
                say(f"attempt {attempt.number}: {attempt.outcome}. {attempt.message}")
                told = attempt.number
        if bar:
            for event in handle.events_after(cursor):
                cursor, live = event.id, (live + views.event(event))[-200:]
            tail = " ".join(plain(live).split())[-max(bar.console.width - 25, 10) :]
            bar.update(bar.task_ids[0], description=f"{job.state} {tail}")

    with _display(total=None) as bar:
        job = handle.wait(watch=see)
        see(job)
    return job


def watch_batch(handle: BatchHandle, time_scale: float) -> Batch:
    waits, line_at, last = _Waits(time_scale), 0.0, ""

    def see(batch: Batch) -> None:
        nonlocal line_at, last
        waits.see(batch.waiting)
        text = f"{batch.done:,}/{batch.total:,}: {views.counted(batch.counts.items())}"
        if bar:
            end = f"; ends about {views.when(batch.forecast.ends_at)}" if batch.forecast else ""
            bar.update(bar.task_ids[0], total=batch.total, completed=batch.done, description=plain(text + end))
        elif text != last and time.monotonic() > line_at and not batch.is_finished:
            say(text)
            line_at, last = time.monotonic() + _LINE_EVERY, text

    with _display(total=1) as bar:
        return handle.wait(watch=see)


@contextmanager
def _display(total: int | None) -> Iterator["Progress | None"]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (
        BarColumn(20) if total else SpinnerColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        bar.add_task("", total=total)
        yield bar
