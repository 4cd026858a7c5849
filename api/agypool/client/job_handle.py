"""Handles on submitted work. They hold only an id, so they outlive restarts of everything else."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agypool.client.waiting import Timeout, WaitDeadline
from agypool.model.batch import Batch
from agypool.model.duration import parse_timeout
from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput, NotFound
from agypool.model.event import EVENT_ID, START, Event
from agypool.model.job import PATCH, Job, Waiting
from agypool.model.outcome import CODES, parse_codes
from agypool.model.tier import choose
from agypool.store import Store

if TYPE_CHECKING:
    from agypool.client.pool import Pool

log = logging.getLogger("agypool")


_Seen = TypeVar("_Seen")
_LOOK_EVERY = 1.0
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
        codes: str | Collection[str] = (),
        tier: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        timeout: timedelta | str | int | None = None,
    ) -> int:
        """Give the jobs that failed (with one of `codes`, if given) or were cancelled fresh attempts."""
        if effort and not (tier or model):
            raise InvalidInput("An effort needs the model that it is for. Give that too, or a tier.")
        wanted = parse_codes(codes)
        choice = choose(tier, model, effort, self._session.settings.all_tiers) if tier or model else None
        seconds = None if timeout is None else parse_timeout(timeout)
        with self._session(work=True) as store:
            if choice and (refusal := store.fleet.refusal([Requirement(choice.model, choice.effort)])):
                raise refusal
            chunks = self.job_ids(store, *(wanted or ["failed"]))
            count = sum(store.jobs.retry(job_ids, wanted or CODES, choice, seconds) for job_ids in chunks)
            self._after_retry(store)
        return count

    def job_ids(self, store: Store, *where: str) -> Iterator[list[str]]:
        """Give, in chunks, the jobs that may have one of these row statuses or error codes."""
        yield [self.id]

    def _after_retry(self, store: Store) -> None:
        pass

    def _watch(self, look: Callable[[Store, float], _Seen], timeout: Timeout) -> Iterator[_Seen]:
        """Look until the caller has seen enough. `look` may block for the seconds that it is given."""
        deadline = WaitDeadline(self.id, timeout)
        while True:
            with deadline.tolerate_outage(pause=_LOOK_EVERY / 4):
                with self._session() as store:
                    seen = look(store, deadline.slice(_LOOK_EVERY))
                yield seen
            deadline.left()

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

    def wait(self, timeout: Timeout = None, watch: Callable[[Job], None] | None = None) -> Job:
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

    def events(self, after: str = START, timeout: Timeout = None) -> Iterator[Event]:
        """Attempts, text and tool calls as they happen, from the start or `after` an event's id, up to `ended`."""

        def look(store: Store, seconds: float) -> list[Event]:
            return self.events_after(after, seconds)

        for events in self._watch(look, timeout):
            for event in events:
                yield event
                if event.job:
                    return
                after = event.id

    def events_after(self, after: str, seconds: float = 0) -> list[Event]:
        if not re.fullmatch(EVENT_ID, after):
            raise InvalidInput(f"{after[:40]!r} is not the id of an event.")
        with self._session() as store:
            return store.events.after(self.id, after, seconds)

    def output(self, name: str) -> bytes:
        """One of the files that the job wrote."""
        with self._session() as store:
            for file in store.jobs.get(self.id).outputs:
                if file.name == name:
                    return store.files.read(file.sha256)
        raise NotFound(f"Job {self.id} has no output {name!r}.")

    def patch(self) -> bytes:
        """Of a job on a repository, for `git apply`; empty if it changed nothing."""
        return self.output(PATCH) if self.get().changed_files else b""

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
