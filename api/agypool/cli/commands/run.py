"""Defines `run`, and what the other commands that run one job share with it."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from agypool.cli.options import COMMON, Common, Detach
from agypool.cli.output import say
from agypool.cli.progress import print_answer, watch_job
from agypool.cli.spec_options import job_fields, job_options
from agypool.client.foreground import Foreground
from agypool.client.session import Session
from agypool.client.submitter import Submitter
from agypool.model.base import digest
from agypool.model.errors import InvalidInput
from agypool.model.job import Job
from agypool.model.spec import check_prompt_size
from agypool.system.text import NotText, decode

_MOST_FROM_STDIN = 1 << 20
JobOptions: Any = job_options()
JOB_OPTIONS = JobOptions()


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
    detach: Detach = False,
    follow_last: Annotated[
        bool, Parameter(name="--continue", help="Take the next turn after this folder's last `run`.")
    ] = False,
    options: JobOptions = JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    fields = job_fields(options) | {"prompt": read_prompt(prompt)}
    session = common.session(runs_agy=True)
    last_run = session.settings.state / "last-runs" / digest([str(Path.cwd()), session.settings.redis_url])
    if follow_last and (options.follow or options.conversation):
        raise InvalidInput("--continue names the turn to follow, so it cannot go with --follow or --conversation.")
    if follow_last and not last_run.exists():
        raise InvalidInput("No job has been run from this folder, so there is nothing to --continue.")
    fields |= {"follow": last_run.read_text()} if follow_last else {}

    def submit(submitter: Submitter) -> str:
        job_id = submitter.submit(fields)
        last_run.parent.mkdir(exist_ok=True)
        last_run.write_text(job_id)
        return job_id

    job = submit_and_wait(session, submit, detach, common)
    return print_answer(job, common.json) if job else 0


def submit_and_wait(session: Session, submit: Callable[[Submitter], str], detach: bool, common: Common) -> Job | None:
    """Run a job in the foreground and give it once it has ended, or with `detach` only print its id."""
    if detach:
        job_id = submit(Submitter(session))
        common.show({"id": job_id}, job_id)
        return None
    with Foreground(session) as foreground:
        return watch_job(session, submit(Submitter(session, foreground)))


def read_prompt(prompt: str) -> str:
    if prompt != "-":
        return prompt
    data = sys.stdin.buffer.read(_MOST_FROM_STDIN)
    if len(data) == _MOST_FROM_STDIN:
        check_prompt_size(len(data), at_least=True)
    try:
        text, guess, _ = decode(data)
    except NotText as error:
        raise InvalidInput(f"The prompt on stdin {error}.") from None
    if guess:
        say(f"The prompt on stdin {guess}.")
    return text
