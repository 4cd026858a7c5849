"""What is stored for a job: the public Job, and where it stands in the retry policy."""

from datetime import datetime
from typing import Any, NamedTuple, Self

from pydantic import Field

from agypool.model.base import Stored
from agypool.model.job import Job, JobError, StoredFile, Waiting
from agypool.model.outcome import BUDGET, CANCELLED, DEADLINE, PERMANENT_ERRORS, Outcome, State
from agypool.model.pack import Unpacked
from agypool.model.reuse import request_hash, reuse_key
from agypool.model.spec import Priority
from agypool.model.task import Task
from agypool.model.tier import Choice, quota_group

SECOND_READING = 1


class QueueKey(Stored):
    """One RQ queue. Gates, pauses and hosts apply to whole queues, so they move no jobs."""

    priority: Priority = "default"
    group: str = "gemini"
    batch: str | None = None
    host: str | None = None

    @property
    def name(self) -> str:
        return ".".join(filter(None, ("agypool", self.priority, self.group, self.batch, self.host)))

    @classmethod
    def named(cls, name: str) -> Self:
        _, priority, group, *rest = name.split(".")
        ids = {part[0]: part for part in rest}
        return cls.model_validate({"priority": priority, "group": group, "batch": ids.get("b"), "host": ids.get("h")})


class NextAttempt(Stored):
    """What the next attempt does."""

    timeout: float
    conversation: str | None = None
    message: str | None = None
    """None sends the job's own prompt."""
    opened: bool = False
    """Earlier attempts in this conversation read all of the job's files."""
    read: list[str] = Field(default_factory=list)
    """The names of the files that they read, while that is not all of them."""


class Known(Stored):
    """The fields that earlier jobs have answered, which this job does not ask for."""

    fields: list[str]
    data: dict[str, Any]
    quotes: dict[str, str]


class JobRecord(Stored):
    job: Job
    queue: QueueKey = Field(default=QueueKey.model_construct(), alias="lane")
    next_attempt: NextAttempt = Field(alias="turn")
    effort: str | None = None
    max_attempts: int = 3
    max_tokens: int | None = None
    deadline: datetime | None = None
    host: str | None = None
    """Where the job's conversation lives."""
    subagents: dict[str, str] = Field(default_factory=dict)
    """The conversations that its subagents left, each with its host."""
    locks: list[str] = Field(default_factory=list, alias="lines")
    """The conversation and the folder that the job must have to itself. Jobs queue for each."""
    inherited: list[StoredFile] = Field(default_factory=list)
    """What earlier turns of the conversation left in its workspace."""
    engine: str = "cli"
    """The engine that holds the conversation."""
    default_agent: bool = False
    """The job goes on with agy's own agent, since the pool's may be why an attempt failed."""
    attempts_used: int = Field(default=0, alias="spent")
    backoffs: int = Field(default=0, alias="setbacks")
    """How many back-offs came in a row. Each is longer than the last."""
    free_retries: int = Field(default=0, alias="strikes")
    """How many retries used no attempt although other jobs succeeded meanwhile."""
    paid_retries: int = 0
    """How many attempts paid for a model call and then met an error that uses no attempt."""
    successes_seen: int | None = None
    workers_lost: int = 0
    fingerprint: str | None = None
    """A hash of the request, which tells a repeated key from a conflicting one."""
    ref: str | None = None
    """The `ref` that the request named. A repeated key is the same request, wherever that has moved since."""
    files: list[str] = Field(default_factory=list)
    """Hashes of the stored files that the task uses."""
    reuse: str | None = None
    """For an extraction, a hash of the document and of every option that shapes the answer."""
    reuse_document: list[Any] | None = None
    """The document's part of that hash, from which a retry on another model makes its own."""
    question: str | None = None
    """A hash of all that shapes the answer but the schema, the model and the pack. Jobs that share it share fields."""
    known: Known | None = None
    reading: int = 0
    """Which of its row's readings the job is a part of: 0, SECOND_READING, or a later one by another model."""
    reused_through: str | None = None
    """The job that held the reused answer, if that had itself reused it."""
    fresh: bool = False
    """The job may reuse only the answers of its own batch."""
    leads_pack: bool = Field(default=False, alias="packing")
    """The job leads a pack, whose run has not come to an end."""
    pack_size: int = 1
    unpacked: Unpacked | None = None

    @property
    def stored_files(self) -> list[str]:
        return [*self.files, *(file.sha256 for file in (*self.inherited, *self.job.outputs))]

    @property
    def pages(self) -> tuple[int, int] | None:
        """Give the first and last page, if the job reads a part of a PDF."""
        pages = self.reuse_document and self.reuse_document[1]
        return (pages[0], pages[1]) if pages else None

    def is_over_budget(self, more_tokens: int = 0) -> bool:
        used = self.job.usage.total_tokens if self.job.usage else 0
        documents = self.pack_size if self.leads_pack else 1
        return self.max_tokens is not None and used + more_tokens >= self.max_tokens * documents

    def with_job(self, **changes: Any) -> Self:
        return self.replace(job=self.job.replace(**changes))

    def with_next_attempt(self, **changes: Any) -> Self:
        return self.replace(next_attempt=self.next_attempt.replace(**changes))

    def queued(self) -> Self:
        return self.with_job(state=State.QUEUED, waiting=None)

    def waiting(self, waiting: Waiting) -> Self:
        return self.with_job(state=State.WAITING, waiting=waiting)

    def failed(self, error: JobError, at: datetime) -> Self:
        state = State.CANCELLED if error.code == CANCELLED else State.FAILED
        return self.with_job(state=state, waiting=None, error=error, ended_at=at)

    def cancelled(self, at: datetime) -> Self:
        return self.failed(JobError(code=CANCELLED, message="The job was cancelled."), at)

    def without_worker(self) -> Self:
        """Close the running attempt, if there is one, of a job whose worker has died."""
        if self.job.state is not State.RUNNING:
            return self
        *earlier, attempt = self.job.attempts
        return self.with_job(attempts=[*earlier, attempt.replace(outcome=Outcome.WORKER_LOST)])

    def ended_early(self, cancel: bool, at: datetime) -> Self | None:
        """Give the ended record if a cancellation, the deadline or the budget forbids going on."""
        if cancel:
            return self.cancelled(at)
        if self.deadline and at >= self.deadline:
            return self.failed(JobError(code=DEADLINE, message="The job was not done by its deadline."), at)
        if self.is_over_budget():
            message = f"The job has used its budget of {self.max_tokens:,} tokens. Retry it with a larger max_tokens."
            return self.failed(JobError(code=BUDGET, message=message), at)
        return None

    def started_again(self, host: str | None) -> Self:
        """Make the job begin a new conversation from the first prompt, on `host` or anywhere."""
        return self.replace(
            next_attempt=NextAttempt(timeout=self.next_attempt.timeout), queue=self.queue.replace(host=host)
        )

    def reusing(self, other: Job, at: datetime) -> Self:
        """End the job as `other` ended, without a launch."""
        kept = {name: getattr(other, name) for name in ("state", "response", "data", "quotes", "error")}
        record = self.replace(reused_through=other.id if other.reused_from else None, known=None)
        return record.with_job(**kept, waiting=None, reused_from=other.reused_from or other.id, ended_at=at)

    def after(self, earlier: Job | None, at: datetime) -> Self:
        """End the job as an earlier one with its reuse key ended. A refusal is as sure to come again as an answer."""
        is_final = earlier and (earlier.state is State.SUCCEEDED or earlier.error_code in PERMANENT_ERRORS)
        return self.reusing(earlier, at) if earlier and is_final else self

    def on_model(self, choice: Choice, reuse_task: str | None) -> Self:
        """Move the job to another model, under whose reuse key its answer will be found."""
        reuse = None
        if reuse_task and self.reuse_document:
            reuse = reuse_key(request_hash(reuse_task, choice.model, choice.effort), self.reuse_document)
        queue = self.queue.replace(group=quota_group(choice.model))
        moved = self.with_job(tier=choice.tier, model=choice.model)
        return moved.replace(effort=choice.effort, queue=queue, reuse=reuse, known=None)

    def read_again(self, job_id: str, reading: int, host: str | None, at: datetime) -> Self:
        """Make a new job that asks what this one did, by itself and not in a pack."""
        job = self.job.model_dump(include={"key", "batch", "model", "timeout_seconds", "metadata", "left_out"})
        document = self.reuse_document and [*self.reuse_document[:3], False, *self.reuse_document[4:]]
        return type(self)(
            job=Job(id=job_id, created_at=at, **job),
            queue=self.queue.replace(host=host),
            next_attempt=NextAttempt(timeout=self.job.timeout_seconds),
            reuse_document=document,
            reading=reading,
            **self.model_dump(include={"max_attempts", "max_tokens", "files", "question", "fresh"}),
        )

    def with_timeout(self, seconds: float) -> Self:
        return self.with_job(timeout_seconds=seconds).with_next_attempt(timeout=seconds)

    def with_fresh_attempts(self) -> Self:
        return self.replace(attempts_used=0, backoffs=0, free_retries=0, paid_retries=0, workers_lost=0)

    def retried(self, task: Task, starts_again: bool) -> Self:
        """Queue the job again with fresh attempts. What was cut short is resumed; what was refused starts again."""
        record, code = self, self.job.error_code
        if not task.continues and (starts_again or code in PERMANENT_ERRORS or not record.next_attempt.conversation):
            record = record.started_again(task.host)
        elif record.host:
            record = record.replace(queue=record.queue.replace(host=record.host))
        record = record.with_fresh_attempts().replace(deadline=None)
        return record.with_job(error=None, ended_at=None, reused_from=None).queued()


class NewJob(NamedTuple):
    """A job of a batch that is ready to be stored, with the columns and the input key of its row."""

    record: JobRecord
    task: Task | None
    columns: dict[str, Any] | None = None
    input: str | None = None
