"""The client. The CLI and every other door go through it."""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from agypool.client.admin import Admin
from agypool.client.batch_handle import BatchHandle
from agypool.client.foreground import Foreground
from agypool.client.job_handle import JobHandle
from agypool.client.session import Session
from agypool.model.base import now
from agypool.model.batch import Batch, ExportTarget, ReadMode, budget_share, check_budget
from agypool.model.deletion import Erased
from agypool.model.errors import InvalidInput, NotFound
from agypool.model.ids import new_job_id
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.spec import JobSpec
from agypool.settings import Settings
from agypool.settings.loading import load_settings
from agypool.store import pagination
from agypool.store.deletion import Eraser
from agypool.submit.prepare import JobLike, JobPreparer, PreparedJob

if TYPE_CHECKING:
    from agypool.submit.batch import Submission
    from agypool.submit.extract_request import Request
    from agypool.submit.extraction import Extraction


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """How a batch is run, apart from what is in it."""

    key: str | None = None
    """The same key with the same jobs gives that batch."""
    rerun: bool = False
    """The same jobs, with or without a key, go on with their batch: it is resumed, and passing failures are retried.
    Otherwise a key only makes a repeated request harmless, and undoes no cancel, pause or budget."""
    fresh: bool = False
    max_tokens: int | None = None
    target: ExportTarget | None = None
    """On the local pool, where the batch is written when it ends."""
    foreground: Foreground | None = None


class Pool(Admin):
    """A connection to a pool. Keyword arguments are settings, and come before the environment and config.toml."""

    def __init__(self, settings: Settings | None = None, **options: Any) -> None:
        super().__init__(Session(settings or load_settings(**options)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Submitted work goes on."""
        self.session.close()

    def run(self, prompt: JobLike, **fields: Any) -> Job:
        """The ended job. A failed one is returned, not raised."""
        return self.submit(prompt, **fields).wait()

    def submit(self, prompt: JobLike, *, foreground: Foreground | None = None, **fields: Any) -> JobHandle:
        preparer = self.preparer()
        with self.session.wrap_redis_errors():
            prepared = preparer.prepare(preparer.spec(prompt, fields))
        return self.queue(prepared, foreground)

    def delegate(self, prompt: str, repo: str | Path, **fields: Any) -> JobHandle:
        """A job that edits its own clone of `repo`, and ends with a `patch`. The repository is never touched."""
        return self.submit(prompt, **{"access": "edit", **fields, "repo": repo})

    def review(
        self,
        repo: str | Path,
        *,
        staged: bool = False,
        unstaged: bool = False,
        base: str | None = None,
        foreground: Foreground | None = None,
        **fields: Any,
    ) -> JobHandle:
        """A job whose `data` has `findings`. For an empty diff it has ended already, with status `no_changes`."""
        from agypool.submit.code_review import NO_CHANGES, prepare_review

        with self.scratch_folder() as scratch:
            prepared, changed = prepare_review(self.preparer(), Path(repo), staged, unstaged, base, fields, scratch)
            return self.queue(prepared, foreground) if changed else self.queue(prepared, known=NO_CHANGES)

    def queue(self, prepared: PreparedJob, foreground: Foreground | None = None, known: Any = None) -> JobHandle:
        """Store a checked job. One whose answer is `known` is stored as succeeded."""
        key = prepared.spec.key
        job_id = new_job_id(key)
        record = prepared.record(job_id, fingerprint=prepared.fingerprint if key else None)
        if known:
            record = record.with_job(state=State.SUCCEEDED, data=known, response=known["status"], ended_at=now())
        with self.session(work=not known) as store:
            if prepared.need.cli_option and (refusal := store.fleet.refusal([prepared.need])):
                raise refusal
            store.attach(prepared.uploads)
            store.jobs.submit(record, prepared.task, in_foreground=foreground is not None)
        if foreground:
            foreground.hold(job_id)
        return JobHandle(self, job_id)

    def submit_many(
        self, jobs: Iterable[JobLike], *, key: str | None = None, max_tokens: int | None = None, **defaults: Any
    ) -> BatchHandle:
        """One batch. All jobs are checked first, and one that is wrong queues nothing."""
        from agypool.submit.rows import from_jobs

        if isinstance(jobs, str | Mapping | JobSpec):
            raise InvalidInput("submit_many takes a list of jobs. For one, use submit.")
        with self.session.wrap_redis_errors():
            submission = from_jobs(self.preparer(), jobs, defaults)
        return self.start(submission, BatchOptions(key=key, max_tokens=max_tokens))

    def extract(
        self,
        paths: str | Path | Iterable[str | Path],
        schema: Any = None,
        *,
        fields: str | None = None,
        prompt: str | None = None,
        pages: int | None = None,
        check: str | Sequence[str] = (),
        verify: str | Sequence[str] = (),
        sample: int | None = None,
        read: ReadMode = "file",
        compare: bool = False,
        pack: int = 1,
        fresh: bool = False,
        key: str | None = None,
        max_tokens: int | None = None,
        **options: Any,
    ) -> BatchHandle:
        """One job for each document. `schema` is a pydantic model or a JSON Schema; docs/extraction.md has the rest."""
        from agypool.submit.extract_request import Request

        plain = {"prompt": prompt, "pages": pages, "sample": sample, "read": read, "compare": compare, "pack": pack}
        request = Request.of(paths, schema, fields=fields, check=check, verify=verify, **plain)
        with self.read_documents(request, options) as extraction:
            submissions = extraction.submissions()
            terms = BatchOptions(rerun=not key, fresh=fresh, max_tokens=budget_share(max_tokens, len(submissions)))
            keys = {way: key if way == read else key and f"{key}/{way}" for way in submissions}
            ways = {way: self.start(it, replace(terms, key=keys[way])) for way, it in submissions.items()}
        for batch in ways.values():
            batch.model = schema if isinstance(schema, type) else None
            batch.ways = ways if compare else None
        return ways[read]

    def read_rows(self, path: Path, template: str | None, defaults: Mapping[str, Any]) -> "Submission":
        """A batch file, checked whole and ready to `start`."""
        from agypool.submit.rows import from_file

        with self.session.wrap_redis_errors():
            return from_file(self.preparer(), path, template, defaults)

    @contextmanager
    def read_documents(self, request: "Request", options: Mapping[str, Any]) -> Iterator["Extraction"]:
        """Documents, checked and ready to `start` within the block."""
        from agypool.submit.extraction import Extraction

        with self.scratch_folder() as scratch:
            yield Extraction(self.preparer(), request, options, scratch)

    def start(self, submission: "Submission", terms: BatchOptions) -> BatchHandle:
        """Queue a batch, or give the one that its key names."""
        from agypool.reports.export import check_target
        from agypool.submit.batch import check_runnable, resume_existing, submit

        check_budget(terms.max_tokens)
        if terms.key and terms.fresh:
            raise InvalidInput("A key names one batch, and `fresh` always starts another. Give one of them.")
        if terms.target:
            check_target(submission.kind, submission.layout, terms.target)
        with self.session(work=True) as store:
            batch = BatchHandle(self, "")

            def begun(batch_id: str, new: bool) -> None:
                batch.id = batch_id
                (store.locks.renew_foreground if terms.foreground else store.locks.release_foreground)(batch_id)
                if terms.foreground:
                    terms.foreground.hold(batch_id)
                if new or terms.rerun:
                    store.batches.set_budget(batch_id, terms.max_tokens)
                if terms.rerun and not new:
                    earlier = store.batches.get(batch_id)
                    batch.already_done = earlier.counts[State.SUCCEEDED] - earlier.reused
                    resume_existing(store, submission, batch_id, earlier.errors)

            key = terms.key or (submission.fingerprint if terms.rerun else None)
            check_runnable(store, submission, key, terms.fresh)
            submit(store, submission, key, terms.fresh, begun)
            if self.session.local and terms.target:
                store.batches.schedule_export(batch.id, terms.target)
        return batch

    def foreground(self) -> Foreground:
        return Foreground(self.session)

    def job(self, id_or_key: str) -> JobHandle:
        with self.session() as store:
            if job_id := store.jobs.id_of(id_or_key):
                return JobHandle(self, job_id)
        raise self._missing("job", id_or_key)

    def batch(self, id_or_key: str) -> BatchHandle:
        with self.session() as store:
            if batch_id := id_or_key if store.batches.exists(id_or_key) else store.batches.with_key(id_or_key):
                return BatchHandle(self, batch_id)
            if store.jobs.id_of(id_or_key):
                raise NotFound(f"{id_or_key!r} is one job, not a batch. A job can be cancelled, and later retried.")
        raise self._missing("batch", id_or_key)

    def find(self, id_or_key: str) -> JobHandle | BatchHandle:
        for finder in (self.job, self.batch):
            try:
                return finder(id_or_key)
            except NotFound:
                continue
        raise self._missing("job or batch", id_or_key)

    def _missing(self, kind: str, id_or_key: str) -> NotFound:
        hint = "" if self.settings.simulate else " For simulated work, add --simulate."
        return NotFound(f"There is no {kind} with the id or key {id_or_key[:200]!r} in this pool.{hint}")

    def jobs(
        self, state: State | str | Collection[str] | None = None, batch: str | None = None, limit: int | None = None
    ) -> Iterator[Job]:
        """Jobs, newest first; those of a `batch` in input order."""
        names = [state] if isinstance(state, str) else state or list(State)
        if unknown := set(names) - set(State):
            raise InvalidInput(f"There is no state {unknown.pop()!r}. The states are {', '.join(State)}.")
        return islice((job for _, job in self.walk_jobs(set(map(State, names)), batch)), limit)

    def batches(self, limit: int | None = None) -> Iterator[Batch]:
        """Newest first."""
        return islice((batch for _, batch in self.walk_batches()), limit)

    def walk_jobs(self, states: Collection[State], batch: str | None, start: str = "0") -> Iterator[tuple[str, Job]]:
        """Each with the `start` that leads back to it."""
        with self.session() as store:
            yield from pagination.jobs(store, states, batch and self.batch(batch).id, start)

    def walk_batches(self, start: str = "0") -> Iterator[tuple[str, Batch]]:
        with self.session() as store:
            yield from pagination.batches(store, start)

    def ended(self, job_ids: Sequence[str]) -> list[Job]:
        """Those of these jobs that have ended. Raises NotFound if one is gone."""
        with self.session() as store:
            settled = store.events.settled(job_ids)
            found = {record.job.id: record.job for record in store.jobs.records(settled)}
            return [job for it in settled if (job := found.get(it) or store.jobs.get(it)).state.ended]

    def forget(self, id_or_key: str) -> Erased:
        """Remove an ended job or batch, the files that only it used, and its conversations in agy's home."""
        found = self.find(id_or_key)
        with self.session() as store:
            eraser = Eraser(store, self.settings)
            return eraser.forget_batch(found.id) if isinstance(found, BatchHandle) else eraser.forget_job(found.id)

    @contextmanager
    def scratch_folder(self) -> Iterator[Path]:
        self.settings.make_home()
        # Not the system's temporary folder, which agy opens to every run.
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.settings.state) as scratch:
            yield Path(scratch)

    def preparer(self) -> JobPreparer:
        return JobPreparer(self.settings, self.session.store)
