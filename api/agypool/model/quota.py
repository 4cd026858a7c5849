"""What agy's /usage shows of a sign-in's quota, and how far the pool may go on it."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Self

from pydantic import Field

from agypool.model.base import Model

_STARTS_AT_UNKNOWN_COST = 2
"""A window whose cost is not known yet allows this many starts, and a few more if it has much room."""
_COST_KEPT = 0.8


class QuotaWindow(Model):
    group: str
    window: str
    remaining: float
    resets_at: datetime | None = None
    starts: int = 0
    """The pool's count of starts in this group that had ended when the window was read."""
    refused: int = 0
    """How many of those met a quota error, and so took nothing of the window."""
    cost: float | None = None
    """The share of the window that one start has lately taken."""

    def after(self, earlier: QuotaWindow | None) -> Self:
        served = self.starts - self.refused - (earlier.starts - earlier.refused) if earlier else 0
        if earlier and served > 0 and self.remaining < earlier.remaining:
            cost = (earlier.remaining - self.remaining) / served
            # Runs in flight blur one reading into the next, so the estimate rises at once and falls slowly.
            return self.replace(cost=max(cost, (earlier.cost or 0) * _COST_KEPT))
        return self.replace(cost=earlier and earlier.cost)


class QuotaReading(Model):
    sign_in: str
    read_at: datetime
    windows: list[QuotaWindow] = Field(default_factory=list)
    unknown: str | None = None
    """Why there are no windows."""
    spends_credits: bool = False
    expired: bool = False
    """A caller waits for a new reading."""

    def after(self, earlier: QuotaReading | None) -> Self:
        before = {(window.group, window.window): window for window in (earlier.windows if earlier else ())}
        return self.replace(
            windows=[window.after(before.get((window.group, window.window))) for window in self.windows]
        )

    def outdated(self, groups: Collection[str], settled: Mapping[str, int]) -> bool:
        """Tell whether a run in one of these groups has ended since, so that a new reading would tell more."""
        return any(window.group in groups and window.starts != settled[window.group] for window in self.windows)

    def has_reset(self, at: datetime) -> bool:
        """Tell whether a window has reset since it was read."""
        return any(window.resets_at and self.read_at < window.resets_at <= at for window in self.windows)

    def stops(self, reserve: float) -> dict[str, datetime]:
        """Give, for each group at or below the reserve, the time when it is above it again."""
        if self.spends_credits and not reserve:
            return {}
        low = sorted((w.resets_at, w.group) for w in self.windows if w.resets_at and w.remaining <= reserve + 1e-6)
        stops = {group: resets_at for resets_at, group in low}
        # On plans that show no window for Argon, it drains Gemini's.
        if "gemini" in stops and not any(window.group == "argon" for window in self.windows):
            stops["argon"] = stops["gemini"]
        return stops

    def allowed_starts(self, reserve: float) -> dict[str, int]:
        """Bound each group's starts to half the way to the reserve, so that quick jobs cannot outrun the readings."""
        allowed: dict[str, int] = {}
        for window in self.windows if reserve else ():
            room = max(0, window.remaining - reserve)
            more = max(1, int(room / window.cost / 2)) if window.cost else _STARTS_AT_UNKNOWN_COST + int(8 * room)
            allowed[window.group] = min(window.starts + more, allowed.get(window.group, window.starts + more))
        return allowed
