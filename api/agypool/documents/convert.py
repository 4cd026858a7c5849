"""Converts one file, and copies out its members. Call `convert` only through `call_limited`."""

import io
import mailbox
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

lazy import olefile

from agypool.documents import pdf
from agypool.documents.converted import Converted, Options, Text
from agypool.documents.copies import Copies
from agypool.documents.formats import Format
from agypool.documents.media import read_head
from agypool.documents.members import Members, Room
from agypool.model.errors import InvalidInput
from agypool.system.text import NotText, decode
lazy from agypool.documents import html, mail, office, pictures

_OLE = b"\xd0\xcf\x11\xe0"
_OUTLOOK_STREAM = "__properties_version1.0"
_OFFICE_PARTS = {"[Content_Types].xml", "content.xml", "META-INF/container.xml", "Index/Document.iwa"}


def convert(path: Path, kind: Format, label: str, folder: Path, room: Room, options: Options) -> Converted:
    """Write the results to the new `folder`."""
    copies, head = Copies(folder), read_head(path)
    members = Members(copies, label, room, options)
    if kind == "picture":
        return Converted(copies.keep(pictures.to_pdf(path), ".pdf"))
    if kind == "locked pdf":
        return Converted(copies.keep(pdf.unlocked(path, options.passwords), ".pdf"))
    if kind == "mailbox":
        with closing(mailbox.mbox(path, create=False)) as mails:
            for number, key in enumerate(mails.keys(), 1):
                members.add(f"{number}.eml", [mails.get_bytes(key)])
        return Converted(members=members.found)
    if kind == "archive" or (head.startswith(b"PK") and not _is_office_file(path)):
        members.add_archive(path, head)
        if not (members.found or members.has_excluded):
            raise InvalidInput("The archive holds no documents.")
        return Converted(members=members.found)
    try:
        text = _to_text(path.read_bytes(), kind, members, options)
    except NotText as error:
        raise InvalidInput(f"The file {error}.") from None
    if not (text.text.strip() or members.found):
        raise InvalidInput("The file shows no text. Save it as PDF.")
    file = copies.keep(text.text.encode(errors="replace"), ".txt") if text.text.strip() else None
    return Converted(file, text.left_out, text.guess, text.is_overridden, members.found)


def _to_text(data: bytes, kind: Format, members: Members, options: Options) -> Text:
    if kind == "text":
        text, guess, is_overridden = decode(data, options.encoding)
        return Text(text, (), guess, is_overridden)
    if kind == "html":
        return html.from_bytes(data, options.encoding)
    if kind == "mail" or _is_outlook_file(data):
        body, attachments = mail.read_eml(data) if kind == "mail" else mail.read_msg(data)
        for name, content, _ in attachments:
            members.add(name, _attached(content))
        return body

    return office.to_text(office.unlocked(data, options.passwords) if data.startswith(_OLE) else data)


def _attached(content: bytes | None) -> Iterator[bytes]:
    if content is None:
        raise InvalidInput("The attachment is a link, or an item of Outlook's own. Save it as a file.")
    yield content


def _is_office_file(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return not _OFFICE_PARTS.isdisjoint(archive.namelist()) and path.suffix.lower() != ".zip"
    return path.suffix.lower() != ".zip"


def _is_outlook_file(data: bytes) -> bool:
    with suppress(OSError):
        return data.startswith(_OLE) and bool(olefile.OleFileIO(io.BytesIO(data)).exists(_OUTLOOK_STREAM))
    return False
