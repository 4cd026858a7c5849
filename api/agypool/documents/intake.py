"""Takes in a user's file, and gives the documents in it, each in a form that a model can read."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from agypool.documents.convert import convert
from agypool.documents.converted import Options
from agypool.documents.copies import Copies, Copy
from agypool.documents.discover import SourceFile
from agypool.documents.formats import Format, format_of
from agypool.documents.identify import Document, inspect, reading, unreadable
from agypool.documents.media import read_head
from agypool.documents.members import MAX_DEPTH, OVER_BOUNDS, Room
from agypool.documents.parsing import parse
from agypool.documents.passwords import locked
from agypool.model.errors import InvalidInput

_OFFICE_ENDINGS = (".docx", ".xlsx", ".xls", ".pptx", ".ppt", ".odt", ".ods", ".odp", ".rtf")


class Taken(NamedTuple):
    label: str
    document: Document
    file: Copy | None = None
    """Holds the submit's copy of what the model is to read."""
    identity: str = ""
    """Stands for the user's own bytes, so that a newer converter makes nobody pay again."""
    left_out: Sequence[str] = ()
    source_hash: str | None = None
    """Holds the hash of the file that the user named, which may be an archive."""


class Intake:
    def __init__(self, copies: Copies, options: Options) -> None:
        self._copies, self._options = copies, options
        self._room = Room()

    def take(self, source: SourceFile) -> list[Taken]:
        """Copy a file, reading it once. A bad file gives a document with a `problem`, never an exception."""
        self._room = Room()
        try:
            file = (
                self._copies.write(source.fetch(), source.path.suffix)
                if source.fetch
                else self._copies.take(source.path)
            )
            return [taken._replace(source_hash=file.sha256) for taken in self._documents(source.label, file, 0)]
        except InvalidInput as error:
            return [Taken(source.label, unreadable(source.path, error.message))]

    def survey(self, source: SourceFile, counts_pages: bool) -> list[Taken]:
        """Describe a file's documents with as little work as can be, since a sample takes only a few."""
        unopened = [Taken(source.label, Document("text", ".txt"))]
        try:
            if source.fetch or (kind := _format_of(source.path)) == "html" or (kind == "picture" and not counts_pages):
                return unopened
        except InvalidInput as error:
            return [Taken(source.label, unreadable(source.path, error.message))]
        if kind == "package" and source.path.suffix.lower() in _OFFICE_ENDINGS:
            return unopened
        if kind or self._conversion_of(document := inspect(source.path, self._options.encoding)) == "locked pdf":
            return self.take(source)
        return [Taken(source.label, document)]

    def _documents(self, label: str, file: Copy, depth: int) -> Iterator[Taken]:
        try:
            if not (kind := _format_of(file.path)):
                document = inspect(file.path, self._options.encoding)
                if not (kind := self._conversion_of(document)):
                    yield self._taken(label, document, file, file.sha256)
                    return
            converted = parse(convert, file.path, kind, label, self._copies.new_folder(), self._room, self._options)
        except InvalidInput as error:
            if error.code == OVER_BOUNDS:
                raise
            yield Taken(label, unreadable(file.path, error.message))
            return
        file.path.unlink()
        sizes = [member.file.size if member.file else 0 for member in converted.members]
        self._room = self._room.less(len(sizes), sum(sizes))
        if converted.file:
            document = inspect(converted.file.path, "utf-8")._replace(guess=converted.guess)
            identity = f"{file.sha256} {self._options.encoding}" if converted.is_overridden else file.sha256
            yield self._taken(label, document, converted.file, identity)._replace(left_out=converted.left_out)
        if converted.members and depth >= MAX_DEPTH:
            raise InvalidInput(f"Its archives or mails are nested more than {MAX_DEPTH} deep. Unpack it.", OVER_BOUNDS)
        for name, member, problem in converted.members:
            if member:
                yield from self._documents(f"{label}/{name}", member, depth + 1)
            else:
                yield Taken(f"{label}/{name}", unreadable(Path(name), problem or ""))

    def _conversion_of(self, document: Document) -> Format | None:
        """Name what a PDF or a text still needs. A text becomes UTF-8, so that no later step guesses otherwise."""
        if document.problem:
            return "locked pdf" if self._options.passwords and document.problem == locked("PDF").message else None
        return "text" if document.kind == "text" and (document.guess or self._options.encoding) else None

    def _taken(self, label: str, document: Document, file: Copy, identity: str) -> Taken:
        if document.problem:
            file.path.unlink()
            return Taken(label, document)
        return Taken(label, document, file, identity)


def _format_of(path: Path) -> Format | None:
    with reading(path):
        return format_of(read_head(path), path.suffix.lower())
