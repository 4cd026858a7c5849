"""agy's command line, read as Go's flag package reads it."""

from agypool_sim.durations import parse_duration
from agypool_sim.wire import Refusal, Release, warn

_DESCRIPTIONS = {
    "add-dir": "Put one more folder in the workspace; may be repeated (default [])",
    "agent": "Name of a custom agent",
    "c": "Same as --continue",
    "continue": "Go on with this folder's latest conversation",
    "conversation": "Go on with the conversation that has this ID",
    "dangerously-skip-permissions": "Allow every tool call that no deny rule forbids",
    "disable-slash-commands": "Treat a prompt that starts with / as ordinary text",
    "effort": "How hard the model thinks (low|medium|high|xhigh|max)",
    "i": "Same as --prompt-interactive",
    "input-format": "How prompts arrive (text, stream-json); stream-json takes a turn per line of stdin (default text)",
    "json-schema": "Schema that the answer must follow, inline or as a file path",
    "log-file": "Where to write the run's log",
    "mode": "What the agent may do unasked (accept-edits, auto, plan)",
    "model": "Which model answers",
    "new-project": "Accepted and ignored",
    "output-format": "How the answer is printed (text, json, stream-json) (default text)",
    "p": "Same as --print",
    "print": "Answer this prompt and exit",
    "print-timeout": "Give up on a turn after this long; 0 never does (default 0s)",
    "project": "Accepted and ignored",
    "prompt": "Same as --print",
    "prompt-interactive": "Not simulated",
    "r": "Same as --conversation",
    "remote-agent": "Accepted and ignored",
    "remote-control": "Accepted and ignored",
    "resume": "Same as --conversation",
    "sandbox": "Accepted and ignored",
    "settings": "Settings for this run alone, as inline JSON or a file path",
}
_ALIASES = {
    "c": "continue",
    "h": "help",
    "i": "prompt-interactive",
    "p": "print",
    "prompt": "print",
    "r": "conversation",
    "resume": "conversation",
}
_SWITCHES = {
    "continue",
    "dangerously-skip-permissions",
    "disable-slash-commands",
    "help",
    "new-project",
    "remote-agent",
    "remote-control",
    "sandbox",
    "version",
}
_SINCE: dict[str, Release] = {
    "effort": (1, 1, 5),
    "output-format": (1, 1, 8),
    "json-schema": (1, 1, 8),
    "disable-slash-commands": (1, 1, 9),
    "input-format": (1, 1, 15),
    "remote-agent": (1, 5, 0),
    "settings": (1, 5, 2),
    "r": (1, 5, 12),
    "resume": (1, 5, 12),
}
_SUBCOMMANDS = {"acp", "agent", "agents", "changelog", "help", "install", "mcp", "models", "plugin", "update"}


class Flags:
    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self.added_dirs: list[str] = []
        self.subcommand = ""
        self.print_timeout = 0.0

    def text(self, name: str) -> str:
        return self.values.get(name, "")

    def is_on(self, name: str) -> bool:
        return self.text(name).lower() in ("1", "t", "true")

    @property
    def streams_input(self) -> bool:
        return self.text("input-format") == "stream-json"

    def expands(self, prompt: str) -> bool:
        """Whether agy takes this prompt for its built-in /usage command."""
        return prompt.split(maxsplit=1)[:1] == ["/usage"] and not self.is_on("disable-slash-commands")


def help_text(release: Release) -> str:
    lines = ["Usage of agy:"]
    for name in _known(release):
        spelling = f"-{name}" if len(name) == 1 else f"--{name}"
        lines.append(f"  {spelling:<32}{_DESCRIPTIONS[name]}")
    lines += ["", "Available subcommands:", f"  {'help':<16}Print this text", f"  {'models':<16}Print the models"]
    lines += ["", "This is agy-sim, a simulator. It is not Google's Antigravity CLI and it calls no model."]
    return "\n".join(lines)


def parse_flags(argv: list[str], release: Release) -> Flags:
    flags = Flags()
    known = {*_known(release), "h", "help", "version"}
    rest = list(argv)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        spelling, attached, value = rest.pop(0).partition("=")
        if spelling == "--":
            break
        name = spelling.removeprefix("-").removeprefix("-")
        if name not in known:
            raise Refusal(f"flag provided but not defined: -{name}\n{help_text(release)}", 2)
        name = _ALIASES.get(name, name)
        if not attached:
            value = "true" if name in _SWITCHES else _take_value(spelling, name, rest)
        flags.values[name] = value
        if name == "add-dir":
            flags.added_dirs.append(value)
    if rest and (rest[0] not in _SUBCOMMANDS or "print" in flags.values):
        raise Refusal(f"Error: unexpected argument \"{rest[0]}\". Attach the prompt to the flag (-p='your prompt').", 2)
    flags.subcommand = rest[0] if rest else ""
    _check(flags)
    return flags


def _known(release: Release) -> list[str]:
    return [name for name in _DESCRIPTIONS if release >= _SINCE.get(name, ())]


def _take_value(spelling: str, name: str, rest: list[str]) -> str:
    if not rest:
        raise Refusal(f"flag needs an argument: -{spelling.lstrip('-')}", 2)
    value = rest.pop(0)
    if name == "print" and value.startswith("-") and value.lstrip("-").partition("=")[0] in _DESCRIPTIONS:
        raise Refusal(
            f'Error: {spelling} took "{value}" as its prompt, so the intended prompt was left as an argument and '
            f"ignored.\nAttach the prompt to the flag (-p='your prompt') and move {value} elsewhere on the command "
            "line.",
            2,
        )
    return value


def _check(flags: Flags) -> None:
    timeout = flags.values.get("print-timeout", "0")
    try:
        flags.print_timeout = parse_duration(timeout)
    except ValueError:
        raise Refusal(f'invalid value "{timeout}" for flag -print-timeout: parse error', 2) from None
    if "prompt-interactive" in flags.values:
        raise Refusal("Error: --prompt-interactive cannot be used in print mode, which is all that agy-sim has", 2)
    if flags.text("input-format") not in ("", "text", "stream-json"):
        raise Refusal(f'Error: invalid --input-format "{flags.text("input-format")}" (text, stream-json)', 2)
    if flags.streams_input and flags.text("output-format") != "stream-json":
        raise Refusal("Error: --input-format stream-json requires --output-format stream-json", 2)
    if flags.text("mode") not in ("", "accept-edits", "auto", "plan"):
        warn(f'warning: unknown --mode "{flags.text("mode")}"')
