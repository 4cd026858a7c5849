"""Follows work to its end, with a live display on a terminal and plain lines elsewhere, and reports how it ended."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from agypool.cli import views
from agypool.cli.output import plain, print_json, print_text, say
from agypool.client.session import Session
from agypool.client.waiting import BatchEnd, JobEnd, JobEvents
from agypool.model.batch import Batch
from agypool.model.errors import PoolUnavailable
from agypool.model.job import Job, Waiting
from agypool.model.reasons import WaitReason

_NO_WORKER_TIMEOUT = 30
_LINE_EVERY = 5


class _WaitReporter:
    """Says why the work waits, once for each wait, and gives up where only a person can help."""

    def __init__(self, session: Session) -> None:
        self._no_worker_timeout = _NO_WORKER_TIMEOUT * session.settings.time_scale
        self._last: tuple[str, int] | None = None
        self._since = 0.0

    def see(self, why: Waiting | None) -> None:
        if why and why.reason.needs_sign_in:
            raise PoolUnavailable(why.message, "AUTH" if why.reason is WaitReason.AUTH else "ACCOUNT_BLOCKED")
        current = (why.reason, int(why.until.timestamp() // 5) if why.until else 0) if why else None
        if why and current != self._last:
            say(views.waiting(why))
            self._since = time.monotonic()
        self._last = current
        if why and why.reason is WaitReason.NO_WORKER and time.monotonic() - self._since > self._no_worker_timeout:
            raise PoolUnavailable(why.message, "NO_WORKER")


def watch_job(session: Session, job_id: str) -> Job:
    waits, events, reported, live = _WaitReporter(session), JobEvents(session, job_id), 0, ""
    with _display(total=None) as bar:
        for job in JobEnd(session, job_id):
            waits.see(job.waiting)
            # An ended job's last attempt is reported as the job's own outcome.
            earlier_attempts = job.attempts[:-1] if job.state.ended else job.attempts
            for attempt in earlier_attempts[reported:]:
                if attempt.outcome:
                    say(f"attempt {attempt.number}: {attempt.outcome}. {attempt.message}")
                    reported = attempt.number
            if bar:
                live = (live + "".join(map(views.event, events.look())))[-200:]
                tail = " ".join(plain(live).split())[-max(bar.console.width - 25, 10) :]
                bar.update(bar.task_ids[0], description=f"{job.state} {tail}")
    return job


def watch_batch(session: Session, batch_id: str) -> Batch:
    waits, line_at, last = _WaitReporter(session), 0.0, ""
    with _display(total=1) as bar:
        for batch in BatchEnd(session, batch_id):
            waits.see(batch.waiting)
            text = f"{batch.completed:,}/{batch.total:,}: {views.counted(batch.counts.items())}"
            text += f"; checking {batch.checking:,}" if batch.checking and batch.done == batch.total else ""
            if bar:
                end = f"; ends {views.end_time(batch)}" if batch.forecast else ""
                bar.update(bar.task_ids[0], total=batch.total, completed=batch.done, description=plain(text + end))
            elif text != last and time.monotonic() > line_at and not batch.is_finished:
                say(text)
                line_at, last = time.monotonic() + _LINE_EVERY, text
    return batch


def print_answer(job: Job, as_json: bool) -> int:
    """Print an ended job's answer and its notes, and give the exit status."""
    if as_json:
        print_json(job)
    elif job.data is not None:
        print_json(job.data, indent=2)
    elif not job.error:
        print_text(job.response or "")
    return report_job(job)


def report_job(job: Job) -> int:
    """Say what else the user should know of an ended job, and give the exit status."""
    if job.denials and not job.error:
        say(f"The model was refused, and went on without: {views.denied(job)}.")
    if job.left_out:
        say(f"Left out, since not committed: {', '.join(job.left_out)}")
    if job.changed_files or job.patch is not None:
        say(f"Changed: {', '.join(job.changed_files) or 'nothing'}. `agypool export {job.id} -o DIR` saves it.")
    elif job.outputs:
        say(f"The job wrote {len(job.outputs)} file(s). `agypool export {job.id} -o FOLDER` saves them.")
    if job.error:
        say(f"agypool: job {job.id} {job.state}: {job.error.code}: {job.error.message}")
    return 1 if job.error else 0


def exit_status(ended: Batch) -> int:
    return 1 if ended.rows["failed"] or ended.export_errors or ended.state != "ended" else 0


@contextmanager
def _display(total: int | None) -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return

    indicator = BarColumn(20) if total else SpinnerColumn()
    columns = (indicator, TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        bar.add_task("", total=total)
        yield bar
