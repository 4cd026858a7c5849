"""Tracks whether this agy works with the pool's agents. Where it does not, jobs go on with agy's own agent."""

import json
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agypool.model.job import READ_TOOL, Job
from agypool.model.outcome import Outcome
from agypool_worker.decisions.verdict import Verdict
from agypool_worker.engine.agent import Agent
from agypool_worker.engine.cli.agent_file import NAME, AgentFile
from agypool_worker.engine.transcript import Transcript, field

_REFUSAL = re.compile(
    rf"(?i)unknown agent|--agent\b|agent\W+{NAME}\b|\b{NAME}\W+agent|custom agent|front.?matter|unknown component"
)
_FALLBACKS_TO_GIVE_UP = 3
_REMEMBERED_SECONDS = 86400


def shown_fault(transcript: Transcript, file: AgentFile) -> str | None:
    """Say what the transcript so far shows to be wrong with the pool's agent, if anything."""
    # Newer versions call view_file by the name read_file.
    missing = {"view_file" if READ_TOOL.match(tool) else tool for tool in transcript.missing_tools}
    if lacking := sorted(missing.intersection(file.agent.tools)):
        return f"it lacks the tool {lacking[0]}"
    if file.folder != file.job_folder and field(transcript.init, "cwd", str) == str(file.folder):
        return "agy took the agent's folder for the working directory"
    if transcript.reached_model:
        return None
    stderr = transcript.stderr
    errors = (field(transcript.result, "error", str), field(stderr.agy_error, "short_error", str), stderr.error_line)
    return next((error[:200] for error in errors if _REFUSAL.search(error)), None)


def may_be_at_fault(transcript: Transcript, verdict: Verdict, job: Job) -> bool:
    """Tell whether a failure is one that an agent without its tools, or one that agy cannot load, would cause."""
    # One missing answer may be the model's slip, which the policy mends by asking again.
    asked_again = any(attempt.outcome is Outcome.SCHEMA for attempt in job.attempts)
    no_finish = verdict.outcome is Outcome.SCHEMA and not transcript.finished_schema and asked_again
    no_start = verdict.outcome is Outcome.CRASH and not transcript.started
    return no_finish or no_start or verdict.outcome is Outcome.UNREAD


class AgentSupport:
    """The agents that work on one version of agy. A file keeps refusals for a day, for `doctor` and later workers."""

    def __init__(self, file: Path, version: str, on_change: Callable[[], None]) -> None:
        self.version, self._file, self._on_change = version, file, on_change
        self._lock = threading.Lock()
        self.proven: set[str] = set()
        self._fallbacks = Counter[str]()
        self.refused: dict[str, str] = {}
        with suppress(OSError, ValueError):
            if time.time() - file.stat().st_mtime < _REMEMBERED_SECONDS:
                self.refused = field(json.loads(file.read_bytes()), version, dict)

    def warnings(self) -> list[str]:
        return [
            f"agy {self.version} does not work with the pool's {kind}: {reason.rstrip('.')}. "
            "Such jobs use agy's own agent, which costs more tokens, cannot list files and can search the web."
            for kind, reason in self.refused.copy().items()
        ]

    def count_fallback(self, agent: Agent) -> None:
        """Count a job that succeeded with agy's own agent after it had failed with this one."""
        self._fallbacks[agent.kind] += 1
        if self._fallbacks[agent.kind] >= _FALLBACKS_TO_GIVE_UP and agent.kind not in self.proven:
            self.refuse(agent, "jobs failed with it, and then succeeded without it")

    def refuse(self, agent: Agent, reason: str) -> None:
        with self._lock:
            if agent.kind in self.refused:
                return
            self.refused[agent.kind] = reason
            with suppress(OSError):
                self._file.write_text(json.dumps({self.version: self.refused}))
        self._on_change()
