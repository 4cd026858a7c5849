"""Tells what a batch would cost, without storing it."""

from contextlib import suppress

from agypool.model.base import Model
from agypool.model.errors import Conflict, NotFound
from agypool.model.ids import row_number
from agypool.model.outcome import State
from agypool.model.record import Known, NewJob
from agypool.store import Store
from agypool.submit.batch import BatchItem, Submission, new_header, planned_jobs

_BYTES_PER_TOKEN = 4
_TOKENS_FOR_A_PAGE, _TOKENS_FOR_A_FIELD, _TOKENS_FOR_A_TEXT = 560, 25, 500
_TOKENS_FOR_A_CALL, _TOKENS_FOR_A_TOOL, _TOKENS_FOR_CODING = 500, 650, 8400
"""What agy is reported to add to each model call: for a lean agent, for each of its tools, and for its own agent."""
_BATCHES_SEARCHED = 50


class Estimate(Model):
    new: int = 0
    """Rows that need a model."""
    partly_reused: int = 0
    """Those of the new rows that ask for only some of their fields."""
    reused: int = 0
    failed: int = 0
    """Rows that would fail without a model."""
    tokens: int = 0
    """Escalations and retries come on top."""
    tokens_per_escalation: int | None = None
    """With `escalate`, what each doubtful row adds, unless that tier has read it before."""
    is_measured: bool = False
    """The tokens follow from an earlier run of the same command, and not from the inputs' sizes."""


def estimate(store: Store | None, submission: Submission, key: str | None, fresh: bool) -> Estimate:
    """Count what would run and what would be reused. Without a store, nothing has been paid for."""
    counts, jobs, tokens, seen = dict.fromkeys(("new", "partly_reused", "reused", "failed"), 0), 0, 0, set[str]()
    escalates, first_readings = submission.layout.escalate, 0
    done = _done_rows(store, submission, key) if store and not fresh else set()
    for chunk in planned_jobs(store, new_header(submission, None, None), 0, submission, fresh):
        rows: dict[int | None, list[tuple[BatchItem, NewJob]]] = {}
        for item, new in chunk:
            rows.setdefault(row_number(new.record.job.id), []).append((item, new))
        for number, own in rows.items():
            to_run = [pair for pair in own if pair[1].record.job.state is State.QUEUED and pair[0].reuse not in seen]
            to_run = [] if number in done else to_run
            seen.update(item.reuse for item, _ in own if item.reuse)
            counts["new" if to_run else "failed" if own[0][1].record.job.error else "reused"] += 1
            counts["partly_reused"] += any(new.record.known for _, new in to_run)
            jobs += len(to_run)
            first_readings += sum(_tokens(item, None, 1) for item, _ in own if escalates and not item.reading)
            tokens += sum(_tokens(item, new.record.known, submission.pack) for item, new in to_run)
    measured = store and not counts["partly_reused"] and _tokens_per_job(store, submission)
    return Estimate(
        **counts,
        tokens=round(measured * jobs) if measured else tokens,
        tokens_per_escalation=first_readings // submission.total if escalates else None,
        is_measured=bool(measured),
    )


def _done_rows(store: Store, submission: Submission, key: str | None) -> set[int]:
    """Give the answered rows of the stored batch that the same command would go on with."""
    with suppress(NotFound, Conflict):
        batch_id = store.batches.with_key(key or submission.fingerprint)
        if batch_id and store.batches.header(batch_id).fingerprint == submission.fingerprint:
            chunks = (chunk for status in ("ok", "review") for chunk in store.rows.walk(batch_id, status))
            return {row.number for chunk in chunks for row in chunk if not row.code}
    return set()


def _tokens_per_job(store: Store, submission: Submission) -> float | None:
    for batch_id in store.batches.latest(_BATCHES_SEARCHED) if submission.command else ():
        with suppress(NotFound, Conflict):
            header, batch = store.batches.header(batch_id), store.batches.get(batch_id)
            is_alike = header.command == submission.command and header.layout.identity == submission.layout.identity
            if is_alike and batch.usage and batch.ran and submission.pack == 1:
                return batch.usage.total_tokens / batch.ran
    return None


def _tokens(item: BatchItem, known: Known | None, pack: int) -> int:
    task = item.prepared.task
    fields = len((task.answer_schema or {}).get("properties", ())) - (len(known.fields) if known else 0)
    tools = bool(task.answer_schema) + bool(task.files)
    agent = _TOKENS_FOR_A_CALL + _TOKENS_FOR_A_TOOL * tools if task.only_answers else _TOKENS_FOR_CODING
    call = agent // (pack if item.text_to_pack else 1) + len(task.prompt.encode()) // _BYTES_PER_TOKEN
    files = _TOKENS_FOR_A_PAGE * item.pages or sum(file.size for file in task.files) // _BYTES_PER_TOKEN
    # Opening files, or looking around a folder, takes at least a second call.
    calls = 2 if task.files or not task.only_answers else 1
    return calls * call + files + (_TOKENS_FOR_A_FIELD * fields or _TOKENS_FOR_A_TEXT)
