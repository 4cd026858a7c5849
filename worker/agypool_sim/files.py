"""Finding the files that a prompt names, and reading them as the model would."""

import re
from functools import cache
from pathlib import Path
from typing import Any

lazy import pypdfium2

from agypool_sim.wire import PAGE_BREAK

_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a")


class UnreadableFile(Exception):
    pass


def named_files(prompt: str, roots: list[str]) -> list[str]:
    """The files under the roots whose absolute paths appear in the prompt, in order of appearance."""
    found: dict[int, str] = {}
    for root in roots:
        prefix = root.rstrip("/") + "/"
        start = prompt.find(prefix)
        while start >= 0:
            if path := _file_at(Path(root), prompt, start + len(prefix)):
                found[start] = str(path)
            start = prompt.find(prefix, start + 1)
    return list(dict.fromkeys(found[start] for start in sorted(found)))


def _file_at(folder: Path, prompt: str, position: int) -> Path | None:
    # Names may hold spaces and punctuation, so only the folder's listing can tell where a path ends.
    try:
        entries = [entry for entry in folder.iterdir() if prompt.startswith(entry.name, position)]
    except OSError:
        return None
    for entry in sorted(entries, key=lambda entry: -len(entry.name)):
        end = position + len(entry.name)
        following = prompt[end : end + 1]
        if entry.is_file() and not following.isalnum():
            return entry
        if following == "/" and (inner := _file_at(entry, prompt, end + 1)):
            return inner
    return None


@cache
def file_text(path: str) -> str:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise UnreadableFile(f"open {path}: {error.strerror}") from None
    if is_pdf(path):
        if not data.startswith(b"%PDF-"):
            raise UnreadableFile(f"failed to read {path}: it does not start with a PDF header")
        return pdf_text(data, path)
    if data.startswith(_IMAGE_SIGNATURES) or b"\0" in data[:8192]:
        return ""
    return data.decode("utf-8-sig", "replace")


def is_pdf(path: str) -> bool:
    with Path(path).open("rb") as file:
        return path.lower().endswith(".pdf") or file.read(5) == b"%PDF-"


def pdf_text(data: bytes, path: str) -> str:
    try:
        document = pypdfium2.PdfDocument(data)
        pages = [_page_text(document, number) for number in range(len(document))]
    except pypdfium2.PdfiumError as error:
        raise UnreadableFile(f"failed to read {path}: {error}") from None
    return re.sub(r"\r\n?", "\n", f"\n{PAGE_BREAK}".join(pages))


def _page_text(document: Any, number: int) -> str:
    """Read a page as a model sees it: a label that ends its line in the file gets what is drawn to its right."""
    page = document[number]
    layer = page.get_textpage()
    text: str = layer.get_text_range()
    if bare := {line for line in text.splitlines() if line.endswith(":")}:
        for left, bottom, right, top in map(layer.get_rect, range(layer.count_rects())):
            if (label := layer.get_text_bounded(left, bottom, right, top)) in bare:
                beside = layer.get_text_bounded(right + 1, bottom, page.get_width(), top).strip()
                text = text.replace(label, f"{label} {beside}".rstrip(), 1)
    return text
