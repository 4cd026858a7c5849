"""What a remote caller may ask for. A job can run commands, so the answer is: no more than the operator granted."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from agypool.model.errors import Forbidden, InvalidInput, did_you_mean

GRANTS = ("edit", "yolo", "allow", "mode", "agent", "project", "trust_workspace", "slash_commands", "conversation")


@dataclass(frozen=True)
class Grants:
    granted: frozenset[str] = frozenset()
    """Names from GRANTS, and single permission rules such as command(pytest)."""
    roots: tuple[Path, ...] = ()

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
        """The real path, with links and `..` resolved, if it lies in a root. A relative one starts at the first."""
        if self.roots and "\0" not in str(given):
            real = Path(os.path.realpath(self.roots[0] / given))
            if any(real.is_relative_to(root) for root in self.roots):
                return real
        raise Forbidden(f"The path {str(given)[:200]!r} is outside what the operator granted with --root.")

    def check(self, fields: Mapping[str, Any]) -> None:
        """Refuse the permissions in a job's fields that were not granted. Paths and conversations are not seen here."""
        access = fields.get("access") or "read"
        # A job on a repository edits only its own clone.
        if access != "read" and "yolo" not in self.granted and not (access == "edit" and fields.get("repo")):
            self.require(access)
        for name in ("mode", "agent", "project", "trust_workspace", "slash_commands"):
            if fields.get(name):
                self.require(name)
        for rule in fields.get("allow") or ():
            if "allow" not in self.granted:
                self.require(rule)

    def require(self, name: str) -> None:
        if name not in self.granted:
            raise Forbidden(f"{name!r} is not granted to remote callers. The operator can start with --allow {name!r}.")
