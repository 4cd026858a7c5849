"""Applies the options that a batch of rows and an extraction share."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from agypool.model.answer_options import AnswerOptions
from agypool.model.batch import TableLayout
from agypool.model.errors import InvalidInput, did_you_mean
from agypool.model.fields_shorthand import parse_fields
from agypool.model.schema_shape import column_types, schema_columns
from agypool.model.tier import Choice
from agypool.submit.prepare import JobPreparer
lazy from agypool.quality.checks import Check


def answer_schema(options: AnswerOptions, schema: Any) -> Any:
    if options.fields is not None and schema is not None:
        raise InvalidInput("Give `fields` or `schema`, not both.")
    return schema if options.fields is None else parse_fields(options.fields)


def table_layout(
    options: AnswerOptions, columns: list[str], schemas: Iterable[dict[str, Any] | None], escalate: Choice | None
) -> TableLayout:
    """Lay out the table for answers of these schemas, and refuse options that do not fit them."""
    fields: dict[str, list[str] | None] = {}
    types: dict[str, Any] = {}
    has_text = False
    for schema in schemas:
        has_text |= not schema
        fields |= schema_columns(schema or {})
        # Where two schemas disagree, the answers decide.
        types |= {
            name: kind if types.get(name, kind) == kind else None for name, kind in column_types(schema or {}).items()
        }
    if has_text and (options.check or options.require):
        raise InvalidInput(f"`{'check' if options.check else 'require'}` needs fields. Add `fields` or `schema`.")
    if has_text and options.pack > 1:
        raise InvalidInput("`pack` binds each answer to its input by a schema. Add `fields` or `schema`.")
    for expression in options.check:
        Check(expression, fields)
    check_names("require", options.require, fields)
    rules = {"checks": options.check, "require": options.require, "escalate": escalate}
    return TableLayout.model_validate({"columns": columns, "fields": fields, "text": has_text, "types": types} | rules)


def check_names(option: str, names: Iterable[str], fields: Collection[str]) -> None:
    for name in names:
        if name not in fields:
            raise InvalidInput(f"`{option}` names {name!r}, which is not a field.{did_you_mean(name, fields)}")


def escalation(preparer: JobPreparer, options: AnswerOptions, first: Choice) -> Choice | None:
    """Give the model that reads doubtful rows again."""
    if options.escalate is None:
        return None
    choice = preparer.tier(options.escalate)
    if (choice.model, choice.effort) == (first.model, first.effort):
        raise InvalidInput(f"`escalate` names {choice.tier}, which gives the first answer too. Name a stronger tier.")
    return choice


def spread[T](inputs: Sequence[T], count: int) -> list[T]:
    """Choose a sample from all over the inputs, since neighbours tend to be alike."""
    count = min(count, len(inputs))
    return [inputs[index * len(inputs) // count] for index in range(count)]
