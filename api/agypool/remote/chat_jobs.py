"""Submits the turns of a chat, and finds the conversation that a transcript continues. These calls block."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from agypool.client.foreground import Foreground
from agypool.client.job_handle import JobHandle
from agypool.client.session import Session
from agypool.client.submitter import Submitter
from agypool.model.errors import AgypoolError, Conflict
from agypool.model.fleet import Fleet
from agypool.model.holds import Work, hold
from agypool.model.ids import new_job_id
from agypool.model.outcome import CANCELLED, Outcome, State
from agypool.model.record import QueueKey
from agypool.model.tier import quota_group, resolve_model
from agypool.store.chats import ConversationRef
from agypool.store.transitions import LoadedJob


@dataclass(frozen=True)
class Conversation:
    """Says how far an agy conversation has come. The default is a new one."""

    last_job: str | None = None
    host: str | None = None
    messages: int = 0
    instructions_hash: str | None = None
    files: frozenset[str] = frozenset()


@dataclass(frozen=True)
class StartedTurn:
    job_id: str
    follows: bool
    attached: frozenset[str]
    readable: frozenset[str]
    """Names the attached files, and those of earlier turns."""


class RequestKey(NamedTuple):
    key: str
    request_hash: str


class ChatJobs:
    """Runs the jobs of one request. They can only read their own files, so they need no grant.

    Without a key they run in the foreground. With one they go on when the client leaves, for its repeat to find.
    """

    def __init__(self, session: Session, model_fields: Mapping[str, Any], key: RequestKey | None = None) -> None:
        self.job_id: str | None = None
        self._session = session
        self._key = key
        self._number = 1
        self._fields = {**model_fields, "priority": "high"}
        with session.preparer() as preparer:
            spec = preparer.spec("-", self._fields)
        self.choice = resolve_model(spec.tier, spec.model, spec.effort, session.settings.all_tiers)
        self.queue = QueueKey(priority=spec.priority, group=quota_group(self.choice.model))
        self._foreground = Foreground(session)
        self._closed = False
        self._lock = threading.Lock()

    def find_earlier(self) -> StartedTurn | None:
        """Give the job that this request started when it was sent before, unless that can give no answer.

        The key names the first job. A cancelled one, or one that lost its conversation, gives way to the next.
        """
        while self._key:
            with self._session() as store:
                if not (found := store.jobs.load_many([new_job_id(self._job_key())])):
                    return None
                job, task = found[0].record.job, found[0].task
                if not task or job.metadata != self._metadata():
                    raise Conflict(f"That Idempotency-Key belongs to another request, job {job.id}. Choose a new key.")
                before = store.jobs.load_many([task.follow]) if task.follow else []
            if job.state is not State.CANCELLED and not (task.follow and job.error_code == Outcome.CONVERSATION_LOST):
                self.job_id, attached = job.id, frozenset(Path(file.name).name for file in task.files)
                readable = attached.union(*map(_file_names, [*found, *before]))
                return StartedTurn(job.id, bool(task.follow), attached, readable)
            self._number += 1
        return None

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
        if fleet.workers and hold(fleet, Work(self.queue.replace(host=last.record.host))):
            return None
        names = _file_names(last)
        return Conversation(last.id, last.record.host, messages_by_hash[transcript_hash], reference.instructions, names)

    def remember(self, transcript_hash: str, job_id: str, instructions_hash: str) -> None:
        # If this fails, the next turn is replayed, which is no reason to withhold this one.
        with suppress(AgypoolError), self._session() as store:
            store.chats.remember(transcript_hash, ConversationRef(job_id, instructions_hash), bool(self._key))

    def submit(self, prompt: str, files: Mapping[str, bytes], schema: Any, conversation: Conversation) -> StartedTurn:
        """Queue a turn whose answer counts only if the model has read the files."""
        fields = self._fields | {"follow": conversation.last_job, "host": conversation.host, "schema": schema}
        fields |= {"key": self._job_key(), "metadata": self._metadata()}
        with self._session.preparer() as preparer:
            for name, content in files.items():
                (preparer.scratch / name).write_bytes(content)
            paths = [preparer.scratch / name for name in files]
            prepared = preparer.prepare(preparer.spec(prompt, fields | {"files": paths}))
            prepared = replace(prepared, task=prepared.task.replace(must_read=bool(files)))
            with self._lock:
                if self._closed:
                    raise AgypoolError("The client has left.", CANCELLED)
                self.job_id = Submitter(self._session, None if self._key else self._foreground).queue(prepared)
        return StartedTurn(self.job_id, bool(conversation.last_job), frozenset(files), conversation.files.union(files))

    def close(self, abandon: bool = True) -> None:
        """Submit no more. `abandon` cancels a job in the foreground, even one that is still being submitted."""
        with self._lock:
            self._closed = True
        self._foreground.release(abandon)

    def reject(self) -> None:
        """Cancel a job with a key whose answer nobody will take, and wait for that, so that a repeat starts anew."""
        if self._key and self.job_id:
            with suppress(AgypoolError):
                JobHandle(self._session, self.job_id).cancel()

    def _job_key(self) -> str | None:
        return self._key and self._key.key + (f" (try {self._number})" if self._number > 1 else "")

    def _metadata(self) -> dict[str, str] | None:
        # The job's own fingerprint cannot tell a repeat, since its prompt depends on the conversation that it got.
        return self._key and {"chat_request": self._key.request_hash}


def _file_names(job: LoadedJob) -> frozenset[str]:
    return frozenset(Path(file.name).name for file in (*(job.task.files if job.task else ()), *job.record.inherited))
