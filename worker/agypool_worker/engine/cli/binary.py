"""The agy executable, and what its version can do."""

import json
import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess, Popen, TimeoutExpired
from typing import Any

from agypool.model.errors import PoolUnavailable
from agypool.settings import Settings
from agypool.system.engines import agy_command, agy_state
from agypool_worker.guard import signal_group

OLDEST_TESTED = (1, 2, 10)
_NEEDED = ("--input-format", "--output-format", "--print-timeout", "--conversation", "--add-dir", "--model")


@dataclass(frozen=True)
class Capabilities:
    version: str
    flags: frozenset[str]

    @property
    def untested(self) -> bool:
        return tuple(map(int, re.findall(r"\d+", self.version)[:3])) < OLDEST_TESTED


class Binary:
    def __init__(self, settings: Settings, env: dict[str, str]) -> None:
        self.settings = settings
        self.command = agy_command(settings)
        self.env = env
        self._settings_file = agy_state(settings) / "settings.json"
        self._lock = threading.Lock()
        self._known: tuple[object, Capabilities] | None = None

    def capabilities(self) -> Capabilities:
        """Return agy's version and flags. They are read again when the file changes, since agy updates in place."""
        try:
            file = os.stat(self.command[0])  # noqa: PTH116 (it is called for each job)
            stamp = (file.st_ino, file.st_mtime_ns, file.st_size)
            with self._lock:
                if not self._known or self._known[0] != stamp:
                    self._known = (stamp, self._inspect())
                return self._known[1]
        except (OSError, TimeoutExpired) as error:
            raise PoolUnavailable(f"{self.command[0]} cannot be run: {error}.", "AGY_NOT_FOUND") from None

    def run_settings(self) -> dict[str, Any]:
        """Return the settings.json keys that every start of agy gets."""
        provider = {"modelProvider": "gemini"} if self.settings.auth == "api-key" else {}
        return provider | {"useG1Credits": self.settings.use_credits}

    def sign_in_flags(self) -> list[str]:
        """Return the flags that sign agy in for a command that is not a job. Only an API key needs any."""
        by_key = self.settings.auth == "api-key" and "--settings" in self.capabilities().flags
        return ["--settings", json.dumps(self.run_settings())] if by_key else []

    def global_settings(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            found = json.loads(self._settings_file.read_bytes())
            return found if isinstance(found, dict) else {}
        return {}

    def start(self, arguments: Sequence[str], folder: Path, env: dict[str, str], stdin: int = PIPE) -> Popen[bytes]:
        """Start agy in a process group of its own, with unbuffered pipes and with `env` added to its environment."""
        return Popen(
            [*self.command, *arguments],
            cwd=folder,
            env=self.env | env,
            stdin=stdin,
            stdout=PIPE,
            stderr=PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def ask(self, *arguments: str, timeout: float = 30) -> CompletedProcess[str]:
        """Run one of agy's free commands, in an empty folder that holds no configuration."""
        folder = self.settings.state / "probes"
        folder.mkdir(exist_ok=True)
        with self.start(arguments, folder, {}, DEVNULL) as process:
            try:
                stdout, stderr = (output.decode(errors="replace") for output in process.communicate(timeout=timeout))
            finally:
                signal_group(process.pid)
        return CompletedProcess(process.args, process.returncode, stdout, stderr)

    def _inspect(self) -> Capabilities:
        number = re.search(r"\d+\.\d+\.\d+\S*", self.ask("--version").stdout)
        usage = self.ask("--help")
        flags = frozenset(re.findall(r"(?m)^\s*(?:-\w, )?(--[a-z-]+)", usage.stdout + usage.stderr))
        found = Capabilities(number[0] if number else "unknown", flags)
        name = f"{Path(self.command[0])} (version {found.version})"
        if missing := [flag for flag in _NEEDED if flag not in flags]:
            problem = f"{name} has no {missing[0]}. agypool needs agy 1.1.15 or later; run `agy update`."
            raise PoolUnavailable(problem, "AGY_TOO_OLD")
        if "--settings" not in flags:
            self._check_global_settings(name)
        return found

    def _check_global_settings(self, name: str) -> None:
        """Refuse an agy without --settings unless its own settings.json already has the values that jobs need."""
        held = {"useG1Credits": False} | self.global_settings()
        for key, value in self.run_settings().items():
            if held.get(key) != value:
                raise PoolUnavailable(
                    f'{name} has no --settings, so its own settings.json must have "{key}": {json.dumps(value)}. '
                    "Set that, or run `agy update` for 1.5.2 or later.",
                    "AGY_TOO_OLD",
                )
