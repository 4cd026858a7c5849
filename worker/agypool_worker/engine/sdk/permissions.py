"""Applies a job's rules to the tool calls of the SDK's engine. Whatever no rule allows is refused."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from agypool_worker.engine.access_rules import Rules, targets

_HARMLESS = ("finish", "manage_task")
_REPLACE_OPTIONS = "AllowMultiple Description Instruction StartLine EndLine TargetContent ReplacementContent"
_COMMAND_OPTIONS = "Cwd NotificationTimeoutSeconds RequestedTerminalID RunPersistent WaitMsBeforeAsync"
TOOLS = {
    "view_file": ("read_file", "AbsolutePath", "ContentOffset StartLine EndLine"),
    "list_dir": ("read_file", "DirectoryPath", ""),
    "find_by_name": ("read_file", "SearchDirectory", "Excludes Extensions FullPath MaxDepth Pattern Type"),
    "grep_search": ("read_file", "SearchPath", "CaseInsensitive Includes IsRegex MatchPerLine Query"),
    "write_to_file": ("write_file", "TargetFile", "Append ArtifactMetadata CodeContent Description Overwrite"),
    "replace_file_content": ("write_file", "TargetFile", f"{_REPLACE_OPTIONS} TargetLintErrorIds"),
    "run_command": ("command", "CommandLine", _COMMAND_OPTIONS),
    "read_url_content": ("read_url", "Url", ""),
    "search_web": ("read_url", "query", "domain"),
}
"""Each tool has the kind of rule that governs it, the parameter that names its target, and its other parameters."""

# A command may hold only plain words and quoted text. Substitutions, redirections and subshells could do anything.
_WORD = r"""(?:[\w@%+=:,./*?~^\[\]-]|'[^']*'|"[^"$`\\!]*")++"""
_COMMAND = re.compile(rf" *((?:{_WORD})(?: +(?!2>&1){_WORD})*+)(?: +2>&1)? *(?:&&|\|\|?|;|\Z)")


def permits(rules: Rules, readable: Sequence[Path], tool: str, parameters: Mapping[str, Any]) -> bool:
    """Decide one call. `readable` are the folders that need no rule to be read, the working directory first."""
    if tool not in TOOLS:
        return tool in _HARMLESS
    kind, parameter, others = TOOLS[tool]
    # The engine takes a parameter under other spellings too, and one of those could replace what is checked here.
    if parameters.keys() - {parameter, "toolAction", "toolSummary", *others.split()}:
        return False
    target, allowed, denied = parameters.get(parameter), targets(rules.allow, kind), targets(rules.deny, kind)
    if not isinstance(target, str) or "*" in denied:
        return False
    if kind in ("read_file", "write_file"):
        granted = [*allowed, *map(str, readable if kind == "read_file" else ())]
        return _path_is_allowed(target, granted, denied, readable[0])
    if "*" in allowed:
        return True
    if kind == "read_url":
        return tool != "search_web" and _url_is_allowed(target, allowed)
    # A shell that stays open would run whatever is typed into it later.
    plain = not (parameters.get("RunPersistent") or parameters.get("RequestedTerminalID"))
    inside = _path_is_allowed(str(parameters.get("Cwd") or readable[0]), [str(readable[0])], [], readable[0])
    return plain and inside and _command_is_allowed(target, allowed)


def _path_is_allowed(target: str, allowed: Sequence[str], denied: Sequence[str], folder: Path) -> bool:
    # The engine reads a backslash as a slash.
    if not target.startswith("/") or "\0" in target or "\\" in target or target != target.strip():
        return False
    # The system follows a link before the `..` after it, and the engine may tidy the path first.
    paths = {Path(os.path.realpath(spelling)) for spelling in (target, os.path.normpath(target))}

    def real(rule: str) -> str:
        return os.path.realpath(folder / os.path.expanduser(rule))  # noqa: PTH111 (it does not raise)

    return all(
        any(rule == "*" or path.is_relative_to(real(rule)) for rule in allowed)
        # Deny rules ignore case, since macOS takes .GIT for .git.
        and not any(Path(str(path).casefold()).is_relative_to(real(rule).casefold()) for rule in denied)
        for path in paths
    )


def _url_is_allowed(url: str, allowed: Sequence[str]) -> bool:
    """Tell whether the URL is on a site that a rule names, or on one of its subdomains."""
    try:
        host = urlsplit(url).hostname
        sites = [urlsplit(rule if "://" in rule else f"//{rule}").hostname for rule in allowed]
    except ValueError:
        return False
    return "\\" not in url and any(site and f".{host}".endswith(f".{site}") for site in sites)


def _command_is_allowed(line: str, allowed: Sequence[str]) -> bool:
    """Tell whether each command of a chain starts with a rule's words or matches its regular expression whole."""
    line, position = line.strip(), 0
    while found := _COMMAND.match(line, position):
        if not any(_command_matches(found[1], rule) for rule in allowed):
            return False
        if (position := found.end()) == len(line):
            return True
    return False


def _command_matches(command: str, rule: str) -> bool:
    if not rule.startswith("regex:"):
        return f"{command} ".startswith(f"{rule} ")
    try:
        return re.fullmatch(rule.removeprefix("regex:"), command) is not None
    except re.error:
        return False
