"""Limits a remote caller to what the operator granted, since a job can run commands."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agypool.model.errors import Forbidden, InvalidInput, did_you_mean
from agypool.model.spec import Grant, fields_marked, fields_set_without

GRANTS = ("edit", "yolo", "allow", *fields_marked(Grant.BY_NAME), "conversation")
_LONGEST_PATH = 4096


@dataclass(frozen=True)
class Grants:
    granted: frozenset[str] = frozenset()
    """Holds names from GRANTS, and single permission rules such as command(pytest)."""
    roots: tuple[Path, ...] = ()
    withheld: tuple[Path, ...] = ()
    """Holds the real paths of folders that no root opens."""

    @classmethod
    def of(cls, allow: Collection[str], roots: Collection[str | Path]) -> Self:
        names = {name if "(" in name else name.replace("-", "_") for name in allow}
        for name in names.difference(GRANTS):
            if not name.endswith(")"):
                raise InvalidInput(
                    f"--allow {name!r} is neither a rule, such as command(pytest), nor one of {', '.join(GRANTS)}."
                    + did_you_mean(name, GRANTS)
                )
        for root in roots:
            if not Path(root).is_dir():
                raise InvalidInput(f"--root {root} is not a folder.")
        return cls(frozenset(names), tuple(Path(root).resolve() for root in roots))

    def path(self, given: str | Path) -> Path:
        """Resolve links and `..`, and refuse a path outside the roots. A relative one starts at the first root."""
        if real := self.resolve(given):
            return real
        raise Forbidden(f"The path {str(given)[:200]!r} is outside what the operator granted with --root.")

    def resolve(self, given: str | Path) -> Path | None:
        """Give the real path, or None if it is outside the roots. Unlike `path`, this puts no path in a message."""
        if not self.roots or len(str(given)) > _LONGEST_PATH:
            return None
        try:
            real = Path(os.path.realpath(self.roots[0] / given))
            # At a loop of links, realpath stops resolving and only tidies the rest, which may hold another link.
            settled = os.path.realpath(real) == str(real)
        except ValueError, OSError, RecursionError:
            return None
        inside = any(map(real.is_relative_to, self.roots)) and not any(map(real.is_relative_to, self.withheld))
        return real if settled and inside else None

    def check(self, fields: Mapping[str, Any], has_clone: bool = False) -> None:
        """Refuse the permissions in a job's fields that were not granted. Paths and conversations are not seen here."""
        access = fields.get("access") or "read"
        # A job on a repository edits only its own clone.
        if access != "read" and "yolo" not in self.granted and not (access == "edit" and has_clone):
            self.require(access)
        for name in fields_set_without(fields, Grant.NONE, Grant.BY_VALUE):
            if name not in fields_marked(Grant.BY_NAME):
                raise Forbidden(f"{name!r} is not open to remote callers.")
            self.require(name)
        for rule in fields.get("allow") or ():
            if "allow" not in self.granted:
                self.require(rule)

    def require(self, name: str) -> None:
        if name not in self.granted:
            raise Forbidden(f"{name!r} is not granted to remote callers. The operator can start with --allow {name!r}.")
