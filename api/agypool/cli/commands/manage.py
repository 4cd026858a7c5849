"""Commands on work that has been submitted. An ID is the id or key of a job or batch."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from agypool.cli.options import COMMON, Common
from agypool.cli.output import plain, print_json, say
from agypool.model.errors import InvalidInput

if TYPE_CHECKING:
    from agypool.model.batch import Batch
    from agypool.model.job import Job

Id = Annotated[str, Parameter(name="ID", help="The id or key of a job or batch.")]
OptionalId = Annotated[str | None, Parameter(name="ID", help="The id or key of a job or batch.")]


def status(name: OptionalId = None, /, *, common: Common = COMMON) -> None:
    """Show a job, a batch, or the pool and its batches."""
    from agypool.cli import views

    pool = common.pool()
    if name is None:
        overview = pool.overview()
        common.show(overview, views.overview(overview))
    else:
        _show(pool.find(name).get(), common)


def wait(name: Id, /, *, common: Common = COMMON) -> int:
    """Wait for a job or a batch to end. Leaving changes nothing."""
    from agypool.cli.commands.batch import exit_status
    from agypool.cli.commands.run import print_answer
    from agypool.cli.progress import watch_batch, watch_job
    from agypool.client.job_handle import JobHandle

    pool = common.pool()
    found = pool.find(name)
    if isinstance(found, JobHandle):
        return print_answer(watch_job(found, pool.settings.time_scale), common)
    ended = watch_batch(found, pool.settings.time_scale)
    _show(ended, common)
    return exit_status(ended)


def logs(
    name: Id, /, *, raw: bool = False, follow: Annotated[bool, Parameter(alias="-f")] = False, common: Common = COMMON
) -> None:
    """Show a job's attempts, or those of a batch's jobs that did not succeed at once.

    Parameters
    ----------
    raw
        Print agy's own events.
    follow
        Print text, tool calls and attempts as they happen, until the job ends.
    """
    from agypool.cli import views
    from agypool.client.job_handle import JobHandle

    pool = common.pool()
    found = pool.find(name)
    if isinstance(found, JobHandle) and follow and not raw:
        for event in found.events():
            print_json(event, indent=0) if common.json else sys.stdout.write(plain(views.event(event)))
            sys.stdout.flush()
    elif isinstance(found, JobHandle) and raw:
        if follow:
            found.wait()
        sys.stdout.buffer.write(found.raw_events())
    elif isinstance(found, JobHandle):
        job = found.get()
        common.show(job.attempts, "\n".join(views.timeline(job)))
    elif raw or follow:
        raise InvalidInput("--raw and --follow need one job's id. `agypool logs BATCH` names them.")
    else:
        jobs = [job for job in pool.jobs(batch=found.id) if job.error or len(job.attempts) > 1]
        text = "\n\n".join("\n".join((job.id, *views.timeline(job))) for job in jobs)
        common.show(jobs, text or "No job has failed or needed a second attempt.")


def export(
    name: Id,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    explode: str | None = None,
    details: bool = False,
    common: Common = COMMON,
) -> None:
    """Write a batch as it stands, or the files that a job wrote.

    Parameters
    ----------
    output
        For a batch: .csv, .tsv, .jsonl or .xlsx. For a job: a folder, or .json or .jsonl for its record.
    explode
        Write a row for each item of this list field.
    details
        Add each row's job id, tokens and attempts.
    """
    from agypool.cli import views
    from agypool.client.batch_handle import BatchHandle
    from agypool.tables.write import write_text

    found = common.pool().find(name)
    if isinstance(found, BatchHandle):
        counts = dict(found.export(output, explode, details))
    elif output.suffix in (".json", ".jsonl"):
        write_text(output, found.get().model_dump_json() + "\n")
        counts = {"job": 1}
    elif not (counts := {"files": len(found.save_outputs(output))})["files"]:
        raise InvalidInput(f"Job {found.id} wrote no files. For its record, give -o a name that ends in .json.")
    say(f"Wrote {output}: {views.counted(counts)}.")
    if common.json:
        print_json({"output": str(output), "counts": counts})


def retry(
    name: Id,
    /,
    *,
    code: list[str] | None = None,
    tier: str | None = None,
    model: str | None = None,
    effort: str | None = None,
    timeout: str | None = None,
    common: Common = COMMON,
) -> None:
    """Give failed or cancelled jobs fresh attempts. A timed-out one resumes with the suggested timeout.

    Parameters
    ----------
    code
        Only jobs that ended with this error code; repeatable.
    tier
        Start them again on this tier.
    model
        Start them again on this model.
    effort
        For --model.
    timeout
        The new timeout.
    """
    found = common.pool(runs_agy=True).find(name)
    count = found.retry(codes=code or (), tier=tier, model=model, effort=effort, timeout=timeout)
    text = f"Queued {count:,} job(s) again. `agypool wait {found.id}` follows them."
    common.show({"id": found.id, "retried": count}, text if count else "There is nothing to retry.")


def cancel(name: Id, /, *, common: Common = COMMON) -> None:
    """Cancel a job, or what is left of a batch, and end its processes."""
    _show(common.pool().find(name).cancel(), common)


def pause(name: OptionalId = None, /, *, common: Common = COMMON) -> None:
    """Pause a batch, or the whole pool. Running jobs are interrupted, and resume later."""
    pool = common.pool()
    if name:
        _show(pool.batch(name).pause(), common)
    else:
        pool.pause()
        common.show({"paused": True}, "The pool is paused. `agypool resume` goes on.")


def resume(name: OptionalId = None, /, *, max_tokens: int | None = None, common: Common = COMMON) -> None:
    """Go on with a batch, or with the whole pool after a pause, an account block or a quota top-up.

    Parameters
    ----------
    max_tokens
        The batch's new budget, in all.
    """
    pool = common.pool(runs_agy=True)
    if name:
        _show(pool.batch(name).resume(max_tokens), common)
    elif max_tokens is not None:
        raise InvalidInput("--max-tokens is a batch's budget. Name the batch.")
    else:
        pool.resume()
        common.show({"paused": False}, "The pool goes on.")


def forget(name: Id, /, *, common: Common = COMMON) -> None:
    """Erase an ended job or batch: its results, its files and its conversations in agy's home."""
    from agypool.cli import views

    erased = common.pool().forget(name)
    common.show(erased, views.erased(erased))


def _show(it: "Job | Batch", common: Common) -> None:
    from agypool.cli import views
    from agypool.model.job import Job

    common.show(it, views.job(it) if isinstance(it, Job) else views.batch(it))
