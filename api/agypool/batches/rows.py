"""A batch from rows: of a file, or of a Python iterable."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from agypool.batches.schemas import read_schema
from agypool.batches.submission import Item, Submission, schema_columns
from agypool.batches.tables import normal, read_table
from agypool.drafts import Drafter
from agypool.model.batch import MAX_JOBS, Layout
from agypool.model.errors import InvalidInput
from agypool.model.spec import JobSpec

JobLike = JobSpec | Mapping[str, Any] | str

_FIELDS = {normal(name): name for name in JobSpec.model_fields} | {"file": "files"}
_BESIDE_A_TEMPLATE = ("key", "tier", "model", "effort", "timeout", "priority", "max_attempts", "deadline", "metadata")
"""With a template the rows are data, perhaps a stranger's. None of these widens what a job may do or see."""
_PLACEHOLDER = re.compile(r"""\{\{|\}\}|\{([^{}"':,\n]*\w[^{}"':,\n]*)\}""")
_RESULT_COLUMNS = ("_status", "_error")


@dataclass(frozen=True)
class _Rows:
    total: int
    job: Callable[[int], JobLike]
    columns: Callable[[int], dict[str, Any] | None]
    place: Callable[[int], str]


def from_jobs(drafter: Drafter, jobs: Iterable[JobLike], defaults: Mapping[str, Any]) -> Submission:
    listed = list(islice(jobs, MAX_JOBS + 1))
    if len(listed) > MAX_JOBS:
        raise InvalidInput(f"A batch takes at most {MAX_JOBS:,} jobs. Split it.")
    rows = _Rows(len(listed), listed.__getitem__, lambda _: None, lambda index: f"job {index + 1}")
    return _checked(drafter, rows, defaults, "", [])


def from_file(drafter: Drafter, path: Path, template: str | None, defaults: Mapping[str, Any]) -> Submission:
    placeholders = [name.strip() for name in _PLACEHOLDER.findall(template or "") if name]
    if template is not None and not placeholders:
        raise InvalidInput("The --prompt template names no column, so every job would be the same. Write {column}.")
    table = read_table(path, placeholders or ["prompt"])
    used = set(map(normal, placeholders))
    by_name = {normal(column): column for column in table.columns}
    fields = {column: _FIELDS[name] for name, column in by_name.items() if name in _FIELDS}
    if template is not None:
        allowed = (*_BESIDE_A_TEMPLATE, "conversation", "follow")
        fields = {
            it: name for it, name in fields.items() if name in allowed and (name == "key" or normal(it) not in used)
        }
    kept = [column for column in table.columns if column not in _RESULT_COLUMNS]
    cells = _Cells(path.parent)

    def job(index: int) -> JobLike:
        values = table.rows[index].values
        given = {
            name: cells.read(name, it)
            for column, name in fields.items()
            if (it := values.get(column)) not in ("", None)
        }
        if template is not None:
            given["prompt"] = _PLACEHOLDER.sub(lambda match: _filled(match, values, by_name), template)
        return {"prompt": "", **given}

    rows = _Rows(len(table.rows), job, lambda at: table.rows[at].values, lambda at: f"line {table.rows[at].line}")
    return _checked(drafter, rows, defaults, path.name, kept)


def _checked(drafter: Drafter, rows: _Rows, defaults: Mapping[str, Any], name: str, columns: list[str]) -> Submission:
    if not rows.total:
        raise InvalidInput(f"{name or 'The batch'} has no rows. Add some.")
    if defaults.get("key"):
        raise InvalidInput("A key names one job. Give each row its own, in a `key` column.")
    defaults = drafter.defaults(defaults)

    def items(start: int) -> Iterator[Item]:
        for index in range(start, rows.total):
            try:
                yield Item(drafter.draft(drafter.spec(rows.job(index), defaults)), rows.columns(index))
            except InvalidInput as error:
                raise _at(name, rows.place(index), error) from None

    identity, keys, text = hashlib.sha256(), dict[str, int](), False
    fields: dict[str, list[str] | None] = {}
    schema = None
    for index, item in enumerate(items(0)):
        spec = item.draft.spec
        if spec.key and keys.setdefault(spec.key, index) != index:
            problem = InvalidInput(f"The key {spec.key!r} is also on {rows.place(keys[spec.key])}. Keys must differ.")
            raise _at(name, rows.place(index), problem)
        if spec.schema and spec.schema != schema:
            fields |= schema_columns(schema := spec.schema)
        text |= not spec.schema
        identity.update(json.dumps([item.draft.work, spec.key, spec.metadata, item.row]).encode())
    layout = Layout(columns=columns or (["key"] if keys else []), fields=fields, text=text)
    return Submission("jobs", name, rows.total, identity.hexdigest(), layout, next(items(0)).draft, items)


def _at(name: str, place: str, error: InvalidInput) -> InvalidInput:
    where = f"{name}, {place}" if name else place.capitalize()
    return InvalidInput(f"{where}: {error.message} Nothing was queued.", error.code)


def _filled(match: re.Match[str], values: Mapping[str, Any], by_name: Mapping[str, str]) -> str:
    if not match[1]:
        return match[0][0]
    column = by_name[normal(match[1])]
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
        return [text] if name in ("files", "allow") else self._path(text) if name == "dir" else text

    def _path(self, text: str) -> Path:
        """Beside the batch file if it is there; otherwise from the working directory."""
        beside = self._folder / text
        try:
            return beside if beside.exists() else Path(text)
        except OSError:
            return Path(text)
