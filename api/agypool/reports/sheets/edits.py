"""Works out what a person decided about one row, from its lines in a sheet and from its past. Pure."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from agypool.model.column_type import as_text
from agypool.model.errors import InvalidInput
from agypool.model.row import ROW_STATUSES
from agypool.model.wording import shorten
from agypool.reports.sheets.column import Column, Likeness, is_blank
from agypool.reports.sheets.list_changes import list_changes
from agypool.reports.sheets.sheet import WHOLE_ITEM, Sheet, items_of, part_of
from agypool.reports.sheets.shown_rows import Past, ShownRow
from agypool.tables.structure import TableRow

_REFUSED = object()
_FAILURE = re.compile(r"[A-Z_]{4,}: ")


class Remark(NamedTuple):
    line: int
    column: str
    text: str

    def __str__(self) -> str:
        return f"line {self.line}{f', column {self.column!r}' if self.column else ''}: {self.text}"


@dataclass
class Edits:
    values: dict[str, Any] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """Where each of the values stands."""
    accepts: bool = False
    errors: list[Remark] = field(default_factory=list)
    clashes: list[Remark] = field(default_factory=list)
    altered: list[Remark] = field(default_factory=list)
    stale: dict[str, Remark] = field(default_factory=dict)
    """By field, a cell that shows what the row had earlier."""


def quoted(value: Any) -> str:
    return "nothing" if is_blank(value) else repr(shorten(as_text(value), 40))


class RowReader:
    def __init__(
        self,
        sheet: Sheet,
        shown: ShownRow,
        lines: Sequence[TableRow],
        past: Callable[[ShownRow], Past],
        source: str | None,
    ) -> None:
        """Take the file that the lines are from, whose own decisions they may change. With None they change any."""
        self._sheet, self._shown, self._lines, self._read_past, self._source = sheet, shown, lines, past, source
        self._edits = Edits()

    def edits(self) -> Edits:
        edits, sheet = self._edits, self._sheet
        lines = [
            line
            for line in self._lines
            if not self._had_no_answer(line, [*sheet.fields.values(), *sheet.parts.values()])
        ]
        for name, column in sheet.fields.items():
            self._read_field(name, column, [line for line in lines if not self._had_no_answer(line, [column])])
        if sheet.exploded and lines:
            self._read_list(sheet.exploded, lines)
        accepting = [line for line in self._lines if self._accepts(line)]
        edits.accepts = bool(accepting) and self._shown.status != "pending" and (bool(lines) or not self._shown.answer)
        # A decision settles what is in doubt, and so must not rest on values that the row no longer has.
        doubted = {name for finding in self._shown.row.findings for name in finding.fields}
        for name, stale in edits.stale.items() if self._shown.status == "review" else ():
            if name in self._shown.values and (name in doubted if edits.values else edits.accepts):
                edits.clashes.append(stale._replace(text=f"{stale.text}, which is in doubt."))
        return edits

    @cached_property
    def _past(self) -> Past:
        """Read the row's past, which only a row that differs from its lines needs."""
        return self._read_past(self._shown)

    def _had_no_answer(self, line: TableRow, columns: Sequence[Column]) -> bool:
        """Tell whether these cells are blank since the row had no answer yet when it was exported."""
        sheet = self._sheet
        if not all(is_blank(line.values.get(column.name)) for column in columns):
            return False
        if sheet.cell(line, "_status").lower() in ("pending", "failed") or _FAILURE.match(sheet.cell(line, "_error")):
            return True
        return "_status" not in sheet.own and len(columns) > 1

    def _read_field(self, name: str, column: Column, lines: Sequence[TableRow]) -> None:
        value, edits, is_current = self._shown.values.get(name), self._edits, False
        for line in (line for line in lines if column.name in line.values):
            cell = line.values[column.name]
            likeness = self._compare(column, line, value)
            is_current = is_current or likeness <= Likeness.ALTERED
            if likeness <= Likeness.ALTERED:
                continue
            earlier = [it[name] for it in self._past.values if name in it and it[name] != value]
            if any(column.compare(cell, it) <= Likeness.ALTERED for it in earlier):
                edits.stale[name] = Remark(line.line, column.name, f"{quoted(cell)} has since become {quoted(value)}")
                continue
            # A cell that is unclear against an earlier value is no clearer for the row's having changed.
            basis = next((it for it in earlier if column.compare(cell, it) is Likeness.UNSURE), value)
            if (new := self._read(column, line, basis)) != value and new is not _REFUSED:
                self._set(name, new, line.line, column.name)
        if is_current:
            edits.stale.pop(name, None)

    def _read_list(self, name: str, lines: Sequence[TableRow]) -> None:
        """Apply the lines to the list. A line that is missing may be filtered out, so only an empty one removes."""
        sheet, edits, items = self._sheet, self._edits, items_of(self._shown.values.get(name))
        earlier = [items_of(it[name]) for it in self._past.values if name in it]
        removed = max([0, *(len(each) - len(items) for each in earlier if self._is_own(name))])
        changes = list_changes(sheet, lines, items, removed)
        nearest = min((list_changes(sheet, lines, it).size for it in earlier if it != items), default=changes.size)
        if not nearest and changes.size:
            edits.stale[name] = Remark(lines[0].line, "", f"the list {name} has changed since")
            return
        if nearest < changes.size and not self._is_own(name):
            edits.clashes.append(Remark(lines[0].line, "", f"the list {name} has changed since it was exported."))
            return
        for line in changes.unclear:
            edits.errors.append(
                Remark(line.line, "", f"it is unclear which of the {name} this is. Keep all their lines.")
            )
        new = {at: item for at, item in enumerate(items) if at not in changes.removed}
        for at, line in changes.paired.items():
            new[at] = self._read_item(line, items[at])
        blank = dict.fromkeys(items[0] if items and isinstance(items[0], dict) else sheet.parts)
        result = [*new.values(), *(self._read_item(it, None if WHOLE_ITEM in blank else blank) for it in changes.added)]
        if result != items and not edits.errors:
            self._set(name, result, lines[0].line, "")

    def _read_item(self, line: TableRow, item: Any) -> Any:
        for part, column in self._sheet.parts.items():
            if self._compare(column, line, part_of(item, part)) > Likeness.ALTERED:
                new = self._read(column, line, part_of(item, part))
                item = new if part == WHOLE_ITEM else (item or {}) | {part: new}
        return item

    def _compare(self, column: Column, line: TableRow, value: Any) -> Likeness:
        if (likeness := column.compare(cell := line.values.get(column.name), value)) is Likeness.ALTERED:
            self._edits.altered.append(Remark(line.line, column.name, f"{quoted(cell)} for {quoted(value)}"))
        return likeness

    def _read(self, column: Column, line: TableRow, value: Any) -> Any:
        try:
            return column.read_edit(line.values.get(column.name), value)
        except InvalidInput as error:
            self._edits.errors.append(Remark(line.line, column.name, error.message))
            return _REFUSED

    def _set(self, name: str, value: Any, line: int, column: str) -> None:
        edits, decision = self._edits, self._shown.row.decision
        if edits.values.setdefault(name, value) != value:
            text = f"line {edits.lines[name]} gives this row another value, {quoted(edits.values[name])}. Keep one."
            edits.errors.append(Remark(line, column, text))
        elif name not in edits.lines and decision and name in decision.fields and not self._is_own(name):
            theirs = decision.fields[name]
            where = f"in {theirs.source.rpartition('/')[2]}" if theirs.source else "elsewhere"
            text = f"{name} is {quoted(value)} here, and was decided as {quoted(theirs.value)} {where}."
            edits.clashes.append(Remark(line, column, text))
        edits.lines.setdefault(name, line)

    def _is_own(self, name: str) -> bool:
        decided = self._shown.row.decision.fields.get(name) if self._shown.row.decision else None
        return self._source is None or bool(decided and decided.source == self._source)

    def _accepts(self, line: TableRow) -> bool:
        sheet, shown = self._sheet, self._shown
        status, reviewed = sheet.cell(line, "_status").lower(), sheet.cell(line, "_reviewed").lower()
        for name, word, known in (
            ("_status", status, ROW_STATUSES),
            ("_reviewed", reviewed, ("accepted", "corrected")),
        ):
            if word and word not in known:
                text = f"{quoted(word)} is not one of {', '.join(known)}. To accept the row, write {known[0]}."
                self._edits.errors.append(Remark(line.line, sheet.own[name], text))
        by_status, by_word = status == "ok" and shown.status != "ok", reviewed == "accepted" and not shown.reviewed
        if not (by_status or by_word):
            return False
        undone = shown.row.decision.taken_back if shown.row.decision and self._source else []
        # An export has no `_error` beside `ok` or `accepted`, so with one the word is a person's.
        is_exported = self._past.may_have_been_ok if by_status and not by_word else bool(undone)
        was_this = any(each.source == self._source for state in undone for each in state.values())
        if was_this or (is_exported and not sheet.cell(line, "_error")):
            column = sheet.own["_status" if by_status else "_reviewed"]
            text = f"the row was {'ok' if by_status else 'accepted'}, and is no longer"
            self._edits.stale[column] = Remark(line.line, column, text)
            return False
        return True
