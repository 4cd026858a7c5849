"""Stops work that would otherwise spend quota unseen after the command that started it has gone."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress

from agypool.client.session import Session
from agypool.model.errors import AgypoolError
from agypool.model.ids import is_batch_id
from agypool.model.reasons import PauseReason
from agypool.store import Store
from agypool.system.threads import repeating

_RENEW_EVERY = 1.0


class Foreground(AbstractContextManager["Foreground"]):
    """Holds a lease on one job or batch. Leaving by an exception, or dying, cancels the job or pauses the batch."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._id: str | None = None
        self._renewals = ExitStack()

    def __exit__(self, kind: type | None, *error: object) -> None:
        self.release(abandon=kind is not None)

    def hold(self, work_id: str) -> None:
        """Renew the lease on this job or batch from now on, and release the one before."""
        self.release(abandon=False)
        self._renewals.enter_context(renewing(self._session, lambda store: store.foreground.renew(work_id)))
        self._id = work_id

    def release(self, abandon: bool) -> None:
        work_id, self._id = self._id, None
        if not work_id:
            return
        self._renewals.close()
        # If Redis is away, the lease lapses to the same effect.
        with suppress(AgypoolError), self._session() as store:
            if abandon and is_batch_id(work_id):
                store.batches.pause(work_id, PauseReason.UNATTENDED)
            elif abandon:
                store.jobs.cancel([work_id])
            store.foreground.release(work_id)


def renewing(session: Session, renew: Callable[[Store], None]) -> AbstractContextManager[None]:
    """Renew a lease for as long as the block lasts, and through any outage of Redis."""

    def step() -> None:
        with suppress(AgypoolError), session() as store:
            renew(store)

    return repeating(step, _RENEW_EVERY)
