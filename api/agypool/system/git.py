"""Runs git so that neither the user's configuration nor a repository's own can change what it does."""

import os
import subprocess
from pathlib import Path

from agypool.model.errors import InvalidInput

DIFF = ("diff", "--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/", "--no-relative")
_SETTINGS = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.quotePath=false", "core.splitIndex=false")


def git(folder: Path, *arguments: str, stdin: bytes = b"", own_config: bool = False, **env: str) -> bytes:
    """Run git and return its output. `own_config` keeps the user's configuration, to read their own repository."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "AGYPOOL_"))}
    kept |= {} if own_config else {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), "-C", str(folder), *arguments]
    try:
        reply = subprocess.run(command, input=stdin, env=kept | env | {"GIT_OPTIONAL_LOCKS": "0"}, capture_output=True)
    except FileNotFoundError:
        raise InvalidInput("Work on a repository needs git. Install it.", "GIT_NOT_FOUND") from None
    if reply.returncode:
        stderr = reply.stderr.decode(errors="replace").strip()[-300:].rstrip(".")
        raise InvalidInput(f"git {arguments[0]} failed in {folder}: {stderr}.", "INVALID_REPOSITORY")
    return reply.stdout


def split_paths(listing: bytes) -> list[str]:
    """Split the output of a git command with -z into paths."""
    return [name.decode(errors="replace") for name in listing.split(b"\0") if name]
