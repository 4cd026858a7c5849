"""Writing an attempt into its job's record. Pure."""

from datetime import datetime

from agypool.model.fleet import WorkerInfo
from agypool.model.job import Attempt, StoredFile, total_usage
from agypool.model.outcome import Outcome, State
from agypool.model.record import Record, Turn
from agypool_worker.decisions.verdict import Progress, Verdict

# agy returns one turn's text only, so every resume asks for the whole answer. The last turn may also have ended
# just as its worker died, and "I have already answered" would pass for a success.
CONTINUE = (
    "Your last reply did not reach me whole. If the task is unfinished, carry on from where you stopped, without "
    "redoing finished work. Either way, only this turn's reply is kept, so give the complete final answer, including "
    "anything you already wrote."
)


def begin(record: Record, worker: WorkerInfo, agy_version: str, at: datetime) -> Record:
    job, turn = record.job, record.turn
    attempt = Attempt(
        number=len(job.attempts) + 1,
        resumed=turn.conversation is not None,
        started_at=at,
        timeout_seconds=turn.timeout,
        conversation_id=turn.conversation,
        worker=worker.name,
        host=worker.host,
        engine=worker.engine,
        agy_version=agy_version,
    )
    attempts = [*job.attempts, attempt]
    return record.with_job(state=State.RUNNING, waiting=None, started_at=job.started_at or at, attempts=attempts)


def note(record: Record, progress: Progress, host: str) -> Record:
    """The running record, ready for any worker to resume it from here."""
    conversation, turn = progress.conversation_id, record.turn
    if started := progress.subagents - {conversation, turn.conversation}:
        record = record.but(subagents=record.subagents | dict.fromkeys(sorted(started), host))
    if not conversation or turn.conversation not in (None, conversation):
        return record
    # Until agy has taken the message in, a resume must send it again.
    turn = Turn(
        timeout=turn.timeout,
        conversation=conversation,
        message=CONTINUE if progress.delivered else turn.message,
        opened=turn.opened or progress.opened,
        read=[] if turn.opened or progress.opened else sorted(progress.read.union(turn.read)),
    )
    *earlier, attempt = record.job.attempts
    attempts = [*earlier, attempt.but(conversation_id=conversation)]
    job = record.job.but(conversation_id=conversation, attempts=attempts)
    return record.but(turn=turn, host=host, engine=attempt.engine, job=job)


def close(record: Record, verdict: Verdict, at: datetime) -> Record:
    *earlier, attempt = record.job.attempts
    succeeded = verdict.outcome is Outcome.SUCCESS
    attempt = attempt.but(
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


def take_over(record: Record, conversation: str, host: str, engine: str, files: list[StoredFile]) -> Record:
    """Set to take the next turn in an earlier job's conversation, on its host and with its workspace."""
    turn = record.turn.but(conversation=conversation)
    return record.but(turn=turn, host=host, engine=engine, lane=record.lane.but(host=host), inherited=files)
