"""One attempt of a job on agy: its command line, its process and its verdict."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import structlog

from agypool.model.base import now
from agypool.model.errors import PoolUnavailable
from agypool.model.event import Event
from agypool.model.job import ToolCall, Usage, total_usage
from agypool.model.outcome import Outcome
from agypool.model.pack import ENVELOPE
from agypool.model.record import Record
from agypool.model.spec import check_prompt_size
from agypool.model.task import Task, with_attachments
from agypool.redact import Redactor
from agypool_worker import workspace
from agypool_worker.context import Context
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.cli import command
from agypool_worker.engine.judge import Asked, judge, progress, wrong_conversation
from agypool_worker.engine.process import Clocks, Launch, Process
from agypool_worker.engine.transcript import Transcript
from agypool_worker.guard import TAG, end_tagged, run_tag
from agypool_worker.keeper import Run
from agypool_worker.verdict import Progress, Verdict

log = structlog.get_logger()

MAX_EVENT_BYTES = 16 << 20
"""Of agy's raw events, so many are kept for `logs --raw`."""
_STOPS = {
    "cancel": "The job was cancelled.",
    "pause": "The job was paused.",
    "shutdown": "The worker was shut down.",
    "lapsed": "The worker could not renew its lease.",
    "lost": "Another worker took the job over.",
    "deadline": "The job's deadline came.",
}


class Attempt:
    def __init__(self, context: Context, run: Run, record: Record, task: Task) -> None:
        """Gets all ready. Raises InvalidInput if the job can never run, PoolUnavailable or OSError if not now."""
        self._context, self._run, self._record = context, run, record
        self._number = len(record.job.attempts) + 1
        self._told = 0
        self._schema = task.answer_schema
        self._private = context.private / f"{record.job.id}.{self._number}"
        self._tag = run_tag(context.me.name, record.job.id, self._number)
        self.can = context.binary.capabilities()
        self.workspace = workspace.Workspace(context.workspaces, record, task, context.store)
        self.workspace.prepare()
        binary, folders = context.binary, self.workspace.folders
        text = record.turn.message or with_attachments(task.prompt, map(str, self.workspace.attached))
        check_prompt_size(len(text.encode()))
        self._launch = Launch(
            [
                *binary.command,
                *command.arguments(record, task, folders, self._private, self.can, binary.run_settings()),
            ],
            cwd=folders[0],
            env=binary.env | {TAG: self._tag} | ({"PATH": task.path} if task.path else {}),
            stdin=command.user_message(text),
            timeout=record.turn.timeout,
            # Someone is reading along with an urgent job.
            note_every=0 if record.lane.priority == "high" else 0.1,
        )
        same = [it for it in record.job.attempts if it.conversation_id == record.turn.conversation]
        self._asked = Asked(
            conversation=record.turn.conversation,
            schema=ENVELOPE if record.packing else task.answer_schema,
            counted=None if task.continues else total_usage(it.usage for it in same) or Usage(),
            earlier_errors=[it.message for it in same if it.message],
            earlier_outcomes=[it.outcome for it in same if it.conversation_id],
        )
        self._watched = [file.name for file in task.files] if task.must_read and not record.turn.opened else []

    def run(self, note: Callable[[Progress], None]) -> Verdict:
        """When this returns, no process of the attempt is left."""
        if stopped := self._pool_says_stop():
            return Verdict(Outcome.INTERRUPTED, stopped.message)
        try:
            self._context.private.mkdir(parents=True, exist_ok=True)
            if self._asked.schema:
                command.schema_file(self._private).write_text(json.dumps(self._schema))
            verdict = self._watch(note)
        except OSError as error:  # out of disk, memory or file handles: the host's trouble, not the job's
            verdict = Verdict(Outcome.CAPACITY, f"The worker could not run agy: {error}.")
        finally:
            self._remove_private_files()
        redact = self._context.redact
        calls = [_scrub(call, redact) for call in verdict.tool_calls]
        return replace(
            verdict, message=redact(verdict.message), stderr_tail=redact(verdict.stderr_tail), tool_calls=calls
        )

    def _remove_private_files(self) -> None:
        """A folder for each attempt would be simpler, but making one can cost more than all else that a job needs."""
        with suppress(OSError), os.scandir(self._context.private) as entries:
            for entry in entries:
                if entry.name.startswith(f"{self._private.name}."):
                    Path(entry).unlink()

    def _watch(self, note: Callable[[Progress], None]) -> Verdict:
        context = self._context
        with SpooledTemporaryFile(1 << 16, dir=str(context.private)) as events:

            def keep(line: str) -> None:
                if events.tell() + len(line) < MAX_EVENT_BYTES:
                    with suppress(OSError):
                        events.write(context.redact(line).encode() + b"\n")

            transcript = Transcript(self._watched, keep)
            process = Process(self._launch, transcript, Clocks().scaled(context.settings.time_scale))
            ending = process.watch(lambda: self._must_stop(transcript), lambda: note(self._take_news(transcript)))
            self._take_news(transcript)
            # Looking for strays takes milliseconds. After a clean end that is left to the guard.
            if process.signalled or transcript.result is None:
                end_tagged([self._tag])
            else:
                context.keeper.ended_tags.append(self._tag)
            try:
                events.seek(0)
                context.store.files.put_events(self._record.job.id, self._number, events)
            except (PoolUnavailable, OSError) as error:
                log.warning("events_not_kept", job_id=self._record.job.id, error=str(error))
        return judge(transcript, self._asked, ending)

    def _take_news(self, transcript: Transcript) -> Progress:
        """Hand the lease what is new, for its next write."""
        news, transcript.news = transcript.news, []
        events, redact = self._run.lease.events, self._context.redact
        for is_text, group in groupby(news, key=lambda it: isinstance(it, str)):
            for it in ["".join(map(str, group))] if is_text else group:
                self._told += 1
                detail: Any = (
                    {"type": "text", "text": it}
                    if isinstance(it, str)
                    else {"type": "tool", "tool": _scrub(it, redact)}
                )
                events.append(Event(id=f"{self._number}-{self._told}", **detail))
        return progress(transcript)

    def _must_stop(self, transcript: Transcript) -> Cause | None:
        self._run.lease.tokens = transcript.step_usage.total_tokens if transcript.step_usage else 0
        if wrong_conversation(transcript, self._asked):
            return Cause(Outcome.CONVERSATION_LOST, "")
        return self._pool_says_stop()

    def _pool_says_stop(self) -> Cause | None:
        run, deadline = self._run, self._record.deadline
        if self._context.keeper.lapsed:
            run.stop = run.stop or "lapsed"
        if deadline and now() >= deadline:
            run.stop = run.stop or "deadline"
        return Cause(Outcome.INTERRUPTED, _STOPS[run.stop]) if run.stop else None


def _scrub(call: ToolCall, redact: Redactor) -> ToolCall:
    return call.but(target=redact(call.target), error=call.error and redact(call.error))
