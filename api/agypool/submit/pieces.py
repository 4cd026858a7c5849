"""Makes the job for a piece: a document, or a part of a PDF, in one way of reading it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from agypool.documents import pdf
from agypool.documents.converted import counted
from agypool.documents.copies import Copies, Copy
from agypool.documents.discover import SourceFile
from agypool.documents.identify import Document, read_text
from agypool.documents.media import pdf_excess
from agypool.documents.parsing import TooComplex, parse
from agypool.model.base import digest
from agypool.model.errors import InvalidInput
from agypool.model.job import StoredFile
from agypool.model.record import SECOND_READING
from agypool.model.reuse import reuse_key
from agypool.model.spec import MAX_PROMPT_BYTES
from agypool.model.task import with_document
from agypool.submit.batch import BatchItem
from agypool.submit.extraction_base_job import BYTES_FOR_PATH_OR_FENCE, BaseJob
from agypool.submit.packing import SMALL
from agypool.submit.prepare import PreparedJob

_IS_TEXT_LAYER = "The document is the text layer of a PDF. Each page starts with its number in brackets."
_HAS_NOTES = "The PDF's annotations say the following, which is part of the document."
_FIELD_BY_FIELD = (
    "Work one field at a time, from the last field to the first. For each, find every place in the document that "
    "could be meant, compare their labels, and then copy the value character by character."
)


@dataclass(frozen=True)
class Piece:
    source: SourceFile
    label: str
    """Names the document: the source, or a member of it."""
    document: Document
    file: Copy | None
    """Holds the submit's copy of the whole document, if that could be read."""
    identity: str
    left_out: Sequence[str]
    source_hash: str | None
    pages: tuple[int, int] | None = None
    """Holds the first and last page, for a part of a PDF."""
    layer: Copy | None = None
    """Holds the PDF's text, if that goes in the prompt in place of the file."""
    packed: bool = False
    reading: int = 0
    by_field: bool = False
    """The model is told to read field by field, since the piece cannot be sent in a second form."""

    @property
    def page_range(self) -> tuple[int, int]:
        return self.pages or (1, self.document.pages or 1)

    @property
    def is_small(self) -> bool:
        text = self.layer or (self.file if self.document.kind == "text" else None)
        return bool(text and text.size <= SMALL)

    def cut(self, size: int | None) -> list[Self]:
        """Give the parts of so many pages, or the piece itself if it has no more."""
        pages = self.document.pages or 0
        if not size or pages <= size:
            return [self]
        return [replace(self, pages=(at, min(at + size - 1, pages))) for at in range(1, pages + 1, size)]


class PieceJobs:
    def __init__(self, base: BaseJob, copies: Copies, pack: int) -> None:
        self._base, self._copies, self._pack = base, copies, pack
        self._too_complex: dict[Path, str] = {}

    def as_text(self, piece: Piece) -> Piece:
        """Add a PDF's text, if it can stand for every page and fits a prompt. A file keeps memory flat."""
        if not (piece.file and piece.document.kind == "pdf"):
            return piece
        try:
            text = self._parse(piece.file, pdf.numbered_text, *piece.page_range, MAX_PROMPT_BYTES)
        except TooComplex as error:
            return replace(piece, document=piece.document._replace(problem=error.message), file=None)
        if text and len(self._with_layer(text).encode()) <= MAX_PROMPT_BYTES:
            return replace(
                piece, layer=self._copies.keep(text.encode()), left_out=counted(text.count(pdf.PICTURE), "picture")
            )
        return piece

    def second_reading(self, piece: Piece, first: Piece) -> Piece:
        """Give a reading of the piece that differs in kind from the `first`, so that the two fail differently."""
        other = piece if first.layer else self.as_text(piece)
        if not (first.layer or other.layer):
            other = replace(piece, by_field=True)
        return replace(other, reading=SECOND_READING, left_out=())

    def reuse_key(self, piece: Piece) -> str | None:
        return reuse_key(self._base.identity, self._reuse_document(piece)) if piece.file else None

    def item(self, piece: Piece) -> BatchItem:
        try:
            text = _text(piece)
            prepared = self._prepare(piece, text)
        except InvalidInput as error:  # it is too large, or this part is damaged
            return BatchItem(self._base.prepared, problem=error.message, reading=piece.reading)
        item = BatchItem(prepared, problem=piece.document.problem, reading=piece.reading)
        if piece.file:
            item.reuse, item.reuse_document = self.reuse_key(piece), self._reuse_document(piece)
            item.question = digest([self._base.question, *item.reuse_document[:3], piece.by_field])
            item.text_to_pack = text if piece.packed else None
            first, last = piece.page_range
            item.pages = last - first + 1 if piece.document.kind != "text" and not piece.layer else 0
        return item

    def _reuse_document(self, piece: Piece) -> list[Any]:
        sent = [bool(piece.layer), piece.packed and self._pack, *(["by field"] if piece.by_field else [])]
        return [piece.identity, piece.pages, *sent]

    def _parse[T](self, file: Copy, parser: Callable[..., T], *arguments: int) -> T:
        """Parse a part of a PDF. After one was too complex no other is tried, or each could take the whole limit."""
        if file.path not in self._too_complex:
            try:
                return parse(parser, file.path, *arguments)
            except TooComplex as error:
                self._too_complex[file.path] = error.message
        raise TooComplex(self._too_complex[file.path])

    def _with_layer(self, text: str) -> str:
        return with_document(f"{self._base.prepared.task.prompt}\n{_IS_TEXT_LAYER}", text)

    def _prepare(self, piece: Piece, text: str | None) -> PreparedJob:
        if not (whole := piece.file):
            return self._base.prepared
        base, file = self._base.prepared, whole
        prompt, (first, last) = base.task.prompt, piece.page_range
        if piece.by_field:
            prompt += f"\n{_FIELD_BY_FIELD}"
        if piece.pages:
            prompt += (
                f"\nThe file holds pages {first} to {last} of {piece.document.pages}: its first page is page {first}. "
                "Use those page numbers."
            )
        if piece.document.kind == "pdf" and (piece.pages or not piece.layer):
            if not piece.layer:
                _check_size(0, last - first + 1)
            content, notes = self._parse(file, pdf.as_shown, first, last)
            file = self._copies.keep(content) if content else file
            prompt = with_document(f"{prompt}\n{_HAS_NOTES}", notes) if notes else prompt
            if len(prompt.encode()) > MAX_PROMPT_BYTES - BYTES_FOR_PATH_OR_FENCE and notes:
                raise InvalidInput("The PDF's notes are too long for one job. Set `pages` (--pages) to fewer pages.")
        # Under a name of ours, so that its own can be neither instructions nor part of the answer.
        stored = StoredFile(name=f"document{piece.document.suffix}", sha256=file.sha256, size=file.size)
        # Text that fits goes in the prompt, which saves the model call that would open it.
        inline = text and (self._with_layer(text) if piece.layer else with_document(prompt, text))
        if inline and len(inline.encode()) <= MAX_PROMPT_BYTES:
            task = base.task.replace(prompt=inline)
        else:
            if piece.document.kind == "pdf":
                _check_size(file.size, last - first + 1)
            task = base.task.replace(prompt=prompt, files=[stored], must_read=True)
        # The first file is for the checks and the console. A cleaned copy may have lost a page's text to a picture.
        own = file if piece.pages else whole
        uploads = {own.path: stored.replace(sha256=own.sha256, size=own.size), file.path: stored}
        return replace(base, task=task, uploads=uploads, left_out=piece.left_out, source_hash=piece.source_hash)


def _check_size(size: int, pages: int) -> None:
    if excess := pdf_excess(size, pages):
        raise InvalidInput(f"The PDF {excess}. Set `pages` (--pages) to fewer pages at a time.")


def _text(piece: Piece) -> str | None:
    """Give the text that may stand in the prompt for the document, if there is one."""
    if piece.layer:
        return piece.layer.path.read_bytes().decode()
    if piece.file and piece.document.kind == "text" and piece.file.size < MAX_PROMPT_BYTES:
        return read_text(piece.file.path)
    return None
