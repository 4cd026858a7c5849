"""Makes a batch from documents: one job for each, or for each part of a long PDF."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, get_args
from uuid import uuid4

from agypool.documents import pdf
from agypool.documents.copies import Copies, Copy
from agypool.documents.discover import SourceFile
from agypool.documents.identify import Document, inspect, read_text, unreadable
from agypool.documents.media import pdf_excess
from agypool.documents.parsing import TooComplex, parse
from agypool.model.base import digest, replace_surrogates
from agypool.model.batch import MAX_JOBS, ReadMode
from agypool.model.errors import InvalidInput
from agypool.model.extract_spec import ExtractSpec
from agypool.model.job import StoredFile
from agypool.model.reuse import request_hash, reuse_key
from agypool.model.spec import MAX_PROMPT_BYTES
from agypool.model.task import with_document
from agypool.submit.batch import BatchItem, Submission
from agypool.submit.extraction_base_job import base_job, reuse_task, table_layout
from agypool.submit.packing import SMALL
from agypool.submit.prepare import JobPreparer, PreparedJob

_T = TypeVar("_T")
_IS_TEXT_LAYER = "The document is the text layer of a PDF. Each page starts with its number in brackets."
_MOST_FILES_NAMED = 3


@dataclass(frozen=True)
class _Piece:
    source: SourceFile
    document: Document
    file: Copy | None
    """Holds the submit's copy of the whole document, if that could be read."""
    pages: tuple[int, int] | None = None
    """Holds the first and last page, for a part of a PDF."""
    layer: Copy | None = None
    """Holds the PDF's text, if that goes in the prompt in place of the file."""
    packed: bool = False

    @property
    def page_range(self) -> tuple[int, int]:
        return self.pages or (1, self.document.pages or 1)


class Extraction:
    """The documents of an ExtractSpec, checked and ready to start. An unreadable one becomes a failed row.

    Each is read once, into a copy. All else comes from that copy, so a later change to the file changes nothing.
    """

    def __init__(self, preparer: JobPreparer, spec: ExtractSpec, outputs: Collection[Path] = ()) -> None:
        self.spec = spec
        self._base = base_job(preparer, spec)
        self._layout = table_layout(spec, self._base.spec.schema)
        self._reuse_task = reuse_task(spec, self._base)
        self._identity = request_hash(self._reuse_task, self._base.choice.model, self._base.choice.effort)
        self._read = cache(self._pieces_for_mode)
        first_path, sources = preparer.documents(spec.paths, outputs)
        self._name = replace_surrogates(first_path)[-80:] + (" ..." if len(spec.paths) > 1 else "")
        self._copies = Copies(preparer.scratch / uuid4().hex)
        self._too_complex: dict[Path, str] = {}
        pieces_of = self._survey if spec.sample else self._take
        self._pieces = [piece for source in sources for piece in pieces_of(source)]
        if len(self._pieces) > MAX_JOBS:
            raise InvalidInput(f"That makes {len(self._pieces):,} jobs, and a batch takes {MAX_JOBS:,}. Split it.")
        readable = [piece for piece in self._pieces if not piece.document.problem]
        self.readable = len(readable)
        self._left_out: list[_Piece] = []
        if spec.sample and readable:
            self._left_out = [piece for piece in self._pieces if piece.document.problem]
            self._pieces = self._sample(readable, min(spec.sample, len(readable)))
        elif spec.sample:
            self._pieces, self._left_out = self._pieces[:1], self._pieces[1:]
        if spec.compare and not any(piece.layer or piece.packed for piece in self._read("text")):
            raise InvalidInput("No PDF in the sample has text on every page, so there is nothing to compare.")
        modes = dict.fromkeys([spec.read, *(get_args(ReadMode) if spec.compare else ())])
        self.submissions = {read: self._submission(read) for read in modes}
        """Holds the read mode that was asked for and then, for a comparison, the other."""

    def discard_copies(self) -> None:
        """Free the disk once all batches are stored. The submissions give no items after this."""
        self._copies.discard()

    def _submission(self, read: ReadMode) -> Submission:
        pieces = self._read(read)
        rows = [(piece.source.label, self._reuse_key(piece) or piece.document.problem) for piece in pieces]
        return Submission(
            kind="extract",
            name=self._name,
            total=len(pieces),
            fingerprint=digest([rows, self._identity, self._layout.model_dump(), self._base.spec.metadata], 40),
            layout=self._layout,
            first=self._base,
            requirements=[self._base.requirement],
            items=partial(self._items, pieces),
            notes=list(self._notes(pieces, read)),
            pack=self.spec.pack,
            # A sample is small, and is how one looks into a paused run.
            command=None if self.spec.sample else digest([list(map(os.path.abspath, self.spec.paths)), self._identity]),
            reuse_task=self._reuse_task,
        )

    def _notes(self, pieces: Sequence[_Piece], read: ReadMode) -> Iterator[str]:
        failed = [*(piece for piece in pieces if piece.document.problem), *self._left_out]
        for piece in failed[:_MOST_FILES_NAMED]:
            yield f"{piece.source.label} gets a failed row: {piece.document.problem}"
        if (more := len(failed) - _MOST_FILES_NAMED) > 0:
            yield f"So do {more:,} more."
        text_sizes = [piece.file.size for piece in pieces if piece.file and piece.document.kind == "text"]
        if long := sum(size > MAX_PROMPT_BYTES for size in text_sizes):
            yield (
                f"{long:,} text(s) are too long for one message. agy reads such a text in parts, which can cost many "
                "times its size; the sdk engine sends it in one call."
            )
        files = sum(bool(piece.file) and piece.document.kind == "pdf" and not piece.layer for piece in pieces)
        if files and read == "text":
            yield f"{files:,} PDF(s) go as files, since a page has no text or the text is too long."
        elif files and self.spec.pack > 1 and not self.spec.compare:
            yield f"{files:,} PDF(s) go one to a run, since only text is packed. --read text packs them too."

    def _survey(self, source: SourceFile) -> list[_Piece]:
        """Give a document's pieces without a copy or a hash, which a sample needs of only a few."""
        return self._cut(source, inspect(source.path), None)

    def _sample(self, readable: Sequence[_Piece], count: int) -> list[_Piece]:
        """Choose pieces from all over the input, since neighbours tend to be alike, and take their documents."""
        take, sample = cache(self._take), []
        for chosen in (readable[index * len(readable) // count] for index in range(count)):
            pieces = take(chosen.source)
            # The file may have changed since the survey.
            sample.append(next((piece for piece in pieces if piece.pages == chosen.pages), pieces[-1]))
        return sample

    def _take(self, source: SourceFile) -> list[_Piece]:
        try:
            file = self._copies.take(source.path)
        except InvalidInput as error:
            return [_Piece(source, unreadable(source.path, error.message), None)]
        if (document := inspect(file.path)).problem:
            file.path.unlink()
        return self._cut(source, document, None if document.problem else file)

    def _cut(self, source: SourceFile, document: Document, file: Copy | None) -> list[_Piece]:
        size = self.spec.pages
        if not (size and document.pages and document.pages > size):
            return [_Piece(source, document, file)]
        firsts = range(1, document.pages + 1, size)
        return [_Piece(source, document, file, (first, min(first + size - 1, document.pages))) for first in firsts]

    def _pieces_for_mode(self, read: ReadMode) -> list[_Piece]:
        """Give the pieces as this read mode sends them. In a comparison, only the text side is packed."""
        pieces = self._pieces
        if read == "text":
            pieces = list(map(self._as_text, pieces))
        if self.spec.pack == 1 or (self.spec.compare and read == "file"):
            return pieces
        return [replace(piece, packed=_is_small(piece)) for piece in pieces]

    def _as_text(self, piece: _Piece) -> _Piece:
        """Add a PDF's text, if every page has some and it fits a prompt. A file keeps memory flat."""
        if not (piece.file and piece.document.kind == "pdf"):
            return piece
        try:
            text = self._parse(piece.file, pdf.numbered_text, *piece.page_range, MAX_PROMPT_BYTES)
        except TooComplex as error:
            return replace(piece, document=piece.document._replace(problem=error.message), file=None)
        if text and len(self._with_layer(text).encode()) <= MAX_PROMPT_BYTES:
            return replace(piece, layer=self._copies.keep(text.encode()))
        return piece

    def _parse(self, file: Copy, parser: Callable[..., _T], *arguments: int) -> _T:
        """Parse a part of a PDF. After one was too complex no other is tried, or each could take the whole limit."""
        if file.path not in self._too_complex:
            try:
                return parse(parser, file.path, *arguments)
            except TooComplex as error:
                self._too_complex[file.path] = error.message
        raise TooComplex(self._too_complex[file.path])

    def _with_layer(self, text: str) -> str:
        return with_document(f"{self._base.task.prompt}\n{_IS_TEXT_LAYER}", text)

    def _reuse_document(self, piece: _Piece) -> list[Any] | None:
        pack = piece.packed and self.spec.pack
        return [piece.file.sha256, piece.pages, bool(piece.layer), pack] if piece.file else None

    def _reuse_key(self, piece: _Piece) -> str | None:
        document = self._reuse_document(piece)
        return reuse_key(self._identity, document) if document else None

    def _items(self, pieces: Sequence[_Piece], start: int) -> Iterator[BatchItem]:
        for piece in pieces[start:]:
            row = {"_file": piece.source.label}
            if self.spec.pages:
                first, last = piece.pages or (1, piece.document.pages)
                row["_pages"] = f"{first}-{last}" if last else ""
            try:
                text = _text(piece)
                prepared = self._prepare(piece, text)
                text_to_pack = text if piece.packed else None
                reuse = (self._reuse_key(piece), self._reuse_document(piece))
                yield BatchItem(prepared, row, *reuse, piece.document.problem, text_to_pack)
            except InvalidInput as error:  # it is too large, or this part is damaged
                yield BatchItem(self._base, row, problem=error.message)

    def _prepare(self, piece: _Piece, text: str | None) -> PreparedJob:
        base, file = self._base, piece.file
        if not file:
            return base
        prompt, (first, last) = base.task.prompt, piece.page_range
        if piece.pages:
            file = self._copies.keep(self._parse(file, pdf.part, first, last))
            prompt += (
                f"\nThe file holds pages {first} to {last} of {piece.document.pages}: its first page is page {first}. "
                "Use those page numbers."
            )
        # Under a name of ours, so that its own can be neither instructions nor part of the answer.
        stored = StoredFile(name=f"document{piece.document.suffix}", sha256=file.sha256, size=file.size)
        # Text that fits goes in the prompt, which saves the model call that would open it.
        inline = text and (self._with_layer(text) if piece.layer else with_document(prompt, text))
        if inline and len(inline.encode()) <= MAX_PROMPT_BYTES:
            task = base.task.replace(prompt=inline)
        elif piece.document.kind == "pdf" and (excess := pdf_excess(file.size, last - first + 1)):
            raise InvalidInput(f"The PDF {excess}. Set `pages` (--pages) to fewer pages at a time.")
        else:
            task = base.task.replace(prompt=prompt, files=[stored], must_read=True)
        # The file is stored either way, for `verify` and the console.
        return replace(base, task=task, uploads={file.path: stored})


def _is_small(piece: _Piece) -> bool:
    if piece.layer:
        return piece.layer.size <= SMALL
    return bool(piece.file and piece.document.kind == "text" and piece.file.size <= SMALL)


def _text(piece: _Piece) -> str | None:
    """Give the text that may stand in the prompt for the document, if there is one."""
    if piece.layer:
        return piece.layer.path.read_bytes().decode()
    if piece.file and piece.document.kind == "text" and piece.file.size < MAX_PROMPT_BYTES:
        return read_text(piece.file.path)
    return None
