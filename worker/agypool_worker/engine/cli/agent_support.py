"""Whether this agy works with the pool's agents. Where it does not, jobs go on with agy's own agent."""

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
_RESCUES_TO_GIVE_UP = 3
_REMEMBERED_SECONDS = 86400


def shown_fault(run: Transcript, agent: Agent, file: AgentFile, job_folder: Path) -> str | None:
    """Say what a run has shown to be wrong with the pool's agent, if anything. It may still be running."""
    # Newer versions call view_file by the name read_file.
    missing = {"view_file" if READ_TOOL.match(tool) else tool for tool in run.missing_tools}
    if lacking := sorted(missing.intersection(agent.tools)):
        return f"it lacks the tool {lacking[0]}"
    if file.folder != job_folder and field(run.init, "cwd", str) == str(file.folder):
        return "agy took the agent's folder for the working directory"
    errors = (field(run.result, "error", str), field(run.stderr.agy_error, "short_error", str), run.stderr.error_line)
    return None if run.reached_model else next((error[:200] for error in errors if _REFUSAL.search(error)), None)


def may_be_at_fault(run: Transcript, verdict: Verdict, job: Job) -> bool:
    """Tell whether a failure is one that an agent without its tools, or one that agy cannot load, would cause."""
    # Once may be the model's slip, which the policy mends by asking again.
    asked_again = any(attempt.outcome is Outcome.SCHEMA for attempt in job.attempts)
    no_finish = verdict.outcome is Outcome.SCHEMA and not run.finished_schema and asked_again
    return no_finish or verdict.outcome is Outcome.UNREAD or (verdict.outcome is Outcome.CRASH and not run.started)


class AgentSupport:
    """What one version of agy has shown. A file keeps the refusals for a day, for `doctor` and for later workers."""

    def __init__(self, file: Path, version: str, on_change: Callable[[], None]) -> None:
        self.version, self._file, self._on_change = version, file, on_change
        self._lock = threading.Lock()
        self._proven: set[str] = set()
        self._rescues = Counter[str]()
        self._refused: dict[str, str] = {}
        with suppress(OSError, ValueError):
            if time.time() - file.stat().st_mtime < _REMEMBERED_SECONDS:
                self._refused = field(json.loads(file.read_bytes()), version, dict)

    def warnings(self) -> list[str]:
        return [
            f"agy {self.version} does not work with the pool's {kind}: {reason.rstrip('.')}. "
            "Such jobs use agy's own agent, which costs more tokens, cannot list files and can search the web."
            for kind, reason in self._refused.copy().items()
        ]

    def is_refused(self, agent: Agent) -> bool:
        return _kind(agent) in self._refused

    def is_proven(self, agent: Agent) -> bool:
        return _kind(agent) in self._proven

    def prove(self, agent: Agent) -> None:
        self._proven.add(_kind(agent))

    def count_rescue(self, agent: Agent) -> None:
        """Count a job that succeeded with agy's own agent after it had failed with this one."""
        self._rescues[_kind(agent)] += 1
        if self._rescues[_kind(agent)] >= _RESCUES_TO_GIVE_UP and not self.is_proven(agent):
            self.refuse(agent, "jobs failed with it, and then succeeded without it")

    def refuse(self, agent: Agent, reason: str) -> None:
        with self._lock:
            if self.is_refused(agent):
                return
            self._refused[_kind(agent)] = reason
            with suppress(OSError):
                self._file.write_text(json.dumps({self.version: self._refused}))
        self._on_change()


def _kind(agent: Agent) -> str:
    return f"{'coding' if agent.coding else 'lean'} agent ({', '.join(agent.tools) or 'no tools'})"
