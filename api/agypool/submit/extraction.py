"""Makes a batch from documents: one job for each, or for each part of a long PDF."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, get_args
from uuid import uuid4

from agypool.documents import pdf
from agypool.documents.converted import Options, counted
from agypool.documents.copies import Copies, Copy
from agypool.documents.discover import SourceFile, is_excluded
from agypool.documents.identify import Document, read_text
from agypool.documents.intake import Intake, Taken
from agypool.documents.media import pdf_excess
from agypool.documents.parsing import TooComplex, parse
from agypool.documents.passwords import read_passwords
from agypool.model.base import digest, replace_surrogates
from agypool.model.batch import MAX_JOBS, ReadMode
from agypool.model.errors import InvalidInput
from agypool.model.extract_spec import ExtractSpec
from agypool.model.job import StoredFile
from agypool.model.limited_process import MOST_CHILDREN
from agypool.model.reuse import request_hash, reuse_key
from agypool.model.spec import MAX_PROMPT_BYTES
from agypool.model.task import with_document
from agypool.submit.answers import spread
from agypool.submit.batch import BatchItem, Submission
from agypool.submit.extraction_base_job import BYTES_FOR_PATH_OR_FENCE, base_job, extraction_layout, reuse_task
from agypool.submit.packing import SEVERAL_DOCUMENTS, SMALL
from agypool.submit.prepare import JobPreparer, PreparedJob

_IS_TEXT_LAYER = "The document is the text layer of a PDF. Each page starts with its number in brackets."
_HAS_NOTES = "The PDF's annotations say the following, which is part of the document."
_MOST_FILES_NAMED = 3
_AT_A_TIME = 100


@dataclass(frozen=True)
class _Piece:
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
        self._layout = extraction_layout(spec, self._base.spec.schema)
        self._reuse_task = reuse_task(spec, self._base)
        self._identity = request_hash(self._reuse_task, self._base.choice.model, self._base.choice.effort)
        self._read = cache(self._pieces_for_mode)
        first_path, sources = preparer.documents(spec.paths, outputs)
        self._name = replace_surrogates(first_path)[-80:] + (" ..." if len(spec.paths) > 1 else "")
        passwords: Sequence[str] = ()
        if spec.password_file:
            passwords = read_passwords(secret := preparer.own_file(spec.password_file))
            sources = (source for source in sources if not _is_same_file(source, secret))
        self._copies = Copies(preparer.scratch / uuid4().hex)
        intake = Intake(self._copies, Options(passwords, spec.encoding, spec.exclude))
        self._take = lambda source: self._cut(source, intake.take(source))
        self._too_complex: dict[Path, str] = {}
        sources = (source for source in sources if not is_excluded(source.label, spec.exclude))
        describe = partial(intake.survey, counts_pages=bool(spec.pages)) if spec.sample else intake.take
        self._pieces = [piece for source in sources for piece in self._cut(source, describe(source))]
        if not self._pieces:
            raise InvalidInput("No documents are left to read. Check the paths, and the patterns of `exclude`.")
        if len(self._pieces) > MAX_JOBS:
            raise InvalidInput(f"That makes {len(self._pieces):,} jobs, and a batch takes {MAX_JOBS:,}. Split it.")
        readable = [piece for piece in self._pieces if not piece.document.problem]
        self._readable = len(readable)
        self._unsampled: list[_Piece] = []
        if spec.sample and readable:
            self._unsampled = [piece for piece in self._pieces if piece.document.problem]
            self._pieces = self._taken(spread(readable, spec.sample))
        elif spec.sample:
            self._pieces, self._unsampled = self._pieces[:1], self._pieces[1:]
        if spec.compare and not any(piece.layer or piece.packed for piece in self._read("text")):
            raise InvalidInput("No PDF in the sample can go as text, so there is nothing to compare.")
        self._modes = dict.fromkeys([spec.read, *(get_args(ReadMode) if spec.compare else ())])
        self.submissions = {read: self._submission(read) for read in self._modes}
        """Holds the read mode that was asked for and then, for a comparison, the other."""

    def discard_copies(self) -> None:
        """Free the disk once all batches are stored. The submissions give no items after this."""
        self._copies.discard()

    def _submission(self, read: ReadMode) -> Submission:
        pieces = self._read(read)
        rows = [(piece.label, self._reuse_key(piece) or piece.document.problem) for piece in pieces]
        return Submission(
            kind="extract",
            name=self._name,
            total=len(pieces),
            fingerprint=digest([rows, self._identity, self._layout.identity, self._base.spec.metadata], 40),
            layout=self._layout.replace(left_out=any(piece.left_out for piece in pieces)),
            first=self._base,
            requirements=[self._base.requirement],
            items=partial(self._items, pieces),
            notes=list(dict.fromkeys(note for mode in self._modes for note in self._notes(self._read(mode), mode))),
            pack=self.spec.pack,
            pack_prompt=f"{self._base.task.prompt}\n{SEVERAL_DOCUMENTS}",
            sampled_from=max(self._readable, 1) if self.spec.sample else 0,
            # A sample is small, and is how one looks into a paused run.
            command=None if self.spec.sample else digest([list(map(os.path.abspath, self.spec.paths)), self._identity]),
            reuse_task=self._reuse_task,
        )

    def _notes(self, pieces: Sequence[_Piece], read: ReadMode) -> Iterator[str]:
        failed = [*(piece for piece in pieces if piece.document.problem), *self._unsampled]
        yield from _first_few(
            [f"{piece.label} gets a failed row: {piece.document.problem}" for piece in failed], "get one"
        )
        guessed = [f"{piece.label} {piece.document.guess}." for piece in pieces if piece.document.guess]
        yield from _first_few(guessed, "are not Unicode")
        cut = [f"{piece.label} is read without: {', '.join(piece.left_out)}." for piece in pieces if piece.left_out]
        yield from _first_few(cut, "lose something, which --details names. Save a file as PDF to keep all of it")
        text_sizes = [piece.file.size for piece in pieces if piece.file and piece.document.kind == "text"]
        if long := sum(size > MAX_PROMPT_BYTES for size in text_sizes):
            yield (
                f"{long:,} text(s) are too long for one message. agy reads such a text in parts, which can cost many "
                "times its size; the sdk engine sends it in one call."
            )
        files = sum(bool(piece.file) and piece.document.kind == "pdf" and not piece.layer for piece in pieces)
        if files and read == "text":
            yield f"{files:,} PDF(s) go as files, since their text does not stand for every page, or is too long."
        elif files and self.spec.pack > 1 and not self.spec.compare:
            yield f"{files:,} PDF(s) go one to a run, since only text is packed. --read text packs them too."

    def _taken(self, sample: Sequence[_Piece]) -> list[_Piece]:
        """Take the documents of the pieces that were only surveyed."""
        take, taken = cache(self._take), []
        for chosen in sample:
            pieces = [chosen] if chosen.file else take(chosen.source)
            # The file may have changed since the survey.
            taken += [piece for piece in pieces if piece.pages == chosen.pages][:1] or pieces[-1:]
        return taken

    def _cut(self, source: SourceFile, documents: Sequence[Taken]) -> list[_Piece]:
        pieces, size = [], self.spec.pages
        for taken in documents:
            whole, pages = _Piece(source, *taken), taken.document.pages or 0
            if size and pages > size:
                pieces += [replace(whole, pages=(at, min(at + size - 1, pages))) for at in range(1, pages + 1, size)]
            else:
                pieces.append(whole)
        return pieces

    def _pieces_for_mode(self, read: ReadMode) -> list[_Piece]:
        """Give the pieces as this read mode sends them. In a comparison, only the text side is packed."""
        pieces = self._pieces
        if read == "text":
            pieces = list(map(self._as_text, pieces))
        if self.spec.pack == 1 or (self.spec.compare and read == "file"):
            return pieces
        return [replace(piece, packed=_is_small(piece)) for piece in pieces]

    def _as_text(self, piece: _Piece) -> _Piece:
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

    def _parse[T](self, file: Copy, parser: Callable[..., T], *arguments: int) -> T:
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
        return [piece.identity, piece.pages, bool(piece.layer), pack] if piece.file else None

    def _reuse_key(self, piece: _Piece) -> str | None:
        document = self._reuse_document(piece)
        return reuse_key(self._identity, document) if document else None

    def _items(self, pieces: Sequence[_Piece], start: int) -> Iterator[BatchItem]:
        for at in range(start, len(pieces), _AT_A_TIME):
            chunk = pieces[at : at + _AT_A_TIME]
            if sum(piece.document.kind == "pdf" for piece in chunk) < _AT_A_TIME // 2:
                yield from map(self._item, chunk)
                continue
            # Each thread only waits for a process that looks at a PDF's pages.
            threads = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_CHILDREN))
            try:
                yield from threads.map(self._item, chunk)
            finally:
                threads.shutdown(cancel_futures=True)

    def _item(self, piece: _Piece) -> BatchItem:
        row = {"_file": piece.label}
        if self.spec.pages:
            first, last = piece.pages or (1, piece.document.pages)
            row["_pages"] = f"{first}-{last}" if last else ""
        try:
            text = _text(piece)
            prepared = self._prepare(piece, text)
        except InvalidInput as error:  # it is too large, or this part is damaged
            return BatchItem(self._base, row, problem=error.message)
        reuse = (self._reuse_key(piece), self._reuse_document(piece))
        return BatchItem(prepared, row, *reuse, piece.document.problem, text if piece.packed else None)

    def _prepare(self, piece: _Piece, text: str | None) -> PreparedJob:
        if not (whole := piece.file):
            return self._base
        base, file = self._base, whole
        prompt, (first, last) = base.task.prompt, piece.page_range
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


def _is_same_file(source: SourceFile, other: Path) -> bool:
    with suppress(OSError):
        return source.path.samefile(other)
    return False


def _check_size(size: int, pages: int) -> None:
    if excess := pdf_excess(size, pages):
        raise InvalidInput(f"The PDF {excess}. Set `pages` (--pages) to fewer pages at a time.")


def _first_few(notes: Sequence[str], of_the_rest: str) -> Iterator[str]:
    yield from notes[:_MOST_FILES_NAMED]
    if (more := len(notes) - _MOST_FILES_NAMED) > 0:
        yield f"{more:,} more {of_the_rest}."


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
