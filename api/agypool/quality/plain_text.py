"""Removes the differences of case, accents, typography and script of digits from a text."""

import re
import unicodedata
from functools import lru_cache

UNSPACED = "\u0e00-\u0eff\u2e80-\ud7ff"
"""These scripts are written without spaces, so each character is a word."""
LETTER = rf"[^\W\d_{UNSPACED}]"
TOKEN = re.compile(rf"[0-9]+|{LETTER}(?:{LETTER}|[\u0300-\u036f\xad\u200b])*|[^\W_]")
"""This matches a run of digits or of letters."""
NO_BREAK = "\xa0"
_MARKS = re.compile("[\u0300-\u036f\xad\u200b]")
_SAME = {"-": "‐‑‒–—", "'": "‘’ʼ´`\u066c", '"': "“”„", ".": "\u066b", NO_BREAK: "\xa0\u2009\u202f"}


class _Characters(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        base = _MARKS.sub("", unicodedata.normalize("NFKD", character)).lower()
        self[code] = str(int(character)) if character.isdecimal() else base if len(base) == 1 else character
        return self[code]


_CHARACTERS = _Characters({ord(each): usual for usual, others in _SAME.items() for each in others})
_CHARACTERS |= {ord(each): each for each in "¹²³⁰⁴⁵⁶⁷⁸⁹"}  # A footnote's mark is no digit of the amount before it.


def plain(text: str) -> str:
    """Simplify a text character by character, so that each stays at its offset."""
    return text.translate(_CHARACTERS)


@lru_cache(maxsize=4096)
def token_key(token: str) -> str:
    """Finish what `plain` cannot do in place, such as taking a ligature apart."""
    return token if token.isascii() else _MARKS.sub("", unicodedata.normalize("NFKD", token).casefold())


def words_of(text: str) -> list[str]:
    return [token_key(token) for token in TOKEN.findall(plain(text))]
