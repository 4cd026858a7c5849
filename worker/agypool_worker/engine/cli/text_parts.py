"""Splits a job's long texts into parts, since agy's file tool shows only so many lines at a time."""

from pathlib import Path

from agypool.documents.media import part_name, split_text
from agypool.model.errors import InvalidInput
from agypool.model.spec import MAX_FILES
from agypool.model.task import Task
from agypool_worker.engine.attachments import (
    MAX_WHOLE_TEXT_BYTES,
    TEXT,
    Attachment,
    inspect,
    inspect_if_readable,
    text_size,
)


def prepare_for_reading(paths: list[Path], task: Task) -> tuple[list[Attachment], dict[str, int]]:
    """Replace each long text by its parts, in UTF-8. Return the files to name in the message, and `must_read`."""
    if not (task.must_read or task.only_answers):  # a job that works on its files gets them as they are
        return [inspect_if_readable(path) for path in paths], {}
    files = [inspect(path) for path in paths]
    if (size := text_size(files)) > MAX_WHOLE_TEXT_BYTES:
        extent = f"{size:,} bytes, and agy can hold {MAX_WHOLE_TEXT_BYTES:,}"
    else:
        parts = {file: _split(file) for file in files}
        if sum(len(texts) or 1 for texts in parts.values()) <= MAX_FILES:
            lines = _write(parts)
            required = [file for file in lines if task.must_read or file.path not in paths]
            return list(lines), {file.path.name: lines[file] for file in required}
        extent = f"so many lines that agy would need more than {MAX_FILES} steps to read it"
    if task.must_read:
        raise InvalidInput(f"The text has {extent}. Split it, or use the sdk engine, which sends it in one piece.")
    return files, {}


def _split(file: Attachment) -> list[bytes]:
    text = file.text() if file.media_type == TEXT else None
    return list(split_text(text.encode())) if text else []


def _write(parts: dict[Attachment, list[bytes]]) -> dict[Attachment, int]:
    """Write the files that agy should open, and return each with its number of lines, or 0 if it is not text."""
    lines = {}
    for file, texts in parts.items():
        file.trim()
        if not texts:
            lines[file] = 0
        for number, text in enumerate(texts, 1):
            path = file.path.with_name(part_name(file.path.name, number)) if len(texts) > 1 else file.path
            path.write_bytes(text)
            lines[Attachment(path, len(text), TEXT)] = text.removesuffix(b"\n").count(b"\n") + 1
    return lines
