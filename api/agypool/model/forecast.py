"""When a batch will end and what it will cost. Pure."""

import math
from collections.abc import Sequence
from datetime import timedelta

from agypool.model.batch import Batch, Forecast
from agypool.model.fleet import Fleet
from agypool.model.quota import QuotaWindow

_LENGTHS = {"5h": 5 * 3600.0, "weekly": 7 * 86400.0}
_MOST_RESETS = 2000


def forecast(done: Batch, jobs: int, fleet: Fleet, windows: Sequence[QuotaWindow]) -> Forecast | None:
    """Forecast so many more jobs like those that `done` has run. `windows` are those of their quota group."""
    if not done.ran or not jobs:
        return None
    slots = min(fleet.limit, sum(worker.slots for worker in fleet.workers) or fleet.limit, jobs)
    seconds_per_job = max(done.run_seconds / done.ran / slots, 60 / fleet.per_minute if fleet.per_minute else 0)
    start = max((done.waiting.until - fleet.at).total_seconds(), 0) if done.waiting and done.waiting.until else 0
    known = [window for window in windows if window.cost and window.window in _LENGTHS]
    seconds, resets = _through_windows(jobs, seconds_per_job, start, known, fleet)
    resets += any(hold.reason.is_quota_gate and hold.until for hold in done.holds)
    per_job = done.usage.total_tokens / done.ran if done.usage else None
    return Forecast(
        jobs=jobs,
        tokens_per_job=per_job and round(per_job),
        tokens=per_job and round(per_job * jobs),
        ends_at=fleet.at + timedelta(seconds=seconds),
        quota_resets=resets if known else None,
    )


def _through_windows(
    jobs: float, seconds_per_job: float, clock: float, windows: Sequence[QuotaWindow], fleet: Fleet
) -> tuple[float, int]:
    """Spend each window in turn, and wait for the reset of whichever runs out."""

    def jobs_in(share: float, window: QuotaWindow) -> int:
        return max(0, math.floor((share - fleet.reserve) / (window.cost or 1) + 1e-6))

    room: list[float] = [jobs_in(window.remaining, window) for window in windows]
    ends = [(w.resets_at - fleet.at).total_seconds() if w.resets_at else _LENGTHS[w.window] for w in windows]
    waits = 0
    for _ in range(_MOST_RESETS):
        for index, window in enumerate(windows):
            if ends[index] <= clock:
                room[index], ends[index] = max(1, jobs_in(1, window)), clock + _LENGTHS[window.window]
        if empty := [end for end, left in zip(ends, room, strict=True) if left <= 0]:
            clock, waits = max(empty), waits + 1
            continue
        until_reset = (min(ends, default=math.inf) - clock) / max(seconds_per_job, 1e-6)
        step = min(jobs, *room, max(until_reset, 1))
        jobs, clock, room = jobs - step, clock + step * seconds_per_job, [left - step for left in room]
        if jobs <= 0:
            break
    return clock + jobs * seconds_per_job, waits
