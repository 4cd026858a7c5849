"""Tells a document's kind and whether it can be read, and reads its text and pages."""

import re
import stat
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from agypool.documents.media import IMAGES, PDFIUM_LOCK, image_ending, pdf_start, read_head
from agypool.model.errors import InvalidInput
from agypool.model.spec import MAX_FILE_BYTES
from agypool.system.text import NotText, decode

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


class PdfPart(NamedTuple):
    first: int
    last: int
    path: Path


class _Unusable(InvalidInput):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.problem = problem


def inspect(path: Path) -> Document:
    """Identify a file by its content. A bad file gives a `problem`, never an exception."""
    try:
        with _reading(path):
            return _identify(path)
    except _Unusable as error:
        if path.suffix.lower() == ".pdf":
            return Document("pdf", ".pdf", problem=error.problem)
        return Document("text", ".txt", problem=error.problem)


def read_text(path: Path) -> str:
    with _reading(path):
        return decode(path.read_bytes())


def page_texts(path: Path) -> list[str]:
    """Return the text layer of each page of a PDF. That of a scanned page is empty."""
    with _reading(path), open_pdf(path) as pdf:
        return _text_layers(pdf)


def stored_page_texts(content: bytes) -> list[str]:
    """Return a stored document's text by page. It uses no temporary file, which every agy run could read."""
    import pypdfium2

    if image_ending(content):
        return []
    with suppress(pypdfium2.PdfiumError), PDFIUM_LOCK, closing(pypdfium2.PdfDocument(content)) as pdf:
        return _text_layers(pdf)
    with suppress(NotText):
        return [decode(content)]
    return []


def split_pdf(path: Path, size: int, folder: Path) -> list[PdfPart]:
    """Write the PDF into `folder` in parts of `size` pages. The bytes of a part differ from one call to the next."""
    import pypdfium2

    parts = []
    with _reading(path), open_pdf(path) as pdf:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Each call gets its own folder, so that the parts of two documents never share a name.
            subfolder = Path(tempfile.mkdtemp(prefix="parts-", dir=folder))
            for start in range(0, len(pdf), size):
                last = min(start + size, len(pdf))
                part = PdfPart(start + 1, last, subfolder / f"pages-{start + 1}-{last}.pdf")
                with closing(pypdfium2.PdfDocument.new()) as part_pdf:
                    part_pdf.import_pages(pdf, list(range(start, last)))
                    part_pdf.save(part.path)
                parts.append(part)
        except OSError as error:
            problem = f"Cannot write to {folder}: {error.strerror}. Check its space and permissions."
            raise InvalidInput(problem) from None
    return parts


def _text_layers(pdf: Any) -> list[str]:
    texts = []
    for number in range(len(pdf)):
        with closing(pdf[number]) as page, closing(page.get_textpage()) as layer:
            text: str = layer.get_text_bounded()
        # pdfium gives a hyphen at the end of a line as a control character, and drops the break.
        texts.append(re.sub("[\x02\ufffe]", "-\n", text.replace("\r\n", "\n")))
    return texts


def _identify(path: Path) -> Document:
    head, ending = read_head(path), path.suffix.lower()
    if suffix := image_ending(head):
        return Document("image", suffix)
    # An archive can hold a PDF's header too, so unsupported endings are checked first.
    if ending in _UNSUPPORTED_ENDINGS and not head.startswith(b"%PDF-"):
        raise _Unusable(path, f"The file has the unsupported type {ending}. {_UNSUPPORTED_ENDINGS[ending]}.")
    if pdf_start(head, ending) is not None:
        return _inspect_pdf(path)
    if ending in _BINARY_ENDINGS:
        raise _Unusable(path, f"The file is damaged, or is not a {ending} file. Get a new copy, or correct its ending.")
    if ending not in _TEXT_ENDINGS and b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise _Unusable(path, "The file has an unsupported type. Convert it to PDF, PNG, JPEG or text.")
    if not decode(path.read_bytes()).strip():
        raise _Unusable(path, "The file is empty. Get a new copy.")
    return Document("text", ending if ending in _TEXT_ENDINGS else ".txt")


def _inspect_pdf(path: Path) -> Document:
    try:
        with open_pdf(path) as pdf:
            # A file that was cut short can open, and still lack pages that it lists.
            for number in range(len(pdf)):
                pdf.get_page_size(number)
            return Document("pdf", ".pdf", len(pdf))
    except _Unusable as error:
        return Document("pdf", ".pdf", problem=error.problem)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise _Unusable(path, "It is not a regular file. Save its content to a file.")
        if not status.st_size:
            raise _Unusable(path, "The file is empty. Get a new copy.")
        if status.st_size > MAX_FILE_BYTES:
            raise _Unusable(path, f"The file is over {MAX_FILE_BYTES // 1_000_000} MB. Split or compress it.")
        yield
    except OSError as error:
        problem = f"The file is unreadable ({error.strerror or 'it is gone'}). Check its path and permissions."
        raise _Unusable(path, problem) from None
    except NotText as error:
        raise _Unusable(path, f"The file {error}.") from None


@contextmanager
def open_pdf(path: Path) -> Iterator[Any]:
    import pypdfium2
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

    with PDFIUM_LOCK, path.open("rb") as file:
        try:
            with closing(pypdfium2.PdfDocument(file)) as pdf:
                yield pdf
        except pypdfium2.PdfiumError as error:
            # pdfium keeps its last error code, so one from an earlier file can show here.
            file.seek(0)
            if error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY) and b"/Encrypt" in file.read():
                raise _Unusable(path, "The PDF is locked with a password. Save a copy without one.") from None
            raise _Unusable(path, "The PDF is damaged. Get a new copy.") from None
