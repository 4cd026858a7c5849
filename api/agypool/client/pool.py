"""Defines Pool, the public client. What only the CLI and the servers need is in Session, Submitter and Admin."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from agypool.client.admin import Admin, Quota
from agypool.client.batch_handle import BatchHandle
from agypool.client.job_handle import JobHandle
from agypool.client.session import Session
from agypool.client.submitter import BatchOptions, Submitter
from agypool.client.waiting import JobCompletions, Timeout
from agypool.model.answer_options import AnswerOptions
from agypool.model.base import now
from agypool.model.batch import Batch
from agypool.model.deletion import Erased
from agypool.model.doctor import Checkup
from agypool.model.duration import parse_timedelta
from agypool.model.errors import InvalidInput, NotFound
from agypool.model.extract_spec import ExtractSpec
from agypool.model.fleet import Fleet
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.spec import JobSpec
from agypool.reports.overview import Overview, read_overview
from agypool.settings import Settings
from agypool.settings.definition import parse_share
from agypool.settings.loading import load_settings
from agypool.store import pagination
from agypool.store.deletion import Eraser
from agypool.submit.prepare import JobLike
lazy from agypool.submit.extraction import Extraction
lazy from agypool.submit.rows import from_jobs

_MAX_LIMIT = 100_000


class Pool(AbstractContextManager["Pool"]):
    """A connection to a pool. Keyword arguments are settings, and come before the environment and config.toml."""

    def __init__(self, settings: Settings | Session | None = None, **options: Any) -> None:
        settings = settings or load_settings(**options)
        self._session = settings if isinstance(settings, Session) else Session(settings, warns=True)
        self._submitter = Submitter(self._session)
        self.settings = self._session.settings

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection. Submitted work keeps running."""
        self._session.close()

    def run(self, prompt: JobLike, **fields: Any) -> Job:
        """Submit a job, and give it once it has ended. A failed one is returned, not raised."""
        return self.submit(prompt, **fields).wait()

    def submit(self, /, prompt: JobLike, **fields: Any) -> JobHandle:
        return JobHandle(self._session, self._submitter.submit(prompt, fields))

    def delegate(self, /, prompt: str, repo: str | Path, **fields: Any) -> JobHandle:
        """Submit a job that edits its own clone of `repo`, and ends with a `patch`. The repository is never touched."""
        return self.submit(prompt, **{"access": "edit", **fields, "repo": repo})

    def review(
        self,
        /,
        repo: str | Path,
        *,
        staged: bool = False,
        unstaged: bool = False,
        base: str | None = None,
        **fields: Any,
    ) -> JobHandle:
        """Submit a job whose `data` has `findings`. For an empty diff it ends at once, with status `no_changes`."""
        diff = {"staged": staged, "unstaged": unstaged, "base": base}
        return JobHandle(self._session, self._submitter.review(Path(repo), fields | diff))

    def submit_many(
        self,
        /,
        jobs: Iterable[JobLike],
        *,
        key: str | None = None,
        max_tokens: int | str | None = None,
        **defaults: Any,
    ) -> BatchHandle:
        """Submit one batch. All jobs are checked first, and one that is wrong queues nothing.

        The keywords are job fields, and those of AnswerOptions, such as `fields` and `check`, as for `extract`.
        """

        if isinstance(jobs, str | Mapping | JobSpec):
            raise InvalidInput("submit_many takes a list of jobs. For one, use submit.")
        answers = AnswerOptions.parse(
            {name: defaults.pop(name) for name in AnswerOptions.model_fields if name in defaults}
        )
        options = BatchOptions(key=key, max_tokens=max_tokens, fresh=answers.fresh, is_sample=bool(answers.sample))
        with self._session.preparer() as preparer:
            started = self._submitter.start_batch(from_jobs(preparer, jobs, defaults, answers), options)
        return BatchHandle(self._session, started.id)

    def extract(
        self, /, paths: str | Path | Iterable[str | Path] | ExtractSpec, schema: Any = None, **options: Any
    ) -> BatchHandle:
        """Submit one job for each document. `schema` is a pydantic model or a JSON Schema.

        The options are the fields of ExtractSpec, and job fields such as `tier`.
        """

        given = dict(paths) if isinstance(paths, ExtractSpec) else {"paths": paths}
        spec = ExtractSpec.from_keywords(given | options | ({} if schema is None else {"schema": schema}))
        with self._session.preparer() as preparer:
            extraction = Extraction(preparer, spec)
            batches = dict(zip(extraction.submissions, self._submitter.start_extraction(extraction), strict=True))
        model = spec.schema if isinstance(spec.schema, type) else None
        compared = [batches["file"].id, batches["text"].id] if spec.compare else []
        return BatchHandle(self._session, batches[spec.read].id, model, compared)

    def job(self, id_or_key: str) -> JobHandle:
        with self._session() as store:
            if job_id := store.jobs.id_of(id_or_key):
                return JobHandle(self._session, job_id)
        raise _not_found(self, "job", id_or_key)

    def batch(self, id_or_key: str) -> BatchHandle:
        with self._session() as store:
            if batch_id := id_or_key if store.batches.exists(id_or_key) else store.batches.with_key(id_or_key):
                return BatchHandle(self._session, batch_id)
            if store.jobs.id_of(id_or_key):
                raise NotFound(f"{id_or_key!r} is one job, not a batch. A job can be cancelled, and later retried.")
        raise _not_found(self, "batch", id_or_key)

    def jobs(
        self, state: State | str | Collection[str] | None = None, batch: str | None = None, limit: int | None = None
    ) -> Iterator[Job]:
        """List jobs, newest first, or those of a `batch` in input order."""
        names = [state] if isinstance(state, str) else state or list(State)
        if unknown := set(names) - set(State):
            raise InvalidInput(f"There is no state {unknown.pop()!r}. The states are {', '.join(State)}.")

        def walk() -> Iterator[Job]:
            with self._session() as store:
                found = pagination.jobs(store, set(map(State, names)), batch and self.batch(batch).id)
                yield from (job for _, job in found)

        return islice(walk(), limit)

    def batches(self, limit: int | None = None) -> Iterator[Batch]:
        """List batches, newest first."""
        with self._session() as store:
            yield from (batch for _, batch in islice(pagination.batches(store), limit))

    def as_completed(self, handles: Iterable[JobHandle], timeout: Timeout = None) -> Iterator[Job]:
        """Give each job as it ends, first those that already have."""
        completions = JobCompletions(self._session, [handle.id for handle in handles], timeout)
        return (job for jobs in completions for job in jobs)

    def overview(self, batches: int = 20, hours: float = 12) -> Overview:
        """Describe the pool, with so many batches and so many hours of history."""
        with self._session() as store:
            return read_overview(store, batches, hours)

    def limit(self, running: int | None = None, per_minute: int | None = None) -> Fleet:
        """Change, live and fleet-wide, how many jobs run at once or start in a minute (0: no limit)."""
        if running is not None and not 1 <= running <= _MAX_LIMIT:
            raise InvalidInput(f"The limit must be from 1 to {_MAX_LIMIT:,}. To start nothing, use `agypool pause`.")
        if per_minute is not None and not 0 <= per_minute <= _MAX_LIMIT:
            raise InvalidInput(f"Starts per minute must be from 1 to {_MAX_LIMIT:,}, or 0 for no limit.")
        with self._session() as store:
            if running or per_minute is not None:
                store.fleet.set_limits(running, per_minute)
            return store.fleet.read()

    def quota(self, reserve: str | float | None = None) -> Quota:
        """Give the workers' latest readings. `reserve` sets the share that the pool leaves to you."""
        share = None if reserve is None else parse_share(reserve)
        with self._session() as store:
            if share is not None:
                store.quota.set_reserve(share)
            fleet = store.fleet.read()
            return Quota(reserve=fleet.reserve, gauges=store.quota.readings(), gates=fleet.gates)

    def pause(self) -> None:
        """Pause the pool. Nothing starts, and running jobs are interrupted, to resume their conversations later."""
        with self._session() as store:
            store.fleet.pause()

    def resume(self) -> None:
        """End a pause or an account block. On a pool that is not paused, one job tries each closed quota gate."""
        with self._session(starts_work=True) as store:
            store.fleet.resume()

    def forget(self, id_or_key: str) -> Erased:
        """Remove an ended job or batch, the files that only it used, and its conversations in agy's home."""
        found = find_handle(self, id_or_key)
        with self._session() as store:
            eraser = Eraser(store, self.settings)
            return eraser.forget_batch(found.id) if isinstance(found, BatchHandle) else eraser.forget_job(found.id)

    def prune(self, older_than: timedelta | str = "30d") -> Erased:
        """Forget the jobs and batches that ended longer ago, and stored files that no job uses."""
        before = now() - parse_timedelta(older_than, "--older-than")
        with self._session() as store:
            return Eraser(store, self.settings).prune(before)

    def doctor(self) -> Checkup:
        """Check the engine, its sign-in, Redis and the workers. No model is called."""
        return Admin(self._session).doctor()


def find_handle(pool: Pool, id_or_key: str) -> JobHandle | BatchHandle:
    """Find the job, or else the batch, that has this id or key, or else the latest job of a batch that has the key."""
    for find in (pool.job, pool.batch):
        with suppress(NotFound):
            return find(id_or_key)
    with pool._session() as store:
        if job_id := store.jobs.id_of_row(id_or_key):
            return pool.job(job_id)
    raise _not_found(pool, "job or batch", id_or_key)


def _not_found(pool: Pool, kind: str, id_or_key: str) -> NotFound:
    hint = "" if pool.settings.simulate else " For simulated work, add --simulate."
    return NotFound(f"There is no {kind} with the id or key {id_or_key[:200]!r} in this pool.{hint}")
