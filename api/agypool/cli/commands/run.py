"""`run`: one job."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from agypool.cli.options import COMMON, JOB_OPTIONS, Common, JobOptions
from agypool.cli.output import print_json, print_text, say
from agypool.model.errors import InvalidInput

if TYPE_CHECKING:
    from agypool.client.foreground import Foreground
    from agypool.client.job_handle import JobHandle
    from agypool.client.pool import Pool
    from agypool.model.job import Job

_MOST_FROM_STDIN = 1 << 20


def _not_an_option(_: type, prompt: str) -> None:
    if prompt.startswith("--") and " " not in prompt:
        raise ValueError("No such option.")


Prompt = Annotated[
    str, Parameter(allow_leading_hyphen=True, validator=_not_an_option, help="The prompt, or - to read it from stdin.")
]


def run(
    prompt: Prompt,
    /,
    *,
    detach: bool = False,
    resume_existing: Annotated[bool, Parameter(name="--continue")] = False,
    options: JobOptions = JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    """Run one job and print its answer.

    Parameters
    ----------
    detach
        Print the job's id and leave it running.
    go_on
        Take the next turn after the last `run` from this folder.
    """
    from agypool.model.base import digest

    fields = options.given() | {"prompt": read_prompt(prompt)}
    pool = common.pool(runs_agy=True)
    last_run = pool.settings.state / "last-runs" / digest([str(Path.cwd()), pool.settings.redis_url])
    if resume_existing and (options.follow or options.conversation):
        raise InvalidInput("--continue names the turn to follow, so it cannot go with --follow or --conversation.")
    if resume_existing and not last_run.exists():
        raise InvalidInput("No job has been run from this folder, so there is nothing to --continue.")
    fields |= {"follow": last_run.read_text()} if resume_existing else {}

    def submit(foreground: "Foreground | None") -> "JobHandle":
        handle = pool.submit(fields, foreground=foreground)
        last_run.parent.mkdir(exist_ok=True)
        last_run.write_text(handle.id)
        return handle

    job = submit_and_wait(pool, submit, detach, common)
    return print_answer(job, common) if job else 0


def submit_and_wait(
    pool: "Pool", submit: Callable[["Foreground | None"], "JobHandle"], detach: bool, common: Common
) -> "Job | None":
    """The ended job; None if it was detached."""
    from agypool.cli.progress import watch_job

    if detach:
        job_id = submit(None).id
        common.show({"id": job_id}, job_id)
        return None
    with pool.foreground() as foreground:
        return watch_job(submit(foreground), pool.settings.time_scale)


def print_answer(job: "Job", common: Common) -> int:
    if common.json:
        print_json(job)
    elif job.data is not None:
        print_json(job.data, indent=2)
    elif not job.error:
        print_text(job.response or "")
    return report(job)


def report(job: "Job") -> int:
    """Say what else the user should know of an ended job, and give the exit status."""
    if job.denials and not job.error:
        say(f"The model was refused, and went on without: {', '.join(dict.fromkeys(it.action for it in job.denials))}.")
    if job.left_out:
        say(f"Left out, since not committed: {', '.join(job.left_out)}")
    if job.changed_files or job.patch is not None:
        say(f"Changed: {', '.join(job.changed_files) or 'nothing'}. `agypool export {job.id} -o DIR` saves it.")
    elif job.outputs:
        say(f"The job wrote {len(job.outputs)} file(s). `agypool export {job.id} -o FOLDER` saves them.")
    if job.error:
        say(f"agypool: job {job.id} {job.state}: {job.error.code}: {job.error.message}")
    return 1 if job.error else 0


def read_prompt(prompt: str) -> str:
    if prompt != "-":
        return prompt
    from agypool.model.spec import check_prompt_size
    from agypool.system.text import NotText, decode

    data = sys.stdin.buffer.read(_MOST_FROM_STDIN)
    if len(data) == _MOST_FROM_STDIN:
        check_prompt_size(len(data), at_least=True)
    try:
        return decode(data)
    except NotText as error:
        raise InvalidInput(f"The prompt on stdin {error}.") from None
