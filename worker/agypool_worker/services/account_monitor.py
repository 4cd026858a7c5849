"""Runs the engine's free probes. Each worker lists its models; the rest is done by one worker of a sign-in."""

import time

import structlog

from agypool.model.base import now
from agypool.model.quota import QuotaReading
from agypool.model.tier import GROUPS
from agypool.store.gates import ProbeState
from agypool_worker.context import Context
from agypool_worker.decisions import policy
from agypool_worker.engine.base import QuotaProbe
from agypool_worker.engine.causes import Cause, signed_out

log = structlog.get_logger()

_QUOTA_EVERY_BUSY, _QUOTA_EVERY_IDLE, _SIGN_IN_EVERY = 60, 300, 15
_MODELS_EVERY = 300
_REFRESH_SECONDS = 5
"""How long another run may take to renew a token."""


class AccountMonitor:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._locks = context.store.service_locks
        self._quota = context.store.quota
        self._gates = context.leases.gates
        self._sign_in = context.me.sign_in
        self._unreadable_quota: QuotaProbe | None = None

    def probe(self) -> None:
        """Run whichever probe is due."""
        context, scale = self._context, self._context.settings.time_scale
        if not (state := self._gates.probe_state()):
            context.models.announce()  # or a submitter would wait for the list
            return
        context.models.read(max_age=_MODELS_EVERY * scale)
        if state.sign_in_errors:
            self._check_sign_in(state.sign_in_errors)
            return
        earlier = next((reading for reading in self._quota.readings() if reading.sign_in == self._sign_in), None)
        lock_name = f"quota:{self._sign_in}"
        if (not earlier or self._is_stale(earlier, state)) and self._locks.try_lock(lock_name, context.me.name):
            was_read = self._read_quota(state, earlier)
            self._locks.unlock(lock_name, cooldown=0 if was_read else _SIGN_IN_EVERY * scale)

    def _is_stale(self, reading: QuotaReading, state: ProbeState) -> bool:
        is_busy = self._context.heartbeat.runs or reading.outdated(GROUPS, state.settled)
        every = (_QUOTA_EVERY_BUSY if is_busy else _QUOTA_EVERY_IDLE) * self._context.settings.time_scale
        if reading.expired or (now() - reading.read_at).total_seconds() > every or reading.has_reset(now()):
            return True
        return reading.outdated([*state.used_up, *state.walled], state.settled)

    def _check_sign_in(self, in_a_row: int) -> None:
        scale, lock_name = self._context.settings.time_scale, f"sign-in:{self._sign_in}"
        if not self._locks.try_lock(lock_name, self._context.me.name):
            return
        found = self._context.models.read()
        # Of runs that renew a token at the same time, all but one are refused. The probe may have been one of those.
        if isinstance(found, Cause) and "invalid_grant" in found.message:
            time.sleep(_REFRESH_SECONDS * scale)
            found = self._context.models.read()
        if isinstance(found, Cause) and signed_out(found):
            log.error("signed_out", sign_in=self._sign_in)
            self._gates.close(policy.signed_out(self._context.redact(found.message), in_a_row, confirmed=True))
            self._locks.unlock(lock_name, cooldown=_SIGN_IN_EVERY * scale)
        else:  # passed, or told nothing: one job will find out
            self._gates.release_hold(policy.after_probe(in_a_row, scale))
            self._locks.unlock(lock_name)

    def _read_quota(self, state: ProbeState, earlier: QuotaReading | None) -> bool:
        """Store a new reading, and tell whether there is one."""
        context = self._context
        found = {} if context.settings.auth == "api-key" else context.models.read(max_age=context.settings.time_scale)
        if isinstance(found, Cause):
            probed = QuotaProbe([], context.redact(found.message))
            if signed_out(found):
                self._gates.close(policy.signed_out(context.redact(found.message), 1, confirmed=False))
        else:
            probed = self._unreadable_quota or context.engine.read_quota()
            self._unreadable_quota = probed if probed.reached_model else None
        if not probed.windows and earlier and earlier.windows and context.store.fleet.read().reserve:
            # One failed probe must not lift the reserve. The last reading stands, and allows no more starts.
            self._quota.save(earlier.replace(unknown=probed.unknown, expired=False))
            return False
        reading = QuotaReading(
            sign_in=self._sign_in,
            read_at=now(),
            windows=[
                window.replace(starts=state.settled[window.group], refused=state.refused[window.group])
                for window in probed.windows
            ],
            unknown=probed.unknown,
            spends_credits=context.settings.use_credits,
        )
        self._quota.save(reading.after(earlier))
        return True
