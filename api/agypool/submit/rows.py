"""Makes a batch from the rows of a file or of a Python iterable."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from agypool.model.base import digest
from agypool.model.batch import MAX_JOBS, TableLayout
from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput
from agypool.model.extract_spec import split_at_commas
from agypool.model.spec import In, JobSpec, fields_marked
from agypool.submit.batch import BatchItem, Submission
from agypool.submit.job_templates import JobTemplate, JobTemplates, RowFields
from agypool.submit.prepare import JobLike, JobPreparer
from agypool.submit.schema_file import read_schema, schema_columns
from agypool.tables.read import read_table
from agypool.tables.structure import normalize_name

_FIELDS = {normalize_name(name): name for name in JobSpec.model_fields} | {"file": "files"}
_PLACEHOLDER = re.compile(r"""\{\{|\}\}|\{([^{}"':,\n]*\w[^{}"':,\n]*)\}""")
_RESULT_COLUMNS = ("_status", "_error")


@dataclass(frozen=True)
class _Rows:
    total: int
    job: Callable[[int], JobLike]
    columns: Callable[[int], dict[str, Any] | None]
    label: Callable[[int], str]
    confined: bool = False
    """No row may choose the folder that its job works in."""


def from_jobs(preparer: JobPreparer, jobs: Iterable[JobLike], defaults: Mapping[str, Any]) -> Submission:
    listed = list(islice(jobs, MAX_JOBS + 1))
    if len(listed) > MAX_JOBS:
        raise InvalidInput(f"A batch takes at most {MAX_JOBS:,} jobs. Split it.")
    rows = _Rows(len(listed), listed.__getitem__, lambda _: None, lambda index: f"job {index + 1}")
    return _checked(preparer, rows, defaults, "", [])


def from_file(
    preparer: JobPreparer,
    path: Path,
    template: str | None,
    defaults: Mapping[str, Any],
    option_columns: Sequence[str] = (),
) -> Submission:
    """Make a job of each row. With a template the columns are data, apart from `key` and the `option_columns`."""
    if option_columns and template is None:
        raise InvalidInput("--option-columns goes with --prompt. Without it, every column named like an option is one.")
    placeholders = [name.strip() for name in _PLACEHOLDER.findall(template or "") if name]
    if template is not None and not placeholders:
        raise InvalidInput("The --prompt template names no column, so every job would be the same. Write {column}.")
    table = read_table(path, placeholders or ["prompt"])
    by_name = {normalize_name(column): column for column in table.columns}
    like_options = {column: _FIELDS[name] for name, column in by_name.items() if name in _FIELDS}
    fields = like_options if template is None else _option_columns(option_columns, by_name)
    kept = [column for column in table.columns if column not in _RESULT_COLUMNS]
    cells = _Cells(path.parent)
    column_of = {
        written: by_name[normalize_name(written)] for written in _PLACEHOLDER.findall(template or "") if written
    }

    def job(index: int) -> JobLike:
        values = table.rows[index].values
        filled = [column for column in fields if values.get(column) not in ("", None)]
        given = {fields[column]: cells.read(fields[column], values[column]) for column in filled}
        if template is not None:
            given["prompt"] = _PLACEHOLDER.sub(lambda match: _filled(match, values, column_of), template)
        return {"prompt": "", **given}

    rows = _Rows(len(table.rows), job, lambda at: table.rows[at].values, lambda at: f"line {table.rows[at].line}")
    confined = template is not None and not (defaults.get("conversation") or defaults.get("follow"))
    submission = _checked(preparer, replace(rows, confined=confined), defaults, path.name, kept)
    as_data = [
        column
        for column, name in like_options.items()
        if name in fields_marked(In.TEMPLATE) and column not in (*fields, *column_of.values())
    ]
    notes = [f"Kept as data: {', '.join(as_data)}. --option-columns makes a column a job option."] if as_data else []
    # Such a row may be a total or a line of units, and nothing else would show it.
    if gaps := [row.line for row in table.rows if any(row.values[name] in ("", None) for name in column_of.values())]:
        lines = ", ".join(map(str, gaps[:5])) + (f" and {len(gaps) - 5:,} more" if len(gaps) > 5 else "")
        notes.append(f"The template gets an empty value on line {lines}. Remove any row that is not a job.")
    return replace(submission, notes=notes, command=digest([str(path.absolute()), template]))


def _checked(
    preparer: JobPreparer, rows: _Rows, defaults: Mapping[str, Any], name: str, columns: list[str]
) -> Submission:
    if not rows.total:
        raise InvalidInput(f"{name or 'The batch'} has no rows. Add some.")
    job_templates = JobTemplates(preparer, defaults)

    def row_error(index: int, message: str, code: str | None = None) -> InvalidInput:
        where = f"{name}, {rows.label(index)}" if name else rows.label(index).capitalize()
        return InvalidInput(f"{where}: {message} Nothing was queued.", code)

    def split(index: int) -> tuple[JobTemplate, RowFields]:
        try:
            return job_templates.split(rows.job(index))
        except InvalidInput as error:
            raise row_error(index, error.message, error.code) from None

    def items(start: int) -> Iterator[BatchItem]:
        for index in range(start, rows.total):
            job_template, own = split(index)
            yield BatchItem(job_template.render(own), rows.columns(index))

    identity, keys, text = hashlib.sha256(), dict[str, int](), False
    fields: dict[str, list[str] | None] = {}
    schema, follows, requirements = None, dict[str | None, int](), set[Requirement]()
    for index in range(rows.total):
        job_template, own = split(index)
        spec, task = job_template.prepared.spec, job_template.prepared.task
        if own.key and keys.setdefault(own.key, index) != index:
            raise row_error(index, f"The key {own.key!r} is also on {rows.label(keys[own.key])}. Keys must differ.")
        if rows.confined and ((task.dir and not spec.dir) or (task.checkout and not spec.repo)):
            raise row_error(index, "That conversation works in a folder, which a template's row may not choose.")
        follows.setdefault(spec.follow, index)
        requirements.add(job_template.prepared.requirement)
        if spec.schema and spec.schema != schema:
            fields |= schema_columns(schema := spec.schema)
        text |= not spec.schema
        identity.update(
            json.dumps([job_template.identity, own.prompt, own.key, own.metadata, rows.columns(index)]).encode()
        )
    # A row that follows a key of this batch would get some older job with that key, not the row.
    if key := next((followed for followed in follows if followed in keys), None):
        problem = f"{key!r} is a key of this batch, and rows cannot follow each other. Give a job's id."
        raise row_error(follows[key], problem)
    layout = TableLayout(columns=columns or (["key"] if keys else []), fields=fields, text=text)
    first = next(items(0)).prepared
    submission = Submission("jobs", name, rows.total, identity.hexdigest(), layout, first, requirements, items)
    return replace(submission, timeout_of=lambda index: split(index)[0].prepared.spec.timeout)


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


def _filled(match: re.Match[str], values: Mapping[str, Any], column_of: Mapping[str, str]) -> str:
    if not match[1]:
        return match[0][0]
    column = column_of[match[1]]
    if column not in values:
        raise InvalidInput(f"The template needs {column!r}, which this row lacks.")
    value = values[column]
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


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
