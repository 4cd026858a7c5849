"""Describes the files that the pool writes for a user, and decides what happens to a file that is in their way."""

import os
import re
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from agypool.model.batch import ExportTarget

FORMATS = ".csv, .tsv, .xlsx, .parquet, .json or .jsonl"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class ScheduledExport(ExportTarget):
    """An output that follows its batch."""

    token: str = ""
    """Tells this request from an equal one that a later command made."""
    written: bool = False
    unfinished_writes: int = 0
    """So many writes in a row began and recorded no end, since their process died."""


class Origin(StrEnum):
    RESULT = "result"
    PARTIAL = "partial"  # a sample, or a batch with rows that are cancelled or have not ended
    SET_ASIDE = "set aside"  # an earlier output, which was renamed so that it is kept


class WrittenFile(NamedTuple):
    """What the pool last put at a path."""

    sha256: str
    origin: Origin
    folder: str | None = None
    """The output folder, for one of its texts or a job's file."""


class Placement(Enum):
    LEAVE = auto()
    REPLACE = auto()
    SET_ASIDE = auto()


def placement(found: str | None, last: WrittenFile | None, new: WrittenFile, is_update: bool) -> Placement:
    """Decide what `new` does to the file whose hash is `found`. An update is a write that no command asked for."""
    if found is None:
        return Placement.REPLACE
    if found == new.sha256:
        return Placement.LEAVE
    if not last or last.origin is Origin.SET_ASIDE:
        return Placement.SET_ASIDE
    if found != last.sha256:
        # An edited file need not give way to the very text that was edited.
        return Placement.LEAVE if is_update and new.sha256 == last.sha256 else Placement.SET_ASIDE
    return Placement.SET_ASIDE if (last.origin, new.origin) == (Origin.RESULT, Origin.PARTIAL) else Placement.REPLACE


def printable(path: str | os.PathLike[str]) -> str:
    """Give a path as text that JSON can hold, and that cannot steer a terminal."""
    text = os.fsencode(path).decode("utf-8", "backslashreplace")
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)
