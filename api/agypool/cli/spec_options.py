"""Derives command-line options, with their help, from the fields of JobSpec and ExtractSpec, which validate them."""

import json
from collections.abc import Collection
from dataclasses import make_dataclass
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from cyclopts import Group, Parameter

from agypool.model.base import Input
from agypool.model.errors import InvalidInput
from agypool.model.spec import In, JobSpec, fields_marked
from agypool.submit.schema_file import read_schema

_MAY_START_WITH_A_DASH = ("timeout", "follow", "key", "prompt", "check")


def options_of(spec: type[Input], group: Group, without: Collection[str], hidden: Collection[str] = ()) -> Any:
    """Make a dataclass that has an option for each field of the spec. An option that is not given is None."""
    options: list[tuple[str, Any, Any]] = []
    for name, field in spec.model_fields.items():
        if name not in without:
            is_list = get_origin(field.annotation) is list
            note = " Repeatable." if is_list else " Give its file." if name == "schema" else ""
            parameter = Parameter(
                name="--file" if name == "files" else None,
                help=f"{field.description}{note}",
                show=name not in hidden,
                allow_leading_hyphen=name in _MAY_START_WITH_A_DASH,
            )
            kinds = (field.annotation, *get_args(field.annotation))
            kind: Any = list[str] if is_list else next((each for each in (bool, int, Path) if each in kinds), str)
            options.append((name, Annotated[kind | None, parameter], None))
    if "access" in spec.model_fields:
        yolo = Parameter(help="The same as --access yolo: approve everything.", show="access" not in hidden)
        options.append(("yolo", Annotated[bool, yolo], False))
    # Without a module of ours, cyclopts would take the class for a built-in one, and not look inside it.
    made = make_dataclass("Options", options, namespace={"__module__": __name__}, kw_only=True)
    return Parameter(name="*", group=group)(made)


def given(options: Any) -> dict[str, Any]:
    """Give the options that the user set."""
    return {name: value for name, value in vars(options).items() if value is not None}


def job_options(*without: str, only: In | None = None) -> Any:
    """Make the options for a job. A command declares its prompt and its repository by itself."""
    # A field that the command refuses is still parsed, so that the error can say why.
    hidden = set(JobSpec.model_fields) - {"schema", *fields_marked(only)} if only else ()
    return options_of(JobSpec, Group("Job options", sort_key=1), ("prompt", "repo", "ref", *without), hidden)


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
