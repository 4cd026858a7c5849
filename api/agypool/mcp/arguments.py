"""Describes the arguments that several tools share. A host's model reads the descriptions."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import Field

from agypool.model.base import Input
from agypool.remote.requests import BatchRequest

Id = Annotated[str, Field(description="The id of a job or batch, or the key that you gave it.")]
Wait = Annotated[float, Field(ge=0, le=600, description="Seconds to wait for the end. The work runs on after that.")]
Key = Annotated[str | None, Field(description=BatchRequest.model_fields["key"].description)]
Tier = Annotated[
    str | None,
    Field(description="Such as flash-3.8-lo, flash-3.8-med (the default), flash-3.8-hi, neon-4-lo or neon-4-hi."),
]
Schema = Annotated[
    dict[str, Any] | None,
    Field(description='A JSON Schema of "type": "object". The validated answer comes back as `data`.'),
]
Options = Annotated[
    dict[str, Any] | None,
    Field(
        description="More job fields: model, effort, timeout (such as '20m'), max_attempts, deadline, priority, "
        "metadata, max_tokens (each job's own budget); and, if the operator granted them, access ('edit', 'yolo') and "
        "allow (['command(pytest)'])."
    ),
]
Repo = Annotated[str, Field(description="The git repository; by default the first root.")]
Jobs = Annotated[
    list[str | dict[str, Any]],
    Field(description="Each a prompt, or an object with `prompt` and its own key, files, dir or schema."),
]


def takes_fields_of(spec: type[Input]) -> Callable[[Any], Any]:
    """Show the spec's fields, with their descriptions, in a tool's signature in place of its `**fields`."""

    def decorate(tool: Any) -> Any:
        self, *own, _keywords = inspect.signature(tool).parameters.values()
        derived = []
        for name, field in spec.model_fields.items():
            if all(name != parameter.name for parameter in own):
                kind = Annotated[field.annotation, *field.metadata, Field(description=field.description)]  # type: ignore[name-defined]
                default = inspect.Parameter.empty if field.is_required() else field.default
                derived.append(inspect.Parameter(name, own[0].kind, default=default, annotation=kind))
        tool.__signature__ = inspect.Signature([self, *derived, *own])
        return tool

    return decorate
