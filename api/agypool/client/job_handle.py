"""Defines the sync and async handles on a job."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agypool.client.handle import AsyncHandle, Handle, in_thread
from agypool.client.outputs import Outputs
from agypool.client.submitter import Submitter
from agypool.client.waiting import JobEnd, JobEvents, Timeout
from agypool.model.errors import InvalidInput, NotFound
from agypool.model.event import START, Event
from agypool.model.job import PATCH, Job
from agypool.tables.write import writing


class JobHandle(Handle):
    def get(self) -> Job:
        with self._store(starts_work=False) as store:
            return store.jobs.get(self.id)

    def wait(self, timeout: Timeout = None) -> Job:
        """Give the job once it has ended. Past `timeout` this raises TimeoutError, and cancels nothing."""
        return JobEnd(self._session, self.id, timeout).last()

    def events(self, after: str = START, timeout: Timeout = None) -> Iterator[Event]:
        """Give attempts, text and tool calls as they happen, from the start or `after` an event's id, up to `ended`."""
        return (event for events in JobEvents(self._session, self.id, timeout, after) for event in events)

    def reply(self, prompt: str, **fields: Any) -> JobHandle:
        """Submit the next turn in this job's conversation. It runs once this job has ended."""
        return JobHandle(self._session, Submitter(self._session).submit(prompt, {**fields, "follow": self.id}))

    def cancel(self) -> Job:
        """Cancel the job, and give it once it has ended. One whose worker is unreachable may still show as running."""
        with self._store(starts_work=False) as store:
            store.jobs.cancel([self.id])
            return store.jobs.wait(self.id, 3)

    def resume(self) -> Job:
        """Move a job that waits for the sign-in that it was submitted under to the local pool's present one."""
        with self._store() as store:
            if batch_id := store.jobs.get(self.id).batch:
                raise InvalidInput(f"Job {self.id} is a row of batch {batch_id}. Resume the batch.")
            store.payer.release([self.id])
            return store.jobs.get(self.id)

    def output(self, name: str) -> bytes:
        """Read one of the files that the job wrote."""
        with self._store(starts_work=False) as store:
            for file in store.jobs.get(self.id).outputs:
                if file.name == name:
                    with self._naming_lost(name):
                        return store.files.read(file.sha256)
        raise NotFound(f"Job {self.id} has no output {name!r}.")

    def patch(self) -> bytes:
        """Read the patch of a job on a repository, for `git apply`. It is empty if the job changed nothing."""
        return self.output(PATCH) if self.get().changed_files else b""

    def raw_events(self) -> bytes:
        """Read what agy printed in the attempts that have ended."""
        with self._store(starts_work=False) as store:
            return b"".join(store.files.events(self.id, attempt.number) for attempt in store.jobs.get(self.id).attempts)

    def save_outputs(self, folder: str | Path) -> list[Path]:
        """Copy the files that the job wrote into `folder`. Like `BatchHandle.export`, this destroys none of yours."""
        if not (targets := {Path(folder, file.name): file for file in self.get().outputs}):
            return []
        with self._store(starts_work=False) as store, Outputs(self._session).opened(Path(folder)) as files:
            for target, file in targets.items():
                if not target.resolve().is_relative_to(Path(folder).resolve()):
                    raise InvalidInput(f"{target} leads out of {folder}. Choose an empty folder.")
                target.parent.mkdir(parents=True, exist_ok=True)
                with writing(target, files.put) as copy, self._naming_lost(file.name):
                    store.files.get(file, Path(copy.name))
        return list(targets)

    @contextmanager
    def _naming_lost(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            message = f"The file store has lost the output {name!r} of job {self.id}. Restore it, or run the job again."
            raise NotFound(message, "FILE_NOT_FOUND") from None


class AsyncJobHandle(AsyncHandle[JobHandle]):
    get = in_thread(JobHandle.get)
    cancel = in_thread(JobHandle.cancel)
    resume = in_thread(JobHandle.resume)
    output = in_thread(JobHandle.output)
    patch = in_thread(JobHandle.patch)
    raw_events = in_thread(JobHandle.raw_events)
    save_outputs = in_thread(JobHandle.save_outputs)

    async def wait(self, timeout: Timeout = None) -> Job:
        return await JobEnd(self._session, self.id, timeout).last_async()

    def events(self, after: str = START, timeout: Timeout = None) -> AsyncIterator[Event]:
        return (event async for events in JobEvents(self._session, self.id, timeout, after) for event in events)

    async def reply(self, prompt: str, **fields: Any) -> AsyncJobHandle:
        return AsyncJobHandle(await asyncio.to_thread(self._sync.reply, prompt, **fields))
