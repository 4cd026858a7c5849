"""Results as a table, one row per input, or as a folder of texts."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path, PurePath

from agypool.model.batch import BatchHeader, ExportTarget, TableLayout
from agypool.model.errors import InvalidInput
from agypool.model.output import FORMATS, Origin
from agypool.model.row import Result
from agypool.model.wording import joined_text
from agypool.reports.outcome import result_of
from agypool.reports.results import rows_with_jobs
from agypool.reports.tabulator import Tabulator
from agypool.store import Store
from agypool.system.output_files import OutputFiles, content_hash
from agypool.tables.write import ENDINGS, check_output, wrap_os_errors, write_table, write_text

_TABLES = (*ENDINGS, ".xls")
_UNFINISHED = "_unfinished.csv"


def check_target(kind: str, layout: TableLayout, target: ExportTarget) -> None:
    """Refuse an output that cannot be written. Call this before anything is queued."""
    path = Path(target.path)
    Tabulator(layout, *target.options)
    if not is_folder(kind, layout, path):
        check_output(path)
        return
    with wrap_os_errors(path):
        os.path.realpath(path, strict=os.path.ALLOW_MISSING)  # `exists` hides why a path cannot be used.
    if path.exists() and not path.is_dir():
        raise InvalidInput(f"{path} is a file. Give -o a folder, or a name that ends in {FORMATS}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidInput(f"{path} cannot be written. Check that its parent folder exists and is yours.")


def export(store: Store, header: BatchHeader, target: ExportTarget, files: OutputFiles) -> Counter[str]:
    """Write the batch, and give the number of inputs in each status."""
    check_target(header.kind, header.layout, target)
    path, statuses = Path(target.path), Counter[str]()
    batch = store.batches.get(header.id)
    is_partial = store.exports.is_sample(header.id) or batch.completed < batch.total
    files.origin = Origin.PARTIAL if is_partial else Origin.RESULT
    in_the_way = content_hash(path)

    def counted() -> Iterator[Result]:
        for row, record in rows_with_jobs(store, header):
            if in_the_way in record.files:
                raise _is_a_document(path)
            statuses[(result := result_of(header, row, record.job)).status] += 1
            yield result

    if is_folder(header.kind, header.layout, path):
        sources = {str(row.columns["_file"]): record.files for row, record in rows_with_jobs(store, header)}
        hashes = {sha256 for stored in sources.values() for sha256 in stored}
        _write_texts(path, _text_names(list(sources)), hashes, counted(), header.layout.columns, files)
    else:
        tabulator = Tabulator(header.layout, *target.options, bool(batch.unchecked))
        with wrap_os_errors(path), tabulator.table(counted(), path.resolve().parent) as (columns, rows):
            write_table(path, columns, rows, files.put)
    return statuses


def _is_a_document(path: Path) -> InvalidInput:
    return InvalidInput(f"{path} is one of the batch's documents, and is left as it is. Choose another output.")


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
    """Write each document's text once all its parts are done. A table beside them names what is not `ok`."""
    folder.mkdir(exist_ok=True)
    unfinished = []
    for label, group in groupby(found, key=lambda result: result.row["_file"]):
        parts = list(group)
        unfinished += [it.row | {"_status": it.status, "_error": it.error} for it in parts if it.status != "ok"]
        if any(part.value is None for part in parts):
            continue
        target, text = folder / names[label], joined_text([(part.row.get("_pages"), part.value) for part in parts])
        # By content, since the command may run in another folder than the one that named the documents.
        if content_hash(target) in sources and target.read_bytes() != text.encode(errors="backslashreplace"):
            raise _is_a_document(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        write_text(target, text, files.put)
    if unfinished:
        types = dict.fromkeys([*columns, "_status", "_error"], "string")
        write_table(folder / _UNFINISHED, types, unfinished, partial(files.put, is_table=True))
    else:
        files.remove(folder.resolve() / _UNFINISHED)


def _text_names(labels: list[str]) -> dict[str, PurePath]:
    """Name the texts after the inputs' tree, so that none leaves the output folder and no two are alike."""
    paths = [PurePath(*(part for part in PurePath(label).parts if part not in ("/", ".."))) for label in labels]
    shared = len(PurePath(os.path.commonpath([path.parent for path in paths])).parts) if paths else 0
    paths = [PurePath(*path.parts[shared:]) for path in paths]
    stems = Counter(str(path.with_suffix("")).casefold() for path in paths)
    names: dict[str, PurePath] = {}
    # A text cannot have the name of a folder.
    folders = {str(folder).casefold() for path in paths for folder in path.parents}
    taken = Counter(folder.removesuffix(".md") for folder in folders if folder.endswith(".md"))
    for label, path in zip(labels, paths, strict=True):
        name = str(path if stems[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix(""))
        taken[name.casefold()] += 1
        names[label] = PurePath(f"{name}.md" if taken[name.casefold()] == 1 else f"{name}~{taken[name.casefold()]}.md")
    return names
