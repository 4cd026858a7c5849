"""Shows the document behind a row of an extraction, in a form that can run nothing in a browser."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agypool.documents import pdf
from agypool.documents.identify import Document, inspect, read_text
from agypool.documents.parsing import TooComplex, parse
from agypool.model.errors import InvalidInput, NotFound
from agypool.store import Store
from agypool.store.transitions import LoadedJob

_IMAGE_TYPES = {".png": "image/png", ".jpg": "image/jpeg", ".gif": "image/gif", ".webp": "image/webp"}
_LONGEST_SIDE = 2400
"""This draws an A4 page at about 200 dots per inch, which stays sharp when it is zoomed."""
_MOST_CHARACTERS = 5_000_000
"""No engine takes a longer text."""


@dataclass(frozen=True)
class Preview:
    """The number of pages to ask `picture` for, or a text, or why there is neither."""

    pages: int = 0
    text: str | None = None
    problem: str | None = None


def describe(store: Store, scratch: Path, loaded: LoadedJob) -> Preview:
    if not loaded.record.files:
        return Preview(problem="The document could not be read, so it was not stored.")
    try:
        document = _inspect(store, scratch, *_hash_and_suffix(loaded))
        if document.problem:
            return Preview(problem=document.problem)
        if document.kind == "text":
            with _copy(store, scratch, *_hash_and_suffix(loaded)) as path:
                text = read_text(path, _MOST_CHARACTERS)
            return (
                Preview(text=text) if len(text) < _MOST_CHARACTERS else Preview(problem="The text is too long to show.")
            )
    except (InvalidInput, NotFound) as error:
        return Preview(problem=error.message)
    if document.kind == "image" and document.suffix not in _IMAGE_TYPES:
        return Preview(problem=f"Browsers cannot show {document.suffix} images.")
    return Preview(pages=document.pages or 1)


def picture(store: Store, scratch: Path, loaded: LoadedJob, page: int) -> tuple[bytes, str]:
    """Give a page, counted from 1, and its media type."""
    if not 1 <= page <= describe(store, scratch, loaded).pages:
        raise NotFound(f"The document of job {loaded.id} has no page {page} to show.")
    document = _inspect(store, scratch, *_hash_and_suffix(loaded))
    if document.kind == "image":
        with _copy(store, scratch, *_hash_and_suffix(loaded)) as path:
            return path.read_bytes(), _IMAGE_TYPES[document.suffix]
    drawn = _draw(store, scratch, loaded.record.files[0], page)
    if isinstance(drawn, str):
        raise InvalidInput(drawn)
    return drawn, "image/png"


@lru_cache(maxsize=8)
def _draw(store: Store, scratch: Path, sha256: str, page: int) -> bytes | str:
    """Give a PDF's page as a PNG, or the reason why it is too much work, which is then not done again."""
    with _copy(store, scratch, sha256, ".pdf") as path:
        try:
            return parse(pdf.picture, path, page, _LONGEST_SIDE)
        except TooComplex as error:
            return error.message


def _hash_and_suffix(loaded: LoadedJob) -> tuple[str, str]:
    files = loaded.task.files if loaded.task else []
    # A text that went into the prompt is not among the task's files.
    return loaded.record.files[0], Path(files[0].name).suffix if files else ".txt"


@lru_cache(maxsize=256)
def _inspect(store: Store, scratch: Path, sha256: str, suffix: str) -> Document:
    with _copy(store, scratch, sha256, suffix) as path:
        return inspect(path)


@contextmanager
def _copy(store: Store, scratch: Path, sha256: str, suffix: str) -> Iterator[Path]:
    # Not in the system's temporary folder, which agy opens to every run.
    with tempfile.NamedTemporaryFile(suffix=suffix, dir=scratch) as file:
        try:
            Path(file.name).write_bytes(store.files.read(sha256))
        except FileNotFoundError:
            raise NotFound("The file store no longer has this document.") from None
        yield Path(file.name)
