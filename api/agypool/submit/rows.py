"""A batch from rows: of a file, or of a Python iterable."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from agypool.model.batch import MAX_JOBS, TableLayout
from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput
from agypool.model.spec import JobSpec
from agypool.submit.batch import BatchItem, Submission
from agypool.submit.job_templates import JobTemplate, JobTemplates, RowFields
from agypool.submit.prepare import JobLike, JobPreparer
from agypool.submit.schema_file import read_schema, schema_columns
from agypool.tables.read import read_table
from agypool.tables.structure import normal

_FIELDS = {normal(name): name for name in JobSpec.model_fields} | {"file": "files"}
_BESIDE_A_TEMPLATE = ("key", "tier", "model", "effort", "timeout", "priority", "max_attempts", "deadline", "metadata")
"""With a template the rows are data, perhaps a stranger's. None of these widens what a job may do or see."""
_CONTINUING = ("conversation", "follow")
"""These may stand beside a template too, unless they would lead the job into an earlier turn's folder."""
_PLACEHOLDER = re.compile(r"""\{\{|\}\}|\{([^{}"':,\n]*\w[^{}"':,\n]*)\}""")
_RESULT_COLUMNS = ("_status", "_error")


@dataclass(frozen=True)
class _Rows:
    total: int
    job: Callable[[int], JobLike]
    columns: Callable[[int], dict[str, Any] | None]
    place: Callable[[int], str]
    confined: bool = False
    """No row may choose the folder that its job works in."""


def from_jobs(preparer: JobPreparer, jobs: Iterable[JobLike], defaults: Mapping[str, Any]) -> Submission:
    listed = list(islice(jobs, MAX_JOBS + 1))
    if len(listed) > MAX_JOBS:
        raise InvalidInput(f"A batch takes at most {MAX_JOBS:,} jobs. Split it.")
    rows = _Rows(len(listed), listed.__getitem__, lambda _: None, lambda index: f"job {index + 1}")
    return _checked(preparer, rows, defaults, "", [])


def from_file(preparer: JobPreparer, path: Path, template: str | None, defaults: Mapping[str, Any]) -> Submission:
    placeholders = [name.strip() for name in _PLACEHOLDER.findall(template or "") if name]
    if template is not None and not placeholders:
        raise InvalidInput("The --prompt template names no column, so every job would be the same. Write {column}.")
    table = read_table(path, placeholders or ["prompt"])
    used = set(map(normal, placeholders))
    by_name = {normal(column): column for column in table.columns}
    fields = {column: _FIELDS[name] for name, column in by_name.items() if name in _FIELDS}
    if template is not None:
        allowed = (*_BESIDE_A_TEMPLATE, *_CONTINUING)
        fields = {
            it: name for it, name in fields.items() if name in allowed and (name == "key" or normal(it) not in used)
        }
    kept = [column for column in table.columns if column not in _RESULT_COLUMNS]
    cells = _Cells(path.parent)
    column_of = {written: by_name[normal(written)] for written in _PLACEHOLDER.findall(template or "") if written}

    def job(index: int) -> JobLike:
        values = table.rows[index].values
        given = {
            name: cells.read(name, it)
            for column, name in fields.items()
            if (it := values.get(column)) not in ("", None)
        }
        if template is not None:
            given["prompt"] = _PLACEHOLDER.sub(lambda match: _filled(match, values, column_of), template)
        return {"prompt": "", **given}

    rows = _Rows(len(table.rows), job, lambda at: table.rows[at].values, lambda at: f"line {table.rows[at].line}")
    confined = template is not None and not any(map(defaults.get, _CONTINUING))
    submission = _checked(preparer, replace(rows, confined=confined), defaults, path.name, kept)
    # A column of cars' models, say, must not become agy's model unseen.
    options = [column for column, name in fields.items() if template is not None and name != "key"]
    notes = [f"Columns taken as job options: {', '.join(options)}."] if options else []
    # Such a row may be a total or a line of units, and nothing else would show it.
    if gaps := sorted({row.line for it in column_of.values() for row in table.rows if row.values[it] in ("", None)}):
        lines = ", ".join(map(str, gaps[:5])) + (f" and {len(gaps) - 5:,} more" if len(gaps) > 5 else "")
        notes.append(f"The template gets an empty value on line {lines}. Remove any row that is not a job.")
    return replace(submission, notes=notes)


def _checked(
    preparer: JobPreparer, rows: _Rows, defaults: Mapping[str, Any], name: str, columns: list[str]
) -> Submission:
    if not rows.total:
        raise InvalidInput(f"{name or 'The batch'} has no rows. Add some.")
    job_templates = JobTemplates(preparer, defaults)

    def split(index: int) -> tuple[JobTemplate, RowFields]:
        try:
            return job_templates.split(rows.job(index))
        except InvalidInput as error:
            raise _at(name, rows.place(index), error) from None

    def items(start: int) -> Iterator[BatchItem]:
        for index in range(start, rows.total):
            job_template, own = split(index)
            yield BatchItem(job_template.render(own), rows.columns(index))

    identity, keys, text = hashlib.sha256(), dict[str, int](), False
    fields: dict[str, list[str] | None] = {}
    schema, follows, needs = None, dict[str | None, int](), set[Requirement]()
    for index in range(rows.total):
        job_template, own = split(index)
        spec, task = job_template.prepared.spec, job_template.prepared.task
        if own.key and keys.setdefault(own.key, index) != index:
            problem = InvalidInput(f"The key {own.key!r} is also on {rows.place(keys[own.key])}. Keys must differ.")
            raise _at(name, rows.place(index), problem)
        if rows.confined and ((task.dir and not spec.dir) or (task.checkout and not spec.repo)):
            problem = InvalidInput("That conversation works in a folder, which a template's row may not choose.")
            raise _at(name, rows.place(index), problem)
        follows.setdefault(spec.follow, index)
        needs.add(job_template.need)
        if spec.schema and spec.schema != schema:
            fields |= schema_columns(schema := spec.schema)
        text |= not spec.schema
        identity.update(
            json.dumps([job_template.work, own.prompt, own.key, own.metadata, rows.columns(index)]).encode()
        )
    # It has found a job outside the batch that has the same key.
    if key := next((it for it in follows if it in keys), None):
        problem = InvalidInput(f"{key!r} is a key of this batch, and rows cannot follow each other. Give a job's id.")
        raise _at(name, rows.place(follows[key]), problem)
    layout = TableLayout(columns=columns or (["key"] if keys else []), fields=fields, text=text)
    return Submission("jobs", name, rows.total, identity.hexdigest(), layout, next(items(0)).prepared, needs, items)


def _at(name: str, place: str, error: InvalidInput) -> InvalidInput:
    where = f"{name}, {place}" if name else place.capitalize()
    return InvalidInput(f"{where}: {error.message} Nothing was queued.", error.code)


def _filled(match: re.Match[str], values: Mapping[str, Any], column_of: Mapping[str, str]) -> str:
    if not match[1]:
        return match[0][0]
    column = column_of[match[1]]
    if column not in values:
        raise InvalidInput(f"The template needs {column!r}, which this row lacks.")
    value = values[column]
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


class _Cells:
    """Job fields from cells, which in a CSV or a sheet are all text."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._schemas: dict[str, Any] = {}

    def read(self, name: str, value: Any) -> Any:
        if name in ("prompt", "key"):
            return str(value) if type(value) in (int, float) else value
        if isinstance(value, str):
            value = self._from_text(name, value.strip())
        if name == "files" and isinstance(value, Sequence):
            return [self._path(it) if isinstance(it, str) else it for it in value]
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
        return [text] if name in ("files", "allow") else self._path(text) if name in ("dir", "repo") else text

    def _path(self, text: str) -> Path:
        """Beside the batch file if it is there; otherwise from the working directory."""
        beside = self._folder / text
        try:
            return beside if beside.exists() else Path(text)
        except OSError:
            return Path(text)
