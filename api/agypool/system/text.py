"""Decodes the bytes of tables and text documents."""

import re
from typing import NamedTuple

lazy import chardet

_CERTAIN = ("utf-8", "utf-8-sig", "utf-16", "utf-32")
_UNICODE = ("ascii", "utf-16-le", "utf-16-be", *_CERTAIN)
_CODE_PAGES = (*(f"cp{number}" for number in (*range(1250, 1257), 932, 949)), "gb18030", "big5")
_WESTERN_WEIGHT = 2.0
"""A few accents fit several code pages about equally well, and Windows-1252 is the commonest by far."""
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


class NotText(ValueError):
    """The bytes are not readable text. The message says why, and is written to follow the file's name."""


class Decoded(NamedTuple):
    text: str
    guess: str | None = None
    """For a file that is not Unicode, this names the encoding that was taken, and a word that shows it."""
    is_overridden: bool = False
    """The caller's encoding was used, and it matters for this text."""


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    """Decode in the given encoding, or else in the likeliest. Raise NotText if that fails.

    A file that shows itself to be Unicode stays so, since one option serves a whole folder.
    """
    found = _likeliest(data)
    chosen = (
        found if found and found in _CERTAIN else encoding or found or "utf-8"
    )  # A log with colour codes counts as binary.
    try:
        text = data.decode(chosen).lstrip("\ufeff")
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise NotText(f"is not text in {chosen} (see line {line}). Save it as UTF-8, or name its encoding") from None
    if "\0" in text:
        raise NotText("is not text. Save it as UTF-8")
    if encoding or chosen in _UNICODE or not (odd := _NOT_ASCII.search(text)):
        return Decoded(text, is_overridden=chosen == encoding and found not in _CERTAIN and not text.isascii())
    before, after = text[max(odd.start() - 20, 0) : odd.start()], text[odd.end() : odd.end() + 20]
    word = re.split(r"\W", before)[-1] + odd[0] + re.split(r"\W", after)[0]
    return Decoded(text, f"was read as {chosen}, as in {word!r}. If that is wrong, give --encoding or save it as UTF-8")


def _likeliest(data: bytes) -> str | None:
    guesses = chardet.detect_all(
        data, True, max_bytes=len(data) or 1, include_encodings=_UNICODE + _CODE_PAGES, compat_names=False
    )
    best = max(guesses, key=lambda it: it["confidence"] * (_WESTERN_WEIGHT if it["encoding"] == "cp1252" else 1))
    return best["encoding"]
