"""A job queue and worker pool for Google's Antigravity CLI."""

from importlib import import_module
from typing import TYPE_CHECKING

from agypool.model.errors import AgypoolError, Conflict, InvalidInput, JobFailed, NotFound, PoolUnavailable
from agypool.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from agypool.asynchronous import AsyncPool
    from agypool.batch_handle import BatchHandle
    from agypool.client import Pool
    from agypool.handles import JobHandle
    from agypool.model.batch import Batch
    from agypool.model.event import Event
    from agypool.model.job import Job
    from agypool.model.spec import JobSpec

__all__ = [
    "AgypoolError",
    "AsyncPool",
    "Batch",
    "BatchHandle",
    "Conflict",
    "Event",
    "InvalidInput",
    "Job",
    "JobFailed",
    "JobHandle",
    "JobSpec",
    "NotFound",
    "Pool",
    "PoolUnavailable",
    "__version__",
]

# Loaded on first use, so that `agypool --help` pays for neither pydantic nor redis.
_MODULES = {
    "Batch": "model.batch",
    "AsyncPool": "asynchronous",
    "BatchHandle": "batch_handle",
    "Event": "model.event",
    "Job": "model.job",
    "JobHandle": "handles",
    "JobSpec": "model.spec",
    "Pool": "client",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
