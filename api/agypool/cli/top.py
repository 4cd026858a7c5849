"""`top`: the overview, live."""

from agypool.cli.options import COMMON, Common


def top(*, common: Common = COMMON) -> None:
    """Watch the pool: batches, quota, failures and workers."""
    raise NotImplementedError
