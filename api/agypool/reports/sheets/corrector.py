"""Takes the decisions in an export that a person has edited. One wrong cell stores nothing."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from agypool.model.batch import BatchHeader
from agypool.model.corrections import Change, Corrections
from agypool.model.decision import Decision
from agypool.model.errors import Conflict, InvalidInput
from agypool.model.finding import TEXT_FIELD
from agypool.model.output import printable
from agypool.model.score import MOST_LISTED
from agypool.reports.decisions import Decider
from agypool.reports.row_assessor import RowAssessor
from agypool.reports.sheets.edits import Edits, Remark, RowReader, quoted
from agypool.reports.sheets.matching import Matches, RowFinder, match
from agypool.reports.sheets.sheet import Sheet, known_columns, sheet_of
from agypool.reports.sheets.shown_rows import History, Past, ShownRow, shown_rows
from agypool.store import Store
from agypool.tables.read import ReadOptions, read_table
from agypool.tables.structure import TableRow, name_lines

_MOST_PROBLEMS, _MOST_EXAMPLES = 10, 3
_AFTER_A_CLASH = (
    "To keep what the row has, delete the line. To replace it, edit a new export and give --overwrite, "
    "which takes each cell as it is."
)
_NO_EDITS = Edits()
_Edited = list[tuple[ShownRow, list[TableRow], Edits]]


def correct(
    store: Store, header: BatchHeader, path: Path, source: str, how: ReadOptions, dry_run: bool, overwrite: bool
) -> Corrections:
    """Store the decisions in the file. `source` tells it from other people's files, also when it is run again."""
    table = read_table(path, partial(known_columns, header), how._replace(as_stored=True))
    rows, name = shown_rows(store, header), printable(path.name)
    try:
        sheet = sheet_of(header, table, dict.fromkeys(key for shown in rows for key in shown.values))
        _check_columns(header, sheet, table.columns)
    except InvalidInput as error:
        raise InvalidInput(f"{name}: {error.message}") from None
    history = History(store, header, rows)
    finder = RowFinder(sheet, header.id, [*((it.row.columns, it) for it in rows), *history.other_columns(rows)])
    matches = match(sheet, finder.clue, finder.rows)
    sheet.learn_dates((line, shown.values) for shown, lines in matches.found for line in lines)
    # The pool renames an edited output from out.csv to out.1.csv, and it is still the same person's.
    source = re.sub(r"\.[0-9]+(\.\w+)$", r"\1", printable(source))
    edited = (
        _edited(sheet, matches, lambda _: Past(), None) if overwrite else _edited(sheet, matches, history.past, source)
    )
    left_out = {line.line for line in (*matches.unknown, *matches.unclear) if _is_no_row(sheet, line)}
    errors = [each for each in _unmatched(header, sheet, matches) if each.line not in left_out]
    _refuse(InvalidInput, name, [*errors, *(each for _, _, edits in edited for each in edits.errors), *_twins(edited)])
    _refuse(Conflict, name, [each for _, _, edits in edited for each in edits.clashes], _AFTER_A_CLASH)
    decided = [(shown, lines, edits) for shown, lines, edits in edited if edits.values or edits.accepts]
    places = {
        it.row.number: f"{name}, line {min(edits.lines.values(), default=own[0].line)}" for it, own, edits in decided
    }
    decider = Decider(store, header, source, places)
    decider.store([_decision(header, shown, edits) for shown, _, edits in decided], dry_run)
    warnings = [f"Look again at {each}." for each in islice(decider.warnings.values(), _MOST_PROBLEMS)]
    warnings += [f"{more:,} more corrections break a rule."] if (more := len(decider.warnings) - len(warnings)) else []
    RowAssessor(store, header).assess_all()
    changes = (
        Change(row=shown.row.number, line=edits.lines[field], field=field, before=shown.values.get(field), after=value)
        for shown, _, edits in decided
        for field, value in edits.values.items()
    )
    corrected = sum(bool(edits.values) for _, _, edits in decided)
    return Corrections(
        corrected=corrected,
        accepted=len(decided) - corrected,
        unchanged=len(matches.found) - len(decided),
        dry_run=dry_run,
        changes=list(islice(changes, MOST_LISTED)),
        notes=[*table.notes, *warnings, *_notes(sheet, edited, sorted(left_out))],
    )


def _check_columns(header: BatchHeader, sheet: Sheet, columns: Sequence[str]) -> None:
    has = f"It has {', '.join(map(quoted, columns[:12]))}."
    if header.layout.columns and not (sheet.identity or "_job" in sheet.own):
        raise InvalidInput(f"there is no column {header.layout.columns[0]!r}, which tells the rows apart. {has}")
    if not (sheet.fields or sheet.parts or sheet.own.keys() & {"_status", "_reviewed"}):
        raise InvalidInput(f"there is no column '_status', and none of the batch's fields. {has}")


def _edited(sheet: Sheet, matches: Matches, past: Callable[[ShownRow], Past], source: str | None) -> _Edited:
    found = ((shown, lines, RowReader(sheet, shown, lines, past, source).edits()) for shown, lines in matches.found)
    return [(shown, lines, edits) for shown, lines, edits in found if edits != _NO_EDITS]


def _is_no_row(sheet: Sheet, line: TableRow) -> bool:
    """Tell whether a line that matches no row is a note or a sum, which a person has put beside the rows."""
    if sheet.exploded and sum(value not in (None, "") for value in line.values.values()) > len(sheet.parts):
        return False
    names = [line.values.get(column.name) for column in sheet.identity.values()]
    return not sheet.cell(line, "_status") if "_status" in sheet.own else bool(names) and not any(names)


def _unmatched(header: BatchHeader, sheet: Sheet, matches: Matches) -> Iterator[Remark]:
    for line in matches.unknown:
        cells = ", ".join(f"{it.name} {quoted(line.values.get(it.name))}" for it in list(sheet.identity.values())[:4])
        advice = "Undo any edit of those columns, or name the batch that the file is from."
        yield Remark(line.line, "", f"batch {header.id} has no row with {cells or 'this _job'}. {advice}")
    for line in matches.unclear:
        advice = "Keep all the rows and columns of the export, in their order, or decide this one in the console."
        yield Remark(line.line, "", f"it could be any of several rows. {advice}")


def _twins(edited: _Edited) -> Iterator[Remark]:
    """Find rows of identical inputs, which share their decisions, and whose lines disagree."""
    seen: dict[tuple[str, str, str], tuple[int, Any]] = {}
    for shown, lines, edits in edited:
        values = edits.values or (shown.values if edits.accepts else {})
        for name, value in values.items() if shown.row.input else ():
            own = edits.lines.get(name, lines[0].line)
            line, other = seen.setdefault((shown.row.input or "", shown.row.record, name), (own, value))
            if other != value:
                yield Remark(
                    own, name, f"line {line} is of an identical input, and has {quoted(other)}. Make them agree."
                )


def _refuse(kind: type[InvalidInput], name: str, problems: Sequence[Remark], advice: str = "") -> None:
    if problems:
        lines = [f"{name}, {each}" for each in sorted(problems)[:_MOST_PROBLEMS]]
        more = f"There are {len(problems) - len(lines):,} more. " if len(problems) > len(lines) else ""
        raise kind("\n".join([*lines, f"{more}Nothing was stored. {advice}".strip()]))


def _decision(header: BatchHeader, shown: ShownRow, edits: Edits) -> Decision:
    values = edits.values
    if not header.layout.fields and isinstance(values.get(TEXT_FIELD), dict):
        values = values[TEXT_FIELD]
    return Decision(row=shown.row.number, values=values, version=shown.row.version)


def _notes(sheet: Sheet, edited: _Edited, left_out: Sequence[int]) -> Iterator[str]:
    if left_out:
        yield f"Left out what is no row of the batch: {name_lines(left_out)}."
    if sheet.ignored:
        yield f"Left out the columns that are no fields: {', '.join(map(quoted, sheet.ignored))}."
    if altered := [each for _, _, edits in edited for each in edits.altered]:
        yield f"Took {_cells(altered)} for the spreadsheet's own doing, and not for edits: {_examples(altered)}."
    if stale := [each for _, _, edits in edited for each in edits.stale.values()]:
        yield (
            f"Left {_cells(stale)} alone that show what the row had earlier: {_examples(stale)}. "
            "To go back to such a value, edit a new export and give --overwrite."
        )


def _cells(remarks: Sequence[Remark]) -> str:
    return f"{len(remarks):,} cell(s)"


def _examples(remarks: Iterable[Remark]) -> str:
    return "; ".join(map(str, sorted(remarks)[:_MOST_EXAMPLES]))
