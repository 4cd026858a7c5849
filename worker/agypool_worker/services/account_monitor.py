"""Runs the engine's free probes. Each worker lists its models; the rest is done by one worker of a sign-in."""

import time

import structlog

from agypool.model.base import now
from agypool.model.quota import QuotaReading
from agypool.store.gates import ProbeState
from agypool_worker.context import Context
from agypool_worker.decisions import policy
from agypool_worker.engine.base import QuotaProbe
from agypool_worker.engine.causes import Cause, signed_out

log = structlog.get_logger()

_GAUGE_EVERY_BUSY, _GAUGE_EVERY_IDLE, _SIGN_IN_EVERY = 60, 300, 15
_MODELS_EVERY = 300
_REFRESH_SECONDS = 5
"""How long another run may take to renew a token."""


class AccountMonitor:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._fleet = context.store.fleet
        self._gates = context.leases.gates
        self._sign_in = context.me.sign_in
        self._no_gauge: QuotaProbe | None = None

    def look(self) -> None:
        if not (needs := self._gates.needs()):
            self._context.models.announce()  # or a submitter would wait for the list
            return
        self._context.models.read(max_age=_MODELS_EVERY * self._context.settings.time_scale)
        if needs.held:
            self._check_sign_in(needs.held)
            return
        earlier = next((gauge for gauge in self._fleet.gauges() if gauge.sign_in == self._sign_in), None)
        every = _GAUGE_EVERY_BUSY if self._context.heartbeat.runs else _GAUGE_EVERY_IDLE
        stale = (
            not earlier
            or earlier.expired
            or (now() - earlier.read_at).total_seconds() > every * self._context.settings.time_scale
        )
        lock_name = f"gauge:{self._sign_in}"
        if (stale or (earlier and earlier.outdated(needs.used_up, needs.settled))) and self._fleet.try_lock(
            lock_name, self._context.me.name
        ):
            read = self._read_gauge(needs, earlier)
            self._fleet.unlock(lock_name, after=0 if read else _SIGN_IN_EVERY * self._context.settings.time_scale)

    def _check_sign_in(self, in_a_row: int) -> None:
        scale, lock_name = self._context.settings.time_scale, f"sign-in:{self._sign_in}"
        if not self._fleet.try_lock(lock_name, self._context.me.name):
            return
        found = self._context.models.read()
        # Of runs that renew a token at the same time, all but one are refused. The probe may have been one of those.
        if isinstance(found, Cause) and "invalid_grant" in found.message:
            time.sleep(_REFRESH_SECONDS * scale)
            found = self._context.models.read()
        if isinstance(found, Cause) and signed_out(found):
            log.error("signed_out", sign_in=self._sign_in)
            self._gates.close(policy.signed_out(self._context.redact(found.message), in_a_row, confirmed=True))
            self._fleet.unlock(lock_name, after=_SIGN_IN_EVERY * scale)
        else:  # passed, or told nothing: one job will find out
            self._gates.release_hold(policy.after_probe(in_a_row, scale))
            self._fleet.unlock(lock_name)

    def _read_gauge(self, needs: ProbeState, earlier: QuotaReading | None) -> bool:
        context = self._context
        found = {} if context.settings.auth == "api-key" else context.models.read(max_age=context.settings.time_scale)
        if isinstance(found, Cause):
            reading = QuotaProbe([], context.redact(found.message))
            if signed_out(found):
                self._gates.close(policy.signed_out(context.redact(found.message), 1, confirmed=False))
        else:
            reading = self._no_gauge or context.engine.read_quota()
            self._no_gauge = reading if reading.reached_model else None
        if not reading.windows and earlier and earlier.windows and context.store.fleet.read().reserve:
            # One failed probe must not lift the reserve. The last reading stands, and allows no more starts.
            self._fleet.set_gauge(earlier.replace(unknown=reading.unknown, expired=False))
            return False
        gauge = QuotaReading(
            sign_in=self._sign_in,
            read_at=now(),
            windows=[window.replace(starts=needs.settled[window.group]) for window in reading.windows],
            unknown=reading.unknown,
            spends_credits=context.settings.use_credits,
        )
        self._fleet.set_gauge(gauge.after(earlier))
        return True
