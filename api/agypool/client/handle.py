"""Defines what handles on jobs and on batches share. A handle is an id, so it outlives every restart."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Iterable
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import wraps
from typing import Any, Concatenate

from agypool.client.session import Session
from agypool.model.budget import parse_budget
from agypool.model.duration import parse_timeout
from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput
from agypool.model.ids import is_batch_id
from agypool.model.outcome import CODES, parse_codes
from agypool.model.retry import Retry
from agypool.model.tier import Choice, resolve_model
from agypool.store import Store


class Handle:
    def __init__(self, session: Session, work_id: str) -> None:
        self.id = work_id
        self._session = session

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
        max_tokens: int | str | None = None,
        review: bool = False,
        rows: Collection[int] = (),
    ) -> int:
        """Give fresh attempts to the jobs that failed (with one of `codes`) or were cancelled, and count them.

        `max_tokens` is each job's new budget, without which one that has spent its own stays failed. A pause stays.
        With `review`, another tier or model reads the doubtful rows again instead, or the `rows` that are named.
        """
        if effort and not (tier or model):
            raise InvalidInput("An effort needs the model that it is for. Give that too, or a tier.")
        wanted, budget, tiers = parse_codes(codes), parse_budget(max_tokens), self._session.settings.all_tiers
        choice = resolve_model(tier, model, effort, tiers) if tier or model else None
        seconds = None if timeout is None else parse_timeout(timeout)
        if rows and not review:
            raise InvalidInput("`rows` names the rows that `review` reads again. Add that.")
        if review and (wanted or timeout or max_tokens or not choice):
            raise InvalidInput("`review` has another model read doubtful rows. Give it a tier or a model, and no more.")
        with self._store(restarts="review" if review else "failed") as store:
            if choice and (refusal := store.fleet.refusal([Requirement(choice.model, choice.effort)])):
                raise refusal
            if review and choice:
                return self._read_again(store, choice, rows)
            retry = Retry(wanted or CODES, choice, seconds, budget, tiers, self._reuse_task(store) if choice else None)
            return sum(store.jobs.retry(job_ids, retry) for job_ids in self._job_ids(store, *(wanted or ["failed"])))

    def _read_again(self, store: Store, choice: Choice, rows: Collection[int]) -> int:
        raise InvalidInput("`review` is for a batch. Give its id.")

    def _store(self, starts_work: bool = True, restarts: str = "failed") -> AbstractContextManager[Store]:
        """Open the store for an operation. Unless that starts no work, check a remote caller's grants first."""
        if starts_work:
            with self._session.preparer() as preparer:
                preparer.check_stored(self._job_ids(self._session.store(), "pending", restarts), restarts == "review")
        return self._session(starts_work=starts_work)

    def _job_ids(self, store: Store, *where: str) -> Iterable[list[str]]:
        """Give, in chunks, the jobs that may have one of these row statuses or error codes."""
        return [[self.id]]

    def _reuse_task(self, store: Store) -> str | None:
        batch_id = self.id if is_batch_id(self.id) else store.jobs.get(self.id).batch
        return store.batches.header(batch_id).reuse_task if batch_id else None


def in_thread_as[Value, Converted, **Arguments](
    convert: Callable[[Value], Converted], method: Callable[Concatenate[Any, Arguments], Value]
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Converted]]:
    """Make the async form of a method. It calls the method on `self._sync` in a thread, and converts the result."""

    @wraps(method)
    async def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Converted:
        return await asyncio.to_thread(lambda: convert(method(self._sync, *args, **kwargs)))

    return call


def in_thread[**Arguments, Value](
    method: Callable[Concatenate[Any, Arguments], Value],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Value]]:
    return in_thread_as(lambda value: value, method)


class AsyncHandle[Sync: "Handle"]:
    def __init__(self, sync: Sync) -> None:
        self.id = sync.id
        self._sync = sync
        self._session = sync._session

    __repr__ = Handle.__repr__
    retry = in_thread(Handle.retry)
