"""The settings and schema that a run was given, and what its permission rules allow."""

import json
import os
import re
from pathlib import Path
from typing import Literal

from agypool_sim.conversation import state_folder
from agypool_sim.flags import Flags
from agypool_sim.wire import Json, Refusal

Verdict = Literal["allow", "deny", "ask"]
_NOT_IN_GO = re.compile(r"\(\?<?[=!]|(?<!\\)\\[1-9u]")
"""Look-around, back-references and Unicode escapes, which Go's regular expressions lack."""
_KEYS = {"permissions", "toolPermission", "allowNonWorkspaceAccess", "model", "modelProvider", "useG1Credits"}


def load_schema(flags: Flags) -> Json | None:
    if not flags.text("json-schema"):
        return None
    schema = _load_object(flags.text("json-schema"), "--json-schema", "schema")
    if schema.get("type") != "object":
        raise Refusal('Error: invalid --json-schema: the root must have "type":"object"')
    for pattern in map(json.loads, re.findall(r'"pattern": ("(?:[^"\\]|\\.)*")', json.dumps(schema))):
        if _NOT_IN_GO.search(pattern):
            raise Refusal(f"Error: invalid --json-schema: '{pattern}' is not valid regex: error parsing regexp")
    return schema


def _load_object(source: str, origin: str, noun: str) -> Json:
    try:
        value = json.loads(source if source.lstrip().startswith(("{", "[")) else Path(source).read_bytes())
    except OSError as error:
        why = f'failed to read {noun} file "{source}": open {source}: {str(error.strerror).lower()}'
        raise Refusal(f"Error: invalid {origin}: {why}") from None
    except ValueError as error:
        raise Refusal(f"Error: invalid {origin}: {error}") from None
    if not isinstance(value, dict):
        raise Refusal(f"Error: invalid {origin}: not a JSON object")
    return value


class Settings:
    def __init__(self, flags: Flags) -> None:
        saved = state_folder() / "settings.json"
        own = _load_object(str(saved), "settings.json", "settings") if saved.exists() else {}
        given = _load_object(flags.text("settings"), "--settings", "settings") if flags.text("settings") else {}
        if unknown := sorted(given.keys() - _KEYS):
            raise Refusal(f'Error: --settings: unknown setting "{unknown[0]}"')
        # A run inherits each setting, and each list of rules, that it does not give.
        self._values = own | given
        self._rules: Json = (own.get("permissions") or {}) | (given.get("permissions") or {})
        self.skips_permissions = (
            flags.is_on("dangerously-skip-permissions") or self._values.get("toolPermission") == "always-proceed"
        )
        self._accepts_edits = flags.text("mode") in ("accept-edits", "auto")
        self.workspace = sorted({os.path.normpath(Path.cwd() / folder) for folder in (".", *flags.added_dirs)})
        """The first is the working directory."""
        self.roots = list(dict.fromkeys(form for folder in self.workspace for form in _spellings(folder)))

    @property
    def uses_credits(self) -> bool:
        return self._values.get("useG1Credits") is True

    @property
    def readable_folders(self) -> list[str]:
        """List the workspace and the folders that rules allow reading."""
        return [*self.roots, *(path.rstrip("/") for path in self._patterns("allow", "read_file") if path[:1] == "/")]

    def verdict(self, action: str, target: str) -> Verdict:
        """Decide whether the rules allow an action. Headless agy cannot ask, so "ask" becomes a soft denial."""
        if action != "command":
            return self._verdict(action, target)
        parts = [self._verdict(action, part.strip()) for part in re.split(r"&&|\|\||[;|\n]", target)]
        return "deny" if "deny" in parts else "ask" if "ask" in parts else "allow"

    def _verdict(self, action: str, target: str) -> Verdict:
        if self._has_rule("deny", action, target):
            return "deny"
        if self.skips_permissions:
            return "allow"
        if self._has_rule("ask", action, target):
            return "ask"
        granted = action == "read_file" or (action == "write_file" and self._accepts_edits)
        if granted and any(Path(target).resolve().is_relative_to(root) for root in self.roots):
            return "allow"
        if action == "read_file" and self._values.get("allowNonWorkspaceAccess") is True:
            return "allow"
        return "allow" if self._has_rule("allow", action, target) else "ask"

    def _has_rule(self, kind: Verdict, action: str, target: str) -> bool:
        return any(_matches(action, pattern, target) for pattern in self._patterns(kind, action) if pattern)

    def _patterns(self, kind: Verdict, action: str) -> list[str]:
        rules = map(str, self._rules.get(kind) or [])
        return [rule[len(action) + 1 : -1] for rule in rules if rule.startswith(f"{action}(") and rule[-1] == ")"]


def _matches(action: str, pattern: str, target: str) -> bool:
    if pattern == "*":
        return True
    if action != "command":
        return any(Path(form).is_relative_to(Path(pattern).absolute()) for form in _spellings(target))
    if not pattern.startswith("regex:"):
        return f"{target} ".startswith(f"{pattern} ")
    try:
        return re.fullmatch(pattern.removeprefix("regex:"), target) is not None
    except re.error:
        return False  # agy drops a malformed rule.


def _spellings(path: str) -> tuple[str, str]:
    return os.path.normpath(path), os.path.realpath(path)
