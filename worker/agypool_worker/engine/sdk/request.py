"""What the worker sends to a runner's stdin: a request and then messages, each as one line of JSON."""

from pathlib import Path

from agypool.model.base import Model
from agypool_worker.engine.access_rules import Rules
from agypool_worker.engine.agent import Agent


class ConversationSpec(Model):
    """A conversation to open or resume."""

    conversation: str
    must_exist: bool = False
    api_model: str
    thinking: str | None = None
    folder: Path
    state: Path
    """Where the SDK keeps conversations."""
    agent: Agent | None = None
    """None stands for the engine's own agent."""
    answer_schema: str | None = None
    rules: Rules | None = None
    """None allows everything."""
    sandbox: bool = False


class RunnerRequest(Model):
    """The first line of a runner's input. Without a `spec`, it asks for the model list."""

    cloud: bool
    env: dict[str, str]
    spec: ConversationSpec | None = None


class RunnerFile(Model):
    path: Path
    media_type: str
    start: int = 0
    decoded_text: str | None = None


class RunnerMessage(Model):
    """A further line of a runner's input, which starts a turn."""

    text: str
    files: list[RunnerFile]
    timeout: float


def database(state: Path, conversation: str) -> Path:
    """Give the file in which the engine keeps a conversation."""
    return state / "conversations" / f"{conversation}.db"


def as_line(value: Model) -> bytes:
    return value.model_dump_json().encode() + b"\n"
