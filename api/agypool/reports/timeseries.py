"""What the fleet's samples say about a stretch of time. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal

from agypool.model.history import SAMPLE_EVERY, Sample
from agypool.model.reasons import WaitReason

GAP = timedelta(seconds=3 * SAMPLE_EVERY)
"""Workers take the samples, so a longer silence means that none was running."""


@dataclass(frozen=True)
class Stretch:
    """A time in which jobs could not start."""

    reason: WaitReason
    start: datetime
    end: datetime


def holds(samples: Sequence[Sample]) -> list[Stretch]:
    merged: list[Stretch] = []
    for hold in _pieces(samples):
        if merged and (merged[-1].reason, merged[-1].end) == (hold.reason, hold.start):
            hold = Stretch(hold.reason, merged.pop().start, hold.end)
        merged.append(hold)
    return merged


def gated_seconds(samples: Sequence[Sample]) -> float:
    return sum((hold.end - hold.start).total_seconds() for hold in holds(samples) if hold.reason.is_quota_gate)


def per_minute(samples: Sequence[Sample], total: Literal["succeeded", "failed", "tokens"], bins: int) -> list[float]:
    """Give the rate at which a total grew, in so many equal steps from the first sample to the last."""
    amounts = [0.0] * bins
    if len(samples) < 2:
        return amounts
    origin = samples[0].at
    width = (samples[-1].at - origin) / bins
    for earlier, later in pairwise(samples):
        grown = getattr(later, total) - getattr(earlier, total)
        # What shows after a gap was done before it, by the worker that then left.
        begin, end = (earlier.at - origin) / width, (min(later.at, earlier.at + GAP) - origin) / width
        if grown > 0 and end > begin:
            for index in range(max(int(begin), 0), min(int(end) + 1, bins)):
                amounts[index] += grown * (min(end, index + 1) - max(begin, index)) / (end - begin)
    return [amount / (width / timedelta(minutes=1)) for amount in amounts]


def _pieces(samples: Sequence[Sample]) -> Iterator[Stretch]:
    for sample, following in pairwise(samples):
        end = following.at if following.at - sample.at <= GAP else sample.at + timedelta(seconds=SAMPLE_EVERY)
        if sample.paused:
            yield Stretch(WaitReason.PAUSED, sample.at, end)
        elif sample.gates:
            opens, reason = max((gate.until or gate.next_try or end, gate.reason) for gate in sample.gates)
            yield Stretch(reason, sample.at, min(opens, end))
        if end < following.at:
            yield Stretch(WaitReason.NO_WORKER, end, following.at)
