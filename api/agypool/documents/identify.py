"""Tells a document's kind and whether it can be read, and reads a text."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from agypool.documents import pdf
from agypool.documents.media import IMAGES, image_ending, pdf_start, read_head
from agypool.documents.parsing import parse
from agypool.model.errors import InvalidInput
from agypool.model.spec import MAX_FILE_BYTES
from agypool.system.text import Decoded, NotText, decode

_MOST_BYTES_IN_PROCESS = 1_000_000
"""Decoding takes a small multiple of a text's size, so a short text needs no limited process."""
_BINARY_ENDINGS = {
    *IMAGES,
    *(".pdf", ".jpeg", ".heif", ".tif", ".tiff", ".bmp", ".avif", ".zip", ".gz", ".tgz"),
    *(".docx", ".xlsx", ".xlsm", ".pptx", ".odt", ".ods", ".odp", ".epub"),
}
_TEXT_ENDINGS = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml"}
_UNSUPPORTED_ARCHIVES = (".7z", ".rar", ".bz2", ".xz")


class Document(NamedTuple):
    kind: Literal["pdf", "image", "text"]
    suffix: str
    pages: int | None = None
    problem: str | None = None
    guess: str | None = None
    """Says which encoding was taken for a text, if that was a guess."""


def inspect(path: Path, encoding: str | None = None) -> Document:
    """Identify a file by its content. A bad file gives a `problem`, never an exception."""
    try:
        with reading(path):
            return _identify(path, encoding)
    except InvalidInput as error:
        return unreadable(path, error.message)


def unreadable(path: Path, problem: str) -> Document:
    if path.suffix.lower() == ".pdf":
        return Document("pdf", ".pdf", problem=problem)
    return Document("text", ".txt", problem=problem)


def read_text(path: Path, most_characters: int = _MOST_BYTES_IN_PROCESS) -> str:
    """Give the start of a text. Raise InvalidInput if the whole is not text, or is blank."""
    return _read(path, most_characters, None).text


def _read(path: Path, most_characters: int, encoding: str | None) -> Decoded:
    with reading(path):
        if path.stat().st_size <= _MOST_BYTES_IN_PROCESS:
            return _decode(path, most_characters, encoding)
        return parse(_decode, path, most_characters, encoding)


def _decode(path: Path, most_characters: int, encoding: str | None) -> Decoded:
    try:
        text, guess, _ = decode(path.read_bytes(), encoding)
    except NotText as error:
        raise InvalidInput(f"The file {error}.") from None
    if not text or text.isspace():
        raise InvalidInput("The file is empty. Get a new copy.")
    return Decoded(text[:most_characters], guess)


def _identify(path: Path, encoding: str | None) -> Document:
    head, ending = read_head(path), path.suffix.lower()
    if suffix := image_ending(head):
        return Document("image", suffix)
    # An archive can hold a PDF's header too, so unsupported endings are checked first.
    if ending in _UNSUPPORTED_ARCHIVES and not head.startswith(b"%PDF-"):
        raise InvalidInput(f"The file has the unsupported type {ending}. Unpack it.")
    if pdf_start(head, ending) is not None:
        return Document("pdf", ".pdf", parse(pdf.check_pages, path))
    if ending in _BINARY_ENDINGS:
        raise InvalidInput(f"The file is damaged, or is not a {ending} file. Get a new copy, or correct its ending.")
    if ending not in _TEXT_ENDINGS and b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InvalidInput("The file has an unsupported type. Convert it to PDF, PNG, JPEG or text.")
    return Document("text", ending if ending in _TEXT_ENDINGS else ".txt", guess=_read(path, 0, encoding).guess)


def too_large() -> InvalidInput:
    return InvalidInput(f"The file is over {MAX_FILE_BYTES // 1_000_000} MB. Split or compress it.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Raise InvalidInput, with the problem, for a file that cannot be read in the block."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InvalidInput("It is not a regular file. Save its content to a file.")
        if not status.st_size:
            raise InvalidInput("The file is empty. Get a new copy.")
        if status.st_size > MAX_FILE_BYTES:
            raise too_large()
        yield
    except OSError as error:
        problem = f"The file is unreadable ({error.strerror or 'it is gone'}). Check its path and permissions."
        raise InvalidInput(problem) from None
