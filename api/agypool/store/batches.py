"""Reads, pauses, resumes and cancels batches."""

from typing import Any, Literal

from agypool.model.base import digest
from agypool.model.batch import Batch, BatchHeader
from agypool.model.budget import NO_BUDGET
from agypool.model.errors import Conflict, NotFound
from agypool.model.fleet import Fleet, from_epoch_ms
from agypool.model.holds import Backlog, Owner, Standing, standing, submitting
from agypool.model.ids import is_batch_id
from agypool.model.job import Usage
from agypool.model.outcome import State
from agypool.model.reasons import PauseReason
from agypool.model.row import ROW_STATUSES, UNASSESSED
from agypool.store import keys
from agypool.store.backlogs import batch_backlog, owner_of, pool_backlogs
from agypool.store.counters import labelled
from agypool.store.drafts import ERASING
from agypool.store.fleet import FleetStore
from agypool.store.jobs import JobStore
from agypool.store.rows import CHUNK, RowStore, queue_counts
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write, urgent_write


class BatchStore:
    def __init__(self, scripts: ScriptRunner, jobs: JobStore, row_store: RowStore, fleet: FleetStore) -> None:
        self._scripts = scripts
        self._redis = scripts.redis
        self._jobs = jobs
        self._rows = row_store
        self._fleet = fleet

    def with_key(self, key: str) -> str | None:
        return self._redis.hget(keys.BATCH_KEYS, digest(key)) or None

    def exists(self, batch_id: str) -> bool:
        return is_batch_id(batch_id) and self._redis.zscore(keys.BATCHES, batch_id) is not None

    def header(self, batch_id: str) -> BatchHeader:
        """Give the header, for reading the batch's rows. A draft is refused, since some of them are missing."""
        if "draft" in (fields := self._fields(batch_id)):
            raise Conflict(f"There are no results yet. {submitting(owner_of(batch_id, fields, None)).message}")
        return BatchHeader.model_validate_json(fields["header"])

    def get(self, batch_id: str) -> Batch:
        pipe = self._redis.pipeline().hgetall(keys.BATCH + batch_id).hget(keys.HELD, batch_id)
        pipe.smembers(keys.BATCH + batch_id + keys.BATCH_QUEUES)
        queue_counts(pipe, batch_id, (UNASSESSED, "unchecked", "reviewed", *ROW_STATUSES))
        fields, payer, queues, checking, unchecked, reviewed, *statuses = pipe.execute()
        header = BatchHeader.model_validate_json(_existing(batch_id, fields)["header"])
        owner = owner_of(batch_id, fields, payer)
        counts, holds = self._standing(owner, fields, queues)
        first = holds[0] if holds and not (holds[0].cause.is_brief and counts[State.QUEUED]) else None
        waiting = first.waiting if first else None
        open_state: Any = "waiting" if waiting and not counts[State.RUNNING] else "running"
        tokens = labelled(fields, "tokens")
        return Batch(
            id=header.id,
            kind=header.kind,
            name=header.name,
            state="ended" if "ended_at" in fields else "paused" if owner.pause_reason else open_state,
            total=header.total + int(fields.get("extra_jobs", 0)),
            counts=counts,
            rows=dict(zip(ROW_STATUSES, statuses, strict=True)),
            checking=checking,
            unchecked=unchecked,
            reviewed=reviewed,
            waiting=waiting,
            holds=holds,
            errors=labelled(fields, "error"),
            denials=labelled(fields, "denials"),
            usage=Usage(**tokens) if tokens else None,
            export_errors={
                name.removeprefix(keys.EXPORT_ERROR): message
                for name, message in fields.items()
                if name.startswith(keys.EXPORT_ERROR)
            },
            reused=int(fields.get("reused", 0)),
            ran=int(fields.get("ran", 0)),
            run_seconds=int(fields.get("run_ms", 0)) / 1000,
            max_tokens=int(fields["max_tokens"]) if "max_tokens" in fields else None,
            paused=owner.pause_reason,
            compared_with=next((name for name in fields.get("comparison", "").split() if name != batch_id), None),
            created_at=header.created_at,
            ended_at=from_epoch_ms(fields["ended_at"]) if "ended_at" in fields else None,
        )

    def latest(self, count: int) -> list[str]:
        return list(self._redis.zrevrange(keys.BATCHES, 0, count - 1))

    def newest_first(self, batch_ids: list[str]) -> list[str]:
        times = self._redis.zmscore(keys.BATCHES, batch_ids) if batch_ids else []
        return [name for _, name in sorted(zip((ms or 0 for ms in times), batch_ids, strict=True), reverse=True)]

    def unended(self) -> list[str]:
        return sorted(self._redis.smembers(keys.OPEN_BATCHES))

    def backlogs(self, fleet: Fleet) -> list[Backlog]:
        """Give all the pool's jobs, by the batch or job that they are paused and held with."""
        return pool_backlogs(self._redis, fleet)

    def with_failed_exports(self) -> list[str]:
        """Name the batches that have an output which the local pool could not write."""
        owners, pipe = self._redis.hgetall(keys.EXPORT_OWNERS), self._redis.pipeline(transaction=False)
        for path, batch_id in owners.items():
            pipe.hexists(keys.BATCH + batch_id, keys.EXPORT_ERROR + path)
        return sorted({batch_id for batch_id, failed in zip(owners.values(), pipe.execute(), strict=True) if failed})

    def ended_since(self, batch_id: str, cursor: str, seconds: float) -> tuple[list[str], str]:
        """Wait so long for jobs that ended after `cursor` (at first "0"). Gives their ids and the next cursor."""
        stream = f"{keys.BATCH}{batch_id}:ended"
        reply = self._redis.xread({stream: cursor}, count=CHUNK, block=max(1, int(seconds * 1000)))
        entries = reply[0][1] if reply else []
        return [fields["job"] for _, fields in entries], entries[-1][0] if entries else cursor

    def await_change(self, batch_id: str, seconds: float) -> None:
        """Block until another job has ended, or for so many seconds."""
        pipe = self._redis.pipeline().xrevrange(f"{keys.BATCH}{batch_id}:ended", count=1)
        last, ended = pipe.hget(keys.BATCH + batch_id, "ended_at").execute()
        if not ended:
            self.ended_since(batch_id, last[0][0] if last else "0", seconds)

    def pause(self, batch_id: str, reason: PauseReason = PauseReason.OPERATOR) -> None:
        """Pause the batch. The end of a foreground command replaces no other reason, since a rerun would undo that."""
        write = self._guarded(batch_id)
        write.expect(keys.BATCH + batch_id, ended_at=None)
        command = "HSETNX" if reason is PauseReason.UNATTENDED else "HSET"
        write.step(command, keys.BATCH + batch_id, "paused", reason.value)
        self._scripts.commit(write)

    def resume(self, batch_id: str, only: PauseReason | None = None) -> None:
        """End the batch's pause, whatever its reason or `only` one. A batch that has spent its budget stays paused."""
        write = self._guarded(batch_id)
        if only:
            write.step("end_pause", batch_id, only.value)
        else:
            write.hdel(keys.BATCH + batch_id, "streak")
            write.step("release_from_payer", batch_id)
            write.step("end_pause", batch_id)
        write.step("update_batch_state", batch_id)
        self._scripts.commit(write)

    def set_budget(self, batch_id: str, max_tokens: int | Literal["none"]) -> None:
        """Change the budget, which ends or begins the pause that a spent one causes."""
        write = self._guarded(batch_id)
        if max_tokens == NO_BUDGET:
            write.hdel(keys.BATCH + batch_id, "max_tokens")
        else:
            write.hset(keys.BATCH + batch_id, "max_tokens", str(max_tokens))
        write.step("end_pause", batch_id, PauseReason.BUDGET.value)
        write.step("update_batch_state", batch_id)
        self._scripts.commit(write)

    def cancel(self, batch_id: str) -> None:
        # It is paused first, so that nothing starts or runs on while a long batch is gone through.
        self.pause(batch_id, PauseReason.CANCEL)
        write = self._guarded(batch_id)
        write.hset(keys.BATCH + batch_id, "is_cancelled", "1")
        self._scripts.commit(write)
        for job_ids in self._rows.job_ids(batch_id, "pending"):
            self._jobs.cancel(job_ids)
        # Format 1 could hold a batch with only some of its rows, which would otherwise never end.
        write = self._guarded(batch_id)
        write.hset(keys.BATCH + batch_id, "total", self._fields(batch_id)["rows"])
        self._scripts.commit(write)
        self.resume(batch_id, only=PauseReason.CANCEL)

    def link_comparison(self, as_files: str, as_text: str) -> None:
        """Note on both batches of a comparison which two they are."""
        for batch_id in (as_files, as_text):
            write = self._guarded(batch_id)
            write.hset(keys.BATCH + batch_id, "comparison", f"{as_files} {as_text}")
            self._scripts.commit(write)

    def with_compared(self, batch_id: str) -> list[str]:
        """Name the batch and, if it is still stored, the other batch of its comparison."""
        return list(filter(self.exists, dict.fromkeys([batch_id, *self.comparison_ids(batch_id)])))

    def comparison_ids(self, batch_id: str) -> list[str]:
        """Name the two batches of the latest comparison that this one was in: as files, and as text."""
        return self._fields(batch_id).get("comparison", "").split()

    def _guarded(self, batch_id: str) -> Write:
        """Start a write that holds only while the batch exists."""
        write = urgent_write()
        write.expect(keys.BATCH + batch_id, header=self._fields(batch_id)["header"])
        return write

    def _fields(self, batch_id: str) -> dict[str, str]:
        return _existing(batch_id, self._redis.hgetall(keys.BATCH + batch_id))

    def _standing(self, owner: Owner, fields: dict[str, str], queues: set[str]) -> Standing:
        counts = {state: int(fields.get(state, 0)) for state in State}
        if "ended_at" in fields:
            return Standing(counts, [])
        fleet = self._fleet.read()
        return standing(fleet, [batch_backlog(self._redis, fleet, owner, counts, queues)])


def _existing(batch_id: str, fields: dict[str, str]) -> dict[str, str]:
    if "header" not in fields or fields.get("draft") == ERASING:
        raise NotFound(f"There is no batch {batch_id!r}. `agypool status` lists them.")
    return fields
