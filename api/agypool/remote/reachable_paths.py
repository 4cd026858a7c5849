"""Checks that all which a repository or a folder of documents reaches, beyond its own path, lies in the roots."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agypool.model.errors import Forbidden
from agypool.remote.grants import Grants
from agypool.system.git import git

_GIT_FOLDERS = ("--show-toplevel", "--git-dir", "--git-common-dir", "--git-path", "objects")


def repository(grants: Grants, given: str | Path) -> Path:
    folder = grants.path(given)

    def lines(*arguments: str) -> list[str]:
        return os.fsdecode(git(folder, *arguments, own_config=True)).removesuffix("\n").split("\n")

    _require_in_roots(grants, lines("rev-parse", "--path-format=absolute", *_GIT_FOLDERS))
    alternates = (line for line in lines("count-objects", "-v") if line.startswith("alternate: "))
    _require_in_roots(grants, (line.partition(" ")[2] for line in alternates))
    return folder


def _require_in_roots(grants: Grants, folders: Iterable[str]) -> None:
    # One that git has quoted, or that has a line break, does not come out as an absolute path.
    if not all(folder.startswith("/") and grants.resolve(folder) for folder in folders):
        raise Forbidden(
            "This repository's top level, git directory or objects are outside what the operator granted with --root."
        )


def documents(grants: Grants, given: str) -> Path:
    """Resolve a file, folder or pattern, and refuse it if expanding it would follow a link out of the roots."""
    path = grants.path(given)
    base = next(each for each in (path, *path.parents) if os.path.lexists(each))
    pattern, matches = path.relative_to(base).parts, [base]
    # A level at a time, so that not even "nothing matches" tells of a folder outside.
    for depth in range(1, len(pattern) + 1):
        matches = []
        with suppress(ValueError, re.error, OSError, RecursionError):  # the expansion itself reports these
            found = base.glob(str(Path(*pattern[:depth])))
            matches = [match for match in found if depth == len(pattern) or match.is_dir()]
        if not _is_hidden(pattern):
            matches = [match for match in matches if not _is_hidden(match.relative_to(base).parts)]
        for match in matches:
            document(grants, match)
    _walk(grants, matches)
    return path


def document(grants: Grants, path: Path) -> Path:
    if real := grants.resolve(path):
        return real
    raise Forbidden(f"{path.name!r}, among the documents, leads outside what the operator granted with --root.")


def _is_hidden(parts: Iterable[str]) -> bool:
    return any(part.startswith(".") for part in parts)


def _walk(grants: Grants, stack: list[Path]) -> None:
    seen = set()
    while stack:
        if (real := document(grants, stack.pop())) in seen:
            continue
        seen.add(real)
        with suppress(OSError), os.scandir(real) as entries:
            visible = (entry for entry in entries if not entry.name.startswith("."))
            stack += [Path(entry) for entry in visible if entry.is_symlink() or entry.is_dir()]
