"""Submits the turns of a chat, and finds the conversation that a transcript continues. These calls block."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from agypool.client.foreground import Foreground
from agypool.client.session import Session
from agypool.client.submitter import Submitter
from agypool.model.errors import AgypoolError
from agypool.model.fleet import Fleet
from agypool.model.record import QueueKey
from agypool.model.tier import quota_group, resolve_model
from agypool.store.chats import ConversationRef


@dataclass(frozen=True)
class Conversation:
    """Says how far an agy conversation has come. The default is a new one."""

    last_job: str | None = None
    host: str | None = None
    messages: int = 0
    instructions_hash: str | None = None
    files: frozenset[str] = frozenset()


class ChatJobs:
    """Runs the jobs of one request, in the foreground. They can only read their own files, so they need no grant."""

    def __init__(self, session: Session, model_fields: Mapping[str, Any]) -> None:
        self._session = session
        self._fields = {**model_fields, "priority": "high"}
        with session.preparer() as preparer:
            spec = preparer.spec("-", self._fields)
        self.choice = resolve_model(spec.tier, spec.model, spec.effort, session.settings.all_tiers)
        self.queue = QueueKey(priority=spec.priority, group=quota_group(self.choice.model))
        self._foreground = Foreground(session)
        self._closed = False
        self._lock = threading.Lock()

    def read_fleet(self) -> Fleet:
        with self._session() as store:
            return store.fleet.read()

    def take_conversation(self, messages_by_hash: Mapping[str, int], fleet: Fleet) -> Conversation | None:
        """Take the conversation of the first transcript that has one, unless it has moved on or its host is held."""
        with self._session() as store:
            if not (taken := store.chats.take(list(messages_by_hash))):
                return None
            transcript_hash, reference = taken
            records = store.jobs.records([reference.job])
            last = store.jobs.last_turn(records[0].job.conversation_id or "") if records else None
        # A turn taken through another interface is in the conversation, and not in the transcript.
        if not (last and last.task and last.id == reference.job):
            return None
        if fleet.workers and fleet.holds(self.queue.replace(host=last.record.host)):
            return None
        names = frozenset(Path(file.name).name for file in (*last.task.files, *last.record.inherited))
        return Conversation(last.id, last.record.host, messages_by_hash[transcript_hash], reference.instructions, names)

    def remember(self, transcript_hash: str, job_id: str, instructions_hash: str) -> None:
        # If this fails, the next turn is replayed, which is no reason to withhold this one.
        with suppress(AgypoolError), self._session() as store:
            store.chats.remember(transcript_hash, ConversationRef(job_id, instructions_hash))

    def submit(self, prompt: str, files: Mapping[str, bytes], schema: Any, conversation: Conversation) -> str:
        """Queue a turn whose answer counts only if the model has read the files, and give its id."""
        fields = self._fields | {"follow": conversation.last_job, "host": conversation.host, "schema": schema}
        with self._session.preparer() as preparer:
            for name, content in files.items():
                (preparer.scratch / name).write_bytes(content)
            paths = [preparer.scratch / name for name in files]
            prepared = preparer.prepare(preparer.spec(prompt, fields | {"files": paths}))
            prepared = replace(prepared, task=prepared.task.replace(must_read=bool(files)))
            with self._lock:
                if self._closed:
                    raise AgypoolError("The client has left.", "CANCELLED")
                return Submitter(self._session, self._foreground).queue(prepared)

    def close(self) -> None:
        """Cancel what has not ended, even a job that another thread is still submitting."""
        with self._lock:
            self._closed = True
        self._foreground.release(abandon=True)
