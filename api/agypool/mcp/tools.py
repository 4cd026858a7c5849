"""Defines the tools: every public method of Tools is one. A host's model reads their docstrings and descriptions."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Annotated, Any

from pydantic import Field

from agypool.client.job_handle import AsyncJobHandle
from agypool.mcp import paging
from agypool.mcp.arguments import Id, Jobs, Key, Options, Repo, Schema, Tier, Wait, takes_fields_of
from agypool.mcp.brief_results import brief
from agypool.mcp.handover import GetWork, Handover
from agypool.mcp.paging import Cursor, Reply
from agypool.model.base import Model
from agypool.model.batch import Batch
from agypool.model.budget import Budget
from agypool.model.decision import Decision
from agypool.model.errors import InvalidInput, NotFound
from agypool.model.extract_spec import ExtractSpec
from agypool.model.job import Job
from agypool.model.row import RowStatus
from agypool.remote.granted_pool import Remote
from agypool.remote.requests import (
    BatchRequest,
    CorrectRequest,
    DecisionsRequest,
    RetryRequest,
    ReviewRequest,
    RowNumber,
    ScoreRequest,
    set_fields,
)

CountWaiting = Callable[[], AbstractContextManager[None]]
READ_ONLY = ("wait", "results", "score", "quota", "doctor")
DESTRUCTIVE = ("cancel", "forget", "correct")
WAIT = 45
"""Hosts commonly give up on a call after a minute."""


class Tools:
    def __init__(self, remote: Remote, handover: Handover, waiting: CountWaiting) -> None:
        self._remote = remote
        self._pool = remote.pool
        self._handover = handover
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
        return await self._submit(lambda: self._pool.submit(fields), fields.get("key"), wait)

    @takes_fields_of(BatchRequest)
    async def submit_many(
        self, *, jobs: Jobs, schema: Schema = None, tier: Tier = None, options: Options = None, **fields: Any
    ) -> Reply:
        """Queue many independent tasks as one batch, and return it at once. One wrong task queues nothing. Give a
        `key`, so that you can find the batch even if this reply is lost. Then call `wait`, and `results`."""
        request = BatchRequest.parse(fields | {"jobs": jobs, "options": _fields(options, schema=schema, tier=tier)})
        return await self._submit(lambda: request.submit(self._pool), request.key)

    @takes_fields_of(ExtractSpec)
    async def extract(self, *, tier: Tier = None, options: Options = None, **fields: Any) -> Reply:
        """Extract the same fields from each of many documents, as one batch, and return it at once. Then call `wait`,
        and `results`. A result whose `status` is review is in doubt. Documents done before are not paid for again.
        After `compare`, call `results` with `comparison`."""
        spec = ExtractSpec.parse(fields | {"options": _fields(options, tier=tier)})
        return await self._submit(lambda: self._pool.extract(spec), spec.key)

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
        return await self._submit(lambda: self._pool.submit(fields), fields.get("key"), wait)

    @takes_fields_of(ReviewRequest)
    async def review(
        self, *, repo: Repo = ".", tier: Tier = None, options: Options = None, wait: Wait = WAIT, **fields: Any
    ) -> Reply:
        """Get a second opinion on a diff; give one of staged, unstaged and base. Returns the job, whose `data` has
        `findings` (file, line, severity, text), or status no_changes. Check each finding against the code."""
        request = ReviewRequest.parse(fields | {"repo": repo, "options": _fields(options, tier=tier)})
        return await self._submit(lambda: request.submit(self._pool), request.key, wait)

    async def wait(self, id: Id, wait: Wait = WAIT) -> Reply:  # noqa: A002
        """Wait for a job or batch to end, and return it as it then is; call again while it has not. `waiting` says
        what holds it up, and until when. Ids outlive this session. For a batch's answers, call `results`."""
        with self._waiting() if wait else nullcontext():
            return _whole(await self._handover.wait(id, wait))

    async def results(
        self,
        id: Id,  # noqa: A002
        cursor: Annotated[str | None, Field(description="The next_cursor of the reply before.")] = None,
        limit: Annotated[int, Field(ge=1, le=1000, description="The most results in a page.")] = 200,
        output: Annotated[str | None, Field(description="Read this text file among a job's `outputs`.")] = None,
        status: Annotated[RowStatus | None, Field(description="Only results with this status, on every page.")] = None,
        comparison: Annotated[bool, Field(description="Give an extraction's comparison, not its results.")] = False,
        evidence: Annotated[bool, Field(description="Give the page and quote of undoubted values too.")] = False,
    ) -> Reply:
        """A page of a batch's results in input order, each with a `status` (ok, review, failed or pending), or one
        job in full. A result in review has `findings`. Does not wait. Call again with `next_cursor` until there is
        none."""
        work, at = await self._remote.find(id), Cursor.parse(cursor)
        if isinstance(work, AsyncJobHandle):
            if comparison or status:
                raise InvalidInput("`comparison` and `status` belong to a batch. Give its id.")
            return _whole(await work.get(), at) if output is None else await _output(work, output, at)
        if output is not None:
            raise InvalidInput("Outputs belong to a job. Give the id of one of the batch's results.")
        if comparison:
            return paging.whole_or_part({"id": work.id}, _json(await self._remote.comparison(work)), at)
        head = (await work.get()).model_dump(mode="json", include={"id", "state", "total", "counts", "rows"})
        found = [(it.number - 1, brief(it, evidence)) for it in await work.results(at.item, limit + 1, status)]
        return await asyncio.to_thread(paging.page, head, found, at, limit)

    async def decide(
        self,
        id: Id,  # noqa: A002
        decisions: Annotated[list[Decision], Field(description="Each has a result's `number` as its `row`.")],
    ) -> Reply:
        """Accept or correct rows of a batch, or undo that. They then count as decided by a person, here and in later
        runs, so check each against its document or ask the user. One wrong decision stores nothing."""
        request = DecisionsRequest.parse({"decisions": decisions})
        batch = await self._pool.batch(id)
        found = await batch.decide(request.decisions, write_outputs=False)
        results = [{"number": it.number, "status": it.status, "version": it.version} for it in found]
        return {"id": batch.id, "results": results}

    @takes_fields_of(CorrectRequest)
    async def correct(self, *, id: Id, **fields: Any) -> Reply:  # noqa: A002
        """Take the decisions in a batch's export that the user has edited: a changed cell corrects its row, and
        `_status` set to ok accepts it. One wrong cell stores nothing. Tell the user the `notes`."""
        return _within_size(await CorrectRequest.parse(fields).correct(await self._pool.batch(id)), "changes")

    @takes_fields_of(ScoreRequest)
    async def score(self, *, id: Id, **fields: Any) -> Reply:  # noqa: A002
        """Measure a batch against a file of true values, or without `truth` by its spot checks: accuracy per field,
        and the share of ok rows that are wrong, with a 95% interval."""
        batch = await self._pool.batch(id)
        return _within_size(await batch.score(**dict(ScoreRequest.parse(fields))), "differences")

    async def retry(
        self,
        id: Id,  # noqa: A002
        codes: Annotated[list[str] | None, Field(description="Only jobs that ended with one of these errors.")] = None,
        tier: Tier = None,
        max_tokens: Annotated[
            Budget | None, Field(description="Each job's new budget, or none, after BUDGET. Ask the user first.")
        ] = None,
        review: Annotated[bool, Field(description="Have `tier` read a batch's doubtful rows again instead.")] = False,
        rows: Annotated[list[RowNumber] | None, Field(description="With `review`, the results' numbers.")] = None,
        options: Annotated[dict[str, Any] | None, Field(description="A new model, effort or timeout.")] = None,
    ) -> Reply:
        """Give a job, or a batch's jobs, that failed or were cancelled fresh attempts. It also starts the local pool
        again for work that waits with no_worker, as after a reboot."""
        work = await self._remote.find(id)
        own = {"codes": codes, "tier": tier, "max_tokens": max_tokens, "review": review or None, "rows": rows}
        request = RetryRequest.parse(_fields(options, **own))
        retried = await work.retry(**dict(request))
        return _whole(await work.get()) | {"retried": retried}

    async def pause(self, id: Id) -> Reply:  # noqa: A002
        """Pause a batch until `resume`. Its running jobs are interrupted, and later resume where they stopped."""
        return _whole(await (await self._pool.batch(id)).pause())

    async def resume(
        self,
        id: Id,  # noqa: A002
        max_tokens: Annotated[Budget | None, Field(description="The new budget, or none. Ask the user first.")] = None,
    ) -> Reply:
        """Resume a paused batch, or work that is held for another sign-in. A batch that has spent its budget stays
        paused, unless `max_tokens` is a larger total, or none."""
        try:
            batch = await self._pool.batch(id)  # first, since a job may have the same key
        except NotFound:
            job = await self._remote.find(id)
            if max_tokens:
                raise InvalidInput("A single job gets a new `max_tokens` from `retry`.") from None
            return _whole(await job.resume())
        return _whole(await batch.resume(max_tokens))

    async def cancel(self, id: Id) -> Reply:  # noqa: A002
        """Stop a job, or all of a batch that has not ended. Results so far are kept."""
        return _whole(await (await self._remote.find(id)).cancel())

    async def forget(self, id: Id) -> Reply:  # noqa: A002
        """Delete an ended job or batch for good, with its results, files and conversations."""
        return _json(await self._pool.forget(id))

    async def quota(self) -> Reply:
        """The share of each quota that is left and when it resets, and what holds work up. Look before a large batch.
        Jobs wait out an exhausted quota by themselves."""
        return _json(await self._pool.quota())

    async def doctor(self) -> Reply:
        """Check agy, its sign-in, Redis and the workers, and show the tiers, roots and grants. Calls no model."""
        grants, tiers = self._remote.grants, self._pool.settings.all_tiers
        granted = {"roots": list(map(str, grants.roots)), "granted": sorted(grants.granted), "tiers": list(tiers)}
        return _json(await self._pool.doctor()) | granted

    async def _submit(self, submit: GetWork, key: Any, seconds: float = 0) -> Reply:
        with self._waiting() if seconds else nullcontext():
            return _whole(await self._handover.submit(submit, key if isinstance(key, str) else None, seconds))


def _fields(options: dict[str, Any] | None, **own: Any) -> dict[str, Any]:
    return set_fields(options or {}) | {name: value for name, value in own.items() if value is not None}


def _json(value: Model) -> Reply:
    return value.model_dump(mode="json")


def _within_size(value: Model, examples: str) -> Reply:
    return paging.with_fewer(_json(value), examples)


def _whole(seen: Job | Batch, at: Cursor | None = None) -> Reply:
    return paging.whole_or_part({"id": seen.id, "state": seen.state}, _json(seen), at or Cursor())


async def _output(job: AsyncJobHandle, name: str, at: Cursor) -> Reply:
    try:
        text = (await job.output(name)).decode()
    except UnicodeError:
        raise InvalidInput(f"{name!r} is not UTF-8 text. Fetch it with the HTTP API or from Python.") from None
    return paging.part({"id": job.id, "output": name}, text, at)
