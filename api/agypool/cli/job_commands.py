"""`run`: one job."""

import sys
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from agypool.cli.options import COMMON, JOB_OPTIONS, Common, JobOptions
from agypool.cli.output import print_json, print_text, say
from agypool.model.errors import InvalidInput

if TYPE_CHECKING:
    from agypool.model.job import Job

_MOST_FROM_STDIN = 1 << 20


def _not_an_option(_: type, prompt: str) -> None:
    if prompt.startswith("--") and " " not in prompt:
        raise ValueError("No such option.")


def run(
    prompt: Annotated[str, Parameter(allow_leading_hyphen=True, validator=_not_an_option)],
    /,
    *,
    detach: bool = False,
    options: JobOptions = JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    """Run one job and print its answer.

    Parameters
    ----------
    prompt
        The prompt, or - to read it from stdin.
    detach
        Print the job's id and leave it running.
    """
    from agypool.cli.watching import watch_job

    fields = options.given() | {"prompt": _read_stdin() if prompt == "-" else prompt}
    pool = common.pool(runs_agy=True)
    if detach:
        job_id = pool.submit(fields).id
        common.show({"id": job_id}, job_id)
        return 0
    with pool.foreground() as foreground:
        job = watch_job(pool.submit(fields, foreground=foreground), pool.settings.time_scale)
    return print_answer(job, common)


def print_answer(job: "Job", common: Common) -> int:
    if common.json:
        print_json(job)
    elif job.data is not None:
        print_json(job.data, indent=2)
    elif not job.error:
        print_text(job.response or "")
    if job.denials and not job.error:
        say(f"agy was refused, and went on without: {', '.join(dict.fromkeys(it.action for it in job.denials))}.")
    if job.outputs:
        say(f"The job wrote {len(job.outputs)} file(s). `agypool export {job.id} -o FOLDER` saves them.")
    if job.error:
        say(f"agypool: job {job.id} {job.state}: {job.error.code}: {job.error.message}")
    return 1 if job.error else 0


def _read_stdin() -> str:
    from agypool.batches.decoding import NotText, decode
    from agypool.model.spec import check_prompt_size

    data = sys.stdin.buffer.read(_MOST_FROM_STDIN)
    if len(data) == _MOST_FROM_STDIN:
        check_prompt_size(len(data), at_least=True)
    try:
        return decode(data)
    except NotText as error:
        raise InvalidInput(f"The prompt on stdin {error}.") from None
