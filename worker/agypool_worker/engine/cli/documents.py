"""Preparing a job's files for agy, whose file tool shows only so much at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agypool.documents.media import part_name, split_text
from agypool.model.errors import InvalidInput
from agypool.model.spec import MAX_FILES
from agypool.model.task import Task
from agypool_worker.engine.attachments import MAX_WHOLE_TEXT_BYTES, TEXT, Attachment, inspect


@dataclass(frozen=True)
class Prepared:
    paths: list[Path]
    """The files to name in the message."""
    must_read: dict[str, int] = field(default_factory=dict)
    """The names of those that the model has to read, each with its number of lines, or 0 if it is not text."""


def prepare_for_reading(paths: Sequence[Path], task: Task) -> Prepared:
    """Replace each long text by its parts, in UTF-8. A job that works on its files gets them as they are."""
    if not (task.must_read or task.only_answers):
        return Prepared([*paths])
    files = list(map(inspect, paths))
    size = sum(file.size for file in files if file.media_type == TEXT)
    parts = {file: _parts(file) for file in files if size <= MAX_WHOLE_TEXT_BYTES}
    if size > MAX_WHOLE_TEXT_BYTES or sum(len(each) or 1 for each in parts.values()) > MAX_FILES:
        if not task.must_read:
            return Prepared([*paths])
        extent = f"{size:,} bytes, and agy can hold {MAX_WHOLE_TEXT_BYTES:,}"
        if parts:
            extent = f"so many lines that agy would need more than {MAX_FILES} steps to read it"
        raise InvalidInput(f"The text has {extent}. Split it, or use the sdk engine, which sends it in one piece.")
    lines: dict[Path, int] = {}
    for file, texts in parts.items():
        lines |= _write(file, texts)
    must_read = {path.name: count for path, count in lines.items() if task.must_read or path not in paths}
    return Prepared([*lines], must_read)


def _parts(file: Attachment) -> list[bytes]:
    text = file.text() if file.media_type == TEXT else None
    return list(split_text(text.encode())) if text else []


def _write(file: Attachment, parts: Sequence[bytes]) -> dict[Path, int]:
    """Write what agy should open in the file's place, and give the number of lines of each such file."""
    file.trim()
    written = {}
    for number, part in enumerate(parts, 1):
        path = file.path.with_name(part_name(file.path.name, number)) if len(parts) > 1 else file.path
        path.write_bytes(part)
        written[path] = part.removesuffix(b"\n").count(b"\n") + 1
    return written or {file.path: 0}
