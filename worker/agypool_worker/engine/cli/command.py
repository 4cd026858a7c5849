"""Pure functions that give agy's command line and input for one attempt."""

import json
from pathlib import Path
from typing import Any

from agypool.model.duration import format_duration
from agypool.model.errors import InvalidInput
from agypool_worker.engine.access_rules import Rules
from agypool_worker.engine.base import AttemptSetup
from agypool_worker.engine.cli.binary import Capabilities
from agypool_worker.engine.transcript import field

# --settings inherits from the user's settings.json whatever it leaves out.
_CONFINED = {"toolPermission": "request-review", "allowNonWorkspaceAccess": False}


def arguments(
    setup: AttemptSetup, folders: list[Path], agent: str | None, settings: Any, capabilities: Capabilities
) -> list[str]:
    """Give all flags, on a resume too, since agy remembers none. `folders` are those of agy's workspace."""
    record, task, mode, flags = setup.record, setup.task, setup.task.mode, capabilities.flags
    if "--settings" not in flags:
        if task.allow:
            raise _unsupported(capabilities, "--settings, which `allow` needs")
        mode = mode or ("accept-edits" if task.access == "edit" else None)
        # Without rules, agy may open the attached files only if their folder is in its workspace.
        folders = [*folders, *filter(None, [setup.files_folder])]
    given: dict[str, str | bool | None] = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--model": record.job.model,
        "--effort": record.effort,
        "--print-timeout": format_duration(record.next_attempt.timeout),
        "--conversation": record.next_attempt.conversation,
        "--json-schema": task.answer_schema is not None and str(setup.schema_file),
        "--settings": "--settings" in flags and json.dumps(settings),
        "--log-file": "--log-file" in flags and f"{setup.private_prefix}.log",
        "--disable-slash-commands": not task.slash_commands,
        "--dangerously-skip-permissions": task.access == "yolo",
        "--sandbox": task.sandbox,
        "--mode": mode,
        "--project": task.project,
        "--agent": agent,
    }
    words = []
    for flag, value in [*given.items(), *(("--add-dir", str(folder)) for folder in folders)]:
        if value and flag not in flags:
            raise _unsupported(capabilities, flag)
        if value:
            words += [flag] if value is True else [flag, value]
    return words


def permission_settings(rules: Rules, yolo: bool, user_settings: dict[str, Any]) -> dict[str, Any]:
    """Give the job's rules as agy's settings. Below `yolo`, the user's settings can narrow them but not widen them."""
    if yolo:
        return {"permissions": {"allow": rules.allow} if rules.allow else {}}
    users_own = field(field(user_settings, "permissions", dict), "deny", list)
    return _CONFINED | {"permissions": {"allow": rules.allow, "deny": [*rules.deny, *users_own]}}


def user_message(text: str) -> bytes:
    return json.dumps({"event": "user", "message": {"content": text}}, ensure_ascii=False).encode() + b"\n"


def _unsupported(capabilities: Capabilities, what: str) -> InvalidInput:
    return InvalidInput(f"agy {capabilities.version} has no {what}. Run `agy update`, or leave that option out.")
