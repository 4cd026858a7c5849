"""One request as a job: in the conversation that its transcript extends, or in a new one. These calls block."""

import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from agypool.client.foreground import Foreground
from agypool.client.job_handle import JobHandle
from agypool.client.pool import Pool
from agypool.http.openai import messages
from agypool.http.openai.answer_format import answer_format_of
from agypool.http.openai.errors import refusal
from agypool.http.openai.prompt import compose
from agypool.http.openai.request import parse
from agypool.http.openai.wire import Reply
from agypool.model.base import digest
from agypool.model.errors import AgypoolError, NotFound
from agypool.model.fleet import Fleet
from agypool.model.record import QueueKey
from agypool.model.tier import choose, quota_group
from agypool.store import Store
from agypool.store.chats import ConversationRef


@dataclass(frozen=True)
class _Place:
    """Where a conversation stands. The default is a new one."""

    job: str | None = None
    host: str | None = None
    messages: int = 0
    instructions: str | None = None
    files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Started:
    handle: JobHandle
    follows: bool
    attached: frozenset[str]
    readable: frozenset[str]
    """Those of earlier turns too."""


class Chat:
    def __init__(self, pool: Pool, body: bytes) -> None:
        """Checks the request, so that a wrong one costs the chat nothing."""
        self._pool = pool
        self.request = parse(body)
        self.form = answer_format_of(self.request)
        self._model = self.request.choice(pool.settings.all_tiers)
        spec = pool.preparer().spec("-", self._model)
        choice = choose(spec.tier, spec.model, spec.effort, pool.settings.all_tiers)
        self._lane = QueueKey(priority="high", group=quota_group(choice.model))
        self._messages = messages.read(self.request.messages)
        self._hashes = messages.hashes(digest([choice.model, choice.effort]), self._messages)
        self._instructions = digest(self.form.instructions)
        self._leases: list[Foreground] = []
        self._closed = False
        self._lock = threading.Lock()
        self.job_id: str | None = None

    def start(self, replay: bool = False) -> Started:
        with self._pool.session() as store:
            fleet = store.fleet.read()
            if refused := refusal(fleet.holds(self._lane), fleet.at):
                raise refused
            place = None if replay else self._take_place(store, fleet)
        with suppress(NotFound):  # the job was forgotten a moment ago
            if place:
                return self._submit(place)
        return self._submit(_Place())

    def remember(self, reply: Reply, job_id: str) -> None:
        answered = messages.extended(self._hashes[-1], messages.answered(reply.content or "", reply.calls))
        # Without the bookmark the next turn is replayed, which is no reason to withhold this one.
        with suppress(AgypoolError), self._pool.session() as store:
            store.chats.remember(answered, ConversationRef(job_id, self._instructions))

    def close(self) -> None:
        """Cancels what has not ended, even a job that another thread is still submitting."""
        with self._lock:
            self._closed = True
        for lease in self._leases:
            lease.release(abandon=True)

    def _take_place(self, store: Store, fleet: Fleet) -> _Place | None:
        ends = [count for count, said in enumerate(self._messages[:-1], 1) if said.role == "assistant"]
        counts = {self._hashes[count]: count for count in reversed(ends)}
        if not (taken := store.chats.take(list(counts))):
            return None
        answered, reference = taken
        records = store.jobs.records([reference.job])
        last = store.jobs.last_turn(records[0].job.conversation_id or "") if records else None
        # A turn taken through another door is in the conversation, and not in the transcript.
        if not (last and last.task and last.id == reference.job):
            return None
        if fleet.workers and fleet.holds(self._lane.replace(host=last.record.host)):
            return None
        names = frozenset(Path(file.name).name for file in (*last.task.files, *last.record.inherited))
        return _Place(reference.job, last.record.host, counts[answered], reference.instructions, names)

    def _submit(self, place: _Place) -> Started:
        instructions = None if place.instructions == self._instructions else self.form.instructions
        new, mark = self._messages[place.messages :], self._hashes[-1][:12]
        prompt, files = compose(new, mark, instructions, opens=not place.job, present=place.files)
        fields = {"priority": "high", "follow": place.job, "host": place.host, "schema": self.form.schema}
        with ExitStack() as stack:
            preparer, paths = self._pool.preparer(), self._write(files, stack)
            with self._pool.session.wrap_redis_errors():
                prepared = preparer.prepare(preparer.spec(prompt, {**self._model, **fields, "files": paths}))
            prepared.task = prepared.task.replace(must_read=bool(files))
            with self._lock:
                if self._closed:
                    raise AgypoolError("The client has left.", "CANCELLED")
                self._leases.append(self._pool.foreground())
                handle = self._pool.queue(prepared, self._leases[-1])
        self.job_id = handle.id
        return Started(handle, bool(place.job), frozenset(files), place.files.union(files))

    def _write(self, files: dict[str, bytes], stack: ExitStack) -> list[Path]:
        if not files:
            return []
        folder = stack.enter_context(self._pool.scratch_folder())
        for name, content in files.items():
            (folder / name).write_bytes(content)
        return [folder / name for name in files]
