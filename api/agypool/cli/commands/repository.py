"""Defines `delegate` and `review`, which work on a repository and never write to it."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agypool.cli.commands.run import JOB_OPTIONS, JobOptions, Prompt, read_prompt, submit_and_wait
from agypool.cli.options import COMMON, Common, Detach, Output, Text
from agypool.cli.output import print_json, print_text, say
from agypool.cli.progress import report_job
from agypool.cli.spec_options import job_fields
from agypool.client.job_handle import JobHandle
from agypool.client.outputs import Outputs
from agypool.model.errors import InvalidInput
from agypool.system.output_files import refuse_inputs
from agypool.tables.write import check_writable


def delegate(
    prompt: Prompt,
    /,
    *,
    repo: Annotated[Path, Parameter(help="The repository. Uncommitted changes are left out.")],
    ref: Annotated[str | None, Parameter(help="The commit to start from; default HEAD.")] = None,
    output: Annotated[Output, Parameter(help="Write the patch here.")] = None,
    detach: Detach = False,
    options: JobOptions = JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    if output and (detach or not output.absolute().parent.is_dir() or output.is_dir()):
        raise InvalidInput("-o needs a file name in a folder that exists, and cannot go with --detach.")
    if output:
        check_writable(output)
        refuse_inputs(output, [options.schema, *(options.files or ())])
    fields = {"access": "edit", **job_fields(options), "prompt": read_prompt(prompt), "repo": repo, "ref": ref}
    session = common.session(runs_agy=True)
    job = submit_and_wait(session, lambda submitter: submitter.submit(fields), detach, common)
    if not job:
        return 0
    patch = JobHandle(session, job.id).patch()
    if output:
        Outputs(session).write(output, patch)
    if common.json:
        print_json(job)
    else:
        say(job.response or "")
        sys.stdout.buffer.write(b"" if output else patch)
    return report_job(job)


def review(
    *,
    repo: Annotated[Path, Parameter(help="The repository; default this one.")] = Path(),
    staged: Annotated[bool, Parameter(help="Review `git diff --staged`.")] = False,
    unstaged: Annotated[bool, Parameter(help="Review `git diff`.")] = False,
    base: Annotated[str | None, Parameter(help="Review `git diff BASE`.")] = None,
    prompt: Annotated[Text, Parameter(help="More instructions.")] = None,
    detach: Detach = False,
    options: JobOptions = JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    fields = job_fields(options) | {"staged": staged, "unstaged": unstaged, "base": base, "prompt": prompt}
    session = common.session(runs_agy=True)
    job = submit_and_wait(session, lambda submitter: submitter.review(repo, fields), detach, common)
    if job and common.json:
        print_json(job)
    elif job and job.data:
        findings = job.data["findings"]
        lines = [f"{each['file']}:{each['line'] or 1}: {each['severity']}: {each['text']}" for each in findings]
        print_text("\n".join(lines) or job.data.get("status", "No findings."))
    return report_job(job) if job else 0
