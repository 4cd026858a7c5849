"""Keeps a worker's leases alive, and stops its runs when it cannot."""

import threading
from collections import deque
from dataclasses import dataclass

import structlog

from agypool.store.connection import StoreError
from agypool.store.leases import Lease, LeaseStore
from agypool_worker.clock import elapsed
from agypool_worker.guard import Guard

log = structlog.get_logger()

RENEW_EVERY = 0.5
"""The seconds between renewals. The reply to each tells of a cancel or a pause."""
# Shares of a lease after its last renewal: the worker stops its runs, and failing that the guard does.
_OWN_LIMIT, _GUARD_LIMIT = 0.7, 0.8
_SHOW_EVERY = 2.0


@dataclass(eq=False)
class Run:
    lease: Lease
    stop: str | None = None
    """Why the attempt must stop: cancel, pause, shutdown, lapsed, lost, deadline or budget."""


class Heartbeat:
    def __init__(self, leases: LeaseStore, guard: Guard, seconds: float) -> None:
        self._leases = leases
        self._guard = guard
        self._seconds = seconds
        self._renewed_at = self._shown_at = float("-inf")
        self._contact_since: float | None = None
        # A new worker has seen no outage, and may stand in for a dead one: half a lease is time for any retry.
        self._adopts_after = seconds / 2
        self._shown_busy = False
        self.runs: set[Run] = set()
        self.ended_tags: deque[str] = deque()
        self.jobs_are_due = threading.Event()
        self.leases_have_lapsed = threading.Event()
        self.may_adopt = False

    @property
    def in_contact(self) -> bool:
        return self._contact_since is not None and not self.lapsed

    @property
    def lapsed(self) -> bool:
        return elapsed() - self._renewed_at > self._seconds * _OWN_LIMIT

    @property
    def contact(self) -> float:
        """Give the seconds of unbroken contact with Redis."""
        since = self._contact_since
        return elapsed() - since if since is not None and not self.lapsed else 0

    @property
    def knows_the_fleet(self) -> bool:
        """Tell whether the other workers have had a whole lease to show themselves since the last outage."""
        return self.contact >= self._seconds

    def stop_all(self, reason: str) -> None:
        for run in self.runs.copy():
            run.stop = run.stop or reason

    def renew(self) -> None:
        began, runs = elapsed(), list(self.runs.copy())
        try:
            renewal = self._leases.renew([run.lease for run in runs], self.contact)
            self._show(began, busy=bool(runs))
        except StoreError as error:
            if self._contact_since is not None:
                log.warning("redis_unreachable", error=str(error))
            self._lose_contact()
            return
        if self.lapsed:
            # Before the renewal counts: the guard may already have ended these runs.
            self.stop_all("lapsed")
        if self.lapsed or not renewal.unbroken:
            self._lose_contact()
        for run, stop in zip(runs, renewal.stops, strict=True):
            if stop == "cancel":
                run.lease.loaded.cancel = True
            run.stop = run.stop or stop or None
        ended = [self.ended_tags.popleft() for _ in range(len(self.ended_tags))]
        self._guard.tell(began + self._seconds * _GUARD_LIMIT, ended)
        if self._contact_since is None:
            log.info("redis_reached")
            self._contact_since = elapsed()
        self._renewed_at = began
        self.may_adopt = renewal.lapsed and self.contact >= self._adopts_after
        if self.may_adopt:
            self.leases_have_lapsed.set()
        if renewal.due:
            self.jobs_are_due.set()

    def _lose_contact(self) -> None:
        if self._contact_since is not None:
            # The others may have been cut off too, and hold finished results. They get a whole lease to come back.
            self._adopts_after = self._seconds
        self._contact_since = None

    def _show(self, now: float, busy: bool) -> None:
        if busy != self._shown_busy or now - self._shown_at > _SHOW_EVERY:
            self._leases.show(busy)
            self._shown_at, self._shown_busy = now, busy
