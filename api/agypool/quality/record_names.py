"""Names a document's records, so that a person's decision stays with its record through later answers. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from agypool.model.base import digest
from agypool.model.decision import SeenRecord, StoredDecision
from agypool.model.finding import Finding
from agypool.quality.combine import same
from agypool.quality.expressions import show


class Named(NamedTuple):
    names: list[str]
    lost: list[Finding]
    """Says that some decisions are on no record of this answer."""


def name_records(records: Sequence[tuple[Mapping[str, Any], str]], decisions: Mapping[str, StoredDecision]) -> Named:
    """Name each record, given as its values and pages, by its values, or by the decision that is surely about it."""
    seen, names = Counter[str](), []
    for values, _ in records:
        seen[key := digest(values, 16)] += 1
        names.append(f"{key}.{seen[key]}")
    decided = {name: each for name, each in decisions.items() if each.fields and each.record}
    free, taken, lost = [at for at, name in enumerate(names) if name not in decided], set(names), []
    for name, decision in decided.items():
        if name in taken or not (record := decision.record) or record.values.keys().isdisjoint(records[0][0]):
            continue
        likeness = {at: _likeness(record, decision, *records[at]) for at in free}
        best = max(likeness.values(), default=0)
        if best and len(likeliest := [at for at in free if likeness[at] == best]) == 1:
            names[likeliest[0]] = name
            free.remove(likeliest[0])
        else:
            lost.append(record.values | {field: each.value for field, each in decision.fields.items()})
    if not lost:
        return Named(names, [])
    shown = ", ".join(show(value) for value in list(lost[0].values())[:3])
    message = f"{len(lost):,} record(s) that a person decided on are not in this answer, such as {shown}"
    return Named(names, [Finding(kind="lost_decision", message=message)])


def _likeness(record: SeenRecord, decision: StoredDecision, values: Mapping[str, Any], pages: str) -> int:
    """Count the values that agree. It is 0 if one differs that nobody had doubted."""
    agreeing, has_changed = 0, False
    for name in record.values.keys() & values.keys():
        earlier = [record.values[name], *([decision.fields[name].value] if name in decision.fields else [])]
        if any(same(values[name], value) for value in earlier):
            agreeing += values[name] is not None
        elif name in record.doubted:
            has_changed = True
        else:
            return 0
    has_moved = pages and record.pages and pages != record.pages
    return 0 if has_changed and has_moved else agreeing and 2 * agreeing + (not has_moved)
