"""Handles on submitted work. They hold only an id, so they outlive restarts of everything else."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ValidationError

from agypool.model.batch import Batch, Forecast, Target
from agypool.model.duration import parse_timeout
from agypool.model.errors import InvalidInput, PoolUnavailable
from agypool.model.forecast import forecast
from agypool.model.job import Job, Waiting
from agypool.model.tier import choose
from agypool.store import Store

if TYPE_CHECKING:
    from agypool.batches.results import Result
    from agypool.client import Pool

log = logging.getLogger("agypool")

_Seen = TypeVar("_Seen")
_LOOK_EVERY = 1.0
_OUTAGE = 600.0
"""Seconds without Redis that a wait outlasts."""
_NEEDS_A_PERSON = ("auth", "blocked", "no_worker")


class Handle:
    def __init__(self, pool: "Pool", id: str) -> None:  # noqa: A002
        self.id = id
        self._pool = pool
        self._session = pool.session

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def retry(
        self,
        *,
        codes: Collection[str] = (),
        tier: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        timeout: timedelta | str | int | None = None,
    ) -> int:
        """Give the jobs that failed (with one of `codes`, if given) or were cancelled fresh attempts."""
        tiers = self._pool.settings.all_tiers
        choice = choose(tier, model, effort, tiers) if tier or model or effort else None
        seconds = None if timeout is None else parse_timeout(timeout)
        with self._session(work=True) as store:
            chunks = self._job_ids(store)
            return sum(
                store.jobs.retry(ids, lambda code: not codes or code in codes, choice, seconds) for ids in chunks
            )

    def _job_ids(self, store: Store) -> Iterator[list[str]]:
        yield [self.id]

    def _watch(self, look: Callable[[Store, float], _Seen], timeout: float | timedelta | None) -> Iterator[_Seen]:
        """Look until the caller has seen enough. `look` may block for the seconds that it is given."""
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        end, away_since = time.monotonic() + (math.inf if seconds is None else seconds), None
        while True:
            try:
                with self._session() as store:
                    seen = look(store, max(0, min(_LOOK_EVERY, end - time.monotonic())))
            except PoolUnavailable as error:
                away_since = away_since or time.monotonic()
                if error.code != "REDIS_UNAVAILABLE" or time.monotonic() > min(end, away_since + _OUTAGE):
                    raise
                time.sleep(_LOOK_EVERY / 4)
                continue
            away_since = None
            yield seen
            if time.monotonic() >= end:
                raise TimeoutError(f"{self.id} has not ended after {seconds:g} s. It goes on.")

    def _warn_once(self) -> Callable[[Job | Batch], None]:
        """A script that waits would otherwise hang without a word."""
        warned: set[str] = set()

        def warn(seen: Job | Batch) -> None:
            why: Waiting | None = seen.waiting
            if why and why.reason in _NEEDS_A_PERSON and why.reason not in warned:
                warned.add(why.reason)
                log.warning("%s waits: %s", self.id, why.message)

        return warn


class JobHandle(Handle):
    def get(self) -> Job:
        with self._session() as store:
            return store.jobs.get(self.id)

    def wait(self, timeout: float | timedelta | None = None, watch: Callable[[Job], None] | None = None) -> Job:
        """The ended job. Past `timeout` (seconds) this raises TimeoutError, and the job goes on."""
        watch = watch or self._warn_once()
        for job in self._watch(lambda store, seconds: store.jobs.wait(self.id, seconds), timeout):
            if job.state.ended:
                break
            watch(job)
        return job

    def cancel(self) -> Job:
        """The job, once it has ended. One whose worker is unreachable may still show as running."""
        with self._session() as store:
            store.jobs.cancel([self.id])
            return store.jobs.wait(self.id, 3)

    def reply(self, prompt: str, **fields: Any) -> "JobHandle":
        """Take the next turn in this job's conversation, once this job has ended."""
        return self._pool.submit(prompt, follow=self.id, **fields)

    def raw_events(self) -> bytes:
        """What agy printed in the attempts that have ended."""
        with self._session() as store:
            return b"".join(store.files.events(self.id, it.number) for it in store.jobs.get(self.id).attempts)

    def save_outputs(self, folder: str | Path) -> list[Path]:
        """Copy the files that the job wrote into `folder`."""
        with self._session() as store:
            targets = {Path(folder, file.name): file for file in store.jobs.get(self.id).outputs}
            for target, file in targets.items():
                if not target.resolve().is_relative_to(Path(folder).resolve()):
                    raise InvalidInput(f"{target} leads out of {folder}. Choose an empty folder.")
                store.files.get(file, target)
        return list(targets)


class BatchHandle(Handle):
    model: type[BaseModel] | None = None
    """If set, `results` gives instances of it."""
    already_done = 0
    """Jobs that had succeeded when this submission went on with an earlier batch."""

    def get(self) -> Batch:
        with self._session() as store:
            return self._read(store)

    def forecast(self, jobs: int) -> Forecast | None:
        """For so many more jobs like those that this batch has run."""
        with self._session() as store:
            return self._forecast(store, store.batches.get(self.id), jobs)

    def wait(self, timeout: float | timedelta | None = None, watch: Callable[[Batch], None] | None = None) -> Batch:
        """The batch once it has ended, or has paused itself. Past `timeout` this raises TimeoutError."""
        watch, first = watch or self._warn_once(), True

        def look(store: Store, seconds: float) -> Batch:
            nonlocal first
            if not first:
                time.sleep(min(seconds, 0.02))  # many jobs may end in a moment; one look serves them all
                store.batches.await_change(self.id, seconds)
            first = False
            return self._read(store)

        for batch in self._watch(look, timeout):
            watch(batch)
            if batch.halted:
                break
        with self._session() as store:
            if self._session.local and self.id in store.batches.due_exports():
                from agypool.batches.export import export_promised

                export_promised(store, self.id)
        return batch

    def as_completed(self, timeout: float | timedelta | None = None) -> Iterator[Job]:
        """Each job as it ends, those that already have first. Stops where `wait` would return."""
        cursor, given, warn = "0", set[str](), self._warn_once()

        def look(store: Store, seconds: float) -> tuple[list[Job], bool]:
            nonlocal cursor
            batch = store.batches.get(self.id)
            warn(batch)
            job_ids, after = store.batches.ended_since(self.id, cursor, 0 if batch.halted else seconds)
            jobs = [record.job for record in store.jobs.records(job_ids) if record.job.state.ended]
            cursor = after
            return jobs, batch.halted and not job_ids

        for jobs, over in self._watch(look, timeout):
            if over:
                return
            for job in jobs:
                if job.id not in given:
                    given.add(job.id)
                    yield job

    def results(self, start: int = 0) -> Iterator["Result"]:
        """One for each input, in input order, as things stand now."""
        from agypool.batches.results import results

        with self._session() as store:
            yield from map(self._typed, results(store, store.batches.plan(self.id), start))

    def rows(self, explode: str | None = None, details: bool = False) -> Iterator[dict[str, Any]]:
        """The rows that `export` would write."""
        from agypool.batches.export import Tabulator
        from agypool.batches.results import results

        with self._session() as store:
            plan = store.batches.plan(self.id)
            yield from Tabulator(plan.layout, explode, details).rows(results(store, plan))

    def export(self, path: str | Path, explode: str | None = None, details: bool = False) -> Counter[str]:
        """Write CSV, TSV, JSONL or XLSX, atomically, at any time. Gives the number of inputs in each status."""
        from agypool.batches.export import export

        with self._session() as store:
            return export(store, store.batches.plan(self.id), Target(path=str(path), explode=explode, details=details))

    def pause(self) -> Batch:
        """Running jobs are interrupted, and resume their conversations later."""
        with self._session() as store:
            store.batches.pause(self.id)
            return self._read(store)

    def resume(self, max_tokens: int | None = None) -> Batch:
        """`max_tokens` is the new budget. Without one, a batch that has spent its budget goes on with none."""
        with self._session(work=True) as store:
            if max_tokens or store.batches.get(self.id).paused == "budget":
                store.batches.set_budget(self.id, max_tokens)
            store.fleet.detach(self.id)
            store.batches.resume(self.id)
            return self._read(store)

    def cancel(self) -> Batch:
        with self._session() as store:
            store.batches.cancel(self.id)
        try:
            return self.wait(3, lambda _: None)
        except TimeoutError:
            return self.get()

    def _job_ids(self, store: Store) -> Iterator[list[str]]:
        yield from store.batches.chunks(store.batches.plan(self.id))
        if store.batches.get(self.id).paused in ("failures", "unattended", "cancel"):
            store.batches.resume(self.id)

    def _read(self, store: Store) -> Batch:
        batch = store.batches.get(self.id)
        return batch.but(forecast=self._forecast(store, batch, batch.total - batch.done))

    def _forecast(self, store: Store, batch: Batch, jobs: int) -> Forecast | None:
        if not (jobs and batch.ran):
            return None
        fleet, group = store.fleet.read(), store.batches.plan(self.id).group
        # By one sign-in: the pool never spreads work over accounts to get past a limit.
        gauges = [gauge for gauge in store.fleet.gauges() if any(it.sign_in == gauge.sign_in for it in fleet.workers)]
        return forecast(batch, jobs, fleet, [it for gauge in gauges[:1] for it in gauge.windows if it.group == group])

    def _typed(self, result: "Result") -> "Result":
        if not self.model or result.value is None:
            return result
        try:
            return replace(result, value=self.model.model_validate(result.value, strict=False))
        except ValidationError as error:  # a validator of the model's own, which no JSON Schema can express
            return replace(result, value=None, status="review", error=str(error))
