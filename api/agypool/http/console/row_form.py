"""Turns a row's values into the inputs of a form, and what was typed there back into corrections."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Literal, Self

from agypool.model.base import digest, replace_surrogates
from agypool.model.column_type import MIXED, ColumnType, as_text, widened
from agypool.model.finding import TEXT_FIELD
from agypool.reports.outcome import as_fields
from agypool.reports.review_queries import RowView, field_schema
from agypool.reports.typed_values import typed

Form = Mapping[str, Sequence[str]]
_MOST_CELLS = 3000
"""A larger list is edited as JSON, since a browser is slow to lay out so many inputs."""
_OPEN_KINDS = {"integer": "number", "long": "integer", MIXED: None}
"""This is how typed text is read where only the present value tells the type."""


@dataclass(frozen=True)
class Entry:
    """One field. A list has a line of inputs for each item, and an object has one line."""

    name: str
    value: Any
    kind: ColumnType
    shape: Literal["single", "text", "list", "object"]
    columns: Sequence[str] = ()
    """The parts of an object, or of a list's items. A list of single values has none."""
    hint: str = ""
    choices: Sequence[str] = ()
    optional: Sequence[str] = ()
    """The parts that are left out when they are empty, since they may not be null."""
    typed_lines: list[list[str]] | None = None
    """What a person typed, if it differs from the value."""

    @property
    def stored_lines(self) -> list[list[str]]:
        if self.shape == "text" and not isinstance(self.value, str | None):
            return [[json.dumps(self.value, ensure_ascii=False, indent=2)]]
        return [self._texts(item) for item in self._items]

    @property
    def lines(self) -> list[list[str]]:
        return self.stored_lines if self.typed_lines is None else self.typed_lines

    @property
    def seen(self) -> str:
        """Hash what the form shows. A post carries this, so only what a person changed becomes a correction."""
        return _hash(self.stored_lines)

    def path(self, line: int, column: int) -> str:
        """Give the path under which an input's value has its evidence."""
        item = f"{self.name}[{line}]" if self.shape == "list" else self.name
        return f"{item}.{self.columns[column]}" if self.columns else item

    def with_typed(self, form: Form) -> Self:
        width = len(self.columns) or 1
        texts = [_as_posted(text) for text in form.get(f"value:{self.name}", ())]
        lines = [[*line, *[""] * (width - len(line))] for line in batched(texts, width, strict=False)]
        lines = [line for line in lines if any(line)] if self.shape == "list" else lines[:1] or [[""] * width]
        seen = form.get(f"seen:{self.name}")
        return replace(self, typed_lines=lines) if seen and _hash(lines) not in (seen[0], self.seen) else self

    def typed_value(self) -> Any:
        """Read the typed lines as the field's type, or raise InvalidInput. What was left alone keeps its value."""
        if self.shape in ("single", "text"):
            return typed(self.kind, self.lines[0][0])
        kept = {tuple(map(_as_posted, self._texts(item))): item for item in self._items}
        items = [kept[tuple(line)] if tuple(line) in kept else self._item(line) for line in self.lines]
        return items if self.shape == "list" else items[0]

    @property
    def _items(self) -> list[Any]:
        return (self.value or []) if self.shape == "list" else [self.value]

    def _texts(self, item: Any) -> list[str]:
        return [as_text((item or {}).get(column)) for column in self.columns] or [as_text(item)]

    def _item(self, line: Sequence[str]) -> Any:
        kind = self.kind[0] if isinstance(self.kind, list) else self.kind
        if not isinstance(kind, dict):
            return typed(kind, line[0])
        stored = [item for item in self._items if item]
        kept = {(name, _as_posted(as_text(part))): part for item in stored for name, part in item.items()}
        optional = {*self.optional, *(column for column in self.columns for item in stored if column not in item)}
        cells = [cell for cell in zip(self.columns, line, strict=True) if cell[1] or cell[0] not in optional]
        return {name: kept[name, text] if (name, text) in kept else typed(kind[name], text) for name, text in cells}


def entries(view: RowView, form: Form | None = None) -> list[Entry]:
    """Give an entry for each of the row's fields, with what `form` has changed in it."""
    header, value = view.header, view.result.value
    fields = dict.fromkeys(header.layout.fields)
    values = (fields or {TEXT_FIELD: None}) if value is None else as_fields(value)
    values = fields | values if isinstance(value, dict) and header.answer_schema else values
    found = []
    for name, own in values.items():
        schema, is_answer = field_schema(header, name), name == TEXT_FIELD and name not in fields
        entry = _entry(name, own, header.layout.types.get(name), is_answer)
        choices = [True, False] if entry.kind == "boolean" else schema.get("enum", ())
        entry = replace(entry, hint=str(schema.get("description", "")), choices=[*filter(None, map(as_text, choices))])
        entry = replace(entry, optional=_optional_parts(schema))
        found.append(entry.with_typed(form) if form else entry)
    return found


def _entry(name: str, value: Any, declared: ColumnType, is_answer: bool) -> Entry:
    kind = _filled(declared, widened(None, value))
    kind = {} if kind is None and isinstance(value, dict) else kind  # a mapping, with too many keys for a table
    item = kind[0] if isinstance(kind, list) else kind
    columns = list(item) if isinstance(item, dict) else []
    parts = item.values() if isinstance(item, dict) else [item]
    if not isinstance(kind, list | dict):
        is_long = is_answer or isinstance(value, list | dict) or "\n" in as_text(value)
        return Entry(name, value, kind, "text" if is_long else "single")
    items = (value or []) if isinstance(kind, list) else [value]
    is_flat = bool(parts) and not any(isinstance(part, list | dict) for part in parts) and isinstance(items, list)
    if not is_flat or len(items) * len(parts) > _MOST_CELLS or not all(_fits(each, columns) for each in items):
        return Entry(name, value, kind, "text")
    return Entry(name, value, kind, "list" if isinstance(kind, list) else "object", columns)


def _optional_parts(schema: dict[str, Any]) -> list[str]:
    item = schema["items"] if isinstance(schema.get("items"), dict) else schema
    parts = {name: node for name, node in item.get("properties", {}).items() if name not in item.get("required", ())}
    return [name for name, node in parts.items() if isinstance(node, dict) and isinstance(node.get("type"), str)]


def _filled(declared: ColumnType, found: ColumnType) -> ColumnType:
    """Give the declared type, filled in from the one that the value has where the schema leaves it open."""
    if declared in (None, MIXED) and isinstance(found, list | dict):
        declared = [None] if isinstance(found, list) else {}
    if isinstance(declared, list) and isinstance(found, list):
        return [_filled(declared[0], found[0])]
    if isinstance(declared, dict) and isinstance(found, dict):
        return {name: _filled(declared.get(name), found.get(name)) for name in declared | found}
    return _OPEN_KINDS.get(str(found), found) if declared in (None, MIXED) else declared


def _fits(item: Any, columns: Sequence[str]) -> bool:
    if isinstance(item, dict):
        return bool(columns) and item.keys() <= {*columns} and all(_fits(part, ()) for part in item.values())
    return item is None or not (columns or isinstance(item, list))


def _as_posted(text: str) -> str:
    """Undo what HTML and a form's post do to a text."""
    return re.sub(r"\r\n?", "\n", replace_surrogates(text)).replace("\0", "\ufffd").strip()


def _hash(lines: Sequence[Sequence[str]]) -> str:
    posted = ([_as_posted(text) for text in line] for line in lines)
    return digest([line for line in posted if any(line)], 16)
