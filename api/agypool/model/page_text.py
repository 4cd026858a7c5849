"""A page's text with the places of its words, as the readers give it and the checks take it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Matrix = tuple[float, float, float, float, float, float]
"""Takes (x, y) to (ax + cy + e, bx + dy + f), as in a PDF."""
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
"""A PDF's text often has such letters in the wrong order."""


class Page(NamedTuple):
    text: str
    boxes: Sequence[Box] = ()
    """Holds a box for each word of `text.split()`, on the page turned so that its lines run level. A text has none."""
    to_shown: Matrix = (1, 0, 0, 1, 0, 0)
    """Takes a point of those boxes to shares of the page as it is shown."""
    is_unread: bool = False
    """The page may show words that its text lacks, as a scan does."""
    is_ocr: bool = False
    number: int = 1


def transformed(box: Box, matrix: Matrix) -> Box:
    """Give the smallest box around the transformed corners of this one."""
    (left, top, right, bottom), (a, b, c, d, e, f) = box, matrix
    x, y, dx, dy = (left + right) / 2, (top + bottom) / 2, abs(right - left) / 2, abs(bottom - top) / 2
    x, y, dx, dy = a * x + c * y + e, b * x + d * y + f, abs(a * dx) + abs(c * dy), abs(b * dx) + abs(d * dy)
    return x - dx, y - dy, x + dx, y + dy


def union(boxes: Sequence[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)
