"""Totals, kept in the write that causes them, so that they always equal the jobs' own records."""

from agypool.model.job import Job
from agypool.model.outcome import Outcome, State
from agypool.store import keys
from agypool.store.write import Write


def count(write: Write, before: Job | None, after: Job) -> None:
    tier = after.tier or "model"
    batch = after.batch and keys.BATCH + after.batch
    if before and before.state is State.RUNNING:
        _count_attempt(write, before, after, tier, batch)
    if after.state.ended:
        write.count(keys.COUNTERS, "ended", after.state, after.error.code if after.error else "", tier)
    if batch and after.reused_from and not after.error:
        write.count(batch, "reused")
    for job, by in ((before, -1), (after, 1)):
        if batch and job and job.error:
            write.count(batch, "error", job.error.code, by=by)


def _count_attempt(write: Write, before: Job, after: Job, tier: str, batch: str | None) -> None:
    attempt = after.attempts[-1]
    write.count(keys.COUNTERS, "attempts", attempt.outcome or "", tier)
    write.count(keys.COUNTERS, "resumes", by=attempt.resumed)
    write.count(keys.SUCCESSES, after.model, by=attempt.outcome is Outcome.SUCCESS)
    if batch:
        write.count(batch, "run_ms", by=int((attempt.duration_seconds or 0) * 1000))
        write.count(batch, "ran", by=after.state.ended)
    for kind, tokens in attempt.usage or ():
        write.count(keys.COUNTERS, "tokens", kind, tier, by=tokens)
        if batch:
            write.count(batch, "tokens", kind, by=tokens)
    for denial in after.denials[len(before.denials) :]:
        for key in filter(None, (keys.COUNTERS, batch)):
            write.count(key, "denials", denial.action)


def labelled(fields: dict[str, str], name: str) -> dict[str, int]:
    """The non-zero counts called `name` in a hash, by their labels."""
    prefix = f"{name}|"
    return {key.removeprefix(prefix): int(n) for key, n in fields.items() if key.startswith(prefix) and n != "0"}
