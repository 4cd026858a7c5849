"""Makes a batch from documents: one job for each reading of each, or for each part of a long PDF."""

import os
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import get_args
from uuid import uuid4

from agypool.documents.converted import Options
from agypool.documents.copies import Copies
from agypool.documents.discover import SourceFile, is_excluded
from agypool.documents.intake import Intake, Taken
from agypool.documents.passwords import read_passwords
from agypool.model.base import digest, replace_surrogates
from agypool.model.batch import MAX_JOBS, ReadMode
from agypool.model.errors import InvalidInput
from agypool.model.extract_spec import ExtractSpec
from agypool.model.limited_process import MOST_CHILDREN
from agypool.model.reuse import input_key
from agypool.model.spec import MAX_PROMPT_BYTES
from agypool.submit.answers import spread
from agypool.submit.batch import BatchItem, Submission
from agypool.submit.extraction_base_job import BaseJob
from agypool.submit.packing import SEVERAL_DOCUMENTS
from agypool.submit.pieces import Piece, PieceJobs
from agypool.submit.prepare import JobPreparer

_MOST_FILES_NAMED = 3
_AT_A_TIME = 100


class Extraction:
    """The documents of an ExtractSpec, checked and ready to start. An unreadable one becomes a failed row.

    Each is read once, into a copy. All else comes from that copy, so a later change to the file changes nothing.
    """

    def __init__(self, preparer: JobPreparer, spec: ExtractSpec, outputs: Collection[Path] = ()) -> None:
        self.spec = spec
        self._base = BaseJob(preparer, spec)
        self._merges = self._base.layout.merge
        self._read = cache(self._rows_for_mode)
        first_path, sources = preparer.documents(spec.paths, outputs)
        self._name = replace_surrogates(first_path)[-80:] + (" ..." if len(spec.paths) > 1 else "")
        passwords: Sequence[str] = ()
        if spec.password_file:
            passwords = read_passwords(secret := preparer.own_file(spec.password_file))
            sources = (source for source in sources if not _is_same_file(source, secret))
        self._copies = Copies(preparer.scratch / uuid4().hex)
        intake = Intake(self._copies, Options(passwords, spec.encoding, spec.exclude))
        self._take = lambda source: self._cut(source, intake.take(source))
        self._jobs = PieceJobs(self._base, self._copies, spec.pack)
        sources = (source for source in sources if not is_excluded(source.label, spec.exclude))
        describe = partial(intake.survey, counts_pages=bool(spec.pages)) if spec.sample else intake.take
        self._pieces = [piece for source in sources for piece in self._cut(source, describe(source))]
        if not self._pieces:
            raise InvalidInput("No documents are left to read. Check the paths, and the patterns of `exclude`.")
        if len(self._pieces) > MAX_JOBS:
            raise _too_many(len(self._pieces))
        readable = [piece for piece in self._pieces if not piece.document.problem]
        self._readable = len(readable)
        self._unsampled: list[Piece] = []
        if spec.sample and readable:
            self._unsampled = [piece for piece in self._pieces if piece.document.problem]
            self._pieces = self._taken(spread(readable, spec.sample))
        elif spec.sample:
            self._pieces, self._unsampled = self._pieces[:1], self._pieces[1:]
        if spec.compare and not any(piece.layer or piece.packed for (piece,) in self._read("text")):
            raise InvalidInput("No PDF in the sample can go as text, so there is nothing to compare.")
        self._modes = dict.fromkeys([spec.read, *(get_args(ReadMode) if spec.compare else ())])
        self.submissions = {read: self._submission(read) for read in self._modes}
        """Holds the read mode that was asked for and then, for a comparison, the other."""

    def discard_copies(self) -> None:
        """Free the disk once all batches are stored. The submissions give no items after this."""
        self._copies.discard()

    def _submission(self, read: ReadMode) -> Submission:
        base, rows = self._base, self._read(read)
        pieces = [piece for row in rows for piece in row]
        if len(pieces) > MAX_JOBS:
            raise _too_many(len(pieces))
        keys = [(piece.label, self._jobs.reuse_key(piece) or piece.document.problem) for piece in pieces]
        paths = list(map(os.path.abspath, self.spec.paths))
        return Submission(
            kind="extract",
            name=self._name,
            total=len(rows),
            extra_jobs=len(pieces) - len(rows),
            fingerprint=digest([keys, base.identity, base.layout.identity, base.prepared.spec.metadata], 40),
            layout=base.layout.replace(left_out=any(piece.left_out for piece in pieces)),
            first=base.prepared,
            requirements=[base.prepared.requirement],
            items=partial(self._items, rows),
            notes=list(dict.fromkeys(note for mode in self._modes for note in self._notes(self._read(mode), mode))),
            pack=self.spec.pack,
            pack_prompt=f"{base.prepared.task.prompt}\n{SEVERAL_DOCUMENTS}",
            sampled_from=max(self._readable, 1) if self.spec.sample else 0,
            # A sample is small, and is how one looks into a paused run.
            command=None if self.spec.sample else digest([paths, base.identity]),
            reuse_task=base.reuse_task,
            answer_schema=base.schema,
            instructions=self.spec.prompt and digest(self.spec.prompt, 12),
            field_keys=base.field_keys,
            # A comparison would otherwise set an answer beside itself.
            reuses_fields=not self.spec.compare,
        )

    def _notes(self, rows: Sequence[Sequence[Piece]], read: ReadMode) -> Iterator[str]:
        pieces = [piece for row in rows for piece in row if not piece.reading]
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

    def _taken(self, sample: Sequence[Piece]) -> list[Piece]:
        """Take the documents of the pieces that were only surveyed."""
        take, taken = cache(self._take), []
        for chosen in sample:
            pieces = [chosen] if chosen.file else take(chosen.source)
            # The file may have changed since the survey.
            taken += [piece for piece in pieces if piece.pages == chosen.pages][:1] or pieces[-1:]
        return taken

    def _cut(self, source: SourceFile, documents: Sequence[Taken]) -> list[Piece]:
        """Give a piece for each row. A document whose parts are merged is cut only once the sample is drawn."""
        size = None if self._merges else self.spec.pages
        return [part for taken in documents for part in Piece(source, *taken).cut(size)]

    def _rows_for_mode(self, read: ReadMode) -> list[list[Piece]]:
        """Give each row's pieces as this read mode sends them. In a comparison, only the text side is packed."""
        packs, rows = self.spec.pack > 1 and not (self.spec.compare and read == "file"), []
        for whole in self._pieces:
            parts = whole.cut(self.spec.pages if self._merges and whole.file else None)
            first = list(map(self._jobs.as_text, parts)) if read == "text" else parts
            is_read_twice = self.spec.readings == 2 and all(piece.file for piece in first)
            second = list(map(self._jobs.second_reading, parts, first, strict=True)) if is_read_twice else []
            rows.append([replace(piece, packed=piece.is_small) if packs else piece for piece in first] + second)
        return rows

    def _items(self, rows: Sequence[Sequence[Piece]], start: int) -> Iterator[BatchItem]:
        for at in range(start, len(rows), _AT_A_TIME):
            chunk = rows[at : at + _AT_A_TIME]
            if sum(row[0].document.kind == "pdf" for row in chunk) < _AT_A_TIME // 2:
                yield from map(self._item, chunk)
                continue
            # Each thread only waits for a process that looks at a PDF's pages.
            threads = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_CHILDREN))
            try:
                yield from threads.map(self._item, chunk)
            finally:
                threads.shutdown(cancel_futures=True)

    def _item(self, pieces: Sequence[Piece]) -> BatchItem:
        (item, *others), piece, layout = map(self._jobs.item, pieces), pieces[0], self._base.layout
        item.row, item.others = {"_file": piece.label}, others
        if "_pages" in layout.columns:
            first, last = piece.pages or (1, piece.document.pages)
            item.row["_pages"] = f"{first}-{last}" if last and not layout.each else ""
        # What is decided about a text, or about records, holds only for that prompt or that kind of record.
        subject = self.spec.prompt if layout.text else layout.each
        content = [piece.identity, None if self._merges else piece.pages, *([subject] if subject else [])]
        for each in (item, *others):
            each.input = input_key(content) if piece.identity else None
        return item


def _too_many(jobs: int) -> InvalidInput:
    return InvalidInput(f"That makes {jobs:,} jobs, and a batch takes {MAX_JOBS:,}. Split it.")


def _is_same_file(source: SourceFile, other: Path) -> bool:
    with suppress(OSError):
        return source.path.samefile(other)
    return False


def _first_few(notes: Sequence[str], of_the_rest: str) -> Iterator[str]:
    yield from notes[:_MOST_FILES_NAMED]
    if (more := len(notes) - _MOST_FILES_NAMED) > 0:
        yield f"{more:,} more {of_the_rest}."
