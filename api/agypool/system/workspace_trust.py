"""Finds workspaces whose agy configuration would run programs."""

from pathlib import Path

from agypool.model.errors import InvalidInput

CONFIG_FOLDERS = (".agents", ".agent", "_agents", "_agent", ".gemini")
"""agy looks in these folders for a workspace's own rules, hooks and MCP servers."""
PROGRAM_CONFIG = ("hooks.json", "hooks", "mcp_config.json", "mcp.json", "plugins", "plugins.json")


def check_trusted(folder: Path, parents: bool = True) -> None:
    """Refuse a folder whose agy configuration runs programs, whatever the job's access."""
    chain = [folder, *(folder.parents if parents else ())]
    # agy also reads the parents, as far as the root of the repository.
    root = next((index for index, parent in enumerate(chain) if (parent / ".git").exists()), 0)
    for parent in chain[: root + 1]:
        for path in (parent / config / name for config in CONFIG_FOLDERS for name in PROGRAM_CONFIG):
            if path.exists():
                raise untrusted(path)


def untrusted(path: Path | str) -> InvalidInput:
    message = f"{path} lets this folder run programs through agy. If you trust it, set trust_workspace."
    return InvalidInput(message, "UNTRUSTED_WORKSPACE")
