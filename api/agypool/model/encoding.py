"""Defines the option that names the encoding of a user's text."""

from typing import Annotated

from pydantic import AfterValidator

from agypool.model.errors import InvalidInput


def is_encoding(name: str) -> bool:
    try:
        return bool("a".encode(name))
    except LookupError, ValueError:
        return False


def check_encoding(name: str) -> str:
    if not is_encoding(name):
        raise InvalidInput(f"There is no encoding {name[:40]!r}. Name one such as utf-8, cp1252 or cp932.")
    return name


Encoding = Annotated[str, AfterValidator(check_encoding)]
ENCODING_HELP = "The encoding of text files that are not Unicode, such as cp1250, in place of a guess."
