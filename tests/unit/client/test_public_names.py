"""The client shows what is documented and no more, and the async client has all that the sync one has."""

import inspect

import pytest

from agypool import AsyncPool, BatchHandle, JobHandle, Pool
from agypool.client.batch_handle import AsyncBatchHandle
from agypool.client.job_handle import AsyncJobHandle

PUBLIC = {
    Pool: "run submit delegate review submit_many extract job batch jobs batches as_completed "
    "overview limit quota pause resume forget prune doctor settings close",
    JobHandle: "id get wait events reply cancel resume retry output save_outputs patch raw_events",
    BatchHandle: "id get wait as_completed results rows export forecast comparison pause resume retry cancel "
    "decide correct score",
}


def public(value):
    return {name for name in dir(value) if not name.startswith("_")}


def parameters(method):
    return [(each.name, each.kind, each.default) for each in inspect.signature(method).parameters.values()]


@pytest.fixture(params=["pool", "job", "batch"])
def twins(request, bare):
    pool = bare.pool()
    job, batch = JobHandle(pool._session, "j-1"), BatchHandle(pool._session, "b-1")
    pairs = {"pool": (pool, AsyncPool()), "job": (job, AsyncJobHandle(job)), "batch": (batch, AsyncBatchHandle(batch))}
    return pairs[request.param]


def test_only_the_documented_names_are_public(twins):
    assert public(twins[0]) == set(PUBLIC[type(twins[0])].split())


def test_sync_and_async_have_the_same_methods_and_parameters(twins):
    sync, twin = twins
    assert public(sync) == public(twin)
    for name in public(sync) - {"id", "settings"}:
        assert parameters(getattr(sync, name)) == parameters(getattr(twin, name)), name
        assert inspect.iscoroutinefunction(getattr(twin, name)) or name in ("events", "as_completed"), name
