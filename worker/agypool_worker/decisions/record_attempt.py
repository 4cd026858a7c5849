"""Writes an attempt into its job's record."""

from datetime import datetime

from agypool.model.fleet import WorkerInfo
from agypool.model.job import Attempt, StoredFile, total_usage
from agypool.model.outcome import Outcome, State
from agypool.model.record import JobRecord
from agypool_worker.decisions.verdict import Progress, Verdict

# agy returns one turn's text only, so every resume asks for the whole answer. The last turn may also have ended
# just as its worker died, and "I have already answered" would pass for a success.
CONTINUE = (
    "Your last reply did not reach me whole. If the task is unfinished, carry on from where you stopped, without "
    "redoing finished work. Either way, only this turn's reply is kept, so give the complete final answer, including "
    "anything you already wrote."
)


def begin(record: JobRecord, worker: WorkerInfo, agy_version: str, at: datetime) -> JobRecord:
    job, next_attempt = record.job, record.next_attempt
    attempt = Attempt(
        number=len(job.attempts) + 1,
        resumed=next_attempt.conversation is not None,
        started_at=at,
        timeout_seconds=next_attempt.timeout,
        conversation_id=next_attempt.conversation,
        worker=worker.name,
        host=worker.host,
        engine=worker.engine,
        agy_version=agy_version,
    )
    attempts = [*job.attempts, attempt]
    return record.with_job(state=State.RUNNING, waiting=None, started_at=job.started_at or at, attempts=attempts)


def note(record: JobRecord, progress: Progress, host: str) -> JobRecord:
    """Write the progress into the running record, so that any worker can resume from there."""
    conversation, next_attempt = progress.conversation_id, record.next_attempt
    if started := progress.subagents - {conversation, next_attempt.conversation}:
        record = record.replace(subagents=record.subagents | dict.fromkeys(sorted(started), host))
    if not conversation or next_attempt.conversation not in (None, conversation):
        return record
    # Until agy has taken the message in, a resume must send it again.
    next_attempt = next_attempt.replace(
        conversation=conversation,
        message=CONTINUE if progress.delivered else next_attempt.message,
        opened=next_attempt.opened or progress.opened,
        read=[] if next_attempt.opened or progress.opened else sorted(progress.read.union(next_attempt.read)),
    )
    *earlier, attempt = record.job.attempts
    attempts = [*earlier, attempt.replace(conversation_id=conversation)]
    job = record.job.replace(conversation_id=conversation, attempts=attempts)
    return record.replace(next_attempt=next_attempt, host=host, engine=attempt.engine, job=job)


def close(record: JobRecord, verdict: Verdict, at: datetime) -> JobRecord:
    *earlier, attempt = record.job.attempts
    succeeded = verdict.outcome is Outcome.SUCCESS
    attempt = attempt.replace(
        outcome=verdict.outcome,
        message=verdict.message or None,
        conversation_id=verdict.progress.conversation_id or attempt.conversation_id,
        duration_seconds=round(max((at - attempt.started_at).total_seconds(), 0), 3),
        usage=verdict.usage,
        exit_code=verdict.exit_code,
        stderr_tail=verdict.stderr_tail,
        tool_calls=verdict.tool_calls,
        partial_response=None if succeeded else verdict.response or None,
    )
    return record.with_job(
        attempts=[*earlier, attempt],
        usage=total_usage((record.job.usage, verdict.usage)),
        denials=[*record.job.denials, *verdict.denials],
    )


def join_conversation(
    record: JobRecord, conversation: str, host: str, engine: str, files: list[StoredFile]
) -> JobRecord:
    """Make the job take the next turn in an earlier job's conversation, on its host and with its workspace."""
    next_attempt = record.next_attempt.replace(conversation=conversation)
    return record.replace(
        next_attempt=next_attempt, host=host, engine=engine, queue=record.queue.replace(host=host), inherited=files
    )
