"""Defines the commands on work that has been submitted."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agypool.cli import views
from agypool.cli.options import COMMON, STDOUT, Cite, Common, Details, Explode
from agypool.cli.output import plain, print_json, print_json_lines, say
from agypool.cli.progress import exit_status, print_answer, watch_batch, watch_job
from agypool.client.batch_handle import BatchHandle
from agypool.client.outputs import Outputs
from agypool.client.pool import Pool, find_handle
from agypool.client.session import Session
from agypool.model.batch import Batch
from agypool.model.errors import InvalidInput
from agypool.model.job import Job
from agypool.model.outcome import BUDGET
from agypool.model.output import FORMATS
from agypool.model.reasons import WaitReason

_ID = Parameter(name="ID", help="The id or key of a job or batch.")
_OUTPUT_HELP = f"For a batch: {FORMATS}. For a job: a folder, or .json for its record. - is stdout."
Id = Annotated[str, _ID]
OptionalId = Annotated[str | None, _ID]


def status(name: OptionalId = None, /, *, common: Common = COMMON) -> None:
    pool = Pool(session := common.session())
    if name is None:
        overview = pool.overview()
        common.show(overview, views.overview(overview))
    else:
        _show_with_notes(session, find_handle(pool, name).get(), common)


def wait(name: Id, /, *, common: Common = COMMON) -> int:
    session = common.session()
    found = find_handle(Pool(session), name)
    if not isinstance(found, BatchHandle):
        return print_answer(watch_job(session, found.id), common.json)
    ended = watch_batch(session, found.id)
    _show_with_notes(session, ended, common)
    return exit_status(ended)


def logs(
    name: Id,
    /,
    *,
    raw: Annotated[bool, Parameter(help="Print agy's own events.")] = False,
    follow: Annotated[bool, Parameter(alias="-f", help="Print text, tool calls and attempts as they happen.")] = False,
    common: Common = COMMON,
) -> None:
    pool = common.pool()
    found = find_handle(pool, name)
    if isinstance(found, BatchHandle):
        if raw or follow:
            raise InvalidInput("--raw and --follow need one job's id. `agypool logs BATCH` names them.")
        jobs = [job for job in pool.jobs(batch=found.id) if job.error or len(job.attempts) > 1]
        text = "\n\n".join("\n".join((job.id, *views.timeline(job))) for job in jobs)
        common.show(jobs, text or "No job has failed or needed a second attempt.")
    elif raw:
        if follow:
            found.wait()
        sys.stdout.buffer.write(found.raw_events())
    elif follow:
        for event in found.events():
            if common.json:
                print_json(event, indent=0)
            else:
                sys.stdout.write(plain(views.event(event)))
            sys.stdout.flush()
    else:
        job = found.get()
        common.show(job.attempts, "\n".join(views.timeline(job)))


def export(
    name: Id,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"], help=_OUTPUT_HELP, allow_leading_hyphen=True)],
    explode: Explode = None,
    details: Details = False,
    cite: Cite = False,
    common: Common = COMMON,
) -> None:
    found = find_handle(Pool(session := common.session()), name)
    if output == STDOUT:
        print_json_lines(found.rows(explode, details, cite) if isinstance(found, BatchHandle) else [found.get()])
        return
    if isinstance(found, BatchHandle):
        counts = dict(found.export(output, explode, details, cite))
    elif output.suffix in (".json", ".jsonl"):
        Outputs(session).write(output, f"{found.get().model_dump_json()}\n".encode())
        counts = {"job": 1}
    elif saved := found.save_outputs(output):
        counts = {"files": len(saved)}
    else:
        raise InvalidInput(f"Job {found.id} wrote no files. For its record, give -o a name that ends in .json.")
    say(f"Wrote {output}: {views.counted(counts)}.")
    if common.json:
        print_json({"output": str(output), "counts": counts})


def retry(
    name: Id,
    /,
    *,
    code: Annotated[list[str] | None, Parameter(help="Only jobs that ended with this error code; repeatable.")] = None,
    review: Annotated[bool, Parameter(help="Have --tier or --model read the doubtful rows again instead.")] = False,
    tier: Annotated[str | None, Parameter(help="Start them again on this tier.")] = None,
    model: Annotated[str | None, Parameter(help="Start them again on this model.")] = None,
    effort: Annotated[str | None, Parameter(help="For --model.")] = None,
    timeout: Annotated[str | None, Parameter(help="The new timeout.")] = None,
    max_tokens: Annotated[str | None, Parameter(help="Each job's new budget, in all, or none.")] = None,
    common: Common = COMMON,
) -> None:
    found = find_handle(common.pool(runs_agy=True), name)
    count = found.retry(
        codes=code or (), tier=tier, model=model, effort=effort, timeout=timeout, max_tokens=max_tokens, review=review
    )
    text = f"Queued {count:,} {'row' if review else 'job'}(s) again. `agypool wait {found.id}` follows them."
    common.show({"id": found.id, "retried": count}, text if count else "There is nothing to retry.")
    work = found.get()
    if work.waiting and work.waiting.reason is WaitReason.PAUSED:
        say(work.waiting.message)
    if BUDGET in (work.errors if isinstance(work, Batch) else [work.error_code]):
        say("A job that has spent its budget is retried only with a larger --max-tokens, or --max-tokens none.")


def cancel(name: Id, /, *, common: Common = COMMON) -> None:
    session = common.session()
    _show_with_notes(session, find_handle(Pool(session), name).cancel(), common)


def pause(name: OptionalId = None, /, *, common: Common = COMMON) -> None:
    pool = common.pool()
    if name:
        _show(pool.batch(name).pause(), common)
    else:
        pool.pause()
        common.show({"paused": True}, "The pool is paused. `agypool resume` resumes it.")


def resume(
    name: OptionalId = None,
    /,
    *,
    max_tokens: Annotated[str | None, Parameter(help="The batch's new budget, in all, or none.")] = None,
    common: Common = COMMON,
) -> None:
    pool = common.pool(runs_agy=True)
    found = find_handle(pool, name) if name else None
    if isinstance(found, BatchHandle):
        _show(found.resume(max_tokens), common)
    elif max_tokens is not None:
        raise InvalidInput("--max-tokens is a batch's budget. Name the batch.")
    elif found:
        _show(found.resume(), common)
    else:
        pool.resume()
        common.show({"paused": False}, views.resumed(pool.overview(0, hours=0)))


def forget(name: Id, /, *, common: Common = COMMON) -> None:
    erased = common.pool().forget(name)
    common.show(erased, views.erased(erased))


def _show_with_notes(session: Session, work: Job | Batch, common: Common) -> None:
    """Show the work, and say which files were set aside for a batch's outputs."""
    for note in Outputs(session).notes(work.id) if isinstance(work, Batch) else ():
        say(note)
    _show(work, common)


def _show(work: Job | Batch, common: Common) -> None:
    common.show(work, views.job(work) if isinstance(work, Job) else views.batch(work))
