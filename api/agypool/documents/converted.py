"""Describes what a conversion takes and gives."""

from collections.abc import Sequence
from typing import NamedTuple

from agypool.documents.copies import Copy


class Options(NamedTuple):
    passwords: Sequence[str] = ()
    encoding: str | None = None
    exclude: Sequence[str] = ()


class Text(NamedTuple):
    """A document as plain text, with its tables in Markdown."""

    text: str
    left_out: Sequence[str] = ()
    guess: str | None = None
    """Says which encoding was taken, if that was a guess."""
    is_overridden: bool = False
    """The text depends on the `encoding` option."""


class Member(NamedTuple):
    """A file inside an archive or a mail."""

    name: str
    file: Copy | None
    problem: str | None = None


class Converted(NamedTuple):
    file: Copy | None = None
    """Holds the document as text or as a PDF. An archive has only members."""
    left_out: Sequence[str] = ()
    guess: str | None = None
    is_overridden: bool = False
    members: Sequence[Member] = ()


def counted(count: int, what: str) -> list[str]:
    """Word so many left-out things, such as `2 pictures`."""
    return [f"{count:,} {what}{'s' * (count > 1)}"] if count else []
