"""Tells, from its first bytes, which conversion a file needs."""

import re
from typing import Literal

from agypool.documents.media import image_ending, pdf_start

Format = Literal["package", "archive", "mailbox", "mail", "html", "picture", "text", "locked pdf"]
"""A package is a ZIP, OLE or RTF file, whose parts tell whether it is an Office file, a mail or an archive."""
_SIGNATURES: dict[Format, bytes] = {
    "package": rb"PK\x03\x04|PK\x05\x06|\xd0\xcf\x11\xe0|\{\\rtf",
    "archive": rb"\x1f\x8b|.{257}ustar[\0 ]",
    "picture": rb"II[*+]\0|MM\0[*+]|BM....\0\0\0\0|....ftypavi[fs]",
}
_OPENINGS: dict[Format, bytes] = {
    "mailbox": rb"From \S+ [^\n]*\d\d:\d\d[^\n]*\n[\w-]+:",
    "mail": rb"(?i)(?:[\w-]+:[^\n]*\n(?:[ \t][^\n]*\n)*)*(?:mime-version|received|return-path|message-id): ?[<1fb]",
    "html": rb"(?i)(?:\xef\xbb\xbf)?\s*(?:<\?xml[^>]*>\s*)?(?:<!doctype html|<html|<table)",
}
_ENDINGS: dict[str, Format] = {
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".eml", ".mht", ".mhtml"), "mail"),
}


def format_of(head: bytes, ending: str) -> Format | None:
    """Give None for a PDF, an image or a text that a model takes as it is."""
    # An archive can hold a PDF's header too, so it comes first.
    if found := next((name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None):
        return found
    if (
        image_ending(head)
        or (ending not in _ENDINGS and pdf_start(head, ending) is not None)
        or head.startswith(b"%PDF-")
    ):
        return None
    if ending in _ENDINGS or ending == ".md":
        return _ENDINGS.get(ending)
    return next((name for name, opening in _OPENINGS.items() if re.match(opening, head)), None)
