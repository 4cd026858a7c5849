"""One attempt of a job: its workspace, its turn on the engine and its verdict."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile

import structlog

from agypool.model.base import now
from agypool.model.errors import PoolUnavailable
from agypool.model.event import Event
from agypool.model.job import ToolCall, Usage, total_usage
from agypool.model.outcome import Outcome
from agypool.model.pack import ENVELOPE
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.system.redact import Redactor
from agypool_worker.clock import elapsed
from agypool_worker.context import Context
from agypool_worker.decisions.verdict import Progress, Verdict
from agypool_worker.engine.base import AttemptSetup
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.judge import TurnRequest, judge, progress, summarised, wrong_conversation
from agypool_worker.engine.process import EngineProcess, TimeLimits, Turn
from agypool_worker.engine.transcript import Transcript
from agypool_worker.execution import workspace
from agypool_worker.guard import TAG, end_tagged, run_tag
from agypool_worker.services.heartbeat import Run

log = structlog.get_logger()

MAX_EVENT_BYTES = 16 << 20
"""This much of the engine's raw output is kept for `logs --raw`."""
_STOP_MESSAGES = {
    "cancel": "The job was cancelled.",
    "pause": "The job was paused.",
    "shutdown": "The worker was shut down.",
    "lapsed": "The worker could not renew its lease.",
    "lost": "Another worker took the job over.",
    "budget": "The job reached its token budget.",
    "deadline": "The job's deadline came.",
}


class AttemptRunner:
    def __init__(self, context: Context, run: Run, record: JobRecord, task: Task) -> None:
        """Prepare the attempt. Raises InvalidInput if it can never run, PoolUnavailable or OSError if not now."""
        self._context, self._run, self._record = context, run, record
        self._number = len(record.job.attempts) + 1
        self._events_sent = 0
        self._private = context.private / f"{record.job.id}.{self._number}"
        self._tag = run_tag(context.me.name, record.job.id, self._number)
        self.version = context.engine.version()
        self.workspace = workspace.Workspace(context.workspaces, record, task, context.store)
        self.workspace.prepare()
        setup = AttemptSetup(
            record=record,
            task=task,
            folder=self.workspace.folder,
            workspace=self.workspace.path,
            attached=self.workspace.attached,
            earlier_files=[self.workspace.path / file.name for file in record.inherited],
            files_folder=self.workspace.files_folder,
            private_prefix=self._private,
            extra_env={TAG: self._tag} | ({"PATH": task.path} if task.path else {}),
        )
        self._session = context.engine.session(setup)
        conversation = record.next_attempt.conversation
        earlier = [attempt for attempt in record.job.attempts if attempt.conversation_id == conversation]
        self._asked = TurnRequest(
            conversation=conversation,
            schema=ENVELOPE if record.leads_pack else task.answer_schema,
            counted=None if task.continues else total_usage(attempt.usage for attempt in earlier) or Usage(),
            must_read=task.must_read,
            has_integers='"integer"' in json.dumps(task.answer_schema),
            earlier_errors=[attempt.message for attempt in earlier if attempt.message],
            earlier_outcomes=[attempt.outcome for attempt in earlier if attempt.conversation_id],
        )

    def run(self, note: Callable[[Progress], None]) -> Verdict:
        """Run the attempt, passing its progress to `note`, and return its verdict once the engine has exited."""
        if stopped := self._pool_says_stop():
            return Verdict(Outcome.INTERRUPTED, stopped.message)
        try:
            self._context.private.mkdir(parents=True, exist_ok=True)
            verdict = self._run_turn(note)
        except (OSError, PoolUnavailable) as error:  # out of disk, memory or file handles, which is not the job's fault
            verdict = Verdict(Outcome.CAPACITY, f"The worker could not run its engine: {error}.")
        finally:
            self._remove_private_files()
        redact = self._context.redact
        message, stderr_tail = redact(verdict.message), redact(verdict.stderr_tail)
        calls = [_redact_call(call, redact) for call in verdict.tool_calls]
        return replace(verdict, message=message, stderr_tail=stderr_tail, tool_calls=calls)

    def _remove_private_files(self) -> None:
        """Delete the attempt's files by their prefix. A folder for each attempt would be simpler, but slow to make."""
        with suppress(OSError), os.scandir(self._context.private) as entries:
            for entry in entries:
                if entry.name.startswith(f"{self._private.name}."):
                    Path(entry).unlink()

    def _run_turn(self, note: Callable[[Progress], None]) -> Verdict:
        context, session, record = self._context, self._session, self._record
        began = elapsed()
        with SpooledTemporaryFile(1 << 16, dir=str(context.private)) as events:

            def keep(line: str) -> None:
                if events.tell() + len(line) < MAX_EVENT_BYTES:
                    with suppress(OSError):
                        events.write(context.redact(line).encode() + b"\n")

            transcript = Transcript(session.must_read, keep)
            turn = Turn(
                message=session.message,
                timeout=record.next_attempt.timeout,
                transcript=transcript,
                must_stop=lambda: self._must_stop(transcript),
                on_progress=lambda: note(self._take_progress(transcript)),
                # A caller is probably streaming the output of a job with high priority.
                progress_interval=0 if record.queue.priority == "high" else 0.1,
            )
            with session.open() as child:
                process = EngineProcess(child, TimeLimits().scaled(context.settings.time_scale))
                ending = process.take_turn(turn)
            self._take_progress(transcript)
            # A search for leftover processes takes milliseconds, so after a clean end the guard does it.
            if process.signalled or transcript.result is None:
                end_tagged([self._tag])
            else:
                context.heartbeat.ended_tags.append(self._tag)
            try:
                events.seek(0)
                context.store.files.put_events(record.job.id, self._number, events)
            except (PoolUnavailable, OSError) as error:
                log.warning("events_not_kept", job_id=record.job.id, error=str(error))
        verdict = session.amend(transcript, judge(transcript, self._asked, ending))
        return context.models.confirm(verdict, record.job.model, record.effort, elapsed() - began)

    def _take_progress(self, transcript: Transcript) -> Progress:
        """Move the transcript's new output to the lease, which stores it with its next write."""
        output, transcript.new_output = transcript.new_output, []
        for kind, items in groupby(output, key=type):
            for item in ["".join(map(str, items))] if kind is str else items:  # adjacent texts make one event
                self._events_sent += 1
                self._run.lease.events.append(self._as_event(f"{self._number}-{self._events_sent}", item))
        return progress(transcript)

    def _as_event(self, event_id: str, item: str | ToolCall) -> Event:
        if isinstance(item, str):
            return Event(id=event_id, type="text", text=item)
        return Event(id=event_id, type="tool", tool=_redact_call(item, self._context.redact))

    def _must_stop(self, transcript: Transcript) -> Cause | None:
        self._run.lease.tokens = transcript.step_usage.total_tokens if transcript.step_usage else 0
        # Only between model calls, so that an answer which has been paid for gets through.
        if transcript.is_at_tool and self._record.is_over_budget(self._run.lease.tokens):
            self._run.stop = self._run.stop or "budget"
        if wrong_conversation(transcript, self._asked):
            return Cause(Outcome.CONVERSATION_LOST, "")
        return summarised(transcript, self._asked) or self._pool_says_stop() or self._session.must_stop(transcript)

    def _pool_says_stop(self) -> Cause | None:
        run, deadline = self._run, self._record.deadline
        if self._context.heartbeat.lapsed:
            run.stop = run.stop or "lapsed"
        if deadline and now() >= deadline:
            run.stop = run.stop or "deadline"
        return Cause(Outcome.INTERRUPTED, _STOP_MESSAGES[run.stop]) if run.stop else None


def _redact_call(call: ToolCall, redact: Redactor) -> ToolCall:
    return call.replace(target=redact(call.target), error=call.error and redact(call.error))
