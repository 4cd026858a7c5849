"""Derives command-line options, with their help, from the fields of JobSpec and ExtractSpec, which validate them."""

import json
from collections.abc import Collection
from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from cyclopts import Group, Parameter

from agypool.model.base import Input
from agypool.model.errors import InvalidInput
from agypool.model.spec import JobSpec
from agypool.submit.schema_file import read_schema

_MAY_START_WITH_A_DASH = ("timeout", "follow", "key", "prompt", "check")
_YOLO = ("yolo", Annotated[bool, Parameter(help="The same as --access yolo: approve everything.")], False)


def options_of(spec: type[Input], group: Group, without: Collection[str], *more: tuple[str, Any, Any]) -> Any:
    """Make a dataclass that has an option for each field of the spec. An option that is not given is None."""
    options = []
    for name, field in spec.model_fields.items():
        if name not in without:
            is_list = get_origin(field.annotation) is list
            parameter = Parameter(
                name="--file" if name == "files" else None,
                help=f"{field.description} Repeatable." if is_list else field.description,
                allow_leading_hyphen=name in _MAY_START_WITH_A_DASH,
            )
            kinds = (field.annotation, *get_args(field.annotation))
            kind: Any = list[str] if is_list else next((each for each in (bool, int, Path) if each in kinds), str)
            options.append((name, Annotated[kind | None, parameter], None))
    # Without a module of ours, cyclopts would take the class for a built-in one, and not look inside it.
    made = make_dataclass("Options", [*options, *more], namespace={"__module__": __name__}, kw_only=True)
    return Parameter(name="*", group=group)(made)


def given(options: Any) -> dict[str, Any]:
    """Give the options that the user set."""
    return {name: value for name, value in vars(options).items() if value is not None}


def job_options(*without: str) -> Any:
    """Make the options for a job. A command declares its prompt and its repository by itself."""
    return options_of(JobSpec, Group("Job options", sort_key=1), ("prompt", "repo", "ref", *without), _YOLO)


def job_fields(options: Any) -> dict[str, Any]:
    fields = given(options)
    if fields.pop("yolo") and fields.setdefault("access", "yolo") != "yolo":
        raise InvalidInput(f"--yolo and --access {options.access} conflict. Give one.")
    if "schema" in fields:
        fields["schema"] = read_schema(Path(options.schema))
    if "metadata" in fields:
        try:
            fields["metadata"] = json.loads(options.metadata)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"""--metadata is not JSON ({error}). Write it like '{{"n": 1}}'.""") from None
    return fields
