"""Stores, reads, pauses and cancels batches."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from agypool.model.base import digest
from agypool.model.batch import Batch, BatchHeader, ExportTarget, pause_notice
from agypool.model.errors import Conflict, NotFound
from agypool.model.fleet import from_epoch_ms
from agypool.model.ids import is_batch_id
from agypool.model.job import Usage, Waiting
from agypool.model.outcome import State
from agypool.model.reasons import PauseReason, WaitReason
from agypool.model.record import NewJob, QueueKey
from agypool.store import keys, rows, rq_side, transitions
from agypool.store.counters import labelled
from agypool.store.fleet import FleetStore
from agypool.store.jobs import JobStore
from agypool.store.rows import CHUNK, RowStore
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write, urgent_write

AT_A_TIME = 25
"""This many jobs go through each stage of a submit together. Many more would keep the garbage collector busy."""


class BatchStore:
    def __init__(self, scripts: ScriptRunner, jobs: JobStore, row_store: RowStore, fleet: FleetStore) -> None:
        self._scripts = scripts
        self._redis = scripts.redis
        self._jobs = jobs
        self._rows = row_store
        self._fleet = fleet

    def begin(self, header: BatchHeader, fresh: bool = False) -> tuple[BatchHeader, int]:
        """Create the batch, unless its key names one and `fresh` is false. Gives it, and how many rows it has."""
        write = Write()
        if header.key and not fresh:
            write.expect(keys.BATCH_KEYS, **{header.key: None})
        fields: dict[Any, Any] = {"header": header.model_dump_json(), "total": header.total, "rows": 0}
        write.hset(keys.BATCH + header.id, mapping=fields | {"assess": int(header.needs_assessment)})
        write.zadd(keys.BATCHES, {header.id: int(header.created_at.timestamp() * 1000)})
        if header.key:
            write.hset(keys.BATCH_KEYS, header.key, header.id)
        write.step("update_batch_state", header.id)
        if self._scripts.commit(write).applied:
            return header, 0
        earlier = self.header(self._redis.hget(keys.BATCH_KEYS, header.key))
        if earlier.fingerprint != header.fingerprint:
            raise Conflict(f"That key belongs to another batch, {earlier.id}. Choose a new key.")
        return earlier, self._stored_rows(earlier.id)

    def fill(self, header: BatchHeader, start: int, jobs: Iterator[NewJob]) -> None:
        """Add the rows after the first `start`, each with its job. Rival submitters add each row only once."""
        key = keys.BATCH + header.id
        numbered = enumerate(jobs, start + 1)
        # Redis takes one chunk while the next is being made.
        with ThreadPoolExecutor(1) as sender:
            sent = None
            for stored in range(start, header.total, CHUNK):
                write, chunk = Write(), islice(numbered, CHUNK)
                write.expect(key, rows=str(stored))
                while some := dict(islice(chunk, AT_A_TIME)):
                    rows.add(write, header.id, ((at, new.record.job.id, new.columns) for at, new in some.items()))
                    transitions.create_all(write, list(some.values()))
                write.hset(key, mapping={"rows": min(stored + CHUNK, header.total), "total": header.total})
                if sent:
                    sent.result()
                sent = sender.submit(self._add_chunk, header.id, write)
            if sent:
                sent.result()

    def with_key(self, key: str) -> str | None:
        return self._redis.hget(keys.BATCH_KEYS, digest(key)) or None

    def exists(self, batch_id: str) -> bool:
        return is_batch_id(batch_id) and bool(self._redis.exists(keys.BATCH + batch_id))

    def header(self, batch_id: str) -> BatchHeader:
        return BatchHeader.model_validate_json(self._fields(batch_id)["header"])

    def get(self, batch_id: str) -> Batch:
        fields = self._fields(batch_id)
        header = BatchHeader.model_validate_json(fields["header"])
        counts = {state: int(fields.get(state, 0)) for state in State}
        held, waiting = (0, None) if "ended_at" in fields else self._held(batch_id, fields, counts)
        counts[State.QUEUED] -= held
        counts[State.WAITING] += held
        open_state: Any = "waiting" if waiting and not counts[State.RUNNING] else "running"
        tokens = labelled(fields, "tokens")
        return Batch(
            id=header.id,
            kind=header.kind,
            name=header.name,
            state="ended" if "ended_at" in fields else "paused" if "paused" in fields else open_state,
            total=header.total,
            counts=counts,
            waiting=waiting,
            errors=labelled(fields, "error"),
            denials=labelled(fields, "denials"),
            usage=Usage(**tokens) if tokens else None,
            reused=int(fields.get("reused", 0)),
            ran=int(fields.get("ran", 0)),
            run_seconds=int(fields.get("run_ms", 0)) / 1000,
            max_tokens=int(fields["max_tokens"]) if "max_tokens" in fields else None,
            paused=PauseReason(fields["paused"].partition(":")[0]) if "paused" in fields else None,
            compared_with=next((name for name in fields.get("comparison", "").split() if name != batch_id), None),
            created_at=header.created_at,
            ended_at=from_epoch_ms(fields["ended_at"]) if "ended_at" in fields else None,
        )

    def latest(self, count: int) -> list[str]:
        return list(self._redis.zrevrange(keys.BATCHES, 0, count - 1))

    def unended(self) -> list[str]:
        return sorted(self._redis.smembers(keys.OPEN_BATCHES))

    def count_paused_jobs(self) -> int:
        fields = (self._redis.hmget(keys.BATCH + name, ("paused", "queued", "waiting")) for name in self.unended())
        return sum(int(queued or 0) + int(waiting or 0) for paused, queued, waiting in fields if paused)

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
        write = urgent_write()
        write.expect(keys.BATCH + batch_id, ended_at=None, header=self._fields(batch_id)["header"])
        write.hset(keys.BATCH + batch_id, "paused", reason.value)
        self._scripts.commit(write)

    def resume(self, batch_id: str) -> None:
        write = Write()
        write.expect(keys.BATCH + batch_id, header=self._fields(batch_id)["header"])
        write.hdel(keys.BATCH + batch_id, "paused", "streak", "streak_code")
        write.step("update_batch_state", batch_id)  # which pauses it again if its budget is spent
        write.step("mark_batch_ready", batch_id)
        self._scripts.commit(write)

    def cancel(self, batch_id: str) -> None:
        # It is paused first, so that nothing starts or runs on while a long batch is gone through.
        self.pause(batch_id, PauseReason.CANCEL)
        self.schedule_export(batch_id, None)
        for job_ids in self._rows.job_ids(batch_id, "pending"):
            self._jobs.cancel(job_ids)
        # A batch whose submitter died would otherwise never end.
        write = urgent_write()
        write.hset(keys.BATCH + batch_id, "total", str(self._stored_rows(batch_id)))
        write.step("update_batch_state", batch_id)
        self._scripts.commit(write)

    def set_budget(self, batch_id: str, max_tokens: int | None) -> None:
        write = Write()
        if max_tokens:
            write.hset(keys.BATCH + batch_id, "max_tokens", str(max_tokens))
        else:
            write.hdel(keys.BATCH + batch_id, "max_tokens")
        self._scripts.commit(write)

    def link_comparison(self, as_files: str, as_text: str) -> None:
        """Note on both batches of a comparison which two they are."""
        for batch_id in (as_files, as_text):
            write = Write()
            write.expect(keys.BATCH + batch_id, header=self._fields(batch_id)["header"])
            write.hset(keys.BATCH + batch_id, "comparison", f"{as_files} {as_text}")
            self._scripts.commit(write)

    def with_compared(self, batch_id: str) -> list[str]:
        """Name the batch and, if it is still stored, the other batch of its comparison."""
        return list(filter(self.exists, dict.fromkeys([batch_id, *self.comparison_ids(batch_id)])))

    def comparison_ids(self, batch_id: str) -> list[str]:
        """Name the two batches of the latest comparison that this one was in: as files, and as text."""
        return self._fields(batch_id).get("comparison", "").split()

    def schedule_export(self, batch_id: str, target: ExportTarget | None) -> None:
        """Ask the local pool to write the batch when it ends. None withdraws the request."""
        if not target:
            self._redis.hdel(keys.EXPORTS, batch_id)
            return
        # The latest command that names a file decides what is in it.
        for other_id, scheduled in self._redis.hgetall(keys.EXPORTS).items():
            if ExportTarget.model_validate_json(scheduled).path == target.path:
                self._redis.hdel(keys.EXPORTS, other_id)
        self._redis.hset(keys.EXPORTS, batch_id, target.model_dump_json())

    def due_exports(self) -> dict[str, ExportTarget]:
        """Give the scheduled exports of batches that have ended, unless a foreground command will write them."""
        pipe = self._redis.pipeline().hgetall(keys.EXPORTS).smembers(keys.OPEN_BATCHES)
        targets, unended, in_foreground = pipe.zrange(keys.FOREGROUND_LEASES, 0, -1).execute()
        due = (batch_id for batch_id in targets if batch_id not in unended and batch_id not in in_foreground)
        return {batch_id: ExportTarget.model_validate_json(targets[batch_id]) for batch_id in due}

    def _add_chunk(self, batch_id: str, write: Write) -> None:
        if not self._scripts.commit(write).applied:
            self._fields(batch_id)  # raises if the batch is gone; otherwise another submitter had this chunk

    def _stored_rows(self, batch_id: str) -> int:
        return int(self._fields(batch_id)["rows"])

    def _fields(self, batch_id: str) -> dict[str, str]:
        if fields := dict(self._redis.hgetall(keys.BATCH + batch_id)):
            return fields
        raise NotFound(f"There is no batch {batch_id!r}. `agypool status` lists them.")

    def _held(self, batch_id: str, fields: dict[str, str], counts: dict[State, int]) -> tuple[int, Waiting | None]:
        """Count the queued jobs that cannot start, and say why."""
        if "paused" in fields:
            return counts[State.QUEUED], pause_notice(batch_id, fields["paused"])
        stored, total = int(fields["rows"]), int(fields["total"])
        if 0 < stored < total and not any(count for state, count in counts.items() if not state.ended):
            message = f"Only {stored:,} of {total:,} jobs have been submitted. If that has stopped, submit it again."
            return 0, Waiting(reason=WaitReason.INCOMPLETE, message=message)
        fleet, held, waiting = self._fleet.read(), 0, None
        for queue in map(QueueKey.named, sorted(self._redis.smembers(keys.BATCH + batch_id + keys.BATCH_QUEUES))):
            if (why := fleet.holds(queue)) and (length := self._redis.llen(rq_side.KEYS["RQ_QUEUE"] + queue.name)):
                held, waiting = held + length, why
        if not waiting and counts[State.WAITING] and not counts[State.QUEUED]:
            backoff = Waiting(reason=WaitReason.BACKOFF, message="Jobs are backing off after errors.")
            waiting = fleet.holds(QueueKey(group="")) or backoff
        return min(held, counts[State.QUEUED]), waiting
