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


def load_schema(flags: Flags) -> Json | None:
    if not flags.text("json-schema"):
        return None
    schema = _load_object(flags.text("json-schema"), "--json-schema", "schema")
    if schema.get("type") != "object":
        raise Refusal('Error: invalid --json-schema: the root must have "type":"object"')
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
        self._layers = [_load_object(str(saved), "settings.json", "settings")] if saved.exists() else []
        if flags.text("settings"):
            self._layers.append(_load_object(flags.text("settings"), "--settings", "settings"))
        self.skips_permissions = flags.is_on("dangerously-skip-permissions")
        self._accepts_edits = flags.text("mode") in ("accept-edits", "auto")
        folders = [Path.cwd(), *(Path(folder).absolute() for folder in flags.added_dirs)]
        self.roots = list(dict.fromkeys(form for folder in folders for form in _spellings(str(folder))))

    @property
    def uses_credits(self) -> bool:
        return {key: value for layer in self._layers for key, value in layer.items()}.get("useG1Credits") is True

    def verdict(self, action: str, target: str) -> Verdict:
        """Headless agy cannot ask, so "ask" becomes a soft denial."""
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
        return "allow" if self._has_rule("allow", action, target) else "ask"

    def _has_rule(self, kind: Verdict, action: str, target: str) -> bool:
        rules = [str(rule) for layer in self._layers for rule in (layer.get("permissions") or {}).get(kind) or []]
        patterns = [rule[len(action) + 1 : -1] for rule in rules if rule.startswith(f"{action}(") and rule[-1] == ")"]
        return any(_matches(action, pattern, target) for pattern in patterns if pattern)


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
