"""Replies that fit a caller's context: whole items up to a size, and anything larger in parts. Pure."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

from agypool.model.errors import InvalidInput

MAX_CHARACTERS = 100_000
_ROOM = MAX_CHARACTERS - 2000
"""The rest is for the protocol's framing."""
_JOIN = "Too large for one reply. Call `results` with this id and next_cursor, and join the parts to get its JSON."

Reply = dict[str, Any]


class Cursor(NamedTuple):
    item: int = 0
    offset: int = 0
    """Into the text of an item that comes in parts."""

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if not text:
            return cls()
        if match := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,12})", text):
            return cls(int(match[1]), int(match[2]))
        raise InvalidInput(f"{text[:40]!r} is not a cursor. Give a reply's next_cursor, or none for the first page.")

    def __str__(self) -> str:
        return f"{self.item}-{self.offset}"


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size(value: Any) -> int:
    """A reply holds its value twice: structured, and as text for hosts that read only that."""
    return len(json.dumps(value, ensure_ascii=False)) + len(as_text(as_text(value)))


def whole_or_part(head: Reply, value: Reply, cursor: Cursor) -> Reply:
    if not cursor.offset and size(value) <= _ROOM:
        return value
    return part(head | {"note": _JOIN}, as_text(value), cursor)


def part(head: Reply, text: str, cursor: Cursor, last: bool = True) -> Reply:
    """As much of the text as fits. Unless it is the `last` item, the cursor then moves on to the next."""
    room = _ROOM - size(head)
    piece = text[cursor.offset : cursor.offset + room // 2]
    while (needed := size(piece)) > room:
        piece = piece[: len(piece) * room // needed * 49 // 50]
    end = cursor.offset + len(piece)
    following = Cursor(cursor.item, end) if end < len(text) else None if last else Cursor(cursor.item + 1)
    return head | {"part": piece, "last_part": end >= len(text), "next_cursor": following and str(following)}


def page(head: Reply, items: Iterable[Reply], cursor: Cursor, total: int) -> Reply:
    """`items` start at the cursor. One that is too large comes alone, in parts."""
    taken: list[Reply] = []
    used = size(head)
    for item in items:
        if not cursor.offset and (used := used + size(item) + 3) <= _ROOM:
            taken.append(item)
        elif taken:
            break
        else:
            return part(head | {"results": [], "note": _JOIN}, as_text(item), cursor, last=cursor.item + 1 >= total)
    end = cursor.item + len(taken)
    return head | {"results": taken, "next_cursor": str(Cursor(end)) if taken and end < total else None}
