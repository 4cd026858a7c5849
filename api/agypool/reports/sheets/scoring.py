"""Scores a run against a table of the true values."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from agypool.model.batch import BatchHeader
from agypool.model.column_type import as_text
from agypool.model.errors import InvalidInput
from agypool.model.names import normalize_name
from agypool.model.output import printable
from agypool.model.row import status_of
from agypool.model.score import MOST_LISTED, FieldScore, Score, Unmatched, WrongValue
from agypool.reports.sheets.alterations import tidy
from agypool.reports.sheets.column import Column, Likeness, is_blank
from agypool.reports.sheets.edits import Remark
from agypool.reports.sheets.matching import RowFinder, match
from agypool.reports.sheets.sheet import WHOLE_ITEM, Sheet, items_of, known_columns, part_of, sheet_of
from agypool.reports.sheets.shown_rows import ShownRow, shown_rows
from agypool.store import Store
from agypool.tables.read import ReadOptions, read_table
from agypool.tables.structure import Table, TableRow

_KEY = "_key"
_FILE_COLUMNS = (_KEY, "_file", "file", "file_name", "filename", "path", "document", "key")


def score(store: Store, header: BatchHeader, path: Path, how: ReadOptions) -> Score:
    table = read_table(path, partial(known_columns, header), how._replace(as_stored=True, key_column=_KEY))
    # A person's decisions are left out, so that the score measures the run.
    rows = [shown._replace(values=shown.answer or {}) for shown in shown_rows(store, header)]
    try:
        table = _with_identity(header, table)
        sheet = sheet_of(header, table, dict.fromkeys(key for shown in rows for key in shown.values))
        if not (sheet.fields or sheet.parts):
            raise InvalidInput(f"it has none of the batch's fields, which are {', '.join(header.definitions)}.")
        finder = RowFinder(sheet, header.id, ((shown.row.columns, shown) for shown in rows))
        matches = match(sheet, finder.clue, _by_file(sheet, rows) if "_file" in sheet.identity else finder.rows)
        sheet.learn_dates((line, {}) for line in sheet.lines)
        lost = sorted((*matches.unknown, *matches.unclear), key=lambda line: line.line)
        if not matches.found:
            raise InvalidInput(
                f"none of its rows is in the batch. It has {_name(sheet, lost[0])!r}, and the batch {rows[0].name!r}."
            )
        found = _score(sheet, matches.found)
    except InvalidInput as error:
        raise InvalidInput(f"{printable(path.name)}: {error.message}") from None
    numbers = {shown.row.number for shown, _ in matches.found}
    return found.replace(
        truth_without_row=_unmatched([_name(sheet, line) for line in lost]),
        rows_without_truth=_unmatched([shown.name for shown in rows if shown.row.number not in numbers]),
        ignored_columns=sheet.ignored,
        fields_without_truth=[name for name in header.definitions if name not in found.fields],
    )


def _with_identity(header: BatchHeader, table: Table) -> Table:
    """Give the column that names the truth's rows the name that the batch has for it."""
    own, names = header.layout.columns, {normalize_name(name): name for name in table.columns}
    target = next((name for name in ("_file", "key", "id") if name in own), own[0] if own else None)
    if "_job" in names or (
        _KEY not in names and any(normalize_name(name) in names for name in own if name != "_pages")
    ):
        return table
    fields = set(map(normalize_name, header.definitions))
    given = next((names[name] for name in _FILE_COLUMNS if name in names and name not in fields), None)
    if not target:
        raise InvalidInput("the batch's rows have no key or other column to match by. Give each job a `key`.")
    if not given:
        raise InvalidInput(f"there is no column {target.lstrip('_')!r}, which tells the rows apart. Add it.")
    for row in table.rows:
        row.values[target] = row.values.pop(given, None)
    return table._replace(columns=list(dict.fromkeys(target if name == given else name for name in table.columns)))


def _by_file(sheet: Sheet, rows: Sequence[ShownRow]) -> Callable[[TableRow], list[ShownRow]]:
    """Find a document by as much of its path as the truth and the batch both have, or by its name with no ending."""
    files = defaultdict[Hashable, dict[str, list[ShownRow]]](dict)
    for shown in rows:
        parts = _path(name := shown.row.columns["_file"])
        for key in (*(parts[at:] for at in range(len(parts))), PurePosixPath(parts[-1]).stem):
            files[key].setdefault(name, []).append(shown)

    def find(line: TableRow) -> list[ShownRow]:
        parts = _path(line.values.get(sheet.identity["_file"].name))
        found = files.get(parts) or (files.get(parts[0]) if len(parts) == 1 else None)
        # The truth may have the longer path, but one that ends in another folder is of another document.
        for key in (parts[at:] for at in range(1, len(parts))):
            found = found or {name: own for name, own in files.get(key, {}).items() if _path(name) == key}
        found = {name: own for name, own in (found or {}).items() if len(found or ()) == 1 or _path(name) == parts}
        own, pages = next(iter(found.values()), []), sheet.identity.get("_pages")
        cell = line.values.get(pages.name) if pages else None
        return [
            it for it in own if not pages or pages.compare(cell, it.row.columns["_pages"]) < Likeness.DIFFERENT
        ] or own

    return find


def _path(name: Any) -> tuple[str, ...]:
    return PurePosixPath(tidy(as_text(name)).replace("\\", "/").casefold()).parts or ("",)


def _score(sheet: Sheet, found: Sequence[tuple[ShownRow, list[TableRow]]]) -> Score:
    rows, wrong_rows, compared, wrong = Counter[str](), Counter[str](), Counter[str](), Counter[str]()
    listed: dict[str, list[WrongValue]] = {"ok": [], "review": []}
    for shown, lines in found:
        if shown.answer is None:
            rows["unanswered"] += 1
            continue
        status, is_wrong = status_of(shown.row.findings), False
        for name, expected, is_right in _compared(sheet, shown, lines):
            compared[name] += 1
            wrong[name] += not is_right
            is_wrong = is_wrong or not is_right
            if not is_right and len(listed[status]) < MOST_LISTED:
                number, value = shown.row.number, shown.values.get(name)
                listed[status].append(
                    WrongValue(row=number, name=shown.name, status=status, field=name, expected=expected, found=value)
                )
        rows.update([status, *(["decided"] if shown.reviewed else [])])
        wrong_rows[status] += is_wrong
    return Score(
        source="truth",
        ok_rows=rows["ok"],
        wrong_ok_rows=wrong_rows["ok"],
        review_rows=rows["review"],
        wrong_review_rows=wrong_rows["review"],
        unanswered_rows=rows["unanswered"],
        decided_rows=rows["decided"],
        fields={name: FieldScore(compared=count, right=count - wrong[name]) for name, count in compared.items()},
        differences=[*listed["ok"], *listed["review"]][:MOST_LISTED],
    )


def _compared(sheet: Sheet, shown: ShownRow, lines: Sequence[TableRow]) -> Iterator[tuple[str, Any, bool]]:
    """Give each field that the truth has for a row, with its true value and whether the model's is that."""
    for name, column in sheet.fields.items():
        if column.name in lines[0].values:
            expected = _true_value(column, lines[0], shown.values.get(name))
            yield name, expected, _is_right(expected, shown.values.get(name))
    if sheet.exploded:
        items = items_of(shown.values.get(sheet.exploded))
        true_items = [
            {part: _true_value(it, line, part_of(item, part)) for part, it in sheet.parts.items()}
            for line, item in zip(lines, [*items, *[None] * len(lines)], strict=False)
        ]
        expected = [each.get(WHOLE_ITEM, each) for each in true_items if not all(map(is_blank, each.values()))]
        yield sheet.exploded, expected, _is_right(expected, items)


def _true_value(column: Column, line: TableRow, value: Any) -> Any:
    cell = line.values.get(column.name)
    if column.compare(cell, value) is Likeness.SAME:
        return value
    try:
        return column.parse(cell, value)
    except InvalidInput as error:
        raise InvalidInput(str(Remark(line.line, column.name, error.message))) from None


def _is_right(expected: Any, found: Any) -> bool:
    """Compare two values. Case and spacing do not count, nor does a part of an item that only one of them has."""
    if isinstance(expected, dict) and isinstance(found, dict):
        shared = expected.keys() & found.keys()
        return all(_is_right(expected[name], found[name]) for name in shared) and bool(shared or expected == found)
    if isinstance(expected, list) and isinstance(found, list):
        return len(expected) == len(found) and all(map(_is_right, expected, found, strict=True))
    if isinstance(expected, str) and isinstance(found, str):
        return tidy(expected).casefold().split() == tidy(found).casefold().split()
    return Column("", None, "data").compare(expected, found) is Likeness.SAME


def _name(sheet: Sheet, line: TableRow) -> str:
    cells = (as_text(line.values.get(column.name)) for column in sheet.identity.values())
    return next(filter(None, cells), f"line {line.line}")


def _unmatched(names: Sequence[str]) -> Unmatched:
    return Unmatched(count=len(names), first=list(names[:MOST_LISTED]))
