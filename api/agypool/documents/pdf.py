"""Reads PDFs with pdfium. Call these only through `call_limited`: pdfium aborts, hangs, and is not thread-safe."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

lazy import pypdfium2
lazy from PIL.Image import Image
lazy from pypdfium2 import PdfiumError
lazy from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

from agypool.documents.passwords import locked
from agypool.model.errors import InvalidInput
from agypool.model.page_text import Page
lazy from agypool.documents.pdf_pages import copy_pages, draw_fields, inspect_page, page_text

MAX_PAGES = 50_000
PICTURE = "[picture]"
"""This stands in a text for a picture that is left out."""
_DYNAMIC_XFA = 2
_DAMAGED = "The PDF is damaged. Get a new copy."


def count_pages(path: Path) -> int:
    """Count a PDF's pages. One that cannot be opened has none."""
    with suppress(InvalidInput), _opened(path) as pdf:
        return len(pdf)
    return 0


def check_pages(path: Path) -> int:
    """Count a PDF's pages, and refuse one that is locked, damaged or too long."""
    with _opened(path) as pdf:
        if len(pdf) > MAX_PAGES:
            raise InvalidInput(f"The PDF has {len(pdf):,} pages, and the limit is {MAX_PAGES:,}. Split it.")
        if pdf.get_formtype() == _DYNAMIC_XFA:
            raise InvalidInput(
                "The PDF is a dynamic XFA form, whose pages hold only a notice. Print it to PDF from Adobe Reader."
            )
        # A file that was cut short can open, and still lack pages that it lists.
        for number in range(len(pdf)):
            pdf.get_page_size(number)
        return len(pdf)


def read_pages(content: bytes) -> list[Page]:
    """Return the text that each page shows, with its words' places. That of a scanned page is empty."""
    with _opened(content) as pdf:
        pdf.init_forms()
        return [page_text(pdf, number, with_boxes=True).page for number in range(1, len(pdf) + 1)]


def numbered_text(copy: Path, first: int, last: int, most_characters: int) -> str | None:
    """Give these pages' text, each after its number. Give None if it is too long, or cannot stand for a page."""
    pages = []
    with suppress(InvalidInput), _pdfium_errors(copy):
        for number in range(first, last + 1):
            page, is_whole, pictures = page_text(_kept_open(copy), number)
            pages.append(f"[page {number}]\n{page.text}" + f"\n{PICTURE}" * pictures)
            most_characters -= len(page.text)
            if most_characters < 0 or not is_whole:
                return None
        return "\n\n".join(pages)
    return None


class Shown(NamedTuple):
    content: bytes | None
    """A PDF of only what the pages show, or None if the file is that already. Its bytes differ from call to call."""
    notes: str
    """Holds the text of its annotations, of which a page may show only an icon."""


def as_shown(copy: Path, first: int, last: int) -> Shown:
    with _pdfium_errors(copy), ExitStack() as stack:
        source, content = _kept_open(copy), None
        pages = {number: inspect_page(source, number) for number in range(first, last + 1)}
        noted = {number: [note.text for note in page.annotations.notes] for number, page in pages.items()}
        notes = "\n".join(line for number, lines in noted.items() if lines for line in (f"[page {number}]", *lines))
        if any(page.annotations.has_fields for page in pages.values()):
            with _opened(copy) as form:
                form.init_forms()
                draw_fields(form, pages)
                source = stack.enter_context(_opened(content := saved(form)))
            pages = {number: inspect_page(source, number) for number in range(1, len(source) + 1)}
        if len(pages) < len(source) or not all(page.is_plain for page in pages.values()):
            content = saved(stack.enter_context(closing(copy_pages(source, pages))))
        return Shown(content, notes)


def unlocked(path: Path, passwords: Sequence[str]) -> bytes:
    for password in passwords:
        with suppress(pypdfium2.PdfiumError), closing(pypdfium2.PdfDocument(path, password)) as pdf:
            return saved(pdf, pypdfium2.raw.FPDF_REMOVE_SECURITY)
    raise locked("PDF", passwords)


def saved(pdf: Any, flags: int = 0) -> bytes:
    pdf.save(output := _Output(), flags=flags)
    if output.error:
        raise output.error
    return output.getvalue()


def picture(path: Path, number: int, longest_side: int) -> bytes:
    """Draw a page as a PNG."""
    [drawing] = drawings(path, [number - 1], longest_side)
    drawing.save(png := io.BytesIO(), "PNG", compress_level=3)
    return png.getvalue()


def drawings(source: Path | bytes, indexes: Iterable[int], longest_side: int) -> Iterator[Image]:
    """Draw these pages, one at a time."""
    with _opened(source) as pdf:
        pdf.init_forms()
        for index in indexes:
            with closing(pdf[index]) as page, closing(page.render(longest_side / max(page.get_size()))) as bitmap:
                drawing = bitmap.to_pil().copy()
            yield drawing


class _Output(io.BytesIO):
    """Keeps the error of a write. pdfium calls `write` through ctypes, which drops it and lets the save succeed."""

    error: Exception | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except Exception as error:
            self.error = self.error or error
            return 0


@lru_cache(maxsize=1)
def _kept_open(copy: Path) -> Any:
    """Open a file that never changes. Its parts come one after another, and each opening would walk its pages anew."""
    pdf = pypdfium2.PdfDocument(copy.open("rb"), autoclose=True)
    pdf.init_forms()  # This also draws the fields that have a value and no appearance.
    return pdf


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Any]:
    with _stream(source) as file, _pdfium_errors(source), closing(pypdfium2.PdfDocument(file)) as pdf:
        yield pdf


@contextmanager
def _pdfium_errors(source: Path | bytes) -> Iterator[None]:
    try:
        yield
    except PdfiumError as error:
        # pdfium keeps its last error code, so one from an earlier file can show here.
        with _stream(source) as file:
            if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY) and b"/Encrypt" in file.read():
                raise locked("PDF") from None
        raise InvalidInput(_DAMAGED) from None


def _stream(source: Path | bytes) -> io.BufferedIOBase:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
