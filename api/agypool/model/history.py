"""A sample of the fleet's condition, for charts where there is no Prometheus."""

from datetime import datetime

from agypool.model.base import Model
from agypool.model.fleet import Gate

SAMPLE_EVERY = 60.0


class Sample(Model):
    at: datetime
    succeeded: int
    """This and the next two only ever grow."""
    failed: int
    tokens: int
    running: int
    paused: bool
    gates: list[Gate]
    remaining: dict[str, float]
    """Quota by sign-in|group|window."""
