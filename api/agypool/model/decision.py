"""A person's decision on a row, and what it makes of the row's answer. Pure."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from agypool.model.base import Input, Model, option
from agypool.model.errors import InvalidInput
from agypool.model.finding import Finding

Reviewed = Literal["accepted", "corrected"]
_MOST_UNDONE = 10


class Decision(Input):
    """What a person decides about one row."""

    row: int = Field(ge=1, description="The result's `number`.")
    action: Literal["accept", "correct", "undo"] = option("`undo` takes back the row's last decision.", "accept")
    values: dict[str, Any] = option("The right value of each field that is wrong. They make the action `correct`.", {})
    version: str | None = option("The result's `version`. If the row has changed since, the decision is refused.")
    spot_check: bool = option("The row was drawn at random, so it counts towards the estimated error rate.", False)

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if self.action == "correct" and not self.values:
            raise InvalidInput("A correction needs `values`, such as {'total': 12.5}.")
        if self.action == "undo" and self.values:
            raise InvalidInput("`undo` takes no values.")
        return self


class DecidedValue(Model):
    value: Any
    is_corrected: bool = False
    definition: str | None = None
    """A hash of the field's type and hint when it was decided."""
    had_no_answer: bool = False
    """It was typed into a failed row."""
    source: str = ""
    """Where it was decided: the name of a file, or nothing."""


class StoredDecision(Model):
    """The decided fields of one input. It is shared by every row of that input, in any batch."""

    fields: dict[str, DecidedValue] = Field(default_factory=dict)
    earlier: list[dict[str, DecidedValue]] = Field(default_factory=list)
    """What each `undo` goes back to, the latest last."""
    taken_back: list[dict[str, DecidedValue]] = Field(default_factory=list)
    """What each `undo` took away. An export may still show it."""
    revision: int = 0

    def with_fields(self, fields: Mapping[str, DecidedValue]) -> Self:
        earlier = [*self.earlier, self.fields][-_MOST_UNDONE:]
        return self.replace(fields=self.fields | dict(fields), earlier=earlier, revision=self.revision + 1)

    def undone(self) -> Self:
        *earlier, fields = self.earlier or [{}]
        taken_back = [*self.taken_back, self.fields][-_MOST_UNDONE:]
        return self.replace(fields=fields, earlier=earlier, taken_back=taken_back, revision=self.revision + 1)


class Decided(NamedTuple):
    values: dict[str, Any]
    findings: list[Finding]
    """Those that the decision does not settle."""
    reviewed: Reviewed | None
    replaced: Collection[str] = ()
    """The fields whose value is not the model's."""


def stands_alone(decision: StoredDecision, fields: Collection[str]) -> bool:
    """Tell whether the decision is answer enough for a row whose job has failed."""
    own = [each for name, each in decision.fields.items() if name in fields]
    return bool(own) and (len(own) == len(fields) or any(each.had_no_answer for each in own))


def apply(
    decision: StoredDecision,
    values: Mapping[str, Any],
    findings: Sequence[Finding],
    fields: Mapping[str, str | None],
) -> Decided:
    """Put the decided values in place of the model's. `fields` has the table's fields, each with its definition."""
    own = {name: each for name, each in decision.fields.items() if name in fields or name in values}
    if not own:
        return Decided(dict(values), list(findings), None)
    replaced = [name for name, each in own.items() if each.value != values.get(name)]
    left = [finding for finding in findings if not own.keys() >= set(finding.fields)]
    for name in replaced:
        # The field may mean something else now, or its hint may only be clearer. A person must say which.
        if None not in (definitions := {own[name].definition, fields.get(name)}) and len(definitions) > 1:
            message = f"{name} was decided under another type or hint, and the model now reads {values.get(name)!r:.80}"
            left.append(Finding(kind="redefined", message=message, fields=[name]))
    reviewed: Reviewed = "corrected" if any(each.is_corrected for each in own.values()) else "accepted"
    return Decided({**values, **{name: own[name].value for name in replaced}}, left, reviewed, replaced)
