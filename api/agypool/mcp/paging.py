"""Fits replies to a caller's context: whole items up to a size, and anything larger in parts."""

import json
import re
from collections.abc import Sequence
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
    """Counts characters into the text of an item that comes in parts."""

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if not text:
            return cls()
        if match := re.fullmatch(r"([0-9]{1,12})-([0-9]{1,12})", text):
            return cls(int(match[1]), int(match[2]))
        raise InvalidInput(f"{text[:40]!r} is not a cursor. Give a reply's next_cursor, or none for the first page.")

    def __str__(self) -> str:
        return f"{self.item}-{self.offset}"


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def size(value: Any) -> int:
    """Count the characters of a value in a reply, which holds it twice: structured, and as text."""
    return len(json.dumps(value, ensure_ascii=False)) + len(as_text(as_text(value)))


def whole_or_part(head: Reply, value: Reply, cursor: Cursor) -> Reply:
    if not cursor.offset and size(value) <= _ROOM:
        return value
    return part(head | {"note": _JOIN}, as_text(value), cursor)


def with_fewer(value: Reply, examples: str) -> Reply:
    """Leave out the last of a reply's examples, until it fits."""
    while value[examples] and size(value) > _ROOM:
        value = value | {examples: value[examples][:-1]}
    return value


def part(head: Reply, text: str, cursor: Cursor, next_item: Cursor | None = None) -> Reply:
    """Give as much of the text as fits. After its last part, the cursor moves on to `next_item`."""
    room = _ROOM - size(head)
    piece = text[cursor.offset : cursor.offset + room // 2]
    while (needed := size(piece)) > room:
        piece = piece[: len(piece) * room // needed * 49 // 50]
    end = cursor.offset + len(piece)
    following = Cursor(cursor.item, end) if end < len(text) else next_item
    return head | {"part": piece, "last_part": end >= len(text), "next_cursor": following and str(following)}


def page(head: Reply, items: Sequence[tuple[int, Reply]], cursor: Cursor, limit: int) -> Reply:
    """Fill a page from items that start at the cursor, each with its index. One that is too large comes in parts."""
    following = [*(Cursor(index) for index, _ in items), None]
    taken: list[Reply] = []
    used = size(head)
    for index, item in items[:limit]:
        if not cursor.offset and (used := used + size(item) + 3) <= _ROOM:
            taken.append(item)
        elif taken:
            break
        else:
            at = Cursor(index, cursor.offset)
            return part(head | {"results": [], "note": _JOIN}, as_text(item), at, following[1])
    return head | {"results": taken, "next_cursor": following[len(taken)] and str(following[len(taken)])}
