"""Turns an Office or OpenDocument file into the text that it shows, with anydoc."""

import io
import re
import textwrap
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count

import anydoc
lazy import msoffcrypto
lazy from msoffcrypto.exceptions import DecryptionError, FileFormatError, InvalidKeyError, ParseError

from agypool.documents.converted import Text, counted
from agypool.documents.members import MAX_UNPACKED_BYTES
from agypool.documents.office_repairs import repaired
from agypool.documents.passwords import locked
from agypool.documents.pdf import PICTURE
from agypool.model.errors import InvalidInput

_UNREAD_IN_RTF = re.compile(rb"\\(?:v|deleted|formfield)[\\\s{]|\\super(?:\\[a-z]+-?[0-9]*)*\s+[0-9]")
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
_OTHER_PARTS = {"comment": "comments", "xl/charts/": "charts", "/oleObject": "embedded files"}
"""A file has these things if the name of one of its parts holds the key."""


def to_text(data: bytes) -> Text:
    kind, left_out = anydoc.format_from_bytes(data), list[str]()
    if kind == "doc" or (kind == "rtf" and _UNREAD_IN_RTF.search(data)):
        # anydoc would run hidden, deleted and raised text into the words around it.
        raise InvalidInput(f"This .{kind} file cannot be read reliably. Save it as DOCX or PDF.")
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as package:
                _check(package)
                left_out = [
                    what for key, what in _OTHER_PARTS.items() if any(key in name for name in package.namelist())
                ]
                data = repaired(package, kind) or data
        document = anydoc.to_document(data, kind)
    except anydoc.EncryptedError:
        raise locked("file") from None
    except anydoc.ResourceLimitError as error:
        raise InvalidInput(f"The file is too large or too complex ({error.limit}). Split it.") from None
    except anydoc.UnsupportedError:
        raise InvalidInput(
            "The file is damaged, or has an unsupported type. Get a new copy, or save it as PDF."
        ) from None
    except anydoc.ConvertError, zipfile.BadZipFile, SyntaxError, KeyError:
        raise InvalidInput("The file is damaged. Get a new copy.") from None
    writer = _Writer()
    notes = (f"[^{note.id}]: {writer.blocks(note.blocks)}" for note in document.notes)
    text = "\n\n".join([writer.blocks(document.blocks), *notes])
    if not any(map(str.isalnum, text.replace(PICTURE, ""))):
        raise InvalidInput("The file has no text" + (", only pictures. Save it as PDF." if writer.pictures else "."))
    left_out += ["any headers and footers"] if kind == "rtf" else []
    return Text(text, [*counted(writer.pictures, "picture"), *left_out])


def _check(package: zipfile.ZipFile) -> None:
    if sum(part.file_size for part in package.infolist()) > MAX_UNPACKED_BYTES:
        raise InvalidInput(f"The file is over {MAX_UNPACKED_BYTES // 1_000_000} MB when unpacked. Split it.")
    if any(_UNCALCULATED.search(package.read(name)) for name in package.namelist() if "worksheets/sheet" in name):
        raise InvalidInput("A formula has no saved result. Open the file in a spreadsheet program, and save it.")


def unlocked(data: bytes, passwords: Sequence[str]) -> bytes:
    """Decrypt a file of Microsoft Office. One that is not locked stays as it is."""
    try:
        if not (file := msoffcrypto.OfficeFile(io.BytesIO(data))).is_encrypted():
            return data
    except FileFormatError, ParseError, OSError:
        return data
    for password in passwords:
        with suppress(InvalidKeyError, DecryptionError):
            file.load_key(password=password)
            file.decrypt(plain := io.BytesIO())
            return plain.getvalue()
    raise locked("file", passwords)


class _Writer:
    """Writes anydoc's model as text. Its own Markdown has escapes and emphasis, which would change the values."""

    def __init__(self) -> None:
        self.pictures = 0

    def blocks(self, blocks: Sequence[anydoc.Block], between: str = "\n\n") -> str:
        return between.join(filter(str.strip, map(self._block, blocks)))

    def _block(self, block: anydoc.Block) -> str:
        if table := block.table:
            return "\n".join(self._table(table))
        if listed := block.list:
            marks = (f"{number}." if listed.marker != "bullet" else "-" for number in count(listed.start))
            items = (
                (item.marker_label or mark, self.blocks(item.blocks, "\n"))
                for mark, item in zip(marks, listed.items, strict=False)
            )
            return "\n".join(f"{mark} {text}".replace("\n", "\n  ") for mark, text in items)
        if block.kind == "block_quote":  # A slide's notes come as one.
            return textwrap.indent(self.blocks(block.blocks or ()), "> ")
        text = block.text or self._inlines(block.content or ())
        return f"{'#' * block.level} {text}" if block.level and text else text

    def _table(self, table: anydoc.Table) -> Iterator[str]:
        above: list[str] = []
        for number, slots in enumerate(table.grid):
            # A cell that spans rows is repeated in each, so that every row can be read by itself.
            cells = [
                self.blocks(cell.blocks, "\n")
                if (cell := slot.cell)
                else "".join(above[at : at + 1]) * (slot.origin_row != number)
                for at, slot in enumerate(slots)
            ]
            above = cells
            if table.kind == "layout" or len(cells) == 1:
                yield from filter(None, cells)
            elif any(cells) or not number:
                yield "| " + " | ".join(cell.replace("|", "\\|").replace("\n", "<br>") for cell in cells) + " |"
                yield from ["|" + " --- |" * len(cells)] * (number == 0)

    def _inlines(self, inlines: Sequence[anydoc.Inline]) -> str:
        return "".join(map(self._inline, inlines))

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text":
                return f"~~{inline.text}~~" if inline.style and inline.style.strike else inline.text or ""
            case "link":
                text, target = self._inlines(inline.content or ()), inline.target
                return (
                    f"{text} ({target.value})"
                    if target and target.kind == "external" and text not in target.value
                    else text
                )
            case "image":
                self.pictures += 1
                return PICTURE
            case "checkbox":
                return "[x] " if inline.checked else "[ ] "
            case "note_ref":
                return f"[^{inline.note_id}]"
        return "\n" if inline.kind == "line_break" else inline.text or ""
