"""Decodes a mail into its text and its attachments."""

import email.policy
import io
import mimetypes
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from email.errors import CloseBoundaryNotFoundDefect
from email.message import EmailMessage
from typing import NamedTuple

from PIL import Image
lazy from olefile import OleFileIO
lazy from oxmsg import Message

from agypool.documents import html
from agypool.documents.converted import Text
from agypool.model.errors import InvalidInput
from agypool.system.text import decode

_HEADERS = ("From", "To", "Cc", "Date", "Subject")
_SIGNATURES = ("pkcs7-signature", "x-pkcs7-signature", "pgp-signature")
_ENCRYPTED = ("application/pkcs7-mime", "application/x-pkcs7-mime", "multipart/encrypted")
_SUPERSETS = {"iso-8859-1": "cp1252", "us-ascii": "utf-8"}
_SMALLEST_DOCUMENT_PIXELS = 400
_DAMAGED = "The mail is damaged or cut short. Get a new copy."
_CONTENT_ID = 0x3712


class Attachment(NamedTuple):
    name: str
    content: bytes | None
    """This is None if the mail only links to the file, or holds it in Outlook's own form."""
    content_id: str = ""


class Mail(NamedTuple):
    body: Text
    attachments: list[Attachment]


def read_eml(data: bytes) -> Mail:
    message = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf").lstrip(), policy=email.policy.default)
    if message.get_content_type() in _ENCRYPTED:
        raise InvalidInput("The mail is encrypted, or is sealed in its signature. Save it from a mail program as PDF.")
    bodies, attachments = [], []
    for part in _shown_parts(message):
        is_file = part.get_filename() or part.is_attachment()
        if part.get_content_type() in ("text/plain", "text/html") and not is_file:
            bodies.append((part.get_content_subtype() == "html", _decoded(part)))
        elif part.get_content_subtype() not in _SIGNATURES:
            attachments.append(_attachment(part))
    return _mail({name: str(message[name] or "") for name in _HEADERS}, bodies, attachments)


def read_msg(data: bytes) -> Mail:
    try:
        return _read_msg(data)
    except AssertionError, LookupError, OSError, TypeError, ValueError, struct.error:  # oxmsg has no error of its own
        raise InvalidInput(_DAMAGED) from None


def _read_msg(data: bytes) -> Mail:
    with OleFileIO(io.BytesIO(data)) as file:  # It gives what is left of a stream, and no error.
        if any(len(file.openstream(name).read()) < file.get_size(name) for name in file.listdir()):
            raise InvalidInput(_DAMAGED)
    message = Message.load(data)
    recipients = ", ".join(f"{each.name} <{each.email_address}>" for each in message.recipients)
    headers = {"From": message.sender, "To": recipients, "Date": message.sent_date, "Subject": message.subject}
    attachments = [
        Attachment(
            each.file_name or "attachment",
            each.file_bytes if each.attached_by_value else None,
            each.properties.str_prop_value(_CONTENT_ID) or "",
        )
        for each in message.attachments
    ]
    body = (True, message.html_body) if message.html_body else (False, message.body or "")
    return _mail({name: str(value or "") for name, value in headers.items()}, [body], attachments)


def _mail(headers: dict[str, str], bodies: list[tuple[bool, str]], attachments: list[Attachment]) -> Mail:
    """Join a mail's parts. A small picture that its HTML shows, such as a logo, is no attachment."""
    texts = [
        html.from_markup(text) if is_html else Text(text.replace("\r\n", "\n").strip()) for is_html, text in bodies
    ]
    shown = {name for is_html, text in bodies if is_html for name in re.findall(r"cid:([^\s\"'<>)]+)", text)}
    files = [each for each in attachments if not (each.content_id in shown and _is_small_picture(each.content))]
    head = "\n".join(f"{name}: {value}" for name, value in headers.items() if value)
    text = "\n\n".join(filter(None, [head, *(each.text for each in texts)]))
    return Mail(Text(text, [what for each in texts for what in each.left_out]), files)


def _is_small_picture(content: bytes | None) -> bool:
    with suppress(OSError, Image.DecompressionBombError), Image.open(io.BytesIO(content or b"")) as picture:
        return min(picture.size) < _SMALLEST_DOCUMENT_PIXELS
    return False


def _says_something(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in ("text/plain", "text/html")
    return is_text and bool(re.search(r"\w", re.sub(r"<[^<>]*>|&nbsp;", "", _decoded(part))))


def _shown_parts(part: EmailMessage) -> Iterator[EmailMessage]:
    """Give the parts that are no containers. Of alternatives, a mail program shows the last, which is the richest."""
    if part.get_content_maintype() != "multipart":
        yield part
        return
    if not part.is_multipart() or any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in part.defects):
        raise InvalidInput(_DAMAGED)
    inner = [list(_shown_parts(each)) for each in part.iter_parts()]  # type: ignore[arg-type]
    if part.get_content_subtype() == "alternative":
        readable = [parts for parts in inner if any(map(_says_something, parts))]
        inner = [*readable[-1:], *(parts for parts in inner if not any(parts is each for each in readable))]
    for parts in inner:
        yield from parts


def _decoded(part: EmailMessage) -> str:
    content, declared = part.get_payload(decode=True), part.get_content_charset()
    assert isinstance(content, bytes)
    # Mail programs often name the wrong encoding, or none.
    with suppress(LookupError, ValueError):
        return content.decode(_SUPERSETS.get(declared or "", declared or "utf-8"))
    return decode(content).text


def _attachment(part: EmailMessage) -> Attachment:
    if part.get_content_maintype() == "message" and part.is_multipart():
        content = part.get_payload(0).as_bytes()  # type: ignore[union-attr]
    else:
        content = part.get_payload(decode=True)
    name, ending = part.get_filename() or "attachment", mimetypes.guess_extension(part.get_content_type()) or ""
    return Attachment(name if "." in name else name + ending, content, str(part["Content-ID"] or "").strip("<> "))
