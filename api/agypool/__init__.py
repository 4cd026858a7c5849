"""A job queue and worker pool for Google's Antigravity CLI."""

from agypool.model.errors import AgypoolError, Conflict, InvalidInput, JobFailed, NotFound, PoolUnavailable
from agypool.version import VERSION as __version__  # noqa: N811

# These load on first use, so that `agypool --help` pays for neither pydantic nor redis.
lazy from agypool.client.async_pool import AsyncPool
lazy from agypool.client.batch_handle import BatchHandle
lazy from agypool.client.job_handle import JobHandle
lazy from agypool.client.pool import Pool
lazy from agypool.model.batch import Batch
lazy from agypool.model.decision import Decision
lazy from agypool.model.event import Event
lazy from agypool.model.extract_spec import ExtractSpec
lazy from agypool.model.job import Job
lazy from agypool.model.spec import JobSpec

__all__ = [
    "AgypoolError",
    "AsyncPool",
    "Batch",
    "BatchHandle",
    "Conflict",
    "Decision",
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
