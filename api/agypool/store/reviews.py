"""Stores what becomes of a row once its jobs have ended: its assessment, further readings, and a person's decision."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import to_json

from agypool.model.decision import StoredDecision
from agypool.model.record import NewJob
from agypool.model.row import Result, Row
from agypool.store import keys, transitions
from agypool.store.scripts import ScriptRunner
from agypool.store.transitions import LoadedJob
from agypool.store.write import Write, urgent_write


class Assessed(NamedTuple):
    """A row as it is to be stored."""

    row: Row
    result: Result
    """What callers get for it."""


class RowChange(NamedTuple):
    """What is written for one row, if the row is still as it was read."""

    before: Row
    assessed: Sequence[Assessed] = ()
    """The row itself and then, if a document's records were checked anew, its later records."""
    new_jobs: Sequence[NewJob] = ()


class ReviewStore:
    def __init__(self, scripts: ScriptRunner) -> None:
        self._scripts = scripts
        self._redis = scripts.redis

    def save(self, batch_id: str, changes: Sequence[RowChange]) -> list[bool]:
        """Store the changes, and tell which held."""
        return self._scripts.commit_each([_write(batch_id, change) for change in changes])

    def is_cancelled(self, batch_id: str) -> bool:
        """Tell whether the batch has been cancelled and has yet to end, so that no check may add a job to it."""
        return bool(self._redis.hexists(keys.BATCH + batch_id, "is_cancelled"))

    def decisions(self, input_key: str) -> dict[str, StoredDecision]:
        """Give the decisions on an input, by record."""
        stored = self._redis.hgetall(keys.DECISIONS + input_key)
        return {
            name.removeprefix("decision|"): StoredDecision.model_validate_json(text)
            for name, text in stored.items()
            if name.startswith("decision|")
        }

    def decide(
        self,
        batch_id: str,
        decided: Sequence[tuple[Row, StoredDecision]],
        spot_checks: Mapping[int, Sequence[str] | None],
    ) -> bool:
        """Store all the decisions, or none if one of the rows has changed. Each row must have its input key."""
        write = urgent_write()
        for row, decision in decided:
            assert row.input
            _expect_row(write, batch_id, row)
            _expect_decision(write, row)
            write.hset(f"{keys.ROW}{batch_id}:{row.number}", mapping={"input": row.input, "record": row.record})
            write.zadd(keys.INPUT_ROWS + row.input, {f"{batch_id}:{row.number}": 0}, nx=True)
            stored = {"decision": decision.model_dump_json(exclude_defaults=True), "revision": decision.revision}
            for name, value in stored.items():
                write.step("HSET", keys.DECISIONS + row.input, f"{name}|{row.record}", value)
            write.at_end("reassess_rows", row.input, row.record)
        for number, wrong in spot_checks.items():
            key = keys.BATCH + batch_id + keys.SPOT_CHECKS
            write.step(*(("HDEL", key, number) if wrong is None else ("HSET", key, number, json.dumps(wrong))))
        return self._scripts.commit(write).applied

    def spot_checks(self, batch_id: str) -> dict[int, list[str]]:
        """Give, for each row that was drawn at random and decided, the fields that were wrong."""
        stored = self._redis.hgetall(keys.BATCH + batch_id + keys.SPOT_CHECKS)
        return {int(number): json.loads(fields) for number, fields in stored.items()}

    def draw(self, batch_id: str) -> int | None:
        """Give the number of a random `ok` row that no person has decided on."""
        ok, reviewed = (f"{keys.ROWS}{batch_id}:{name}" for name in ("ok", "reviewed"))
        # Of more rows than are reviewed, one is not.
        size = min(self._redis.zcard(reviewed) + 1, 1000)
        drawn = self._redis.zrandmember(ok, -size) or []
        scores = self._redis.zmscore(reviewed, drawn) if drawn else []
        unreviewed = [number for number, score in zip(drawn, scores, strict=True) if score is None]
        return next(map(int, unreviewed or self._redis.zdiff([ok, reviewed])), None)


def _write(batch_id: str, change: RowChange) -> Write:
    write, before, batch = urgent_write(), change.before, keys.BATCH + batch_id
    _expect_row(write, batch_id, before)
    write.expect(f"{keys.ROW}{batch_id}:{before.number}", checked=before.checked)
    if before.jobs and not before.checked and change.assessed and change.assessed[0].row.record:
        write.step("delete_later_records", batch_id, before.number)
    for row, result in change.assessed:
        _expect_decision(write, row)
        if not before.checked:
            _store_findings(write, batch_id, row)
        if row.broken or before.broken:
            write.hset(f"{keys.ROW}{batch_id}:{row.number}", "broken", to_json(row.broken))
        tags = int(result.unchecked), int(bool(result.reviewed))
        write.step("set_row_status", batch_id, row.number, row.status, row.code or "", *tags)
    if change.new_jobs:
        write.expect(batch, is_cancelled=None)
        write.hincrby(batch, "extra_jobs", len(change.new_jobs))
        _add_jobs(write, batch_id, before, change.new_jobs)
    write.at_end("update_batch_state", batch_id)
    write.at_end("PUBLISH", keys.CHANGED, batch_id)
    return write


def _store_findings(write: Write, batch_id: str, row: Row) -> None:
    name = f"{batch_id}:{row.number}"
    found = {"findings": row.findings, "evidence": row.evidence, "standing": row.standing}
    fields: dict[Any, Any] = {"found": to_json({key: value for key, value in found.items() if value})}
    fields |= {"checked": row.checked} if row.checked else {}
    if row.record and row.input:
        fields |= {"record": row.record, "columns": to_json(row.columns)}
        if not row.jobs:
            fields |= {"jobs": "", "status": "pending", "input": row.input, "revision": row.revision}
            write.zadd(f"{keys.ROWS}{batch_id}:all", {str(row.number): row.number})
            write.zadd(keys.INPUT_ROWS + row.input, {name: 0})
    write.hset(keys.ROW + name, mapping=fields)


def _add_jobs(write: Write, batch_id: str, row: Row, jobs: Sequence[NewJob]) -> None:
    key = f"{keys.ROW}{batch_id}:{row.number}"
    write.hset(key, "jobs", " ".join([*row.jobs, *(new.record.job.id for new in jobs)]))
    write.hsetnx(key, "open", "0")
    for _ in jobs:
        write.step("update_row", batch_id, row.number, "queued", "")
    for new in jobs:
        transitions.create(write, LoadedJob(new.record, new.task))


def _expect_row(write: Write, batch_id: str, row: Row) -> None:
    write.expect(keys.BATCH + batch_id, draft=None)
    revision = str(row.revision) if row.revision else None
    write.expect(f"{keys.ROW}{batch_id}:{row.number}", revision=revision, status=row.status)


def _expect_decision(write: Write, row: Row) -> None:
    if row.input:
        revision = str(row.decision.revision) if row.decision else None
        write.expect(keys.DECISIONS + row.input, **{f"revision|{row.record}": revision})
