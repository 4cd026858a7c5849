"""The engine that starts agy for each attempt."""

from collections.abc import Iterator
from pathlib import Path

import structlog

from agypool.model.doctor import DoctorCheck
from agypool.settings import Settings
from agypool.system.engines import agy_home, agy_state
from agypool.system.workspace_trust import PROGRAM_CONFIG
from agypool_worker.engine.base import AttemptSetup, Engine, EngineSession, QuotaProbe
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.cli import probes
from agypool_worker.engine.cli.agent_support import AgentSupport
from agypool_worker.engine.cli.binary import OLDEST_TESTED, Binary
from agypool_worker.engine.cli.session import CliSession
from agypool_worker.engine.transcript import field

log = structlog.get_logger()

_INSTRUCTIONS = ("GEMINI.md", "AGENTS.md", "rules", "skills")


class CliEngine(Engine):
    name = "cli"

    def __init__(self, settings: Settings, tag: dict[str, str]) -> None:
        super().__init__(settings, tag)
        self._binary = Binary(settings, self.env)
        self._capabilities = self._binary.capabilities()
        self._support = self._load_support()
        self._version_in_use = ""

    def version(self) -> str:
        """Read agy's capabilities anew for the sessions that follow. Only a worker calls this, so it may log."""
        found = self._capabilities = self._binary.capabilities()
        if found.version != self._version_in_use:
            self._version_in_use, self._support = found.version, self._load_support()
            self.on_warnings(self.warnings())
            if found.untested:
                log.warning("agy_untested", version=found.version)
        return found.version

    def session(self, setup: AttemptSetup) -> EngineSession:
        return CliSession(setup, self._binary, self._capabilities, self._support)

    def list_models(self) -> dict[str, str] | Cause:
        return probes.list_models(self._binary)

    def read_quota(self) -> QuotaProbe:
        return probes.read_quota(self._binary)

    def warnings(self) -> list[str]:
        return self._support.warnings()

    def checks(self) -> Iterator[DoctorCheck]:
        found = self._capabilities
        name = "agy-sim (a simulator)" if self.settings.simulate else self._binary.command[0]
        old = f"; versions before {'.'.join(map(str, OLDEST_TESTED))} are untested" if found.untested else ""
        yield DoctorCheck(name="agy", status="warn" if old else "ok", detail=f"{name}, version {found.version}{old}")
        if "--settings" in found.flags:
            yield DoctorCheck(name="flags", status="ok", detail="stream-json input and per-run permission rules")
        else:
            detail = "no --settings: `read` rests on agy's soft denials and your global rules, and `allow` is refused"
            yield DoctorCheck(name="flags", status="warn", detail=detail)
        yield self._inherited()

    def _load_support(self) -> AgentSupport:
        file = self.settings.state / "agent-refusals.json"
        return AgentSupport(file, self._capabilities.version, lambda: self.on_warnings(self.warnings()))

    def _inherited(self) -> DoctorCheck:
        """List what jobs can get from the user's own agy set-up."""
        root, own = agy_home(self.settings) / ".gemini", self._binary.global_settings()
        places = (root, root / "config", agy_state(self.settings))
        paths = [str(place / name) for place in places for name in (*_INSTRUCTIONS, *PROGRAM_CONFIG)]
        permissions = field(own, "permissions", dict)
        found = [f"{kind} {rule}" for kind in ("allow", "ask", "deny") for rule in field(permissions, kind, list)]
        found += [path for path in paths if Path(path).exists()]
        found += [f"{key} in settings.json" for key in ("hooks", "mcpServers") if own.get(key)]
        if not found:
            return DoctorCheck(name="inherited", status="ok", detail="no global rules or hooks")
        heading = "jobs can inherit these global rules and hooks (allow rules only with yolo access):"
        return DoctorCheck(name="inherited", status="warn", detail="\n".join([heading, *found]))
