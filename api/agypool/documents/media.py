"""Knows the kinds of file that a model can read, and the size limits of each."""

import re
from collections.abc import Iterator
from pathlib import Path

from agypool.documents import pdf
from agypool.documents.parsing import TooComplex, parse
from agypool.model.errors import InvalidInput

IMAGES = {
    ".png": ("image/png", rb"\x89PNG\r\n\x1a\n"),
    ".jpg": ("image/jpeg", rb"\xff\xd8\xff"),
    ".gif": ("image/gif", rb"GIF8[79]a"),
    ".webp": ("image/webp", rb"RIFF....WEBP"),
    ".heic": ("image/heic", rb"....ftyp(?:hei[cxms]|hev[cx]|m[is]f1.{4,20}hei[cx])"),
}
"""The media type and the signature of each kind of image, by its usual ending."""
HEAD_BYTES = 1024
"""This many bytes from the start of a file are enough to tell its kind."""
MAX_PDF_BYTES = 50_000_000
MAX_PDF_PAGES = 1000
# One call of agy's file tool shows at most 800 lines or 46,080 bytes, line numbers included.
_PART_BYTES = 40_000
_PART_LINES = 700
_PART_SUFFIX = re.compile(r"\.part-\d{3}\.txt$")


def image_ending(head: bytes) -> str | None:
    return next((ending for ending, (_, signature) in IMAGES.items() if re.match(signature, head, re.DOTALL)), None)


def pdf_start(head: bytes, ending: str) -> int | None:
    """Find a PDF's header, which readers accept after stray bytes. A file of another kind gives None."""
    found = re.search(rb"(%PDF-)" if ending == ".pdf" else rb"(?:^|[\r\n])(?:\xef\xbb\xbf)?\s*(%PDF-)\d", head)
    return found.start(1) if found else None


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def pdf_excess(size: int, pages: int) -> str | None:
    """Say which of Gemini's limits a PDF exceeds, or return None."""
    if size > MAX_PDF_BYTES:
        return f"has {size:,} bytes, and Gemini takes a PDF of at most {MAX_PDF_BYTES:,}"
    if pages > MAX_PDF_PAGES:
        return f"has {pages:,} pages, and Gemini takes a PDF of at most {MAX_PDF_PAGES:,}"
    return None


def count_pages(path: Path) -> int:
    """Count a PDF's pages. One that cannot be opened has none."""
    try:
        return parse(pdf.count_pages, path)
    except TooComplex as error:
        raise InvalidInput(f"{path}: {error.message}") from None


def split_text(text: bytes) -> Iterator[bytes]:
    """Cut UTF-8 text into parts that agy's file tool shows whole. A part ends with a line if it can."""
    start = 0
    while start < len(text):
        part = text[start : start + _PART_BYTES].decode(errors="ignore").encode()
        *lines, rest = part.split(b"\n", _PART_LINES)
        if lines and (len(lines) == _PART_LINES or start + len(part) < len(text)):
            part = part[: len(part) - len(rest)]
        start += len(part)
        yield part


def part_name(name: str, number: int) -> str:
    return f"{name}.part-{number:03}.txt"


def whole_name(name: str) -> str:
    """Return the name of the file that a part was cut from. Any other name stays as it is."""
    return _PART_SUFFIX.sub("", name)
