"""Reads a caller's repository for `delegate` and `review`. It is never written to, not even its index."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from agypool.model.errors import InvalidInput
from agypool.system.git import DIFF, git, split_paths
from agypool.system.workspace_trust import CONFIG_FOLDERS, PROGRAM_CONFIG, untrusted

_NAMED = 200


class Repository:
    def __init__(self, folder: Path) -> None:
        top = git(folder.expanduser(), "rev-parse", "--show-toplevel", own_config=True)
        self.path = Path(os.fsdecode(top.removesuffix(b"\n")))
        self._env = _without_own_filters(self.path)

    def commit(self, revision: str) -> str:
        with suppress(InvalidInput):
            return self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
        raise InvalidInput(
            f"{self.path} has no commit {revision!r}. Commit first, or name another.", "INVALID_REPOSITORY"
        )

    def uncommitted(self) -> list[str]:
        entries = split_paths(self._git("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty"))
        named = [entry[3:] for entry in entries[:_NAMED]]
        return [*named, f"and {len(entries) - _NAMED} more"] if len(entries) > _NAMED else named

    def check_trusted(self, commit: str) -> None:
        paths = [f"{folder}/{name}" for folder in CONFIG_FOLDERS for name in PROGRAM_CONFIG]
        if found := split_paths(self._git("ls-tree", "-z", "--name-only", commit, "--", *paths)):
            raise untrusted(found[0])

    def diff(self, *arguments: str) -> bytes:
        index = self.path / os.fsdecode(self._git("rev-parse", "--git-path", "index").removesuffix(b"\n"))
        # On a copy of the index, which `git diff` would otherwise refresh.
        with tempfile.TemporaryDirectory() as scratch:
            with suppress(FileNotFoundError):
                shutil.copy2(index, scratch)
            return self._git(*DIFF, "--ignore-submodules=dirty", *arguments, "--", GIT_INDEX_FILE=f"{scratch}/index")

    def _git(self, *arguments: str, **env: str) -> bytes:
        return git(self.path, *arguments, stdin=b"", own_config=True, **self._env, **env)


def _without_own_filters(path: Path) -> dict[str, str]:
    """Make an environment that turns off the repository's own filters, which `git status` and `git diff` would run."""
    listed = git(path, "config", "--list", "--name-only", "--show-scope", "-z", own_config=True).split(b"\0")
    own = [name for scope, name in zip(listed[::2], listed[1::2], strict=False) if scope not in (b"global", b"system")]
    filters = [os.fsdecode(name) for name in own if name.startswith(b"filter.")]
    env = {"GIT_CONFIG_COUNT": str(len(filters))}
    for index, name in enumerate(filters):
        env |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": ""}
    return env
