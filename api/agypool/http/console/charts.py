"""Computes the geometry of the charts, in a box of 1000 by 100 that the page stretches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from typing import Literal

from agypool.http.console.formats import compact, span
from agypool.model.history import SAMPLE_EVERY, Sample
from agypool.model.reasons import WaitReason
from agypool.model.wording import GROUP_NAMES
from agypool.reports.timeseries import GAP, holds, per_minute

WIDTH, HEIGHT = 1000, 100
WINDOW_NAMES = {"5h": "5 hours", "weekly": "week"}
_MOST_BARS, _MOST_POINTS, _TIMES = 288, 360, 5
_MOST_SPACED_BARS, _COLOURS, _DASHES = 72, 6, 3
_HOLDS = {
    WaitReason.QUOTA: ("quota", "Waiting for quota"),
    WaitReason.RESERVE: ("quota", "Waiting for quota"),
    WaitReason.PAUSED: ("paused", "Paused"),
    WaitReason.NO_WORKER: ("idle", "No worker"),
}
_SIGN_IN_HOLD = ("stopped", "Sign-in refused")


@dataclass(frozen=True)
class Mark:
    style: str
    label: str
    path: str


@dataclass(frozen=True)
class Chart:
    series: list[Mark]
    shades: list[Mark]
    levels: list[str]
    """Holds the labels of the top, the middle and the bottom."""
    times: list[datetime]
    summary: str
    """Describes the chart to those who cannot see it."""


def rates(samples: Sequence[Sample], *totals: Literal["succeeded", "failed", "tokens"]) -> Chart | None:
    """Draw stacked bars of how fast these totals grew."""
    if len(samples) < 3:
        return None
    # By the time and not by the samples, of which a pool that mostly rests has few.
    minutes = (samples[-1].at - samples[0].at).total_seconds() / SAMPLE_EVERY
    bins = min(max(len(samples) - 1, int(minutes)), _MOST_BARS)
    space = 0.12 if bins <= _MOST_SPACED_BARS else 0
    layers = [per_minute(samples, total, bins) for total in totals]
    stacks = [[0, *accumulate(column)] for column in zip(*layers, strict=True)]
    peak = max(stack[-1] for stack in stacks)
    top, step = _round_up(peak), WIDTH / bins
    series = []
    for layer, total in enumerate(totals):
        bars = [
            _box((at + space) * step, (at + 1 - space) * step, stack[layer] / top, stack[layer + 1] / top)
            for at, stack in enumerate(stacks)
            if stack[layer + 1] > stack[layer]
        ]
        series.append(Mark(total, total.capitalize(), "".join(bars)))
    return _chart(samples, series, [compact(top), compact(top / 2), "0"], f"At most {compact(peak)} a minute")


def quota(samples: Sequence[Sample]) -> Chart | None:
    """Draw a line for each window that was used in this time, or for all of them, if none was."""
    names = sorted({name for sample in samples for name in sample.remaining}, key=_gemini_first)
    if len(samples) < 3 or not names:
        return None
    used = [name for name in names if any(sample.remaining.get(name, 1) < 1 for sample in samples)]
    several = len({name.rsplit("|", 2)[0] for name in names}) > 1
    series = []
    for index, name in enumerate(used or names):
        sign_in, group, window = name.rsplit("|", 2)
        label = f"{GROUP_NAMES[group]}, {WINDOW_NAMES.get(window, window)}{f' ({sign_in})' if several else ''}"
        style = f"line line-{index % _COLOURS} dash-{index // _COLOURS % _DASHES}"
        series.append(Mark(style, label, _line(samples, name)))
    lowest = min(share for sample in samples for share in sample.remaining.values())
    return _chart(samples, series, ["100%", "50%", "0"], f"At least {lowest:.0%} left")


def _chart(samples: Sequence[Sample], series: list[Mark], levels: list[str], summary: str) -> Chart:
    start, length = samples[0].at, samples[-1].at - samples[0].at
    boxes: dict[tuple[str, str], str] = {}
    for hold in holds(samples):
        kind = _HOLDS.get(hold.reason, _SIGN_IN_HOLD)
        boxes[kind] = boxes.get(kind, "") + _box(_x(samples, hold.start), _x(samples, hold.end), 0, 1)
    shades = [Mark(f"shade shade-{style}", label, path) for (style, label), path in boxes.items()]
    times = [start + length * index / (_TIMES - 1) for index in range(_TIMES)]
    return Chart(series, shades, levels, times, f"{summary} in the last {span(length.total_seconds())}")


def _line(samples: Sequence[Sample], name: str) -> str:
    every, moves, last = math.ceil(len(samples) / _MOST_POINTS), [], None
    for index, sample in enumerate(samples):
        if name not in sample.remaining:
            continue
        # With no worker nothing was read, so the line breaks.
        joined = last is not None and sample.at - last <= GAP
        if not joined or index % every == 0 or sample is samples[-1]:
            moves.append(f"{'L' if joined else 'M'}{_x(samples, sample.at):.1f} {_y(sample.remaining[name]):.1f}")
        last = sample.at
    return "".join(moves)


def _x(samples: Sequence[Sample], time: datetime) -> float:
    return (time - samples[0].at) / (samples[-1].at - samples[0].at) * WIDTH


def _y(share: float) -> float:
    return (1 - share) * HEIGHT


def _box(left: float, right: float, low: float, high: float) -> str:
    return f"M{left:.1f} {_y(low):.1f}V{_y(high):.1f}H{right:.1f}V{_y(low):.1f}Z"


def _round_up(value: float) -> float:
    if value <= 0:
        return 2
    power = 10.0 ** math.floor(math.log10(value))
    return next((step * power for step in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8) if step * power >= value), 10 * power)


def _gemini_first(name: str) -> tuple[bool, str]:
    return "|gemini|" not in name, name
