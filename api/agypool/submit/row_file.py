"""Makes a batch from a table file, whose columns fill a template or are the jobs' fields."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agypool.model.answer_options import AnswerOptions, split_at_commas
from agypool.model.base import digest
from agypool.model.encoding import check_encoding
from agypool.model.errors import InvalidInput
from agypool.model.names import normalize_name
from agypool.model.spec import In, JobSpec, fields_marked
from agypool.model.template import Template, columns_named
from agypool.submit.batch import Submission
from agypool.submit.prepare import JobLike, JobPreparer
from agypool.submit.rows import Rows, checked
from agypool.submit.schema_file import read_schema
from agypool.tables.read import ReadOptions, read_table
from agypool.tables.structure import Table, TableRow, name_lines

_FIELDS = {normalize_name(name): name for name in JobSpec.model_fields} | {"file": "files"}
_RESULT_COLUMNS = ("_status", "_error")


class RowFile(NamedTuple):
    """A table, and how its rows become jobs."""

    path: Path
    template: str | None = None
    option_columns: Sequence[str] = ()
    """With a template the columns are data, apart from `key` and these."""
    sheet: str | None = None
    encoding: str | None = None
    skip_empty: bool = False
    key: str | None = None
    """The batch's key. Answers are reused only within one file and key."""


def from_file(
    preparer: JobPreparer, file: RowFile, defaults: Mapping[str, Any], options: AnswerOptions | None = None
) -> Submission:
    if file.option_columns and file.template is None:
        raise InvalidInput("--option-columns goes with --prompt. Without it, every column named like an option is one.")
    text, options = "{prompt}" if file.template is None else file.template, options or AnswerOptions()
    how = ReadOptions(file.sheet, file.encoding and check_encoding(file.encoding))
    table = read_table(file.path, partial(columns_named, text), how)
    template = Template(text, table.columns)
    template.check()
    table = _noting_gaps(table, template.columns, file)
    by_name = {normalize_name(column): column for column in table.columns}
    like_options = {column: _FIELDS[name] for name, column in by_name.items() if name in _FIELDS}
    fields = like_options if file.template is None else _option_columns(file.option_columns, by_name)
    cells = _Cells(file.path.parent)

    def job(index: int) -> JobLike:
        values = table.rows[index].values
        if _is_empty(table.rows[index], template.columns):
            return "-"
        filled = [column for column in fields if values.get(column) not in ("", None)]
        given = {fields[column]: cells.read(fields[column], values[column]) for column in filled}
        return given if file.template is None else given | {"prompt": template.fill(values)}

    problem = f"The row has nothing under {' or '.join(map(repr, template.columns))}."
    command = digest([str(file.path.absolute()), file.template, *filter(None, [file.sheet])])
    rows = Rows(
        total=len(table.rows),
        job=job,
        name=file.path.name,
        column_names=[column for column in table.columns if column not in _RESULT_COLUMNS],
        columns=lambda index: table.rows[index].values,
        label=lambda index: f"line {table.rows[index].line}",
        problem=lambda index: problem if _is_empty(table.rows[index], template.columns) else None,
        confined=file.template is not None and not (defaults.get("conversation") or defaults.get("follow")),
        reuse_scope=digest([command, file.key]),
    )
    as_data = [
        column
        for column, name in like_options.items()
        if name in fields_marked(In.TEMPLATE) and column not in (*fields, *template.columns)
    ]
    notes = list(table.notes)
    notes += [f"Kept as data: {', '.join(as_data)}. --option-columns makes a column a job option."] if as_data else []
    submission = checked(preparer, rows, defaults, options)
    return replace(submission, notes=notes, command=None if options.sample else command)


def _noting_gaps(table: Table, needed: Sequence[str], file: RowFile) -> Table:
    """Note the rows that lack needed values. One that lacks all is no job, and `skip_empty` leaves it out."""
    gaps = [row for row in table.rows if any(_is_empty(row, [column]) for column in needed)]
    empty, shown = [row.line for row in gaps if _is_empty(row, needed)], " or ".join(map(repr, needed))
    if len(empty) == len(table.rows):
        raise InvalidInput(f"{file.path}: no row has anything under {shown}. Fill some in.")
    notes = list(table.notes)
    if empty:
        outcome = "It is left out." if file.skip_empty else "It gets a failed row, which --skip-empty leaves out."
        notes.append(f"There is nothing under {shown} on {name_lines(empty)}. {outcome}")
    # Such a row may be a note or a line of units, and nothing else would show it.
    if partly := [row.line for row in gaps if not _is_empty(row, needed)]:
        notes.append(f"The template gets an empty value on {name_lines(partly)}. Remove any row that is not a job.")
    rows = [row for row in table.rows if not _is_empty(row, needed)] if file.skip_empty else table.rows
    return Table(table.columns, rows, tuple(notes))


def _is_empty(row: TableRow, columns: Sequence[str]) -> bool:
    for column in columns:
        if (value := row.values.get(column)) is not None and (not isinstance(value, str) or value.strip()):
            return False
    return True


def _option_columns(names: Sequence[str], by_name: Mapping[str, str]) -> dict[str, str]:
    """Give the job field of `key` and of each column that the user named as an option, by the column."""
    allowed, fields = fields_marked(In.TEMPLATE), {by_name["key"]: "key"} if "key" in by_name else {}
    for name in split_at_commas(names):
        if _FIELDS.get(normalize_name(name)) not in allowed:
            raise InvalidInput(f"--option-columns cannot take {name[:80]!r}. It takes {', '.join(allowed)}.")
        if normalize_name(name) not in by_name:
            raise InvalidInput(f"--option-columns names {name!r}, and the file has no such column.")
        fields[by_name[normalize_name(name)]] = _FIELDS[normalize_name(name)]
    return fields


class _Cells:
    """Reads job fields from cells, which in a CSV or a sheet are all text."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._schemas: dict[str, Any] = {}

    def read(self, name: str, value: Any) -> Any:
        if name in ("prompt", "key"):
            return str(value) if type(value) in (int, float) else value
        if isinstance(value, str):
            value = self._from_text(name, value.strip())
        if name == "files" and isinstance(value, Sequence):
            return [self._path(file) if isinstance(file, str) else file for file in value]
        return value

    def _from_text(self, name: str, text: str) -> Any:
        if name in ("files", "allow", "schema", "metadata") and text.startswith(("[", "{")):
            try:
                return json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"{name} is not valid JSON: {error}.") from None
        if name == "schema":
            if text not in self._schemas:
                self._schemas[text] = read_schema(self._path(text))
            return self._schemas[text]
        if name in ("tier", "effort", "access", "mode", "priority"):
            return text.lower()
        if name in ("dir", "repo"):
            return self._path(text)
        return [text] if name in ("files", "allow") else text

    def _path(self, text: str) -> Path:
        """Look for a path beside the batch file, and otherwise take it from the working directory."""
        beside = self._folder / text
        try:
            return beside if beside.exists() else Path(text)
        except OSError:
            return Path(text)
