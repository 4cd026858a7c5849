"""The tools. Their docstrings and descriptions are what a host's model reads."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from agypool.client.async_pool import AsyncJobHandle
from agypool.mcp import paging
from agypool.mcp.paging import Cursor, Reply
from agypool.model.base import Model
from agypool.model.batch import Batch, ReadMode
from agypool.model.errors import InvalidInput
from agypool.model.job import Job
from agypool.remote.requests import BatchRequest, ExtractRequest, RetryRequest, ReviewRequest
from agypool.remote.service import Remote, Work, look

if TYPE_CHECKING:
    from agypool.model.row import Result

Waiting = Callable[[], AbstractContextManager[None]]
WAIT = 45
"""Hosts commonly give up on a call after a minute."""
_IN_A_PAGE = {"id", "key", "state", "waiting", "response", "data", "error", "metadata", "denials", "outputs"}

Id = Annotated[str, Field(description="The id of a job or batch, or the key that you gave it.")]
Wait = Annotated[float, Field(ge=0, le=600, description="Seconds to wait for the end. The work goes on after that.")]
Key = Annotated[
    str | None,
    Field(description="Your own name for this work. Sending it again returns the same work and spends nothing more."),
]
Tier = Annotated[
    str | None,
    Field(description="Such as flash-3.8-lo, flash-3.8-med (the default), flash-3.8-hi, neon-4-lo or neon-4-hi."),
]
Schema = Annotated[
    dict[str, Any] | None,
    Field(description='A JSON Schema of "type": "object". The validated answer comes back as `data`.'),
]
Options = Annotated[
    dict[str, Any] | None,
    Field(
        description="More job fields: model, effort, timeout (such as '20m'), max_attempts, deadline, priority, "
        "metadata; and, if the operator granted them, access ('edit', 'yolo') and allow (['command(pytest)'])."
    ),
]
Repo = Annotated[str, Field(description="The git repository; by default the first root.")]
Budget = Annotated[int | None, Field(description="Pause the batch once it has used so many tokens, until `resume`.")]


class Tools:
    def __init__(self, remote: Remote, waiting: Waiting) -> None:
        self._remote = remote
        self._waiting = waiting

    async def ask(
        self,
        prompt: Annotated[str, Field(description="The whole task. The agent sees nothing of your conversation.")],
        files: Annotated[list[str] | None, Field(description="Files to attach, by path.")] = None,
        dir: Annotated[str | None, Field(description="A folder that the agent may read, such as '.'.")] = None,  # noqa: A002
        schema: Schema = None,
        follow: Annotated[str | None, Field(description="A job's id or key: take the next turn after it.")] = None,
        tier: Tier = None,
        key: Key = None,
        options: Options = None,
        wait: Wait = WAIT,
    ) -> Reply:
        """Give one task to an agy agent, which can read but not write. Returns the job: trust `response` (or `data`)
        only if `state` is succeeded. If it is still queued, waiting or running, call `wait` with its `id`."""
        own = {"prompt": prompt, "files": files, "dir": dir, "schema": schema, "follow": follow}
        fields = _fields(options, **own, tier=tier, key=key)
        return await self._show(lambda: self._remote.submit(fields), wait)

    async def submit_many(
        self,
        jobs: Annotated[
            list[str | dict[str, Any]],
            Field(description="Each a prompt, or an object with `prompt` and its own key, files, dir or schema."),
        ],
        schema: Schema = None,
        tier: Tier = None,
        key: Key = None,
        max_tokens: Budget = None,
        options: Options = None,
    ) -> Reply:
        """Queue many independent tasks as one batch, and return it at once. One wrong task queues nothing. Give a
        `key`, so that you can find the batch even if this reply is lost. Then call `wait`, and `results`."""
        shared = _fields(options, schema=schema, tier=tier)
        request = BatchRequest.parse({"jobs": jobs, "options": shared, "key": key, "max_tokens": max_tokens})
        return await self._show(lambda: self._remote.submit_many(request), 0)

    async def extract(
        self,
        paths: Annotated[list[str], Field(description="PDFs, images and text files, or folders and globs of them.")],
        fields: Annotated[str | None, Field(description="Such as 'vendor, total float: amount due'.")] = None,
        schema: Schema = None,
        prompt: Annotated[str | None, Field(description="More instructions; alone, it gives a text each.")] = None,
        check: Annotated[list[str] | None, Field(description="Rules, such as 'net + tax == total'.")] = None,
        verify: Annotated[list[str] | None, Field(description="Fields that must occur in the document.")] = None,
        pages: Annotated[int | None, Field(description="Split PDFs into parts of so many pages.")] = None,
        sample: Annotated[int | None, Field(description="Try only so many documents.")] = None,
        read: Annotated[ReadMode, Field(description="text sends a PDF's text layer, which costs less.")] = "file",
        pack: Annotated[int, Field(description="Small texts in one run: cheaper, but perhaps less exact.")] = 1,
        fresh: Annotated[bool, Field(description="Pay again, and reuse no earlier answer.")] = False,
        tier: Tier = None,
        key: Key = None,
        max_tokens: Budget = None,
        options: Options = None,
    ) -> Reply:
        """Extract the same fields from each of many documents, as one batch, and return it at once. Then call `wait`,
        and `results`. A result whose `status` is review broke a check. Documents done before are not paid for again."""
        what = _fields(None, paths=paths, fields=fields, schema=schema, prompt=prompt, check=check, verify=verify)
        how = _fields(
            None, pages=pages, sample=sample, read=read, pack=pack, fresh=fresh, key=key, max_tokens=max_tokens
        )
        request = ExtractRequest.parse(what | how | {"options": _fields(options, tier=tier)})
        return await self._show(lambda: self._remote.extract(request), 0)

    async def delegate(
        self,
        prompt: Annotated[str, Field(description="The change to make, and how to tell that it is done.")],
        repo: Repo = ".",
        ref: Annotated[str | None, Field(description="The commit to start from; HEAD by default.")] = None,
        tier: Tier = None,
        key: Key = None,
        options: Options = None,
        wait: Wait = WAIT,
    ) -> Reply:
        """Have an agent change code in its own clone of a repository. Returns the job, which ends with a `patch` and
        `changed_files`. Nothing is applied: read the patch, `git apply` it, and run the tests. The clone lacks
        uncommitted changes, which `left_out` names."""
        fields = {"access": "edit"} | _fields(options, prompt=prompt, repo=repo, ref=ref, tier=tier, key=key)
        return await self._show(lambda: self._remote.submit(fields), wait)

    async def review(
        self,
        repo: Repo = ".",
        staged: Annotated[bool, Field(description="Review `git diff --staged`.")] = False,
        unstaged: Annotated[bool, Field(description="Review `git diff`.")] = False,
        base: Annotated[str | None, Field(description="Review `git diff BASE`; HEAD takes all uncommitted.")] = None,
        prompt: Annotated[str | None, Field(description="What to look for above all.")] = None,
        tier: Tier = None,
        key: Key = None,
        options: Options = None,
        wait: Wait = WAIT,
    ) -> Reply:
        """Get a second opinion on a diff; give one of staged, unstaged and base. Returns the job, whose `data` has
        `findings` (file, line, severity, text), or status no_changes. Check each finding against the code."""
        own = {"repo": repo, "staged": staged, "unstaged": unstaged, "base": base, "prompt": prompt, "key": key}
        request = ReviewRequest.parse(own | {"options": _fields(options, tier=tier)})
        return await self._show(lambda: self._remote.review(request), wait)

    async def wait(self, id: Id, wait: Wait = WAIT) -> Reply:  # noqa: A002
        """Wait for a job or batch to end, and return it as it then is; call again while it has not. `waiting` says
        what holds it up, and until when. Ids outlive this session. For a batch's answers, call `results`."""
        return await self._show(lambda: self._remote.find(id), wait)

    async def results(
        self,
        id: Id,  # noqa: A002
        cursor: Annotated[str | None, Field(description="The next_cursor of the reply before.")] = None,
        limit: Annotated[int, Field(ge=1, le=1000, description="The most results in a page.")] = 200,
        output: Annotated[str | None, Field(description="Read this text file among a job's `outputs`.")] = None,
    ) -> Reply:
        """A page of a batch's results in input order, each with a `status` (ok, review, failed or pending), or one
        job in full. Does not wait. Call again with `next_cursor` until there is none."""
        work, at = await self._remote.find(id), Cursor.parse(cursor)
        if isinstance(work, AsyncJobHandle):
            return _whole(await work.get(), at) if output is None else await _output(work, output, at)
        if output is not None:
            raise InvalidInput("Outputs belong to a job. Give the id of one of the batch's results.")
        batch = await work.get()
        head = batch.model_dump(mode="json", include={"id", "state", "total", "counts"})
        found = map(_brief, work.sync.results(at.item, limit))
        return await asyncio.to_thread(paging.page, head, found, at, batch.total)

    async def retry(
        self,
        id: Id,  # noqa: A002
        codes: Annotated[list[str] | None, Field(description="Only jobs that ended with one of these errors.")] = None,
        tier: Tier = None,
        options: Annotated[dict[str, Any] | None, Field(description="A new model, effort or timeout.")] = None,
    ) -> Reply:
        """Give a job, or a batch's jobs, that failed or were cancelled fresh attempts. It also starts the local pool
        again for work that waits with no_worker, as after a reboot."""
        work = await self._remote.find(id)
        retried = await self._remote.retry(work, RetryRequest.parse(_fields(options, codes=codes, tier=tier)))
        return _whole(await work.get()) | {"retried": retried}

    async def resume(
        self,
        id: Id,  # noqa: A002
        max_tokens: Annotated[int | None, Field(description="The new budget, in all. Ask the user first.")] = None,
    ) -> Reply:
        """Go on with a paused batch. One that has spent its budget goes on with none, unless you give a new one."""
        return _whole(await self._remote.resume(await self._remote.pool.batch(id), max_tokens))

    async def cancel(self, id: Id) -> Reply:  # noqa: A002
        """Stop a job, or all of a batch that has not ended. Results so far are kept."""
        return _whole(await (await self._remote.find(id)).cancel())

    async def forget(self, id: Id) -> Reply:  # noqa: A002
        """Delete an ended job or batch for good, with its results, files and conversations."""
        return _json(await self._remote.pool.forget(id))

    async def quota(self) -> Reply:
        """The share of each quota that is left and when it resets, and what holds work up. Look before a large batch.
        Jobs wait out an exhausted quota by themselves."""
        return _json(await self._remote.pool.quota())

    async def doctor(self) -> Reply:
        """Check agy, its sign-in, Redis and the workers, and show the tiers, roots and grants. Calls no model."""
        grants, tiers = self._remote.grants, self._remote.pool.sync.settings.all_tiers
        granted = {"roots": list(map(str, grants.roots)), "granted": sorted(grants.granted), "tiers": list(tiers)}
        return _json(await self._remote.pool.doctor()) | granted

    async def _show(self, get: Callable[[], Awaitable[Work]], seconds: float) -> Reply:
        with self._waiting() if seconds else nullcontext():
            return _whole(await look(await get(), seconds))


def _fields(options: dict[str, Any] | None, **own: Any) -> dict[str, Any]:
    return (options or {}) | {name: value for name, value in own.items() if value is not None}


def _json(value: Model) -> Reply:
    return value.model_dump(mode="json")


def _whole(seen: Job | Batch, at: Cursor | None = None) -> Reply:
    return paging.whole_or_part({"id": seen.id, "state": seen.state}, _json(seen), at or Cursor())


def _brief(result: "Result") -> Reply:
    """A job's own fields, without its history or what is empty."""
    job = result.job.model_dump(mode="json", include=_IN_A_PAGE)
    if result.job.data is not None:
        del job["response"]
    more = {
        "review": result.error if result.status == "review" else None,
        "row": None if result.row.keys() == {"key"} else result.row,
    }
    return {"status": result.status} | {name: it for name, it in (job | more).items() if it not in (None, [])}


async def _output(job: AsyncJobHandle, name: str, at: Cursor) -> Reply:
    try:
        text = (await asyncio.to_thread(job.sync.output, name)).decode()
    except UnicodeError:
        raise InvalidInput(f"{name!r} is not UTF-8 text. Fetch it with the HTTP API or from Python.") from None
    return paging.part({"id": job.id, "output": name}, text, at)
