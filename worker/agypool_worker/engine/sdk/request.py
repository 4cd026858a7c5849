"""What the worker asks of a runner. Each is one line of JSON on the runner's stdin."""

from pathlib import Path

from pydantic import Field

from agypool.model.base import Model
from agypool_worker.engine.agent import Agent
from agypool_worker.engine.rules import Rules


class Opening(Model):
    """A conversation to open or resume."""

    conversation: str
    must_exist: bool = False
    model: str
    """As Gemini's API names it."""
    thinking: str | None = None
    folder: Path
    state: Path
    """Where the SDK keeps conversations."""
    agent: Agent | None = None
    """None is the engine's own."""
    answer_schema: str | None = None
    rules: Rules | None = None
    """None allows everything."""
    sandbox: bool = False


class RunnerRequest(Model):
    """The first line. Without an `opening`, it asks for the model list."""

    cloud: bool
    env: dict[str, str] = Field(default_factory=dict)
    opening: Opening | None = None


class RunnerFile(Model):
    path: Path
    media_type: str
    start: int = 0
    text: str | None = None
    """What a text file holds, decoded."""


class RunnerMessage(Model):
    """Each further line, which starts a turn."""

    text: str
    files: list[RunnerFile] = Field(default_factory=list)
    timeout: float


def database(state: Path, conversation: str) -> Path:
    """Give the file in which the engine keeps a conversation."""
    return state / "conversations" / f"{conversation}.db"


def as_line(value: Model) -> bytes:
    return value.model_dump_json().encode() + b"\n"
