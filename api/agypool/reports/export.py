"""Results as a table, one row per input, or as a folder of texts."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path, PurePath
from typing import Any

from agypool.model.batch import BatchHeader, ExportTarget, TableLayout
from agypool.model.errors import InvalidInput, did_you_mean
from agypool.model.job import Job
from agypool.model.output import Origin
from agypool.model.row import Result
from agypool.reports.results import result_of, rows_with_jobs
from agypool.store import Store
from agypool.system.output_files import OutputFiles, content_hash
from agypool.tables.write import check_output, write_table, write_text

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".xls", ".json")
_UNFINISHED = "_unfinished.csv"


class Tabulator:
    """Lays results out in columns. An answer's column never takes the name of one of the caller's."""

    def __init__(self, layout: TableLayout, explode: str | None = None, details: bool = False) -> None:
        if explode is not None and layout.fields.get(explode) is None:
            lists = [name for name, parts in layout.fields.items() if parts is not None]
            raise InvalidInput(
                f"`explode` needs a list field, and {explode!r} is none.{did_you_mean(explode, lists, 0)}"
            )
        self._explode, self._details = explode, details
        self._own = layout.columns
        last = ["_status", "_error", *(("_job", "_tokens", "_attempts") if details else ())]
        taken = {*layout.columns, *last}

        def column(name: str, prefix: str = "answer") -> str:
            while name in taken:
                name = f"{prefix}.{name}"
            taken.add(name)
            return name

        parts = layout.fields.get(explode or "") or []
        self._fields = {name: column(name) for name in layout.fields if not (parts and name == explode)}
        self._parts = {part: column(part, explode or "") for part in parts}
        self._text = column("response") if layout.text or not layout.fields else None
        answers: list[str] = []
        for name in layout.fields:
            answers += [self._fields[name]] if name in self._fields else self._parts.values()
        self.columns = [*layout.columns, *answers, *filter(None, [self._text]), *last]

    def rows(self, found: Iterable[Result]) -> Iterator[dict[str, Any]]:
        empty = dict.fromkeys(self.columns)
        for result in found:
            job, data = result.job, result.value if isinstance(result.value, dict) else {}
            row = empty | {"_status": result.status, "_error": result.error}
            for column in self._own:
                row[column] = result.row.get(column)
            for name, column in self._fields.items():
                row[column] = data.get(name)
            if self._text and not (data and self._fields):
                row[self._text] = result.value
            if self._details:
                row |= {"_job": job.id, "_tokens": _tokens(job), "_attempts": len(job.attempts)}
            if self._explode is None:
                yield row
                continue
            items = data.get(self._explode)
            # An input with no items keeps its row.
            for item in items if isinstance(items, list) and items else [None]:
                if self._parts:
                    yield row | {name: item.get(part) for part, name in self._parts.items() if isinstance(item, dict)}
                else:
                    yield row | {self._fields[self._explode]: item}


def check_target(kind: str, layout: TableLayout, target: ExportTarget) -> None:
    """Refuse an output that cannot be written. Call this before anything is queued."""
    path = Path(target.path)
    Tabulator(layout, target.explode)
    if not is_folder(kind, layout, path):
        check_output(path)
    elif path.exists() and not path.is_dir():
        raise InvalidInput(f"{path} is a file. Give -o a folder, or a name that ends in .csv, .jsonl or .xlsx.")
    elif not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidInput(f"{path} cannot be written. Check that its parent folder exists and is yours.")


def export(store: Store, header: BatchHeader, target: ExportTarget, files: OutputFiles) -> Counter[str]:
    """Write the batch, and give the number of inputs in each status."""
    check_target(header.kind, header.layout, target)
    path, statuses = Path(target.path), Counter[str]()
    is_partial = store.exports.is_sample(header.id) or store.batches.get(header.id).completed < header.total
    files.origin = Origin.PARTIAL if is_partial else Origin.RESULT
    in_the_way = content_hash(path)

    def counted() -> Iterator[Result]:
        for row, record in rows_with_jobs(store, header):
            if in_the_way in record.files:
                raise _is_a_document(path)
            statuses[(result := result_of(row, record.job)).status] += 1
            yield result

    table = Tabulator(header.layout, target.explode, target.details)
    if is_folder(header.kind, header.layout, path):
        sources = {str(row.columns["_file"]): record.files for row, record in rows_with_jobs(store, header)}
        hashes = {sha256 for stored in sources.values() for sha256 in stored}
        _write_texts(path, _text_names(list(sources)), hashes, counted(), header.layout.columns, files)
    else:
        write_table(path, table.columns, table.rows(counted()), files.put)
    return statuses


def _is_a_document(path: Path) -> InvalidInput:
    return InvalidInput(f"{path} is one of the batch's documents, and is left as it is. Choose another output.")


def _tokens(job: Job) -> int | str | None:
    if job.usage and job.usage_is_share:
        return f"{job.usage.total_tokens} (share)"
    return job.usage.total_tokens if job.usage else None


def is_folder(kind: str, layout: TableLayout, path: Path) -> bool:
    return kind == "extract" and layout.text and (path.is_dir() or path.suffix.lower() not in _TABLES)


def _write_texts(
    folder: Path,
    names: dict[str, PurePath],
    sources: set[str],
    found: Iterable[Result],
    columns: list[str],
    files: OutputFiles,
) -> None:
    """Write each document's text once all its parts are done. A table beside the texts names what is missing."""
    folder.mkdir(exist_ok=True)
    unfinished = []
    for label, group in groupby(found, key=lambda result: result.row["_file"]):
        parts = list(group)
        if missing := [part for part in parts if part.status != "ok"]:
            unfinished += [part.row | {"_status": part.status, "_error": part.error} for part in missing]
            continue
        marked = (f"<!-- pages {part.row['_pages']} -->\n\n{part.value.strip()}\n" for part in parts)
        target, text = folder / names[label], "\n".join(marked) if len(parts) > 1 else parts[0].value
        # By content, since the command may run in another folder than the one that named the documents.
        if content_hash(target) in sources and target.read_bytes() != text.encode(errors="backslashreplace"):
            raise _is_a_document(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        write_text(target, text, files.put)
    if unfinished:
        write_table(
            folder / _UNFINISHED, [*columns, "_status", "_error"], unfinished, partial(files.put, is_table=True)
        )
    else:
        files.remove(folder.resolve() / _UNFINISHED)


def _text_names(labels: list[str]) -> dict[str, PurePath]:
    """Name the texts after the inputs' tree, so that none leaves the output folder and no two are alike."""
    paths = [PurePath(*(part for part in PurePath(label).parts if part not in ("/", ".."))) for label in labels]
    shared = len(PurePath(os.path.commonpath([path.parent for path in paths])).parts) if paths else 0
    paths = [PurePath(*path.parts[shared:]) for path in paths]
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    names: dict[str, PurePath] = {}
    taken = Counter[str]()
    for label, path in zip(labels, paths, strict=True):
        name = str(path if stems[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix(""))
        taken[name.casefold()] += 1
        names[label] = PurePath(f"{name}.md" if taken[name.casefold()] == 1 else f"{name}~{taken[name.casefold()]}.md")
    return names
