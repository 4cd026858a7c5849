"""Decides what a caller's `retry` makes of a job that has ended. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from agypool.model.budget import NO_BUDGET
from agypool.model.record import SECOND_READING, JobRecord
from agypool.model.task import Task
from agypool.model.tier import MODEL_TIMEOUT, Choice, Tier


@dataclass(frozen=True)
class Retry:
    codes: Collection[str]
    choice: Choice | None = None
    timeout: float | None = None
    max_tokens: int | Literal["none"] | None = None
    tiers: Mapping[str, Tier] = field(default_factory=dict)
    reuse_task: str | None = None
    least_timeouts: Mapping[str, float] = field(default_factory=dict)
    """By job id, a timeout that counts only if it is longer than the one that the job has reached."""
    rereads: bool = True
    """Also the jobs in which another model reads a row again."""

    def apply(self, record: JobRecord, task: Task) -> JobRecord | None:
        """Give the job queued again, or None if it has another error or has spent its budget."""
        job, timeout = record.job, self.timeout
        if self.max_tokens:
            record = record.replace(max_tokens=None if self.max_tokens == NO_BUDGET else self.max_tokens)
        if job.error_code not in self.codes or record.is_over_budget():
            return None
        if record.reading > SECOND_READING and not self.rereads:
            return None
        if self.choice:
            record = record.on_model(self.choice, self.reuse_task)
            # A timeout that the caller chose stays, and one that came with the old tier goes with it.
            old_tier = self.tiers.get(job.tier or "")
            if job.timeout_seconds == (old_tier.timeout if old_tier else MODEL_TIMEOUT):
                timeout = timeout or self.choice.timeout
        if (least := self.least_timeouts.get(job.id, 0)) >= record.next_attempt.timeout:
            timeout = least
        return (record.with_timeout(timeout) if timeout else record).retried(task, starts_again=bool(self.choice))
