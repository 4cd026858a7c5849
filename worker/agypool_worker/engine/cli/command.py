"""agy's command line and input for one attempt. Pure."""

import json
from pathlib import Path
from typing import Any

from agypool.host import CONFIG_FOLDERS
from agypool.model.duration import format_duration
from agypool.model.errors import InvalidInput
from agypool.model.record import Record
from agypool.model.task import Task
from agypool_worker.engine.cli.binary import Capabilities

_GUARDED_KINDS = ("write_file", "command", "read_url", "execute_url", "mcp")


def arguments(
    record: Record, task: Task, folders: list[Path], private: Path, can: Capabilities, settings: dict[str, Any]
) -> list[str]:
    """All flags, on a resume too, since agy remembers none. `folders` is the workspace, working directory first.

    `private` starts the paths of the attempt's own files.
    """
    mode = task.mode
    rules = permissions(task, folders[0])
    if "--settings" not in can.flags:
        if task.allow:
            raise _unsupported(can, "--settings, which `allow` needs")
        mode = mode or ("accept-edits" if task.access == "edit" else None)
    given: dict[str, str | bool | None] = {
        "--input-format": "stream-json",
        "--output-format": "stream-json",
        "--model": record.job.model,
        "--effort": record.effort,
        "--print-timeout": format_duration(record.turn.timeout),
        "--conversation": record.turn.conversation,
        "--json-schema": task.answer_schema is not None and str(schema_file(private)),
        "--settings": "--settings" in can.flags and json.dumps(settings | {"permissions": rules}),
        "--log-file": "--log-file" in can.flags and f"{private}.log",
        "--disable-slash-commands": not task.slash_commands,
        "--dangerously-skip-permissions": task.access == "yolo",
        "--sandbox": task.sandbox,
        "--mode": mode,
        "--project": task.project,
        "--agent": task.agent,
    }
    words = []
    for flag, value in [*given.items(), *(("--add-dir", str(folder)) for folder in folders)]:
        if value and flag not in can.flags:
            raise _unsupported(can, flag)
        if value:
            words += [flag] if value is True else [flag, value]
    return words


def schema_file(private: Path) -> Path:
    return Path(f"{private}.schema.json")


def permissions(task: Task, folder: Path) -> dict[str, list[str]]:
    """Explicit deny rules: the model works around them, and the user's global allow rules cannot widen them."""
    if task.access == "yolo":
        return {"allow": task.allow} if task.allow else {}
    allow = [*task.allow, *([f"write_file({folder}/)"] if task.access == "edit" else [])]
    # Deny beats allow in agy, so an allow rule must lift the blanket of its kind.
    lifted = {rule.partition("(")[0] for rule in allow}
    deny = [f"{kind}(*)" for kind in _GUARDED_KINDS if kind not in lifted]
    if "write_file" in lifted:
        # A hook written now would run at the next resume, or at the user's next commit.
        deny += [f"write_file({folder}/{name}/)" for name in (*CONFIG_FOLDERS, ".git")]
    else:
        deny.append(f"write_file({folder}/)")
    return {"allow": allow, "deny": deny} if allow else {"deny": deny}


def user_message(text: str) -> bytes:
    return json.dumps({"event": "user", "message": {"content": text}}, ensure_ascii=False).encode() + b"\n"


def _unsupported(can: Capabilities, what: str) -> InvalidInput:
    return InvalidInput(f"agy {can.version} has no {what}. Run `agy update`, or leave that option out.")
