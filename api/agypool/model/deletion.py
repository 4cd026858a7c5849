"""The counts that `forget` and `prune` report."""

from agypool.model.base import Model


class Erased(Model):
    batches: int = 0
    jobs: int = 0
    files: int = 0
    conversations: int = 0
    """Those on other hosts go when a worker there next sweeps."""
