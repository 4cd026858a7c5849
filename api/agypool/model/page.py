"""A page of a long list. Every list is a walk that gives each item with its cursor."""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

FIRST_PAGE = "0"
CURSOR = r"^[0-9]{1,15}(:[jb]-[0-9a-z-]{1,40})?$"


class Page[Item](NamedTuple):
    items: list[Item]
    next: str | None
    """The cursor of the next page, if there is one."""


def take_page[Item](walk: Iterable[tuple[str, Item]], limit: int) -> Page[Item]:
    found = list(islice(walk, limit + 1))
    return Page([item for _, item in found[:limit]], found[limit][0] if len(found) > limit else None)
