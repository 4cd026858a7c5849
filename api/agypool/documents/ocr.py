"""Reads a picture's words, with the PP-OCR models that RapidOCR ships. Read only through `call_limited`.

OpenCV runs the models. Of RapidOCR's own engines, ONNX Runtime has no build for Python 3.15, OpenVINO reports its use
to its maker on import, and PyTorch takes gigabytes.
"""

import math
import os
import re
import statistics
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

lazy import cv2
lazy import numpy as np
lazy from PIL import Image

from agypool.model.limited_process import extend_limit
from agypool.model.page_text import Box, Matrix, Page

_DETECTION_PIXELS, _DETECTION_STEP = 1_300_000, 32
_LINE_HEIGHT, _WIDEST_LINE = 48, 4000
_IS_INK, _IS_TEXT, _MARGIN = 0.3, 0.5, 1.6
"""These are the detection model's own thresholds, and how far it shrinks a line."""
_MOST_LINES, _TRIAL_LINES = 2000, 3
_LEGIBLE, _SURE, _LEAST_SURE_SHARE = 0.5, 0.85, 0.8
"""A page with fewer sure lines than this share has handwriting, a script that the model lacks, or too much blur."""
_SECONDS_FOR_A_PAGE, _SECONDS_FOR_A_LINE = 10.0, 0.5
_ALPHABET = re.compile(rb"\x0a\x09character\x12([\x80-\xff]*[\x00-\x7f])")
"""This starts the entry of the model's metadata that lists its characters, and holds its length."""
_FOR_A_DIGIT = re.compile(r"(?<=[0-9][.,])[OoIl]+(?![^\W\d])|(?<=[0-9])[OoIl]+(?=[.,]?[0-9])")
_DIGITS = str.maketrans("OoIl", "0011")


class _Line(NamedTuple):
    words: list[tuple[str, Box]]
    confidence: float


@cache
def has_ocr() -> bool:
    try:
        return bool(find_spec("cv2")) and _path("det").exists() and _path("rec").exists()
    except PackageNotFoundError:
        return False


def read_picture(picture: Image.Image) -> Page:
    """Read a page that may be skewed, sideways or upside down."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy would reserve memory for each core, which counts as used.
    extend_limit(_SECONDS_FOR_A_PAGE)
    pixels = np.asarray(picture.convert("RGB"))[:, :, ::-1].copy()
    if not (outlines := _detect(pixels)):
        return Page("", is_unread=True, is_ocr=True)
    longest = sorted(outlines, key=lambda outline: -max(cv2.minAreaRect(outline)[1]))
    slope = _slope(longest[:15])
    angle = max(
        (slope, slope + math.pi),
        key=lambda it: sum(_read(pixels, _box(each, it), it).confidence for each in longest[:_TRIAL_LINES]),
    )
    rows = [[_read(pixels, box, angle) for box in row] for row in _rows([_box(each, angle) for each in outlines])]
    words = [[word for line in row if line.confidence > _LEGIBLE for word in line.words] for row in rows]
    is_sure = [line.confidence > _SURE for row in rows for line in row]
    cos, sin, (width, height) = math.cos(angle), math.sin(angle), picture.size
    to_shown: Matrix = (cos / width, sin / height, -sin / width, cos / height, 0, 0)
    text = "\n".join(" ".join(word for word, _ in row) for row in words if row)
    boxes = [box for row in words for _, box in row]
    return Page(text, boxes, to_shown, is_unread=statistics.fmean(is_sure) < _LEAST_SURE_SHARE, is_ocr=True)


def _detect(pixels: Any) -> list[Any]:
    """Give the outline of each line of text."""
    height, width = pixels.shape[:2]
    scale = min(math.sqrt(_DETECTION_PIXELS / (width * height)), 2)
    size = [max(round(side * scale / _DETECTION_STEP), 1) * _DETECTION_STEP for side in (width, height)]
    chances = _run("det", cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))[0, 0]
    ink = cv2.dilate((chances > _IS_INK).astype(np.uint8), np.ones((2, 2), np.uint8))
    outlines = []
    for outline in cv2.findContours(ink, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, across, down = cv2.boundingRect(outline)
        inside = chances[y : y + down, x : x + across][ink[y : y + down, x : x + across] > 0]
        if min(across, down) > 3 and inside.mean() > _IS_TEXT:
            outlines.append((outline[:, 0] * (width / size[0], height / size[1])).astype(np.float32))
    return outlines[:_MOST_LINES]


def _slope(outlines: list[Any]) -> float:
    """Give the angle along which most of these lines lie."""
    angles = []
    for outline in outlines:
        _, (width, height), degrees = cv2.minAreaRect(outline)
        angles.append((degrees + (90 if height > width else 0) + 45) % 180 - 45)
    return math.radians(statistics.median_low(angles))


def _box(outline: Any, angle: float) -> Box:
    """Give a line's box on the page turned level."""
    cos, sin = math.cos(angle), math.sin(angle)
    points = outline @ np.array([[cos, -sin], [sin, cos]])
    (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    margin = _MARGIN * (right - left) * (bottom - top) / (2 * (right - left + bottom - top))
    return left - margin, top - margin, right + margin, bottom + margin


def _rows(boxes: list[Box]) -> list[list[Box]]:
    rows: list[list[Box]] = []
    for box in sorted(boxes, key=lambda box: box[1] + box[3]):
        first = rows[-1][0] if rows else None
        if first and box[1] + box[3] - first[1] - first[3] < 0.7 * min(box[3] - box[1], first[3] - first[1]):
            rows[-1].append(box)
        else:
            rows.append([box])
    return [sorted(row) for row in rows]


def _read(pixels: Any, box: Box, angle: float) -> _Line:
    extend_limit(_SECONDS_FOR_A_LINE)
    (left, top, right, bottom), cos, sin = box, math.cos(angle), math.sin(angle)
    to_page = np.array([[cos, -sin, left * cos - top * sin], [sin, cos, left * sin + top * cos]])
    size, flags = (math.ceil(right - left), math.ceil(bottom - top)), cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    line = cv2.warpAffine(pixels, to_page, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    width = min(max(round(size[0] / size[1] * _LINE_HEIGHT), _LINE_HEIGHT // 2), _WIDEST_LINE)
    chances = _run("rec", cv2.resize(line, (width, _LINE_HEIGHT)))[0]
    # The model gives a character, or none, for each narrow strip. A character may span several.
    best, alphabet = chances.argmax(axis=1).tolist(), _alphabet()
    strips = [at for at, index in enumerate(best) if index and (at == 0 or index != best[at - 1])]
    text = "".join(alphabet[best[at]][:1] for at in strips)
    text = _FOR_A_DIGIT.sub(lambda found: found[0].translate(_DIGITS), text)
    step, inset, words = (right - left) / len(best), (bottom - top) / 8, []
    for word in re.finditer(r"\S+", text):
        start, end = left + step * (strips[word.start()] - 0.5), left + step * (strips[word.end() - 1] + 2)
        words.append((word[0], (max(start, left), top + inset, min(end, right), bottom - inset)))
    return _Line(words, statistics.fmean([chances[at, best[at]] for at in strips] or [0]))


def _run(model: str, pixels: Any) -> Any:
    network = _network(model)
    network.setInput(cv2.dnn.blobFromImage(pixels, 1 / 127.5, mean=(127.5,) * 3))
    return network.forward()


@cache
def _network(model: str) -> Any:
    cv2.setNumThreads(1)  # Several documents are read at once, and each thread's stack counts as memory.
    return cv2.dnn.readNetFromONNX(str(_path(model)))


@cache
def _alphabet() -> list[str]:
    content = _path("rec").read_bytes()
    *_, entry = _ALPHABET.finditer(content)
    length = sum((byte & 0x7F) << 7 * at for at, byte in enumerate(entry[1]))
    return ["", *content[entry.end() : entry.end() + length].decode().removesuffix("\n").split("\n"), " "]


def _path(model: str) -> Path:
    return Path(str(distribution("rapidocr").locate_file(f"rapidocr/models/PP-OCRv6_{model}_small.onnx")))
