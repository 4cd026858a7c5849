"""The pool's agent as a custom agent of agy's, which is a file in one of the workspace's folders."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agypool.model.base import digest
from agypool.system.files import read_or_create
from agypool_worker.engine.agent import Agent
from agypool_worker.engine.base import AttemptSetup

NAME = "agypool"
_FOLDERS = (".agents", ".agents/agents", f".agents/agents/{NAME}")
_FILE = f"{_FOLDERS[-1]}/agent.md"
_LATE_FOLDER = Path("/var/tmp")
"""Everyone may write to this folder, and its path sorts after those of most folders."""


@dataclass(frozen=True)
class AgentFile:
    """An agent's file. agy works in the workspace folder that sorts first, so the file's must sort after the job's."""

    agent: Agent
    job_folder: Path
    folder: Path
    link: Path | None = None
    """A path that sorts before `folder` and leads to the job's folder, where that one's own path does not."""
    shared: bool = False
    """Other jobs use the same file, so it stays."""

    @contextmanager
    def in_place(self) -> Iterator[None]:
        file, text = self.folder / _FILE, _definition(self.agent)
        if not self.shared:
            # From the top down, since `parents=True` finds each missing level by a call that fails.
            for name in _FOLDERS:
                (self.folder / name).mkdir(parents=True, exist_ok=True)
            file.write_bytes(text.encode())
        elif not file.exists():
            read_or_create(file, text)
        if self.link and not self.link.is_symlink():
            self.link.symlink_to(self.job_folder)
        try:
            yield
        finally:
            if not self.shared:
                remove(self.folder)


def place(agent: Agent, setup: AttemptSetup) -> AgentFile:
    """Choose where the agent's file goes. It is never in a folder or a clone of the user's."""
    if setup.folder == setup.workspace:
        return AgentFile(agent, setup.folder, setup.workspace)
    beside = setup.workspace / "tools"
    if str(beside) > str(setup.folder):
        return AgentFile(agent, setup.folder, beside)
    late = _LATE_FOLDER / f"agypool-{os.getuid()}"
    if str(late) > str(setup.folder) and _is_private(late):
        return AgentFile(agent, setup.folder, late / digest(_definition(agent)), shared=True)
    return AgentFile(agent, setup.folder, beside, link=setup.workspace / "project")


def remove(folder: Path) -> None:
    """Take the agent's file out of a folder of the pool's, so that it does not pass for an output of the job."""
    with suppress(OSError):
        (folder / _FILE).unlink()
        for name in reversed(_FOLDERS):
            (folder / name).rmdir()


@lru_cache(maxsize=64)
def _definition(agent: Agent) -> str:
    keys = {
        "name": NAME,
        "description": "Runs one job of agypool.",
        "mainAgent": True,
        "subagent": False,
        "excludeDefaultComponents": not agent.coding,
        "inheritCustomizations": agent.coding or agent.mcp,
        "inheritMcp": agent.mcp,
        "tools": agent.tools,
    } | ({} if "run_command" in agent.tools else {"commandExecutionPolicy": "off"})
    # A JSON value is also a YAML value.
    front = "".join(f"{key}: {json.dumps(value)}\n" for key, value in keys.items())
    return f"---\n{front}---\n{agent.instructions}\n"


def _is_private(folder: Path) -> bool:
    """Make the folder, and tell whether it is this user's alone. Another user could put hooks in it for the job."""
    with suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
        return found.st_uid == os.getuid() and not found.st_mode & 0o077
    return False
