"""What a pack's run means for the job that led it and for the others in it. Pure."""

from datetime import datetime

from agypool.model.outcome import CANCELLED, DEADLINE
from agypool.model.pack import Unpacked, pack_schema, unpack
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool_worker.decisions.answers import answered, asked_schema


def task_to_run(record: JobRecord, task: Task) -> Task:
    """Give the task of the job's next attempt, which for a leader asks about the whole pack."""
    schema = asked_schema(record, task)
    if not (record.leads_pack and task.pack and schema):
        return task.replace(answer_schema=schema)
    return task.replace(prompt=task.pack.prompt, answer_schema=pack_schema(schema, task.pack.ids))


def after_run(decided: JobRecord, task: Task, now: datetime) -> JobRecord:
    """Once the pack's run has ended, well or badly, treat its leader as one document like the others."""
    job = decided.job
    if not (decided.leads_pack and job.state.ended) or (job.error and job.error.code in (CANCELLED, DEADLINE)):
        return decided
    schema = asked_schema(decided, task)
    assert task.pack and task.pack_member and schema  # noqa: PT018
    unpacked = unpack(job.data, schema, task.pack.ids, job.usage)
    unpacked = unpacked.replace(choice=(job.model, decided.effort))
    own = job.usage
    for _ in task.pack.ids[1:]:
        own = own - unpacked.share if own and unpacked.share else None
    alone = decided.replace(leads_pack=False, unpacked=unpacked).with_fresh_attempts().started_again(task.host)
    alone = alone.with_job(error=None, response=None, data=None, ended_at=None, usage=own, usage_is_share=True).queued()
    return _answered(alone, task, unpacked, task.pack_member.id, now)


def from_leader(record: JobRecord, task: Task, leader: JobRecord | None, now: datetime) -> JobRecord:
    """End the job if the pack gave its document a sound answer. Otherwise it stays queued, to run by itself."""
    if not (task.pack_member and leader and leader.unpacked) or record.job.usage_is_share:
        return record
    record = record.with_job(usage=leader.unpacked.share, usage_is_share=True)
    if leader.unpacked.choice not in (None, (record.job.model, record.effort)):  # one was retried on another model
        return record
    return _answered(record, task, leader.unpacked, task.pack_member.id, now)


def _answered(record: JobRecord, task: Task, unpacked: Unpacked, document_id: str, now: datetime) -> JobRecord:
    if document_id not in unpacked.answers:
        return record
    return answered(record, task, unpacked.answers[document_id], "", now)
