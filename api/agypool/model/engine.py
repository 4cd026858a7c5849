"""What a job needs of an engine, and whether a worker's engine and sign-in offer it."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from agypool.model.errors import InvalidInput
from agypool.model.spec import JobSpec, To, fields_marked
from agypool.model.task import DEFAULT_AGENT, Task
from agypool.model.tier import Effort

EngineName = Literal["cli", "sdk"]
_CLI_RULES = ("mcp", "execute_url", "unsandboxed")


class Requirement(NamedTuple):
    """The model that a job asks for, and an option of the job that only the `cli` engine has."""

    model: str
    effort: str | None
    cli_option: str | None = None


def cli_option(task: Task) -> str | None:
    """Name an option of the task that the `sdk` engine does not have, if there is one."""
    if task.agent not in (None, DEFAULT_AGENT):
        return f"custom agents (agent {task.agent})"
    for name in fields_marked(To.TASK):
        if name not in fields_marked(To.SDK) and getattr(task, name) != JobSpec.model_fields[name].default:
            return name
    if task.mode == "auto":
        return "mode auto"
    kinds = (rule.partition("(")[0] for rule in task.allow)
    return next((f"{kind} rules" for kind in kinds if kind in _CLI_RULES), None)


def option_refusal(option: str) -> InvalidInput:
    return InvalidInput(f"The sdk engine has no {option}. Leave that out, or run the job with AGYPOOL_ENGINE=cli.")


def lists_model(models: Mapping[str, str], model: str, effort: str | None) -> bool:
    """Tell whether a list of labels by slug has the model. agy also takes a label, or a slug without its effort."""
    efforts = [effort] if effort else get_args(Effort)
    return model in models or model in models.values() or any(f"{model}-{each}" in models for each in efforts)


def model_refusal(model: str, effort: str | None, models: Mapping[str, str]) -> InvalidInput:
    asked = f"{model} at effort {effort}" if effort else model
    return InvalidInput(
        f"This sign-in does not have {asked}. It has {', '.join(models)}. "
        "Give one as --model, or its tier from `agypool models` as --tier.",
        "INVALID_MODEL",
    )
