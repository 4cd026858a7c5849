"""Gates and the pace of starts, for one sign-in."""

import math
from dataclasses import dataclass

from agypool.model.fleet import WHOLE_SIGN_IN, AccountUpdate, GateClosure
from agypool.model.tier import GROUPS
from agypool.store.fleet import as_text
from agypool.store.scripts import ScriptRunner, pairs
from agypool.store.write import Write


@dataclass(frozen=True)
class ProbeState:
    """What a sign-in's gates want from agy's free probes."""

    held: int
    """Sign-in errors in a row, if the gate waits for a probe; otherwise 0."""
    settled: dict[str, int]
    """By group, the starts that have ended. The gauge may not yet show what the others will cost."""
    used_up: list[str]
    """Groups that have had all the starts that the last reading allowed."""


class Gates:
    def __init__(self, scripts: ScriptRunner, sign_in: str) -> None:
        self._scripts = scripts
        self._sign_in = sign_in

    def report(self, write: Write, report: AccountUpdate, group: str, job_id: str, claimed_at: int) -> None:
        whole = self._at(WHOLE_SIGN_IN)
        if report.closure:
            self._close(write, report.closure, group)
        if report.reached_model:
            for at in (self._at(group), whole):
                write.step("open", at, job_id)
        if pace := report.pace:
            least, most, halves = (seconds * 1000 for seconds in (pace.least_gap, pace.most_gap, pace.halves_after))
            write.step(
                *(("slow", whole, claimed_at, least, most, halves) if pace.slower else ("quicken", whole, least))
            )

    def needs(self) -> ProbeState | None:
        """None for a blocked account, which is left alone."""
        ms, raw, in_flight = self._scripts.run("needs")
        fields, whole = as_text(pairs(raw)), self._at(WHOLE_SIGN_IN)
        if fields.get(f"{whole}reason") == "blocked":
            return None

        def number(group: str, name: str, absent: float = 0) -> float:
            return float(fields.get(self._at(group) + name, absent))

        return ProbeState(
            held=int(number(WHOLE_SIGN_IN, "held") and number(WHOLE_SIGN_IN, "strikes")),
            settled={it: int(number(it, "starts")) - in_flight.count(self._at(it).encode()) for it in GROUPS},
            used_up=[
                group
                for group in GROUPS
                if number(group, "starts") >= number(group, "allowed", math.inf) and number(group, "stop") < ms
            ],
        )

    def close(self, closure: GateClosure) -> None:
        write = Write()
        self._close(write, closure, WHOLE_SIGN_IN)
        self._scripts.commit(write)

    def release_hold(self, seconds: float) -> None:
        """End the hold on the sign-in; after so many seconds one job goes first."""
        write = Write()
        write.step("let_go", self._at(WHOLE_SIGN_IN), int(seconds * 1000))
        self._scripts.commit(write)

    def _close(self, write: Write, closure: GateClosure, group: str) -> None:
        at = self._at(group if closure.reason == "quota" else WHOLE_SIGN_IN)
        ms = -1 if closure.seconds is None else int(closure.seconds * 1000)
        write.step("close", at, closure.reason, closure.message, ms, closure.in_a_row)

    def _at(self, group: str) -> str:
        return f"{self._sign_in}|{group}|"
