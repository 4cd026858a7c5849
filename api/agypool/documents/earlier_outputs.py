"""Tells the pool's earlier outputs from the documents among which they lie."""

import os
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agypool.system.output_record import OutputRecord

_TEXT_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson")
_RESULT_COLUMNS = re.compile(rb'[,;\t]"?_status"?[,;\t]"?_error\b|"_status": "(ok|review|failed|pending)", "_error": ')
_RESULT_CELLS = re.compile(rb"<t>_status</t></is></c><c [^<]*<is><t>_error</t>")
_LONGEST_LINE = 1 << 20


def earlier_outputs(records: Sequence[OutputRecord], named: str, found: Sequence[str]) -> set[str]:
    """Pick the outputs among the files that were found under the folder `named`. All paths are real.

    An output that has been edited is still one. Texts are documents where their own folder is named, as in a second
    pass over them, unless the documents that they came from lie beside them.
    """
    written = {path: entry for record in records for path, entry in record.find(found).items()}
    outputs = {path for path in found if path in written or _is_result_table(path)}
    if not outputs:
        return outputs
    sources = {name for path in found if path not in outputs for name in (path, _without_suffix(path))}
    return outputs - {
        path
        for path, entry in written.items()
        if entry.folder and Path(named).is_relative_to(entry.folder) and _without_suffix(path) not in sources
    }


def _is_result_table(path: str) -> bool:
    """Know a table by its columns, since it may have been renamed, or written from another home."""
    if path.lower().endswith(_TEXT_TABLES):
        with suppress(OSError):
            if Path(path).is_file():
                with Path(path).open("rb") as file:
                    return bool(_RESULT_COLUMNS.search(file.readline(_LONGEST_LINE)))
    elif path.lower().endswith(".xlsx") and Path(path).is_file():
        with suppress(Exception), zipfile.ZipFile(path) as book, book.open("xl/worksheets/sheet1.xml") as sheet:
            return bool(_RESULT_CELLS.search(sheet.read(_LONGEST_LINE).partition(b"</row>")[0]))
    return False


def _without_suffix(path: str) -> str:
    return os.path.splitext(path)[0]  # noqa: PTH122 (a Path for each of a million files is slow)
