"""Repositories and documents reach beyond the path that names them. All that they reach must lie in the roots."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from agypool.model.errors import Forbidden
from agypool.remote.grants import Grants
from agypool.system.git import git

_GIT_PLACES = (("--show-toplevel",), ("--git-dir",), ("--git-common-dir",), ("--git-path", "objects"))


def repository(grants: Grants, given: str | Path) -> Path:
    folder = grants.path(given)

    def lines(*arguments: str) -> list[str]:
        return os.fsdecode(git(folder, *arguments, own_config=True)).removesuffix("\n").split("\n")

    places = lines("rev-parse", "--path-format=absolute", *(word for place in _GIT_PLACES for word in place))
    _keep_in(grants, places)
    _keep_in(grants, (it.partition(" ")[2] for it in lines("count-objects", "-v") if it.startswith("alternate: ")))
    return folder


def _keep_in(grants: Grants, places: Iterable[str]) -> None:
    # One that git has quoted, or that has a line break, does not come out as an absolute path.
    if not all(place.startswith("/") and grants.resolve(place) for place in places):
        raise Forbidden(
            "This repository's top level, git directory or objects are outside what the operator granted with --root."
        )


def documents(grants: Grants, given: str) -> Path:
    """A file, folder or pattern that can be expanded without following a link out of the roots."""
    path = grants.path(given)
    base = next(it for it in (path, *path.parents) if os.path.lexists(it))
    pattern, matches = path.relative_to(base).parts, [base]
    # A level at a time, so that not even "nothing matches" tells of a folder outside.
    for depth in range(1, len(pattern) + 1):
        matches = []
        with suppress(ValueError, re.error, OSError, RecursionError):  # the expansion itself reports these
            found = base.glob(str(Path(*pattern[:depth])))
            matches = [it for it in found if depth == len(pattern) or it.is_dir()]
        if not any(part.startswith(".") for part in pattern):
            matches = [it for it in matches if not any(part.startswith(".") for part in it.relative_to(base).parts)]
        for match in matches:
            document(grants, match)
    _walk(grants, matches)
    return path


def document(grants: Grants, path: Path) -> Path:
    if real := grants.resolve(path):
        return real
    raise Forbidden(f"{path.name!r}, among the documents, leads outside what the operator granted with --root.")


def _walk(grants: Grants, stack: list[Path]) -> None:
    seen = set()
    while stack:
        if (real := document(grants, stack.pop())) in seen:
            continue
        seen.add(real)
        with suppress(OSError), os.scandir(real) as entries:
            stack += [Path(it) for it in entries if not it.name.startswith(".") and (it.is_symlink() or it.is_dir())]
