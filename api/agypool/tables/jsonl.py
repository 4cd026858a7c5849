"""Reads JSON Lines, or one JSON array of objects, as a table."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agypool.model.base import has_surrogates
from agypool.model.names import normalize_name
from agypool.model.schema import MAX_DEPTH, nesting
from agypool.tables.structure import Table, TableError, TableRow, check_size

_NOT_WHITESPACE = re.compile(r"[^\s\ufeff]")
_NESTED = re.compile(r"[\[{]")
_TOO_DEEP = f"the row is nested more than {MAX_DEPTH} levels deep. Flatten it."


def read_json(text: str, key_column: str | None = None) -> Table:
    columns: dict[str, str] = {}  # by normal name
    spellings: dict[str, str] = {}  # each key as written, and its column
    rows: list[TableRow] = []
    # No JSON string holds a raw line end, so this changes no value.
    objects = _objects(text.replace("\r\n", "\n").replace("\r", "\n"))
    for line, found in _unkeyed(objects, key_column) if key_column else objects:
        for key in found:
            if key not in spellings:
                spellings[key] = columns.setdefault(normalize_name(key), key.strip())
        values = {spellings[key]: value for key, value in found.items()}
        if len(values) < len(found):
            column = Counter(spellings[key] for key in found).most_common(1)[0][0]
            raise TableError(f"the key {column!r} is there in two spellings. Rename one.", line)
        check_size(len(rows) + 1, len(columns), line)
        rows.append(TableRow(line, values))
    if not rows:
        raise TableError("it is empty. Add one JSON object on each line.")
    return Table(list(columns.values()), rows)


def _unkeyed(objects: Iterator[tuple[int, dict[str, Any]]], column: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Turn an object of rows into those rows, each with its key in the column."""
    for line, found in objects:
        groups = {key: value if isinstance(value, list) else [value] for key, value in found.items()}
        if all(isinstance(row, dict) for rows in groups.values() for row in rows):
            yield from ((line, row | {column: key}) for key, rows in groups.items() for row in rows)
        else:
            yield line, found


def _objects(text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each object with its line number. Objects are decoded one at a time, so one may span lines."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_float=_finite, parse_constant=_finite)
    at = _skip_whitespace(text, 0)
    in_array = text.startswith("[", at)
    if in_array:
        at = _skip_whitespace(text, at + 1)
    line, counted = 1, 0
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if in_array and text[at] == "]":
            in_array, at = False, _skip_whitespace(text, at + 1)
            continue
        if text[at] != "{":
            raise TableError('this is not a JSON object. Write each row like {"prompt": "..."}.', line)
        found, end = _decode(decoder, text, at, line)
        yield line, found
        at = _skip_whitespace(text, end)
        if text.startswith(",", at):
            at = _skip_whitespace(text, at + 1)
    if in_array:
        raise TableError("the array is never closed, so the file may be cut short. Complete it.", line)


def _decode(decoder: json.JSONDecoder, text: str, at: int, line: int) -> tuple[dict[str, Any], int]:
    try:
        found, end = decoder.raw_decode(text, at)
        if _NESTED.search(text, at + 1, end) and nesting(found) > MAX_DEPTH:
            raise TableError(_TOO_DEEP, line)
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
        raise TableError(f"this is not valid JSON ({reason}). Correct it.", line) from None
    except RecursionError:
        raise TableError(_TOO_DEEP, line) from None
    except _BadValue as error:
        raise TableError(str(error), line) from None
    except ValueError:
        raise TableError("a number has too many digits. Put it in quotes.", line) from None
    if text.find("\\u", at, end) >= 0 and has_surrogates(found):
        raise TableError("a \\u escape is half of a character. Remove or complete it.", line)
    return found, end


class _BadValue(Exception):
    """A hook of the decoder refused a key or a number. `_decode` adds the line."""


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise _BadValue(f"the key {key!r} is there twice. Remove one.")
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise _BadValue(f"{text[:30]} is not a JSON number. Write null, or put it in quotes.")
    return number


def _skip_whitespace(text: str, at: int) -> int:
    found = _NOT_WHITESPACE.search(text, at)
    return found.start() if found else len(text)
