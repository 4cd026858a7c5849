"""The agent that a run uses: agy's own, or a custom one from a Markdown file."""

import re
from pathlib import Path

from agypool_sim.conversation import sim_home
from agypool_sim.scenario import Scenario
from agypool_sim.wire import Refusal

DEFAULT_TOKENS, LEAN_TOKENS, TOOL_TOKENS = 8400, 500, 650
DEFAULT_TOOLS = ("view_file", "write_to_file", "replace_file_content", "run_command", "read_url_content", "search_web")
ALL_TOOLS = (*DEFAULT_TOOLS, "list_dir", "find_by_name", "grep_search", "finish")


class Agent:
    def __init__(self, name: str = "", tools: tuple[str, ...] = (*DEFAULT_TOOLS, "finish"), lean: bool = False) -> None:
        self.name, self.tools = name, tools
        self.tokens = LEAN_TOKENS + TOOL_TOKENS * len(tools) if lean else DEFAULT_TOKENS
        """What each model call pays for the agent's instructions and tools."""
        self.unknown_tool: str | None = None
        """A listed tool that agy does not have. It ends the first turn."""


def load_agent(name: str, workspace: list[str], scenario: Scenario) -> Agent:
    if name in ("", "default"):
        return Agent()
    folders = [*(Path(folder, ".agents/agents") for folder in workspace), sim_home() / ".gemini/config/agents"]
    files = (folder / file for folder in folders for file in (f"{name}/agent.md", f"{name}.md"))
    keys = next((_front_matter(file.read_text("utf-8")) for file in files if file.is_file()), {})
    if not (scenario.custom_agents and keys.get("name") and keys.get("description")):
        if scenario.release < (1, 3, 4):
            return Agent()
        raise Refusal(f'Error: unknown agent "{name}"')
    listed = re.findall(r"\w+", keys["tools"].replace("read_file", "view_file")) if "tools" in keys else Agent().tools
    tools = tuple(tool for tool in listed if tool not in scenario.missing_tools)
    agent = Agent(name, tools, lean=keys.get("excludeDefaultComponents") == "true")
    agent.unknown_tool = next((tool for tool in tools if tool not in ALL_TOOLS or tool in scenario.unknown_tools), None)
    return agent


def _front_matter(text: str) -> dict[str, str]:
    """Give each top-level key with the text of its value, which is enough for names, switches and lists."""
    block = re.match(r"(?s)---\n(.*?)\n---", text)
    return {key: value.strip() for key, value in re.findall(r"(?m)^(\w+):(.*(?:\n[ -].*)*)", block[1] if block else "")}
