"""Decodes the bytes of tables and text documents."""

import re

# Any bytes pass for Windows-1252. Text in another encoding shows itself by what no Western text holds.
_GARBLED = re.compile(
    r"[\x80-\x9f]"
    r"|[À-ÿ]{5}|(?<![A-Za-zÀ-ÿ])[À-ÿ]{3,4}(?![A-Za-z])"  # words of another alphabet
    r"|[ÂÃ][¡-¿]|â€"  # UTF-8 with stray bytes
    r"|[a-z][ŠŒŽŸ]|[A-Za-z][‚ƒ„†‡ˆ‰³¹£¥][a-z]"  # Mac, DOS and Central European letters
)


class NotText(ValueError):
    """The bytes are not readable text. The message says why, and is written to follow the file's name."""


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 with its byte-order mark, or Windows-1252. Raise NotText for anything else."""
    from bs4.dammit import UnicodeDammit

    # The candidates are tried in order. Latin-1 takes anything, so the library never gets to guess by statistics.
    found = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "iso-8859-1"])
    text = found.unicode_markup or ""
    if "\0" in text:
        raise NotText("is not text, or is UTF-16 without a byte-order mark. Save it as UTF-8")
    if not (found.original_encoding or "utf").startswith("utf") and (odd := _GARBLED.search(text)):
        line = text.count("\n", 0, odd.start()) + 1
        raise NotText(f"is not in UTF-8, UTF-16 or Windows-1252 (see line {line}). Save it as UTF-8")
    return text.lstrip("\ufeff")
