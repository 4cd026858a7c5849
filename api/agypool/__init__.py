"""A job queue and worker pool for Google's Antigravity CLI."""

from importlib import import_module
from typing import TYPE_CHECKING

from agypool.model.errors import AgypoolError, Conflict, InvalidInput, JobFailed, NotFound, PoolUnavailable
from agypool.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from agypool.client.async_pool import AsyncPool as AsyncPool
    from agypool.client.batch_handle import BatchHandle as BatchHandle
    from agypool.client.job_handle import JobHandle as JobHandle
    from agypool.client.pool import Pool as Pool
    from agypool.model.batch import Batch as Batch
    from agypool.model.event import Event as Event
    from agypool.model.extract_spec import ExtractSpec as ExtractSpec
    from agypool.model.job import Job as Job
    from agypool.model.spec import JobSpec as JobSpec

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
__all__ = ["AgypoolError", "Conflict", "InvalidInput", "JobFailed", "NotFound", "PoolUnavailable", "__version__"]
__all__.extend(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
