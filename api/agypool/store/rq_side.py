"""Keeps RQ's copy of each job, and makes every call into RQ. Stored jobs name this module, so it cannot move."""

import json
import zlib
from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any, NoReturn

from pydantic_core import from_json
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
from rq.utils import now, utcformat
from rq.worker import BaseWorker

from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import JobRecord, NewJob, QueueKey
from agypool.model.task import Task

FUNCTION = "agypool.store.rq_side.run_agy"
KEYS = {
    "RQ_JOB": RQJob.redis_job_namespace_prefix,
    "RQ_CALL": "data",
    "RQ_QUEUE": Queue.redis_queue_namespace_prefix,
    "RQ_QUEUES": Queue.redis_queues_keys,
    "RQ_RESULTS": Result.get_key(""),
    "RQ_SUSPENDED": suspension.WORKERS_SUSPENDED,
}
_FOR_EVER = -1
_STATUS_AND_REGISTRY: dict[State, tuple[JobStatus, Any]] = {
    State.WAITING: (JobStatus.SCHEDULED, ScheduledJobRegistry),
    State.SUCCEEDED: (JobStatus.FINISHED, FinishedJobRegistry),
    State.FAILED: (JobStatus.FAILED, FailedJobRegistry),
    State.CANCELLED: (JobStatus.CANCELED, CanceledJobRegistry),
}

_NO_CONNECTION: Any = object()
"""RQ's objects only encode here. Their commands go into a write, which must be built while Redis is away too."""


def run_agy(task: object) -> NoReturn:
    """Refuse to run. Our jobs name this function, since a stock worker would ignore the fleet's limit."""
    raise RuntimeError("This is an agypool job. Run it with `agypool worker`, not `rq worker`.")


def enqueue_in_bulk(write: Any, jobs: Sequence[NewJob]) -> None:
    """Enqueue new jobs of one queue and model. One RQ job encodes them all, in half the words of `enqueue_job`."""
    first = jobs[0].record
    rq_queue, rq_job = _queue(first.queue.name), _new_job(first.job, None)
    rq_job.origin, rq_job.enqueued_at = rq_queue.name, rq_job.created_at
    # RQ reads an absent field as empty.
    fields = {name: value for name, value in rq_job.to_dict().items() if value != "" and name != KEYS["RQ_CALL"]}
    shared, job_ids, calls = list(chain(*fields.items())), [new.record.job.id for new in jobs], []
    for new in jobs:
        rq_job.args = _arguments(new.task)
        calls.append(rq_job.data)
    # In a loop of its own, since starting zlib flushes the processor's cache.
    for job_id, call in zip(job_ids, list(map(zlib.compress, calls)), strict=True):
        write.step("HSET", RQJob.key_for(job_id), KEYS["RQ_CALL"], call, *shared)
    write.rpush(rq_queue.key, *job_ids)


def task_fields(call: str | None) -> Any:
    """Give the argument of a call that `_new_job` made, and None for any other. Nothing is imported or called."""
    rq_job = _bare(None)
    with suppress(NoSuchJobError, DeserializationError, ValueError, LookupError, TypeError):
        rq_job.restore({KEYS["RQ_CALL"]: call.encode(errors="surrogateescape")} if call else {})
        if rq_job.func_name == FUNCTION:
            return rq_job.args[0]
    return None


def save_call(write: Any, job: Job, task: Task | None) -> None:
    _new_job(job, task).save(pipeline=write)


def move(write: Any, before: JobRecord | None, after: JobRecord, in_queue: bool) -> None:
    """Take the job from where `before` has it in RQ's queues and registries, and put it where `after` does."""
    job, queue, rq_job = after.job, after.queue.name, _bare(after.job.id)
    if before:
        _take_out(write, before, in_queue)
    if job.state is State.QUEUED:
        rq_job.set_status(JobStatus.QUEUED, pipeline=write)
        write.hset(rq_job.key, mapping={"origin": queue, "enqueued_at": utcformat(now())})
        _queue(queue).push_job_id(job.id, pipeline=write, at_front=before is not None and not before.job.state.ended)
    elif job.state is State.RUNNING:
        rq_job.prepare_for_execution(job.attempts[-1].worker, pipeline=write)
        # With no expiry, or `rq info` would fail the job as abandoned.
        _registry(StartedJobRegistry, queue).add_execution(_execution(job), pipeline=write, ttl=_FOR_EVER)
    else:
        status, registry = _STATUS_AND_REGISTRY[job.state]
        rq_job.set_status(status, pipeline=write)
        write.hset(rq_job.key, mapping={"origin": queue, "ended_at": utcformat(job.ended_at) if job.ended_at else ""})
        if job.waiting:
            _registry(registry, queue).schedule(rq_job, job.waiting.until, pipeline=write)
        else:
            BaseRegistry.add(_registry(registry, queue), rq_job, ttl=_FOR_EVER, pipeline=write)
            _add_result(write, job)


def delete(write: Any, record: JobRecord) -> None:
    """Delete a job that has ended. RQ's own `delete` would read from Redis in the midst of the write."""
    _take_out(write, record, in_queue=False)
    write.delete(RQJob.key_for(record.job.id), results_key(record.job.id))


def failed_by_others(client: Any) -> dict[str, str]:
    """Give the ids that a stock worker put in our queues' failed registries, each with its registry's key."""
    names = (key.removeprefix(KEYS["RQ_QUEUE"]) for key in client.smembers(KEYS["RQ_QUEUES"]))
    registries = [_registry(FailedJobRegistry, name).key for name in names if name.startswith("agypool.")]
    pipe = client.pipeline(transaction=False)
    for key in registries:
        # We score a failure +inf; a stock worker scores it with the job's failure_ttl.
        pipe.zrangebyscore(key, _FOR_EVER, _FOR_EVER, 0, 1000)
    return {job_id: key for key, found in zip(registries, pipe.execute(), strict=True) for job_id in found}


def results_key(job_id: str) -> str:
    return str(Result.get_key(job_id))


def answer(return_value: str) -> Any:
    """Decode a result's `response` and `data`. RQ's `Result.restore` would take a third of an export's time."""
    return from_json(b64decode(return_value))


def suspend(write: Any, suspended: bool) -> None:
    (suspension.suspend if suspended else suspension.resume)(write)


class RqWorker(BaseWorker):
    """Our worker as RQ sees it. The work loop is our own, since the stock one can lose jobs."""

    def __init__(self, client: Redis, name: str) -> None:
        # `rq info` finds workers only through the queues that they name.
        queues = [QueueKey(priority=priority).name for priority in ("high", "default", "low")]
        super().__init__(queues, name=name, connection=client, serializer="json")

    @property
    def connection_timeout(self) -> int:
        # RQ would raise the socket timeout to minutes, and so freeze lease renewal on a dead link.
        return 0

    def show(self, write: Any, busy: bool, ttl: int) -> None:
        """Write the whole worker, so that it reappears after an outage."""
        self.heartbeat(ttl, pipeline=write)
        self.birth_date = self.birth_date or self.last_heartbeat
        write.hset(self.key, mapping=self.serialize())
        self.set_state("busy" if busy else "idle", pipeline=write)
        worker_registration.register(self, write)
        write.sadd(Queue.redis_queues_keys, _queue(QueueKey().name).key)

    def count_ending(self, write: Any, state: State) -> None:
        if state is State.SUCCEEDED:
            self.increment_successful_job_count(write)
        elif state is State.FAILED:
            self.increment_failed_job_count(write)


class _Utf8(JSONSerializer):
    """JSON that stock RQ reads, without the escapes that would double the size of other scripts."""

    @staticmethod
    def dumps(*args: Any, **kwargs: Any) -> bytes:
        return json.dumps(args[0], ensure_ascii=False, separators=(",", ":")).encode()


@lru_cache(maxsize=256)
def _queue(name: str) -> Queue:
    return Queue(name, connection=_NO_CONNECTION, serializer=JSONSerializer)


@lru_cache(maxsize=256)
def _registry(kind: Any, queue: str) -> Any:
    return kind(queue=_queue(queue))


def _bare(job_id: str | None) -> RQJob:
    rq_job = RQJob(job_id, connection=_NO_CONNECTION)
    # Given to a constructor, a serializer is checked against a protocol, which takes 20 µs.
    rq_job.serializer = JSONSerializer
    return rq_job


def _new_job(job: Job, task: Task | None) -> RQJob:
    # The default description would quote the prompt.
    rq_job = RQJob.create(
        FUNCTION,
        _arguments(task),
        connection=_NO_CONNECTION,
        id=job.id,
        description=f"agy {job.tier or job.model}",
        timeout=_FOR_EVER,
        result_ttl=_FOR_EVER,
        failure_ttl=_FOR_EVER,
        status=JobStatus.QUEUED,
    )
    rq_job.serializer = JSONSerializer  # nothing is encoded yet
    return rq_job


def _arguments(task: Task | None) -> list[Any]:
    return [task.model_dump(mode="json", exclude_defaults=True) if task else None]


def _execution(job: Job) -> Execution:
    return Execution(str(len(job.attempts)), job.id, connection=_NO_CONNECTION)


def _take_out(write: Any, record: JobRecord, in_queue: bool) -> None:
    job, queue = record.job, record.queue.name
    if job.state is State.RUNNING:
        _registry(StartedJobRegistry, queue).remove_execution(_execution(job), pipeline=write)
    elif job.state is not State.QUEUED:
        _registry(_STATUS_AND_REGISTRY[job.state][1], queue).remove(job.id, pipeline=write)
    elif in_queue:
        _queue(queue).remove(job.id, pipeline=write)


def _add_result(write: Any, job: Job) -> None:
    kind = {State.SUCCEEDED: Result.Type.SUCCESSFUL, State.FAILED: Result.Type.FAILED}.get(job.state)
    result = Result(
        job.id,
        kind or Result.Type.STOPPED,
        connection=_NO_CONNECTION,
        return_value=None if job.error else {"response": job.response, "data": job.data},
        exc_string=f"{job.error.code}: {job.error.message}" if job.error else None,
    )
    result.serializer = _Utf8
    result.save(ttl=None, pipeline=write)
