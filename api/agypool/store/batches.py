"""Batches: filling, reading, pausing and cancelling them."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

from agypool.model.base import digest
from agypool.model.batch import Batch, BatchHeader, ExportTarget, pause_notice
from agypool.model.errors import Conflict, NotFound
from agypool.model.job import Usage, Waiting
from agypool.model.outcome import State
from agypool.model.reasons import PauseReason, WaitReason
from agypool.model.record import JobRecord, QueueKey
from agypool.model.task import Task
from agypool.store import keys, rq_side, transitions
from agypool.store.counters import labelled
from agypool.store.fleet import FleetStore, as_text, moment
from agypool.store.jobs import JobStore
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write

CHUNK = 250
"""Jobs in one write or read: enough to share the cost of a round trip, too few to hold up a claim."""
AT_A_TIME = 25
"""Jobs that go through each stage of submission together. Many more would keep the garbage collector busy."""


class BatchStore:
    def __init__(self, scripts: ScriptRunner, jobs: JobStore, fleet: FleetStore) -> None:
        self._scripts = scripts
        self._redis = scripts.redis
        self._jobs = jobs
        self._fleet = fleet

    def begin(self, header: BatchHeader, fresh: bool = False) -> tuple[BatchHeader, int]:
        """Create the batch, unless its key names one and `fresh` is not set. Gives it, and how many jobs it has."""
        key, write = keys.BATCH + header.id, Write()
        if header.key and not fresh:
            write.expect(keys.BATCH_KEYS, **{header.key: None})
        write.hset(key, mapping={"plan": header.model_dump_json(), "total": header.total, "filled": 0})
        write.zadd(keys.BATCHES, {header.id: int(header.created_at.timestamp() * 1000)})
        if header.key:
            write.hset(keys.BATCH_KEYS, header.key, header.id)
        write.step("tally", header.id)
        if not self._scripts.commit(write):
            return header, 0
        earlier = self.header(self._redis.hget(keys.BATCH_KEYS, header.key).decode())
        if earlier.fingerprint != header.fingerprint:
            raise Conflict(f"That key belongs to another batch, {earlier.id}. Choose a new key.")
        return earlier, self._filled(earlier.id)

    def fill(self, header: BatchHeader, start: int, jobs: Iterator[tuple[JobRecord, Task | None]]) -> None:
        """Add the jobs from number `start` on. Several submitters may do so at once; each job is added once."""
        key = keys.BATCH + header.id
        # Redis takes one chunk while the next is being made.
        with ThreadPoolExecutor(1) as sender:
            sent = None
            for first in range(start, header.total, CHUNK):
                write, chunk = Write(), islice(jobs, CHUNK)
                write.expect(key, filled=str(first))
                while some := list(islice(chunk, AT_A_TIME)):
                    transitions.create_all(write, some)
                    for record, _ in some:
                        if record.job.reused_from and record.reuse:
                            write.hset(keys.REUSE, record.reuse, record.job.id)  # so the older job can be forgotten
                write.hset(key, mapping={"filled": min(first + CHUNK, header.total), "total": header.total})
                if sent:
                    sent.result()
                sent = sender.submit(self._add, header.id, write)
            if sent:
                sent.result()

    def with_key(self, key: str) -> str | None:
        batch_id = self._redis.hget(keys.BATCH_KEYS, digest(key))
        return batch_id.decode() if batch_id else None

    def exists(self, batch_id: str) -> bool:
        return bool(re.fullmatch(r"b-[0-9a-f]+", batch_id) and self._redis.exists(keys.BATCH + batch_id))

    def header(self, batch_id: str) -> BatchHeader:
        return BatchHeader.model_validate_json(self._fields(batch_id)["plan"])

    def get(self, batch_id: str) -> Batch:
        fields = self._fields(batch_id)
        header = BatchHeader.model_validate_json(fields["plan"])
        counts = {state: int(fields.get(state, 0)) for state in State}
        held, waiting = (0, None) if "ended_at" in fields else self._held(batch_id, fields, counts)
        counts[State.QUEUED] -= held
        counts[State.WAITING] += held
        state: Any = "waiting" if waiting and not counts[State.RUNNING] else "running"
        tokens = labelled(fields, "tokens")
        return Batch(
            id=header.id,
            kind=header.kind,
            name=header.name,
            state="ended" if "ended_at" in fields else "paused" if "paused" in fields else state,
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
            created_at=header.created_at,
            ended_at=moment(fields["ended_at"]) if "ended_at" in fields else None,
        )

    def latest(self, count: int) -> list[str]:
        batch_ids = self._redis.zrevrange(keys.BATCHES, 0, count - 1)
        return [batch_id.decode() for batch_id in batch_ids]

    def unended(self) -> list[str]:
        batch_ids = self._redis.smembers(keys.OPEN_BATCHES)
        return sorted(batch_id.decode() for batch_id in batch_ids)

    def records(self, header: BatchHeader, start: int = 0, count: int | None = None) -> Iterator[JobRecord]:
        for job_ids in self.chunks(header, start, count):
            yield from self._jobs.records(job_ids)

    def chunks(self, header: BatchHeader, start: int = 0, count: int | None = None) -> Iterator[list[str]]:
        indexes = range(start, header.total)[:count]
        for first in range(0, len(indexes), CHUNK):
            yield list(map(header.job_id, indexes[first : first + CHUNK]))

    def ended_since(self, batch_id: str, cursor: str, seconds: float) -> tuple[list[str], str]:
        """Ids of the jobs that ended after `cursor` (at first "0"), waiting so long for one, and the next cursor."""
        stream = f"{keys.BATCH}{batch_id}:ended"
        reply = self._redis.xread({stream: cursor}, count=CHUNK, block=max(1, int(seconds * 1000)))
        entries = reply[0][1] if reply else []
        return [fields[b"job"].decode() for _, fields in entries], entries[-1][0].decode() if entries else cursor

    def await_change(self, batch_id: str, seconds: float) -> None:
        """Returns when another job has ended, or after so many seconds."""
        stream = f"{keys.BATCH}{batch_id}:ended"
        last, ended = (
            self._redis.pipeline().xrevrange(stream, count=1).hget(keys.BATCH + batch_id, "ended_at").execute()
        )
        if not ended:
            self.ended_since(batch_id, last[0][0].decode() if last else "0", seconds)

    def pause(self, batch_id: str, reason: str = "operator") -> None:
        key, write = keys.BATCH + batch_id, Write()
        write.expect(key, ended_at=None, plan=self._fields(batch_id)["plan"])
        write.step("insist")
        write.hset(key, "paused", reason)
        self._scripts.commit(write)

    def resume(self, batch_id: str) -> None:
        write = Write()
        write.expect(keys.BATCH + batch_id, plan=self._fields(batch_id)["plan"])
        write.hdel(keys.BATCH + batch_id, "paused", "streak", "streak_code")
        write.step("tally", batch_id)  # which pauses it again if its budget is spent
        write.step("reopen", batch_id)
        self._scripts.commit(write)

    def cancel(self, batch_id: str) -> int:
        # Paused first, so that nothing starts or runs on while a long batch is gone through.
        self.pause(batch_id, "cancel")
        self.schedule_export(batch_id, None)
        header = self.header(batch_id)
        cancelled = sum(self._jobs.cancel(job_ids) for job_ids in self.chunks(header))
        # A batch whose submitter died would otherwise never end.
        write = Write()
        write.step("insist")
        write.hset(keys.BATCH + batch_id, "total", str(self._filled(batch_id)))
        write.step("tally", batch_id)
        self._scripts.commit(write)
        return cancelled

    def set_budget(self, batch_id: str, max_tokens: int | None) -> None:
        key, write = keys.BATCH + batch_id, Write()
        write.step(*(("HSET", key, "max_tokens", max_tokens) if max_tokens else ("HDEL", key, "max_tokens")))
        self._scripts.commit(write)

    def schedule_export(self, batch_id: str, target: ExportTarget | None) -> None:
        """Ask the local pool to write the batch when it ends; None withdraws that."""
        if target:
            # The latest command that names a file decides what is in it.
            for other, promised in self._redis.hgetall(keys.EXPORTS).items():
                if ExportTarget.model_validate_json(promised).path == target.path:
                    self._redis.hdel(keys.EXPORTS, other)
            self._redis.hset(keys.EXPORTS, batch_id, target.model_dump_json())
        else:
            self._redis.hdel(keys.EXPORTS, batch_id)

    def due_exports(self) -> dict[str, ExportTarget]:
        """Of batches that have ended, and that no foreground command is about to write."""
        pipe = (
            self._redis.pipeline()
            .hgetall(keys.EXPORTS)
            .smembers(keys.OPEN_BATCHES)
            .zrange(keys.FOREGROUND_LEASES, 0, -1)
        )
        targets, unended, in_foreground = pipe.execute()
        due = (batch_id for batch_id in targets if batch_id not in unended and batch_id not in in_foreground)
        return {batch_id.decode(): ExportTarget.model_validate_json(targets[batch_id]) for batch_id in due}

    def _add(self, batch_id: str, write: Write) -> None:
        if self._scripts.commit(write):
            self._filled(batch_id)  # raises if the batch is gone; otherwise another submitter had this chunk

    def _filled(self, batch_id: str) -> int:
        return int(self._fields(batch_id)["filled"])

    def _fields(self, batch_id: str) -> dict[str, str]:
        if fields := as_text(self._redis.hgetall(keys.BATCH + batch_id)):
            return fields
        raise NotFound(f"There is no batch {batch_id!r}. `agypool status` lists them.")

    def _held(self, batch_id: str, fields: dict[str, str], counts: dict[State, int]) -> tuple[int, Waiting | None]:
        """How many queued jobs cannot start, and why."""
        if "paused" in fields:
            return counts[State.QUEUED], pause_notice(batch_id, fields["paused"])
        filled, total = int(fields["filled"]), int(fields["total"])
        if 0 < filled < total and not any(count for state, count in counts.items() if not state.ended):
            message = f"Only {filled:,} of {total:,} jobs have been submitted. If that has stopped, submit it again."
            return 0, Waiting(reason=WaitReason.INCOMPLETE, message=message)
        fleet, held, waiting = self._fleet.read(), 0, None
        names = self._redis.smembers(f"{keys.BATCH}{batch_id}:lanes")
        for queue in (QueueKey.named(name.decode()) for name in sorted(names)):
            if (why := fleet.holds(queue)) and (length := self._redis.llen(rq_side.KEYS["RQ_QUEUE"] + queue.name)):
                held, waiting = held + length, why
        if not waiting and counts[State.WAITING] and not counts[State.QUEUED]:
            backoff = Waiting(reason=WaitReason.BACKOFF, message="Jobs are backing off after errors.")
            waiting = fleet.holds(QueueKey(group="")) or backoff
        return min(held, counts[State.QUEUED]), waiting
