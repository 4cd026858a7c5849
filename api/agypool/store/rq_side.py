"""Every call into RQ. Its own methods encode its data; tests/integration/test_rq_contract.py reads it back."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NoReturn

from redis import Redis
from rq import Queue, suspension, worker_registration
from rq.exceptions import DeserializationError, NoSuchJobError
from rq.executions import Execution
from rq.job import Job as RQJob
from rq.job import JobStatus
from rq.registry import (
    BaseRegistry,
    CanceledJobRegistry,
    FailedJobRegistry,
    FinishedJobRegistry,
    ScheduledJobRegistry,
    StartedJobRegistry,
)
from rq.results import Result
from rq.serializers import JSONSerializer
from rq.worker import BaseWorker

from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import Lane, Record
from agypool.model.task import Task

FUNCTION = "agypool.store.rq_side.run_agy"
KEYS = {
    "RQ_JOB": RQJob.redis_job_namespace_prefix,
    "RQ_QUEUE": Queue.redis_queue_namespace_prefix,
    "RQ_QUEUES": Queue.redis_queues_keys,
    "RQ_RESULTS": Result.get_key(""),
    "RQ_SUSPENDED": suspension.WORKERS_SUSPENDED,
}
_FOR_EVER = -1
_PLACES: dict[State, tuple[JobStatus, type[BaseRegistry]]] = {
    State.WAITING: (JobStatus.SCHEDULED, ScheduledJobRegistry),
    State.SUCCEEDED: (JobStatus.FINISHED, FinishedJobRegistry),
    State.FAILED: (JobStatus.FAILED, FailedJobRegistry),
    State.CANCELLED: (JobStatus.CANCELED, CanceledJobRegistry),
}

__all__ = ["RQJob"]


def run_agy(task: object) -> NoReturn:
    """The function that our jobs name. A stock worker would pass the fleet's limit, so it gets this."""
    raise RuntimeError("This is an agypool job. Run it with `agypool worker`, not `rq worker`.")


def new_job(client: Redis, job: Job, task: Task | None) -> RQJob:
    # The default description would quote the prompt.
    rq_job = RQJob.create(
        FUNCTION,
        _arguments(task),
        connection=client,
        id=job.id,
        description=f"agy {job.tier or job.model}",
        timeout=_FOR_EVER,
        result_ttl=_FOR_EVER,
        failure_ttl=_FOR_EVER,
        status=JobStatus.QUEUED,
    )
    # Nothing is encoded yet. Given to `create`, the serializer is checked against a protocol, which takes 20 µs.
    rq_job.serializer = JSONSerializer
    return rq_job


def enqueue_alike(write: Any, client: Redis, jobs: Sequence[tuple[Record, Task | None]]) -> None:
    """New jobs of one lane and model. One RQ job encodes each in turn, in half the words of `enqueue_job`."""
    first = jobs[0][0]
    queue, rq_job = _queue(client, first.lane.name), new_job(client, first.job, None)
    rq_job.origin, rq_job.enqueued_at = queue.name, rq_job.created_at
    # RQ reads an absent field as empty.
    names = [name for name, value in rq_job.to_dict().items() if value != ""]
    job_ids, encoded = [record.job.id for record, _ in jobs], []
    # In loops of their own, since `to_dict` starts zlib, which flushes the processor's cache.
    for arguments in [_arguments(task) for _, task in jobs]:
        rq_job.args = arguments
        encoded.append(rq_job.to_dict())
    for job_id, fields in zip(job_ids, encoded, strict=True):
        write.step("HSET", RQJob.key_for(job_id), *[word for name in names for word in (name, fields[name])])
    write.rpush(queue.key, *job_ids)


def restore(client: Redis, job: Job, fields: dict[bytes, bytes]) -> tuple[RQJob, Task | None]:
    """The task is None for anything but what `new_job` made. Nothing that a job names is imported or called."""
    rq_job = RQJob(job.id, connection=client, serializer=JSONSerializer)
    try:
        rq_job.restore(fields)
        if rq_job.func_name == FUNCTION:
            return rq_job, Task.model_validate(rq_job.args[0])
    except (NoSuchJobError, DeserializationError, ValueError, LookupError, TypeError):
        pass
    return new_job(client, job, None), None


def move(write: Any, rq_job: RQJob, before: Record | None, after: Record, in_lane: bool) -> None:
    """Take the job from where `before` has it in RQ's queues and registries, and put it where `after` does."""
    if before:
        _take_out(write, rq_job, before, in_lane)
    job, queue = after.job, _queue(rq_job.connection, after.lane.name)
    rq_job.origin = queue.name
    if job.state is State.QUEUED:
        queue.enqueue_job(rq_job, pipeline=write, at_front=before is not None and not before.job.state.ended)
    elif job.state is State.RUNNING:
        rq_job.prepare_for_execution(job.attempts[-1].worker, pipeline=write)
        # With no expiry, or `rq info` would fail the job as abandoned.
        StartedJobRegistry(queue=queue).add_execution(_execution(rq_job, job), pipeline=write, ttl=_FOR_EVER)
    else:
        status, registry = _PLACES[job.state]
        rq_job.ended_at = job.ended_at
        rq_job.set_status(status, pipeline=write)
        rq_job.save(pipeline=write)
        if job.waiting:
            ScheduledJobRegistry(queue=queue).schedule(rq_job, job.waiting.until, pipeline=write)
        else:
            BaseRegistry.add(registry(queue=queue), rq_job, ttl=_FOR_EVER, pipeline=write)
            _add_result(write, rq_job, job)


def delete(write: Any, rq_job: RQJob, record: Record) -> None:
    """Of a job that has ended. RQ's own `delete` would read from Redis in the midst of the write."""
    _take_out(write, rq_job, record, in_lane=False)
    write.delete(rq_job.key, results_key(rq_job.id))


def failed_by_others(client: Any) -> dict[str, str]:
    """Ids that a stock worker put in our lanes' failed registries, each with its registry's key."""
    names = (key.decode().removeprefix(KEYS["RQ_QUEUE"]) for key in client.smembers(KEYS["RQ_QUEUES"]))
    registries = [FailedJobRegistry(queue=_queue(client, name)).key for name in names if name.startswith("agypool.")]
    pipe = client.pipeline(transaction=False)
    for key in registries:
        # We score a failure +inf; a stock worker scores it with the job's failure_ttl.
        pipe.zrangebyscore(key, _FOR_EVER, _FOR_EVER, 0, 1000)
    return {it.decode(): key for key, found in zip(registries, pipe.execute(), strict=True) for it in found}


def results_key(job_id: str) -> str:
    return str(Result.get_key(job_id))


def answer(client: Redis, job_id: str, entry: tuple[bytes, dict[bytes, bytes]]) -> dict[str, Any]:
    """`response` and `data`, from an entry of the job's result stream."""
    result = Result.restore(job_id, entry[0].decode(), entry[1], connection=client, serializer=_UTF8)
    return dict(result.return_value or {})


def suspend(write: Any, suspended: bool) -> None:
    (suspension.suspend if suspended else suspension.resume)(write)


class Worker(BaseWorker):
    """Our worker as RQ sees it. The work loop is our own, since the stock one can lose jobs."""

    def __init__(self, client: Redis, name: str) -> None:
        # `rq info` finds workers only through the queues that they name.
        lanes = [Lane(priority=priority).name for priority in ("high", "default", "low")]
        super().__init__(lanes, name=name, connection=client, serializer="json")

    @property
    def connection_timeout(self) -> int:
        # RQ would raise the socket timeout to minutes, and so freeze lease renewal on a dead link.
        return 0

    def show(self, write: Any, busy: bool, ttl: int) -> None:
        """Written whole each time, so that the worker reappears after an outage."""
        self.heartbeat(ttl, pipeline=write)
        self.birth_date = self.birth_date or self.last_heartbeat
        write.hset(self.key, mapping=self.serialize())
        self.set_state("busy" if busy else "idle", pipeline=write)
        worker_registration.register(self, write)
        write.sadd(Queue.redis_queues_keys, _queue(self.connection, Lane().name).key)

    def tally(self, write: Any, state: State) -> None:
        if state is State.SUCCEEDED:
            self.increment_successful_job_count(write)
        elif state is State.FAILED:
            self.increment_failed_job_count(write)


class _Utf8(JSONSerializer):
    """JSON that stock RQ reads, without the escapes that would double the size of other scripts."""

    @staticmethod
    def dumps(*args: Any, **kwargs: Any) -> bytes:
        return json.dumps(args[0], ensure_ascii=False, separators=(",", ":")).encode()


_UTF8 = _Utf8()
"""RQ checks a serializer against a protocol at each use, which takes half as long for an instance."""


@lru_cache(maxsize=256)
def _queue(client: Redis, name: str) -> Queue:
    queue = Queue(name, connection=client, serializer=JSONSerializer)
    # RQ would ask the server in the midst of building a write, which must work while Redis is away.
    queue.redis_server_version = (7, 0, 0)
    return queue


def _arguments(task: Task | None) -> list[Any]:
    return [task.model_dump(mode="json", exclude_defaults=True) if task else None]


def _execution(rq_job: RQJob, job: Job) -> Execution:
    return Execution(str(len(job.attempts)), job.id, connection=rq_job.connection)


def _take_out(write: Any, rq_job: RQJob, record: Record, in_lane: bool) -> None:
    state, queue = record.job.state, _queue(rq_job.connection, record.lane.name)
    if state is State.RUNNING:
        StartedJobRegistry(queue=queue).remove_execution(_execution(rq_job, record.job), pipeline=write)
    elif state is not State.QUEUED:
        _PLACES[state][1](queue=queue).remove(rq_job.id, pipeline=write)
    elif in_lane:
        queue.remove(rq_job.id, pipeline=write)


def _add_result(write: Any, rq_job: RQJob, job: Job) -> None:
    kind = {State.SUCCEEDED: Result.Type.SUCCESSFUL, State.FAILED: Result.Type.FAILED}.get(job.state)
    Result(
        job.id,
        kind or Result.Type.STOPPED,
        connection=rq_job.connection,
        return_value=None if job.error else {"response": job.response, "data": job.data},
        exc_string=f"{job.error.code}: {job.error.message}" if job.error else None,
        serializer=_UTF8,
    ).save(ttl=None, pipeline=write)
