"""Gates and the pace of starts. A gate stops starts for one quota group of a sign-in, or for the whole sign-in."""

import math
from collections import defaultdict
from dataclasses import dataclass

from agypool.model.fleet import WHOLE_SIGN_IN, AccountUpdate, Gate, GateClosure, from_epoch_ms
from agypool.model.quota import QuotaReading
from agypool.model.reasons import WaitReason
from agypool.model.tier import GROUPS
from agypool.store import keys
from agypool.store.scripts import ScriptRunner, pairs
from agypool.store.write import Write

_NO_RESET_TIME = "agy gave no reset time, so one job tries again now and then."


@dataclass(frozen=True)
class ProbeState:
    """What the account monitor must know to choose its next probe."""

    sign_in_errors: int
    """How many came in a row, if the gate waits for a probe; otherwise 0."""
    settled: dict[str, int]
    """By group, the starts that have ended. A reading may not yet show what the others will cost."""
    used_up: list[str]
    """The groups that have had all the starts that the last reading allowed."""
    walled: list[str]
    """The groups whose gate a quota error has closed, and whose last runs have ended."""
    refused: dict[str, int]
    """By group, the starts that met a quota error."""


class SignInGates:
    def __init__(self, scripts: ScriptRunner, sign_in: str) -> None:
        self._scripts = scripts
        self._sign_in = sign_in
        self._whole = _prefix(sign_in)

    def update(self, write: Write, update: AccountUpdate, group: str, job_id: str, claimed_at: int) -> None:
        """Add to the write what an attempt of this job has shown about the sign-in."""
        if update.closure:
            self._close(write, update.closure, group)
            is_quota = update.closure.reason == WaitReason.QUOTA
            write.count(keys.GATES, _prefix(self._sign_in, group) + "refused", by=is_quota)
        if update.reached_model:
            for prefix in (_prefix(self._sign_in, group), self._whole):
                write.step("open_gate", prefix, job_id)
        if (pace := update.pace) and pace.slower:
            bounds = (pace.least_gap * 1000, pace.most_gap * 1000, pace.halves_after * 1000)
            write.step("slow_down", self._whole, claimed_at, *bounds)
        elif pace:
            write.step("speed_up", self._whole, pace.least_gap * 1000)

    def probe_state(self) -> ProbeState | None:
        """Read the gates for the account monitor. A blocked account gives None, since it must not be probed."""
        now_ms, flat_fields, in_flight = self._scripts.run("probe_state")
        fields = pairs(flat_fields)
        if fields.get(f"{self._whole}reason") == WaitReason.BLOCKED:
            return None
        settled, used_up, walled, refused = {}, [], [], {}
        for group in GROUPS:
            prefix = _prefix(self._sign_in, group)
            starts, allowed = int(fields.get(f"{prefix}starts", 0)), float(fields.get(f"{prefix}allowed", math.inf))
            settled[group] = starts - in_flight.count(prefix)
            if starts >= allowed and float(fields.get(f"{prefix}stop", 0)) < now_ms:
                used_up.append(group)
            if float(fields.get(f"{prefix}until", 0)) > now_ms and prefix not in in_flight:
                walled.append(group)
            refused[group] = int(fields.get(f"{prefix}refused", 0))
        errors = fields.get(self._whole + keys.GATE_CLOSURES, 0) if f"{self._whole}held" in fields else 0
        return ProbeState(int(errors), settled, used_up, walled, refused)

    def close(self, closure: GateClosure) -> None:
        write = Write()
        self._close(write, closure, WHOLE_SIGN_IN)
        self._scripts.commit(write)

    def release_hold(self, seconds: float) -> None:
        """End the hold on the sign-in. After so many seconds a trial job starts."""
        write = Write()
        write.step("release_hold", self._whole, int(seconds * 1000))
        self._scripts.commit(write)

    def _close(self, write: Write, closure: GateClosure, group: str) -> None:
        prefix = _prefix(self._sign_in, group) if closure.reason == WaitReason.QUOTA else self._whole
        ms = -1 if closure.seconds is None else int(closure.seconds * 1000)
        write.step("close_gate", prefix, closure.reason, closure.message, ms, closure.in_a_row)
        if closure.is_guess:
            write.hset(keys.GATES, f"{prefix}guessed", "1")
        else:
            write.hdel(keys.GATES, f"{prefix}guessed")


def allow_trial_job(write: Write, gate: Gate) -> None:
    """Open the gate but keep its count of closures, so that one job goes first."""
    write.hdel(keys.GATES, *(_prefix(gate.sign_in, gate.group) + name for name in ("held", "until", "reason")))


def apply_reserve(write: Write, reading: QuotaReading, reserve: float) -> None:
    """Bound the starts by a reading. It has fields of its own, so it can never open a gate that an error closed."""
    stops = {group: int(until.timestamp() * 1000) for group, until in reading.stops(reserve).items()}
    for name, values in (("stop", stops), ("allowed", reading.allowed_starts(reserve))):
        for group in GROUPS:
            if group in values:
                write.hset(keys.GATES, _prefix(reading.sign_in, group) + name, str(values[group]))
            else:
                write.hdel(keys.GATES, _prefix(reading.sign_in, group) + name)


def slowed_until(fields: dict[str, str], sign_in: str, now_ms: int) -> float:
    """Give the time of the next start that a slow-down allows, by the same formula as claim.lua."""
    names = ("gap", "halves", "slowed", "started")
    gap, half_life, slowed_at, last_start = (float(fields.get(_prefix(sign_in) + name, 0)) for name in names)
    return gap and last_start + gap * 0.5 ** max(0.0, (now_ms - slowed_at) / half_life - 1)


def closed_gates(fields: dict[str, str], now_ms: int, reserve: float) -> list[Gate]:
    by_gate: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for field, value in sorted(fields.items()):
        sign_in, group, name = field.split("|")
        by_gate[sign_in, group][name] = value
    closed = []
    for (sign_in, group), gate in by_gate.items():
        until, stop = float(gate.get("until", 0)), float(gate.get("stop", 0))
        if "held" in gate or until > now_ms:
            reason, message = WaitReason(gate["reason"]), gate["message"]
        elif stop <= now_ms:
            continue
        elif reserve:
            reason, message = WaitReason.RESERVE, f"The last {reserve:.0%} of the quota is kept for you."
        else:
            reason, message = WaitReason.QUOTA, "The quota is used up."
        opens = None if "held" in gate else from_epoch_ms(max(until, stop))
        found = Gate(sign_in=sign_in, group=group, reason=reason, message=message, until=opens)
        if "guessed" in gate and stop <= now_ms:
            found = found.replace(until=None, next_try=opens, message=f"{message.rstrip('.')}. {_NO_RESET_TIME}")
        closed.append(found)
    return closed


def _prefix(sign_in: str, group: str = WHOLE_SIGN_IN) -> str:
    return f"{sign_in}|{group}|"
