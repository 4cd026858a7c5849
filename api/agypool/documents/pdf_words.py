"""Finds where the words of a PDF's page stand."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pypdfium2 import PdfMatrix, raw

from agypool.documents.pdf_annotations import Line
from agypool.model.page_text import Box, Matrix, transformed, union

HYPHENS = "\x02\ufffe"
"""pdfium gives a hyphen at the end of a line as one of these, and drops the break."""
_WORD = re.compile(rf"(\s*)([^\s{HYPHENS}]*[{HYPHENS}]|[^\s{HYPHENS}]+)")
_MOST_LEFT_OUT = 1000
_TOUCHING = 0.14
"""Letters that are nearer than this share of their height belong to one word. A space takes twice as much."""


class Words(NamedTuple):
    text: str
    boxes: Sequence[Box] = ()
    """These are in the page's own space."""
    direction: tuple[int, int] = (1, 0)
    """Most of the text runs this way."""


def read_words(layer: Any, text: str) -> Words:
    """Give a box for each word of a text layer, and mend the words that pdfium has wrongly joined or parted."""
    words, boxes, directions = list[str](), list[Box](), Counter({(1, 0): 0})
    for gap, word, start, end in _words(layer, text):
        # Only a word's two ends are looked up, since each call is slow.
        first, last = _box(layer, start), _box(layer, end)
        dx, dy = last[0] - first[0], last[1] - first[1]
        if word.isdigit() and -dy > abs(dx) and not raw.FPDFText_GetCharAngle(layer, start):
            # pdfium takes a column of single digits for one word that runs downwards.
            words.append(gap + "\n".join(word))
            boxes += [_box(layer, start + at) for at in range(len(word))]
            continue
        directions[(1 if dx > 0 else -1, 0) if abs(dx) > abs(dy) else (0, 1 if dy > 0 else -1)] += end - start
        if gap == " " and words and words[-1][-1].isalpha() and word[0].islower() and _touches(boxes[-1], first):
            words[-1] += word  # It takes some kerning for a space, as in "J anuary".
            boxes[-1] = union([boxes[-1], last])
        else:
            words.append(gap + word)
            boxes.append(union([first, last]))
    return Words("".join(words), boxes, directions.most_common(1)[0][0])


def levelled(lines: list[Line], words: Words, to_shown: Any) -> tuple[list[Box], Matrix]:
    """Give the boxes of these lines' words and then the layer's, turned so that the text runs level."""
    dx, dy = words.direction
    turn = (dx, dy, dy, -dx, 0, 0)  # This is its own inverse.
    boxes = [box for line in lines for box in _spread(line, transformed(line.box, turn))]
    return boxes + [transformed(box, turn) for box in words.boxes], PdfMatrix(*turn).multiply(to_shown).get()


def _words(layer: Any, text: str) -> Iterator[tuple[str, str, int, int]]:
    """Give the space before each word, the word, and the index in the layer of its first and last character."""
    count, at = layer.count_chars(), 0
    # The text leaves out what is no character, and joins the two halves of one that needs both.
    own = text if len(text) == count else "".join(chr(raw.FPDFText_GetUnicode(layer, it)) for it in range(count))
    for gap, word in _WORD.findall(text.rstrip()):
        found = own.find(word.rstrip(HYPHENS), at, at + len(gap) + len(word) + _MOST_LEFT_OUT)
        start = found if found >= 0 else at + len(gap)
        at = start + len(word)
        yield gap, word, min(start, count - 1), min(at, count) - 1


def _box(layer: Any, index: int) -> Box:
    raw.FPDFText_GetLooseCharBox(layer.raw, index, box := raw.FS_RECTF())
    return box.left, box.bottom, box.right, box.top


def _touches(before: Box, after: Box) -> bool:
    slack = _TOUCHING * (after[3] - after[1])
    return abs(after[0] - before[2]) < slack and abs(after[1] - before[1]) < slack


def _spread(line: Line, box: Box) -> list[Box]:
    """Share a field's box among the words of its value. Its label is printed elsewhere, and takes no room."""
    (left, top, right, bottom), count = box, len(line.value.split())
    step = (right - left) / max(count, 1)
    label = [(left, top, left, bottom)] * (len(line.text.split()) - count)
    return label + [(left + step * at, top, left + step * (at + 1), bottom) for at in range(count)]
