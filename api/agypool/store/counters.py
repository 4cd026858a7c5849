"""Keeps totals in the write that causes them, so that they always equal the jobs' own records."""

import math
from bisect import bisect_left
from collections.abc import Mapping

from agypool.model.job import Job
from agypool.model.outcome import Outcome, State
from agypool.model.tier import quota_group
from agypool.store import keys
from agypool.store.write import Write

EXACT_MODEL = "model"
"""The tier of a job that named a model."""
ACTIONS = ("command", "read_file", "write_file", "read_url", "execute_url", "mcp", "other")
BOUNDS = {
    "run": (1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 3600, 14_400, math.inf),
    "wait": (0.1, 1, 5, 15, 60, 300, 900, 3600, 18_000, 86_400, 604_800, math.inf),
}
"""The upper bounds of each histogram's buckets, in seconds. A wait can last a quota window: five hours, or a week."""
ERRORS, ERRED_AT = "errors|", "erred_at|"
"""With a quota group, these name the fleet's fields for its model errors in a row, and for when the last one ended."""
_MODEL_ERRORS = (Outcome.CAPACITY, Outcome.CRASH, Outcome.STALLED)
_ANSWERS = (Outcome.SUCCESS, Outcome.SCHEMA, Outcome.UNREAD, Outcome.DENIED, Outcome.CONTENT_BLOCKED)


def count(write: Write, before: Job | None, after: Job) -> None:
    tier = after.tier or EXACT_MODEL
    batch = after.batch and keys.BATCH + after.batch
    if before and before.state is State.RUNNING:
        _count_attempt(write, before, after, tier, batch)
    if before and after.started_at and not before.started_at:
        _observe(write, "wait", tier, (after.started_at - after.created_at).total_seconds())
    if batch and after.state is State.SUCCEEDED and after.usage_is_share and not after.attempts:
        write.count(batch, "ran")
    if after.state.ended:
        write.count(keys.COUNTERS, "ended", after.state, after.error_code, tier)
    if after.reused_from and not after.error:
        for key in filter(None, (keys.COUNTERS, batch)):
            write.count(key, "reused")
    for job, by in ((before, -1), (after, 1)):
        if batch and job and job.error:
            write.count(batch, "error", job.error.code, by=by)


def _count_attempt(write: Write, before: Job, after: Job, tier: str, batch: str | None) -> None:
    attempt = after.attempts[-1]
    write.count(keys.COUNTERS, "attempts", attempt.outcome or "", tier)
    # A follow-up's first attempt is in an earlier conversation too, but the caller asked for that.
    write.count(keys.COUNTERS, "resumes", by=attempt.resumed and len(after.attempts) > 1)
    if attempt.outcome in _ANSWERS:
        write.step("HDEL", keys.FLEET, ERRORS + quota_group(after.model))
    elif attempt.outcome in _MODEL_ERRORS:
        ended = attempt.started_at.timestamp() + (attempt.duration_seconds or 0)
        write.count(keys.FLEET, ERRORS + quota_group(after.model))
        write.hset(keys.FLEET, ERRED_AT + quota_group(after.model), str(int(ended * 1000)))
    write.count(keys.SUCCESSES, after.model, by=attempt.outcome is Outcome.SUCCESS)
    _observe(write, "run", tier, attempt.duration_seconds or 0)
    if batch:
        write.count(batch, "run_ms", by=int((attempt.duration_seconds or 0) * 1000))
        write.count(batch, "ran", by=after.state.ended)
    for kind, tokens in attempt.usage or ():
        write.count(keys.COUNTERS, "tokens", kind, tier, by=tokens)
        if batch:
            write.count(batch, "tokens", kind, by=tokens)
    for denial in after.denials[len(before.denials) :]:
        # agy names the action, and this hash is read whole at every scrape.
        write.count(keys.COUNTERS, "denials", denial.action if denial.action in ACTIONS else "other")
        if batch:
            write.count(batch, "denials", denial.action)


def _observe(write: Write, name: str, tier: str, seconds: float) -> None:
    """Count a duration in the smallest bucket that fits. The reader adds the buckets up."""
    seconds, bounds = max(seconds, 0), BOUNDS[name]  # two hosts' clocks can differ
    write.count(keys.COUNTERS, name, str(bounds[bisect_left(bounds, seconds)]), tier)
    write.count(keys.COUNTERS, f"{name}_ms", tier, by=round(seconds * 1000))


def labelled(fields: Mapping[str, str | int], name: str) -> dict[str, int]:
    """Give the non-zero counts called `name` in a hash, by their labels."""
    prefix = f"{name}|"
    return {key.removeprefix(prefix): int(n) for key, n in fields.items() if key.startswith(prefix) and int(n)}


def total(fields: Mapping[str, str | int], name: str) -> int:
    return sum(labelled(fields, name).values())
