"""Writes tables and text to files, whole or not at all."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from agypool.model.column_type import ColumnType, as_json, as_text
from agypool.model.errors import InvalidInput
from agypool.model.output import FORMATS
from agypool.system.files import Put, replacing
from agypool.tables.parquet import require_pyarrow, write_parquet
from agypool.tables.xlsx_writer import write_xlsx

ENDINGS = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson")

_FORMULA = re.compile(r"[\t\r]|\s*[=＝]")
_SIGNED = re.compile(r"\s*[+\-@＋－＠]")
_ACTIVE = re.compile(r"[|!\[=+*^&]|[^\W\d][0-9.]{0,20}\s{0,99}\(|\A\$?[A-Za-z]{1,3}\$?[0-9]+\Z")
"""After a sign, these can call a function or another program, compute, or read another cell."""
_EXPONENT = re.compile(r"[0-9.,]+[eE]\+[0-9]+")

Rows = Iterable[Mapping[str, Any]]


def check_writable(path: Path) -> None:
    with wrap_os_errors(path):
        _target(path)


def check_output(path: Path) -> None:
    """Refuse now what `write_table` would refuse after the work is paid for."""
    check_writable(path)
    if path.suffix.lower() not in ENDINGS:
        raise InvalidInput(f"Cannot tell the format of {path}. End its name with {FORMATS}.")
    if path.suffix.lower() == ".parquet":
        require_pyarrow()


def write_table(path: Path, columns: Mapping[str, ColumnType], rows: Rows, put: Put = Path.replace) -> None:
    """Write rows as they come, in the format that the file's ending names. Each value must be of its column's type."""
    check_output(path)
    ending = path.suffix.lower()
    with writing(path, put) as file:
        if ending == ".xlsx":
            return write_xlsx(file, columns, rows, _target(path).parent)
        if ending == ".parquet":
            return write_parquet(file, columns, rows)
        # Half of a surrogate pair has no UTF-8 form. As an escape, it reads back unchanged from JSON Lines.
        text = io.TextIOWrapper(file, encoding="utf-8", errors="backslashreplace", newline="")
        if ending in (".csv", ".tsv"):
            table = csv.writer(text, delimiter="," if ending == ".csv" else "\t")
            table.writerow(map(_csv_cell, columns))
            table.writerows([_csv_cell(row.get(column)) for column in columns] for row in rows)
        elif ending == ".json":
            text.write("[")
            text.writelines(",\n" * bool(index) + _json_row(row, columns) for index, row in enumerate(rows))
            text.write("]\n")
        else:
            text.writelines(f"{_json_row(row, columns)}\n" for row in rows)
        text.detach()
    return None


def write_text(path: Path, text: str, put: Put = Path.replace) -> None:
    with writing(path, put) as file:
        file.write(text.encode("utf-8", "backslashreplace"))


@contextmanager
def writing(path: Path, put: Put) -> Iterator[BinaryIO]:
    """Yield a file that `put` moves to `path` if the block succeeds."""
    with wrap_os_errors(path), replacing(_target(path), put=put) as file:
        yield file


def _json_row(row: Mapping[str, Any], columns: Iterable[str]) -> str:
    text = as_json({column: row.get(column) for column in columns})
    # Some readers split lines at these characters too.
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def _csv_cell(value: Any) -> str:
    if not isinstance(value, str):
        return as_text(value)
    return f"'{value}" if _FORMULA.match(value) or (_SIGNED.match(value) and _is_active(value)) else value


def _is_active(signed: str) -> bool:
    rest = unicodedata.normalize("NFKC", signed).strip()[1:]
    return bool(_ACTIVE.search(rest)) and not _EXPONENT.fullmatch(rest)


def _target(path: Path) -> Path:
    """Return the file to replace, if it can be written. A link is followed, since a rename would overwrite it."""
    if "\0" in str(path):
        raise InvalidInput(f"{str(path)!r} is not a path. Name a file.")
    target = Path(os.path.realpath(path, strict=os.path.ALLOW_MISSING))
    if target.is_dir():
        raise InvalidInput(f"{path} is a folder. Name a file, such as {path / 'out.csv'}.")
    if os.path.lexists(target) and not target.is_file():
        raise InvalidInput(f"{path} is not a regular file. Name another.")
    if not target.parent.is_dir():
        raise InvalidInput(f"Cannot write {path}: the folder {target.parent} does not exist. Create it first.")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise InvalidInput(f"Cannot write {path}: the folder {target.parent} is not writable. Choose another.")
    return target


@contextmanager
def wrap_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror or error}. Fix that, or name another file.") from None
