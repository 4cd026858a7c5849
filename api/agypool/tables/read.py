"""Reads a table in any of the formats that people save."""

import gzip
import re
import stat
import zlib
from pathlib import Path
from typing import NamedTuple

from agypool.model.errors import InvalidInput
from agypool.model.limited_process import Limits, OverLimit, call_limited
from agypool.system.text import NotText, decode
from agypool.tables import structure
from agypool.tables.delimited import read_delimited
from agypool.tables.jsonl import read_json
from agypool.tables.parquet import read_parquet
from agypool.tables.structure import Table, TableError, Wanted
from agypool.tables.totals import without_totals
from agypool.tables.workbook import SIGNATURES, read_workbook

_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')
_PACKED_EXPANSION = 100
"""A cell takes about 3 bytes in a workbook or a Parquet file, and up to 300 in memory."""
_WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".ods")
_FORMATS = "CSV, TSV, XLSX, XLS, ODS, Parquet or JSON Lines"


class ReadOptions(NamedTuple):
    sheet: str | None = None
    encoding: str | None = None
    as_stored: bool = False
    """Keep hidden rows and totals, and give a workbook's numbers and dates whatever their format shows of them."""
    key_column: str | None = None
    """With this, a JSON file may be one object that has a row, or a list of rows, under each key."""


_DEFAULTS = ReadOptions()


def read_table(path: Path, wanted: Wanted, options: ReadOptions = _DEFAULTS) -> Table:
    """Read every row of a file. Its header is the row that has the `wanted` columns."""
    try:
        table = _read(path, wanted, options)
        if not table.rows:
            raise TableError("it has a header and no rows. Add at least one.")
        if structure.absent(wanted, table.columns):
            raise structure.missing(wanted, table.columns, None)
    except TableError as error:
        raise InvalidInput(f"{path}{error}") from None
    except OverLimit as error:
        raise InvalidInput(f"{path} is too complex: reading it {error}. Split it, or save it as .csv.") from None
    except MemoryError:
        raise InvalidInput(f"{path} does not fit in memory. Split it.") from None
    except NotText as error:
        raise InvalidInput(f"{path} {error}.") from None
    except gzip.BadGzipFile, zlib.error, EOFError:
        raise InvalidInput(f"{path} is damaged or cut short. Get a new copy.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    return table


def _read(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    data, ending = _content(path), Path(path.name.lower().removesuffix(".gz")).suffix
    limits = Limits.for_file(len(data), _PACKED_EXPANSION)

    def tidied(table: Table) -> Table:
        return table if options.as_stored else without_totals(table)

    if data.startswith(SIGNATURES) or ending in _WORKBOOK_ENDINGS:
        return tidied(call_limited(limits, read_workbook, data, wanted, options.sheet, options.as_stored))
    if options.sheet:
        raise TableError("it is not a workbook, so it has no sheets. Leave out --sheet.")
    if ending == ".parquet" or (data.startswith(b"PAR1") and data.endswith(b"PAR1")):
        return call_limited(limits, read_parquet, data)
    if data.startswith(b"%PDF-"):
        raise TableError(f"it is a PDF. Name a table ({_FORMATS}), or use `agypool extract`.")
    # Text needs no limited process: nothing in it is packed, and Python survives running out of memory.
    text, guess, _ = decode(data, options.encoding)
    del data
    if text.startswith("```"):
        raise TableError("it starts with a Markdown fence. Remove the lines of backticks around the table.", 1)
    if ending in (".jsonl", ".ndjson", ".json") or _JSON.match(text):
        table = read_json(text, options.key_column)
    else:
        table = tidied(read_delimited(text, wanted, usual="\t" if ending in (".tsv", ".tab") else ","))
    return table._replace(notes=(f"{path.name} {guess}.", *table.notes)) if guess else table


def _content(path: Path) -> bytes:
    status, too_large = path.stat(), TableError(f"it is over {structure.MAX_BYTES // 1_000_000} MB. Split it.")
    if not stat.S_ISREG(status.st_mode):
        raise TableError(f"it is not a regular file. Name a table: {_FORMATS}.")
    if status.st_size > structure.MAX_BYTES:
        raise too_large
    with path.open("rb") as file:
        if not file.peek().startswith(b"\x1f\x8b"):
            return file.read()
        with gzip.open(file) as unpacked:
            # Seeking measures the content without holding it.
            if unpacked.seek(structure.MAX_BYTES + 1) > structure.MAX_BYTES:
                raise too_large
            unpacked.seek(0)
            return unpacked.read()
