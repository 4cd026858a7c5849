"""Fills a pool with ended jobs and with history, far faster than workers could."""

import secrets
from datetime import timedelta

from agypool.model.base import now
from agypool.model.batch import BatchHeader, TableLayout
from agypool.model.fleet import Gate
from agypool.model.history import Sample
from agypool.model.ids import row_job_id
from agypool.model.job import Attempt, JobError, Usage
from agypool.model.outcome import State
from agypool.model.record import NewJob
from agypool.store import keys
from support.environment import preparer_of


def stock_batch(pool, name, total, fate):
    """`fate(index)` is "ok", an error code, or None for a job that stays queued. Gives the batch's id."""
    preparer = preparer_of(pool)
    prepared = preparer.prepare(preparer.spec("Which team should take this ticket?", {}))
    layout = TableLayout(columns=["ticket", "subject"], text=True)
    batch_id = f"b-{secrets.token_hex(5)}"
    fixed = {"kind": "jobs", "fingerprint": batch_id, "group": "gemini", "created_at": now(), "layout": layout}
    header = BatchHeader(id=batch_id, name=name, total=total, **fixed)
    usage = Usage(input_tokens=15_200, output_tokens=90, total_tokens=15_290)
    ran = {"started_at": now(), "timeout_seconds": 600, "duration_seconds": 8, "usage": usage}
    attempt = Attempt(number=1, outcome="SUCCESS", worker="w-stock", host="h-stock", agy_version="1.5.19", **ran)

    def job(index):
        if not index % 1000:  # or a worker would erase the draft as abandoned
            store.drafts.renew(header.id)
        row = {"ticket": f"T-{index + 1}", "subject": f"Order {index * 7 + 1000} has not arrived"}
        record, end = prepared.record(row_job_id(header.id, index + 1), header.id), fate(index)
        if end == "ok":
            answer = {"response": "Shipping", "attempts": [attempt], "usage": usage}
            record = record.with_job(state=State.SUCCEEDED, ended_at=now(), **answer)
        elif end:
            record = record.failed(JobError(code=end, message=f"Row {index + 1} was stored as failed."), now())
        return NewJob(record, prepared.task, row)

    with pool._session() as store:
        store.drafts.begin(header)
        store.drafts.fill(header, map(job, range(total)))
    return header.id


def stock_history(pool, minutes, gauged=True):
    """Up to now, a sample a minute: of every five hours, four at work and the last waiting for quota."""
    samples, done, end = [], 0, now()
    for minute in range(minutes):
        at, into = end - timedelta(minutes=minutes - minute), minute % 300
        gate = Gate(sign_in="login", group="gemini", reason="quota", until=at + timedelta(minutes=300 - into))
        left = {"login|gemini|5h": max(1 - into / 240, 0), "login|gemini|weekly": 1 - minute / 4000}
        totals = {"succeeded": done, "failed": done // 40, "tokens": done * 15_290}
        gates = [gate] if into >= 240 else []
        samples.append(Sample(at=at, running=4, paused=False, gates=gates, remaining=left if gauged else {}, **totals))
        done += 0 if gates else 24 + minute * 7 % 11
    with pool._session() as store:
        store.scripts.redis.lpush(keys.HISTORY, *(sample.model_dump_json() for sample in reversed(samples)))
