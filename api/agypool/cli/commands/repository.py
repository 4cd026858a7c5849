"""`delegate` and `review`: work on a repository, which is never touched."""

import sys
from pathlib import Path
from typing import Any

from agypool.cli.commands.run import Prompt, read_prompt, report, submit_and_wait
from agypool.cli.options import COMMON, JOB_OPTIONS, Common, JobOptions, Output, Text
from agypool.cli.output import print_json, print_text, say
from agypool.model.errors import InvalidInput


def delegate(
    prompt: Prompt,
    /,
    *,
    repo: Path,
    ref: str | None = None,
    output: Output = None,
    detach: bool = False,
    options: JobOptions = JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    """Have agy edit a clone of a repository, and print the patch.

    Parameters
    ----------
    repo
        The repository. Uncommitted changes are left out.
    ref
        The commit to start from; default HEAD.
    output
        Write the patch here.
    detach
        Print the job's id and leave it running.
    """
    if output and (detach or not output.absolute().parent.is_dir() or output.is_dir()):
        raise InvalidInput("-o needs a file name in a folder that exists, and cannot go with --detach.")
    fields, text, pool = options.given(), read_prompt(prompt), common.pool(runs_agy=True)
    job = submit_and_wait(pool, lambda it: pool.delegate(text, repo, ref=ref, foreground=it, **fields), detach, common)
    if not job:
        return 0
    patch = pool.job(job.id).patch()
    if output:
        output.write_bytes(patch)
    if common.json:
        print_json(job)
    else:
        say(job.response or "")
        sys.stdout.buffer.write(b"" if output else patch)
    return report(job)


def review(
    *,
    repo: Path = Path(),
    staged: bool = False,
    unstaged: bool = False,
    base: str | None = None,
    prompt: Text = None,
    detach: bool = False,
    options: JobOptions = JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    """Have agy review a diff, and print its findings.

    Parameters
    ----------
    repo
        The repository; default this one.
    staged
        Review `git diff --staged`.
    unstaged
        Review `git diff`.
    base
        Review `git diff BASE`.
    prompt
        More instructions.
    detach
        Print the job's id and leave it running.
    """
    fields: dict[str, Any] = options.given() | {"staged": staged, "unstaged": unstaged, "base": base, "prompt": prompt}
    pool = common.pool(runs_agy=True)
    job = submit_and_wait(pool, lambda it: pool.review(repo, foreground=it, **fields), detach, common)
    if job and common.json:
        print_json(job)
    elif job and job.data:
        lines = [f"{it['file']}:{it['line'] or 1}: {it['severity']}: {it['text']}" for it in job.data["findings"]]
        print_text("\n".join(lines) or job.data.get("status", "No findings."))
    return report(job) if job else 0
