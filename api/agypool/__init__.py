"""A job queue and worker pool for Google's Antigravity CLI."""

from importlib import import_module
from typing import TYPE_CHECKING

from agypool.model.errors import AgypoolError, Conflict, InvalidInput, JobFailed, NotFound, PoolUnavailable
from agypool.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from agypool.client.async_pool import AsyncPool
    from agypool.client.batch_handle import BatchHandle
    from agypool.client.job_handle import JobHandle
    from agypool.client.pool import Pool
    from agypool.model.batch import Batch
    from agypool.model.event import Event
    from agypool.model.extract_spec import ExtractSpec
    from agypool.model.job import Job
    from agypool.model.spec import JobSpec

__all__ = [
    "AgypoolError",
    "AsyncPool",
    "Batch",
    "BatchHandle",
    "Conflict",
    "Event",
    "ExtractSpec",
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
    "AsyncPool": "client.async_pool",
    "BatchHandle": "client.batch_handle",
    "Event": "model.event",
    "ExtractSpec": "model.extract_spec",
    "Job": "model.job",
    "JobHandle": "client.job_handle",
    "JobSpec": "model.spec",
    "Pool": "client.pool",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
