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


class HoldCause(StrEnum):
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
        return self in (HoldCause.WORKER_LOST, HoldCause.BACKOFF, HoldCause.TURN, HoldCause.PACE)

    @property
    def ends_by_itself(self) -> bool:
        return self.is_brief or self in (HoldCause.QUOTA, HoldCause.RESERVE, HoldCause.AUTH_CHECK, HoldCause.SUBMITTING)

    @property
    def is_own(self) -> bool:
        """Tell whether this is the state of one batch or job, and not of the fleet."""
        return self.reason in (WaitReason.PAUSED, WaitReason.INCOMPLETE) and self is not HoldCause.POOL_PAUSED

    @property
    def is_fault(self) -> bool:
        """Tell whether something is broken, as opposed to paused or used up."""
        return self.reason.needs_person or self in (HoldCause.REDIS_FULL, HoldCause.OUTAGE)


_CAUSES = {
    HoldCause.BLOCKED: (WaitReason.BLOCKED, "Account blocked"),
    HoldCause.AUTH: (WaitReason.AUTH, "Signed out"),
    HoldCause.REDIS_FULL: (WaitReason.REDIS_FULL, "Redis is full"),
    HoldCause.NO_WORKER: (WaitReason.NO_WORKER, "No workers"),
    HoldCause.OUTAGE: (WaitReason.BACKOFF, "Model outage"),
    HoldCause.ABSENT_HOST: (WaitReason.NO_WORKER, "Waiting for a host"),
    HoldCause.BUDGET: (WaitReason.PAUSED, "Budget spent"),
    HoldCause.FAILURES: (WaitReason.PAUSED, "Paused by failures"),
    HoldCause.PAYER: (WaitReason.PAUSED, "Held for another sign-in"),
    HoldCause.UNATTENDED: (WaitReason.PAUSED, "Interrupted"),
    HoldCause.INCOMPLETE: (WaitReason.INCOMPLETE, "Partly submitted"),
    HoldCause.CANCEL: (WaitReason.PAUSED, "Being cancelled"),
    HoldCause.POOL_PAUSED: (WaitReason.PAUSED, "Pool paused"),
    HoldCause.PAUSED: (WaitReason.PAUSED, "Batch paused"),
    HoldCause.QUOTA: (WaitReason.QUOTA, "Waiting for quota"),
    HoldCause.RESERVE: (WaitReason.RESERVE, "Keeping the reserve"),
    HoldCause.AUTH_CHECK: (WaitReason.AUTH_CHECK, "Checking the sign-in"),
    HoldCause.SUBMITTING: (WaitReason.INCOMPLETE, "Being submitted"),
    # Not NO_WORKER, on which a job with the same document would stop waiting, and pay for the answer again.
    HoldCause.WORKER_LOST: (WaitReason.BACKOFF, "Worker lost"),
    HoldCause.BACKOFF: (WaitReason.BACKOFF, "Backing off"),
    HoldCause.TURN: (WaitReason.TURN, "Waiting for its turn"),
    HoldCause.PACE: (WaitReason.PACE, "Paced"),
}
