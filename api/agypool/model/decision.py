"""A person's decision on a row, and what it makes of the row's answer. Pure."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from agypool.model.base import Input, Model, option
from agypool.model.errors import InvalidInput
from agypool.model.finding import Finding

Reviewed = Literal["accepted", "corrected"]
ABOUT_RECORDS = ("records", "lost_decision")
"""No values settle these kinds of findings, which are about what the row leaves out."""
TYPED_RECORD = "typed"
"""With `each`, this names the record that a person gives for a failed document."""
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
    """A hash of what the field meant when it was decided: its type, its hint and the prompt."""
    was: Any = None
    """What the model had answered."""
    settles: list[str] = Field(default_factory=list)
    """What else the person saw: the batch's rules, the kinds of findings on the whole row, and fields left empty."""
    source: str = ""
    """Where it was decided: the name of a file, or nothing."""


class SeenRecord(Model):
    """One record of a document as the model gave it, by which a decision finds it in a later answer."""

    values: dict[str, Any]
    doubted: list[str]
    """These fields were doubted or corrected, so a later answer may have other values for them."""
    pages: str


class StoredDecision(Model):
    """The decided fields of one input. It is shared by every row of that input, in any batch."""

    fields: dict[str, DecidedValue] = Field(default_factory=dict)
    earlier: list[dict[str, DecidedValue]] = Field(default_factory=list)
    """What each `undo` goes back to, the latest last."""
    taken_back: list[dict[str, DecidedValue]] = Field(default_factory=list)
    """What each `undo` took away. An export may still show it."""
    record: SeenRecord | None = None
    revision: int = 0

    @property
    def settled(self) -> set[str]:
        return {name for each in self.fields.values() for name in each.settles}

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
    settled, undecided = decision.settled, set(fields) - decision.fields.keys()
    return len(undecided) < len(fields) and all(left_empty(name) in settled for name in undecided)


def left_empty(field: str) -> str:
    """Name, for `settles`, a field that a person did not fill in when answering a failed row."""
    return f"empty {field}"


def apply(
    decision: StoredDecision,
    values: Mapping[str, Any],
    findings: Sequence[Finding],
    broken: Sequence[Finding],
    fields: Mapping[str, str | None],
) -> Decided:
    """Put the decided values in place of the model's.

    `broken` has the rules that the values then break, and `fields` the table's fields, each with its definition.
    """
    own = {name: each for name, each in decision.fields.items() if name in fields or name in values}
    if not own:
        return Decided(dict(values), list(findings), None)
    settled, is_whole = decision.settled, own.keys() >= fields.keys()

    def is_settled(finding: Finding) -> bool:
        if finding.fields or finding.rule:
            return own.keys() >= set(finding.fields) and (not finding.rule or finding.rule in settled)
        return finding.kind in settled or (is_whole and finding.kind not in ABOUT_RECORDS)

    left = [it for it in (*(it for it in findings if not it.rule), *broken) if not is_settled(it)]
    replaced = [name for name, each in own.items() if each.value != values.get(name)]
    for name in replaced:
        # The field may mean something else now, or its hint may only be clearer. A person must say which.
        definitions = {own[name].definition, fields.get(name)}
        if None not in definitions and len(definitions) > 1 and values.get(name) != own[name].was:
            now = f"the model now reads {values.get(name)!r:.80}"
            message = f"{name} was decided under another type, hint or prompt, and {now}"
            left.append(Finding(kind="redefined", message=message, fields=[name]))
    reviewed: Reviewed = "corrected" if any(each.is_corrected for each in own.values()) else "accepted"
    left = left if any(finding.kind != "not_read_again" for finding in left) else []
    return Decided({**values, **{name: own[name].value for name in replaced}}, left, reviewed, replaced)
