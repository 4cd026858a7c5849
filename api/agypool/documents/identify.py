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
from agypool.system.text import NotText, decode

_MOST_BYTES_IN_PROCESS = 1_000_000
"""Decoding takes a small multiple of a text's size, so a short text needs no limited process."""
_BINARY_ENDINGS = {".pdf", ".jpeg", ".heif", *IMAGES}
_TEXT_ENDINGS = {".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".html", ".htm", ".eml", ".yaml", ".yml"}
_UNSUPPORTED_ENDINGS = {
    ending: fix
    for endings, fix in {
        ".doc .docx .odt .rtf .pages .ppt .pptx .odp .xls .xlsx .xlsm .ods .numbers .msg .epub": "Save it as PDF",
        ".tif .tiff .bmp .avif": "Convert it to PNG or PDF",
        ".zip .gz .tgz .tar .7z .rar": "Unpack it",
    }.items()
    for ending in endings.split()
}


class Document(NamedTuple):
    kind: Literal["pdf", "image", "text"]
    suffix: str
    pages: int | None = None
    problem: str | None = None


def inspect(path: Path) -> Document:
    """Identify a file by its content. A bad file gives a `problem`, never an exception."""
    try:
        with reading(path):
            return _identify(path)
    except InvalidInput as error:
        return unreadable(path, error.message)


def unreadable(path: Path, problem: str) -> Document:
    if path.suffix.lower() == ".pdf":
        return Document("pdf", ".pdf", problem=problem)
    return Document("text", ".txt", problem=problem)


def read_text(path: Path, most_characters: int = _MOST_BYTES_IN_PROCESS) -> str:
    """Give the start of a text. Raise InvalidInput if the whole is not text, or is blank."""
    with reading(path):
        if path.stat().st_size <= _MOST_BYTES_IN_PROCESS:
            return _decode(path, most_characters)
        return parse(_decode, path, most_characters)


def _decode(path: Path, most_characters: int) -> str:
    try:
        text = decode(path.read_bytes())
    except NotText as error:
        raise InvalidInput(f"The file {error}.") from None
    if not text or text.isspace():
        raise InvalidInput("The file is empty. Get a new copy.")
    return text[:most_characters]


def _identify(path: Path) -> Document:
    head, ending = read_head(path), path.suffix.lower()
    if suffix := image_ending(head):
        return Document("image", suffix)
    # An archive can hold a PDF's header too, so unsupported endings are checked first.
    if ending in _UNSUPPORTED_ENDINGS and not head.startswith(b"%PDF-"):
        raise InvalidInput(f"The file has the unsupported type {ending}. {_UNSUPPORTED_ENDINGS[ending]}.")
    if pdf_start(head, ending) is not None:
        return Document("pdf", ".pdf", parse(pdf.check_pages, path))
    if ending in _BINARY_ENDINGS:
        raise InvalidInput(f"The file is damaged, or is not a {ending} file. Get a new copy, or correct its ending.")
    if ending not in _TEXT_ENDINGS and b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InvalidInput("The file has an unsupported type. Convert it to PDF, PNG, JPEG or text.")
    read_text(path, 0)
    return Document("text", ending if ending in _TEXT_ENDINGS else ".txt")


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
            raise InvalidInput(f"The file is over {MAX_FILE_BYTES // 1_000_000} MB. Split or compress it.")
        yield
    except OSError as error:
        problem = f"The file is unreadable ({error.strerror or 'it is gone'}). Check its path and permissions."
        raise InvalidInput(problem) from None
