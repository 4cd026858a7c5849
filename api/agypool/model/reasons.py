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
