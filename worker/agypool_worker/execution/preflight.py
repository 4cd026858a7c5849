"""Finds out, before any launch, whether a claimed job should run here and now."""

from agypool.model.base import now
from agypool.model.engine import cli_option
from agypool.model.errors import InvalidInput
from agypool.model.outcome import Outcome, State
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.store.transitions import LoadedJob
from agypool_worker.context import Context, retry_through_outage
from agypool_worker.decisions import packs, policy, record_attempt
from agypool_worker.execution import workspace


def preflight(context: Context, loaded: LoadedJob) -> JobRecord:
    """Give the job's record, which is still queued if it needs an attempt. Raises InvalidInput if it can never run."""
    record, task, store = loaded.record, loaded.task, context.store
    if loaded.unsupported:
        return policy.for_later_release(record, loaded.unsupported, now())
    if not task:
        raise InvalidInput("What RQ holds for this job is not an agypool task. It was set aside, not run.")
    if task.continues and not record.host:
        record = retry_through_outage(lambda: _join_conversation(context, loaded.record, task))
    if record.reuse and (duplicate := retry_through_outage(lambda: store.reuse.claim_key(record))):
        return policy.as_duplicate(record, duplicate, now())
    if (member := task.pack_member) and not (task.pack or record.job.attempts):
        leader = retry_through_outage(lambda: store.jobs.load_many([member.leader]))
        record = packs.from_leader(record, task, leader[0].record if leader else None, now())
    if record.job.state is State.QUEUED and record.queue.host in (None, context.me.host):
        return _match_engine(context, record, task)
    return record


def _match_engine(context: Context, record: JobRecord, task: Task) -> JobRecord:
    """Hand back a job that only another engine can run, if a worker with that engine can take it."""
    me = context.me
    needed = record.engine if record.next_attempt.conversation else "cli" if cli_option(task) else me.engine
    if needed == me.engine:
        return record
    workers = retry_through_outage(context.store.fleet.read).workers
    if any(worker.engine == needed and record.queue.host in (None, worker.host) for worker in workers):
        return policy.for_other_engine(record, needed, now())
    if task.continues:
        raise InvalidInput(
            f"Conversation {record.next_attempt.conversation} is held by the {needed} engine, and this host runs "
            f"the {me.engine} engine. Start a worker with AGYPOOL_ENGINE={needed}, and retry the job.",
            Outcome.CONVERSATION_LOST,
        )
    return record.started_again(task.host)


def _join_conversation(context: Context, record: JobRecord, task: Task) -> JobRecord:
    jobs, conversation = context.store.jobs, task.conversation
    if task.follow:
        earlier = next((loaded.record.job for loaded in jobs.load_many([task.follow])), None)
        conversation = earlier.conversation_id if earlier and earlier.state is not State.CANCELLED else None
    if not conversation:
        raise InvalidInput(f"Job {task.follow} was cancelled or left no conversation.", Outcome.CONVERSATION_LOST)
    last = jobs.last_turn(conversation)
    host = (last and last.record.host) or task.host or context.me.host
    files = workspace.contents(last.record, last.task) if last and last.task else []
    # A conversation that the pool did not begin is agy's.
    return record_attempt.join_conversation(record, conversation, host, last.record.engine if last else "cli", files)
