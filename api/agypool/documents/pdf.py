"""Reads PDFs with pdfium. Call these only through `call_limited`: pdfium aborts, hangs, and is not thread-safe."""

import io
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from agypool.model.errors import InvalidInput
from agypool.model.limited_process import extend_limit

MAX_PAGES = 50_000
_SECONDS_FOR_A_PAGE = 0.02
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
        # A file that was cut short can open, and still lack pages that it lists.
        for number in range(len(pdf)):
            pdf.get_page_size(number)
        return len(pdf)


def page_texts(content: bytes) -> list[str]:
    """Return the text layer of each page. That of a scanned page is empty."""
    with _opened(content) as pdf:
        return [_text_layer(pdf, number) for number in range(1, len(pdf) + 1)]


def numbered_text(copy: Path, first: int, last: int, most_characters: int) -> str | None:
    """Give these pages' text, each after its number. Give None if a page has none, or if there is too much."""
    pages = []
    with suppress(InvalidInput), _pdfium_errors(copy):
        for number in range(first, last + 1):
            pages.append(f"[page {number}]\n{(text := _text_layer(_kept_open(copy), number))}")
            most_characters -= len(text)
            if most_characters < 0 or not any(map(str.isalnum, text)):
                return None
        return "\n\n".join(pages)
    return None


def part(copy: Path, first: int, last: int) -> bytes:
    """Make a PDF of these pages. Its bytes differ from one call to the next."""
    import pypdfium2

    with _pdfium_errors(copy), closing(pypdfium2.PdfDocument.new()) as pdf:
        pdf.import_pages(_kept_open(copy), list(range(first - 1, last)))
        pdf.save(output := _Output())
    if output.error:
        raise output.error
    return output.getvalue()


def picture(path: Path, number: int, longest_side: int) -> bytes:
    """Draw a page as a PNG."""
    with _opened(path) as pdf, closing(pdf[number - 1]) as page:
        with closing(page.render(longest_side / max(page.get_size()))) as bitmap:
            bitmap.to_pil().save(png := io.BytesIO(), "PNG", compress_level=3)
        return png.getvalue()


class _Output(io.BytesIO):
    """Keeps the error of a write. pdfium calls `write` through ctypes, which drops it and lets the save succeed."""

    error: Exception | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except Exception as error:
            self.error = self.error or error
            return 0


def _text_layer(pdf: Any, number: int) -> str:
    with closing(pdf[number - 1]) as page, closing(page.get_textpage()) as layer:
        text: str = layer.get_text_bounded()
    extend_limit(_SECONDS_FOR_A_PAGE)
    # pdfium gives a hyphen at the end of a line as a control character, and drops the break.
    return re.sub("[\x02\ufffe]", "-\n", text.replace("\r\n", "\n"))


@lru_cache(maxsize=1)
def _kept_open(copy: Path) -> Any:
    """Open a file that never changes. Its parts come one after another, and each opening would walk its pages anew."""
    import pypdfium2

    return pypdfium2.PdfDocument(copy.open("rb"), autoclose=True)


@contextmanager
def _opened(source: Path | bytes) -> Iterator[Any]:
    import pypdfium2

    with _stream(source) as file, _pdfium_errors(source), closing(pypdfium2.PdfDocument(file)) as pdf:
        yield pdf


@contextmanager
def _pdfium_errors(source: Path | bytes) -> Iterator[None]:
    from pypdfium2 import PdfiumError
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

    try:
        yield
    except PdfiumError as error:
        # pdfium keeps its last error code, so one from an earlier file can show here.
        with _stream(source) as file:
            if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY) and b"/Encrypt" in file.read():
                raise InvalidInput("The PDF is locked with a password. Save a copy without one.") from None
        raise InvalidInput(_DAMAGED) from None


def _stream(source: Path | bytes) -> io.BufferedIOBase:
    return io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
