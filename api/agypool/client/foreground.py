"""Stops work that would otherwise spend quota unseen after the command that started it has gone."""

import threading
from contextlib import AbstractContextManager, suppress

from agypool.client.session import Session
from agypool.model.errors import AgypoolError
from agypool.model.ids import is_batch_id
from agypool.model.reasons import PauseReason

_RENEW_EVERY = 1.0


class Foreground(AbstractContextManager["Foreground"]):
    """Holds a lease on one job or batch. Leaving by an exception, or dying, cancels the job or pauses the batch."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._id: str | None = None

    def __exit__(self, kind: type | None, *error: object) -> None:
        self.release(abandon=kind is not None)

    def hold(self, work_id: str) -> None:
        """Renew the lease on this job or batch from now on, and release the one before."""
        self.release(abandon=False)
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, args=(work_id, self._released), daemon=True)
        self._renewer.start()
        self._id = work_id

    def release(self, abandon: bool) -> None:
        work_id, self._id = self._id, None
        if not work_id:
            return
        self._released.set()
        self._renewer.join(2)
        # If Redis is away, the lease lapses to the same effect.
        with suppress(AgypoolError), self._session() as store:
            if abandon and is_batch_id(work_id):
                store.batches.pause(work_id, PauseReason.UNATTENDED)
            elif abandon:
                store.jobs.cancel([work_id])
            store.foreground.release(work_id)

    def _renew(self, work_id: str, released: threading.Event) -> None:
        while not released.wait(_RENEW_EVERY):
            with suppress(AgypoolError), self._session() as store:
                store.foreground.renew(work_id)
