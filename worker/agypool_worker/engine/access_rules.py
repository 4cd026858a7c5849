"""A job's access as permission rules in agy's form. agy applies them itself; for the SDK the pool does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agypool.model.task import Task
from agypool.system.workspace_trust import CONFIG_FOLDERS

_GUARDED_KINDS = ("write_file", "command", "read_url", "execute_url", "mcp")


@dataclass(frozen=True)
class Rules:
    allow: list[str]
    deny: list[str]


def rules_for(task: Task, folders: Sequence[Path], files_folder: Path | None) -> Rules:
    """Give the task's rules. `folders` are the paths that lead to its working directory."""
    if task.access == "yolo":
        return Rules(task.allow, [])
    allow = [*task.allow, *(f"write_file({folder}/)" for folder in folders if task.access == "edit")]
    if files_folder:
        allow.append(f"read_file({files_folder}/)")
    # What is not granted is denied by rule, since the model works around such a refusal and goes on to an answer.
    # Deny beats allow in agy, so a kind that has an allow rule gets no deny-all rule.
    allowed_kinds = {rule.partition("(")[0] for rule in allow}
    deny = [f"{kind}(*)" for kind in _GUARDED_KINDS if kind not in allowed_kinds]
    if "write_file" in allowed_kinds:
        # A hook written now would run at the next resume, or at the user's next commit.
        deny += [f"write_file({folder}/{name}/)" for folder in folders for name in (*CONFIG_FOLDERS, ".git")]
    else:
        deny += [f"write_file({folder}/)" for folder in folders]
    return Rules(allow, deny)


def targets(rules: Sequence[str], kind: str) -> list[str]:
    """List the targets of the rules of one kind: `ls` is the target of `command(ls)`."""
    return [rule[len(kind) + 1 : -1] for rule in rules if rule.startswith(f"{kind}(")]
