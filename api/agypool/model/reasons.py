"""Why work waits or is paused, and what each reason implies."""

from enum import StrEnum


class WaitReason(StrEnum):
    QUOTA = "quota"
    RESERVE = "reserve"
    AUTH_CHECK = "auth_check"  # a sign-in error that nothing has confirmed yet
    AUTH = "auth"
    BLOCKED = "blocked"
    PAUSED = "paused"
    NO_WORKER = "no_worker"
    BACKOFF = "backoff"
    PACE = "pace"
    REDIS_FULL = "redis_full"
    TURN = "turn"  # another job has the conversation or the folder
    INCOMPLETE = "incomplete"  # only some of the batch's jobs are stored

    @property
    def is_quota_gate(self) -> bool:
        """Tell whether this reason closes the gate of one quota group."""
        return self in (WaitReason.QUOTA, WaitReason.RESERVE)

    @property
    def is_sign_in_gate(self) -> bool:
        """Tell whether this reason closes the gate of a whole sign-in."""
        return self is WaitReason.AUTH_CHECK or self.needs_sign_in

    @property
    def needs_sign_in(self) -> bool:
        """Tell whether the wait lasts until a person repairs the sign-in."""
        return self in (WaitReason.AUTH, WaitReason.BLOCKED)

    @property
    def needs_person(self) -> bool:
        """Tell whether the wait lasts until a person repairs the sign-in or starts a worker."""
        return self is WaitReason.NO_WORKER or self.needs_sign_in


class PauseReason(StrEnum):
    OPERATOR = "operator"
    UNATTENDED = "unattended"  # the foreground command stopped
    BUDGET = "budget"
    FAILURES = "failures"
    CANCEL = "cancel"  # a cancel is under way
    PAYER = "payer"  # the local pool has another sign-in or use_credits setting than the work was submitted under

    @property
    def is_automatic(self) -> bool:
        """Tell whether the batch paused itself, which ends a wait for it."""
        return self in (PauseReason.BUDGET, PauseReason.FAILURES, PauseReason.PAYER)

    @property
    def interrupts_runs(self) -> bool:
        """Tell whether running jobs are stopped, and not left to finish."""
        return self is not PauseReason.FAILURES


class Cause(StrEnum):
    """What holds work, in finer words than WaitReason. The gravest comes first."""

    BLOCKED = "blocked"
    AUTH = "auth"
    REDIS_FULL = "redis_full"
    NO_WORKER = "no_worker"
    OUTAGE = "outage"  # every attempt meets a model error
    ABSENT_HOST = "absent_host"
    BUDGET = "budget"
    FAILURES = "failures"
    PAYER = "payer"
    UNATTENDED = "unattended"
    INCOMPLETE = "incomplete"
    CANCEL = "cancel"
    POOL_PAUSED = "pool_paused"
    PAUSED = "paused"
    QUOTA = "quota"
    RESERVE = "reserve"
    AUTH_CHECK = "auth_check"
    SUBMITTING = "submitting"
    WORKER_LOST = "worker_lost"
    BACKOFF = "backoff"
    TURN = "turn"
    PACE = "pace"

    @property
    def reason(self) -> WaitReason:
        return _CAUSES[self][0]

    @property
    def heading(self) -> str:
        return _CAUSES[self][1]

    @property
    def is_brief(self) -> bool:
        """Tell whether this is a part of ordinary work, which needs no notice."""
        return self in (Cause.WORKER_LOST, Cause.BACKOFF, Cause.TURN, Cause.PACE)

    @property
    def ends_by_itself(self) -> bool:
        return self.is_brief or self in (Cause.QUOTA, Cause.RESERVE, Cause.AUTH_CHECK, Cause.SUBMITTING)

    @property
    def is_own(self) -> bool:
        """Tell whether this is the state of one batch or job, and not of the fleet."""
        return self.reason in (WaitReason.PAUSED, WaitReason.INCOMPLETE) and self is not Cause.POOL_PAUSED

    @property
    def is_fault(self) -> bool:
        """Tell whether something is broken, as opposed to paused or used up."""
        return self.reason.needs_person or self in (Cause.REDIS_FULL, Cause.OUTAGE)


_CAUSES = {
    Cause.BLOCKED: (WaitReason.BLOCKED, "Account blocked"),
    Cause.AUTH: (WaitReason.AUTH, "Signed out"),
    Cause.REDIS_FULL: (WaitReason.REDIS_FULL, "Redis is full"),
    Cause.NO_WORKER: (WaitReason.NO_WORKER, "No workers"),
    Cause.OUTAGE: (WaitReason.BACKOFF, "Model outage"),
    Cause.ABSENT_HOST: (WaitReason.NO_WORKER, "Waiting for a host"),
    Cause.BUDGET: (WaitReason.PAUSED, "Budget spent"),
    Cause.FAILURES: (WaitReason.PAUSED, "Paused by failures"),
    Cause.PAYER: (WaitReason.PAUSED, "Held for another sign-in"),
    Cause.UNATTENDED: (WaitReason.PAUSED, "Interrupted"),
    Cause.INCOMPLETE: (WaitReason.INCOMPLETE, "Partly submitted"),
    Cause.CANCEL: (WaitReason.PAUSED, "Being cancelled"),
    Cause.POOL_PAUSED: (WaitReason.PAUSED, "Pool paused"),
    Cause.PAUSED: (WaitReason.PAUSED, "Batch paused"),
    Cause.QUOTA: (WaitReason.QUOTA, "Waiting for quota"),
    Cause.RESERVE: (WaitReason.RESERVE, "Keeping the reserve"),
    Cause.AUTH_CHECK: (WaitReason.AUTH_CHECK, "Checking the sign-in"),
    Cause.SUBMITTING: (WaitReason.INCOMPLETE, "Being submitted"),
    # Not NO_WORKER, on which a job with the same document would stop waiting, and pay for the answer again.
    Cause.WORKER_LOST: (WaitReason.BACKOFF, "Worker lost"),
    Cause.BACKOFF: (WaitReason.BACKOFF, "Backing off"),
    Cause.TURN: (WaitReason.TURN, "Waiting for its turn"),
    Cause.PACE: (WaitReason.PACE, "Paced"),
}
