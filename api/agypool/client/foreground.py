"""Work that must not go on behind the user's back, if the command that started it stops."""

import threading
from contextlib import suppress
from typing import Self

from agypool.client.session import Session
from agypool.model.errors import AgypoolError
from agypool.model.reasons import PauseReason

_RENEW_EVERY = 1.0


class Foreground:
    """Holds a lease on one job or batch. Leaving by an exception, or dying, cancels the job or pauses the batch."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._left = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self.id: str | None = None

    def __enter__(self) -> Self:
        return self

    def hold(self, job_or_batch_id: str) -> None:
        self.id = job_or_batch_id
        self._renewer.start()

    def __exit__(self, kind: type | None, *error: object) -> None:
        self.release(abandon=kind is not None)

    def release(self, abandon: bool) -> None:
        if not self.id:
            return
        self._left.set()
        self._renewer.join(2)
        # If Redis is away, the lease lapses to the same effect.
        with suppress(AgypoolError), self._session() as store:
            if abandon and self.id.startswith("b-"):
                store.batches.pause(self.id, PauseReason.UNATTENDED)
            elif abandon:
                store.jobs.cancel([self.id])
            store.locks.release_foreground(self.id)

    def _renew(self) -> None:
        while self.id and not self._left.wait(_RENEW_EVERY):
            with suppress(AgypoolError), self._session() as store:
                store.locks.renew_foreground(self.id)
