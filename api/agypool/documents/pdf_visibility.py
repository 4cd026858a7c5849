"""Finds the text of a PDF's page that nobody can see, by drawing the page with and without it."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from typing import Any, NamedTuple

import pypdfium2
from PIL import Image, ImageChops
from pypdfium2 import raw

_LONGEST_SIDE = 2500
_NOTICEABLE = [0] * 3 + [255] * 253
"""This maps a difference of grey to whether it shows. It errs towards keeping faint text."""
_GLARING = [0] * 48 + [255] * 208
_MOST_GROUPS = 8
_PALE = 160
_RECTANGLE_SEGMENTS = 5
_Box = tuple[int, int, int, int]


class Drawn(NamedTuple):
    """An object of a page, in drawing order."""

    handle: Any
    kind: int
    form: Any
    """The form object that holds it, if it is not on the page itself."""
    box: _Box
    """Its left, top, right and bottom in the page's picture."""
    is_tiny: bool
    """It is less than a point high or wide."""
    is_cut: bool
    """It is text that reaches past the page, or past its clipping path."""


class Hidden(NamedTuple):
    objects: list[int]
    """Holds the indexes of the text objects of which nothing shows."""
    characters: list[int]
    """Holds the indexes, in the page's text, of hidden characters in the other objects."""
    has_undrawn: bool
    """Some text is never drawn. It then stands for something else that is, such as a scan."""


class PageView:
    def __init__(self, page: Any) -> None:
        self._page = page
        self._scale = min(1.0, _LONGEST_SIDE / max(*page.get_size(), 1))
        width, height = (max(round(side * self._scale), 1) for side in page.get_size())
        self.size: tuple[int, int] = (width, height)
        self._matrix = self._to_picture()
        self.objects = list(self._walk(None, self._matrix))

    @property
    def to_shares(self) -> Any:
        """Give the matrix from the page's space to shares of its picture."""
        return self._matrix.scale(1 / self.size[0], 1 / self.size[1])

    def picture(self) -> Image.Image:
        width, height = self.size
        bitmap = pypdfium2.PdfBitmap.new_native(width, height, raw.FPDFBitmap_Gray)
        bitmap.fill_rect((255, 255, 255, 255), 0, 0, width, height)
        raw.FPDF_RenderPageBitmap(bitmap, self._page, 0, 0, width, height, 0, raw.FPDF_ANNOT)
        picture: Image.Image = bitmap.to_pil().copy()
        bitmap.close()
        return picture

    def hidden(self) -> Hidden:
        """Find text that is invisible, covered, clipped, tiny or off the page."""
        groups, overlapped = self._groups()
        undrawn = groups.pop(None, [])
        inks = self._inks(list(groups.values()))
        inkless = {index for index, ink in inks.items() if not ink.crop(self.objects[index].box).getbbox()}
        tiny = {at for at, each in enumerate(self.objects) if each.is_tiny and each.kind == raw.FPDF_PAGEOBJ_TEXT}
        objects, characters = set(undrawn), []
        if inks or tiny:
            with closing(self._page.get_textpage()) as layer:
                for index in (inkless | tiny) - objects:
                    text = utf16(raw.FPDFTextObj_GetText, self.objects[index].handle, layer)
                    # A space leaves no ink, and a point or a dash is rightly tiny.
                    if text.strip() if index in inkless else sum(map(str.isalnum, text)) > 1:
                        objects.add(index)
                characters = self._inkless_characters(layer, {at: inks[at] for at in overlapped - objects})
        return Hidden(sorted(objects), characters, bool(undrawn))

    def _inks(self, groups: list[list[int]]) -> dict[int, Image.Image]:
        """Give, for each object, the pixels that its group changes. Hidden text often lies under another group's."""
        inks: dict[int, Image.Image] = {}
        whole = self.picture() if groups else Image.Image()
        for group in filter(None, [*groups[:_MOST_GROUPS], list(chain(*groups[_MOST_GROUPS:]))]):
            with self.without(group):
                inks |= dict.fromkeys(group, ImageChops.difference(whole, self.picture()).point(_NOTICEABLE))
        return inks

    def _inkless_characters(self, layer: Any, inks: dict[int, Image.Image]) -> list[int]:
        """Find the letters and digits of these objects that change no pixel, as under a box on part of a line."""
        by_address, found = {address(self.objects[index].handle): ink for index, ink in inks.items()}, []
        for at in range(layer.count_chars() if inks else 0):
            ink = by_address.get(address(raw.FPDFText_GetTextObject(layer, at)))
            if ink and chr(raw.FPDFText_GetUnicode(layer, at)).isalnum():
                left, top, right, bottom = self._matrix.on_rect(*layer.get_charbox(at))
                box = (int(left), int(top), int(right) + 1, int(bottom) + 1)
                if 0 < right - left < self.size[0] and 0 < bottom - top < self.size[1] and not ink.crop(box).getbbox():
                    found.append(at)
        return found

    @contextmanager
    def without(self, indexes: Iterable[int]) -> Iterator[None]:
        handles = [self.objects[index].handle for index in indexes]
        for handle in handles:
            raw.FPDFPageObj_SetIsActive(handle, False)
        try:
            yield
        finally:
            for handle in handles:
                raw.FPDFPageObj_SetIsActive(handle, True)

    def _groups(self) -> tuple[dict[object, list[int]], set[int]]:
        """Sort the text by what may hide it, and leave out what nothing can. None is for text that is never drawn.

        The second value has the text of which only a part may be hidden.
        """
        groups: dict[object, list[int]] = {}
        overlapped = set()
        covered, dark = (Image.new("1", (self.size[0] + 1, self.size[1] + 1)) for _ in range(2))
        fills = {at: each for at, each in enumerate(self.objects) if _fills(each)}
        for each in fills.values():
            if each.kind == raw.FPDF_PAGEOBJ_PATH and _lightness(each.handle)[0] < _PALE:
                dark.paste(1, each.box)
        for index, (handle, kind, form, box, _, is_cut) in reversed(list(enumerate(self.objects))):
            if index in fills:
                covered.paste(1, box)
            if kind != raw.FPDF_PAGEOBJ_TEXT:
                continue
            mode, (lightness, opacity) = raw.FPDFTextObj_GetTextRenderMode(handle), _lightness(handle)
            if mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or (mode == raw.FPDF_TEXTRENDERMODE_FILL and not opacity):
                groups.setdefault(None, []).append(index)
                continue
            line = (box[0], middle := (box[1] + box[3]) // 2, box[2], middle + 1)
            is_covered = bool(fills and covered.crop(line).getbbox())
            if is_covered or is_cut or (fills and dark.crop(line).getbbox()):
                overlapped.add(index)
            is_faint = lightness > _PALE or opacity < 255 or mode != raw.FPDF_TEXTRENDERMODE_FILL
            if any(risks := (is_faint, is_covered, _layer(handle), address(form))) or index in overlapped:
                groups.setdefault(risks, []).append(index)
        return groups, overlapped

    def _to_picture(self) -> Any:
        """Give the matrix from the page's space to the picture's, which allows for its rotation and its crop box."""
        x, y, corners = ctypes.c_double(), ctypes.c_double(), []
        for across, down in ((0, 0), (1, 0), (0, 1)):
            raw.FPDF_DeviceToPage(self._page, 0, 0, 1, 1, 0, across, down, x, y)
            corners.append((x.value, y.value))
        (x0, y0), (x1, y1), (x2, y2) = corners
        width, height = self.size
        a, b, c, d = (x1 - x0) / width, (y1 - y0) / width, (x2 - x0) / height, (y2 - y0) / height
        area = a * d - b * c or 1
        return pypdfium2.PdfMatrix(
            d / area, -b / area, -c / area, a / area, (c * y0 - d * x0) / area, (b * x0 - a * y0) / area
        )

    def _walk(self, form: Any, matrix: Any) -> Iterator[Drawn]:
        count, get = (
            (raw.FPDFFormObj_CountObjects, raw.FPDFFormObj_GetObject)
            if form
            else (raw.FPDFPage_CountObjects, raw.FPDFPage_GetObject)
        )
        parent, bounds, (width, height) = form or self._page.raw, [ctypes.c_float() for _ in range(4)], self.size
        (a, b, c, d, e, f), (left, bottom, right, top) = matrix.get(), bounds
        for index in range(count(parent)):
            kind = raw.FPDFPageObj_GetType(handle := get(parent, index))
            if kind == raw.FPDF_PAGEOBJ_FORM:
                raw.FPDFPageObj_GetMatrix(handle, own := raw.FS_MATRIX())
                yield from self._walk(handle, pypdfium2.PdfMatrix.from_raw(own).multiply(matrix))
            elif raw.FPDFPageObj_GetBounds(handle, *bounds):
                # This is `matrix.on_rect`, which would take most of a plain page's time.
                x, y = (left.value + right.value) / 2, (bottom.value + top.value) / 2
                dx, dy = right.value - x, top.value - y
                x, y, dx, dy = (
                    a * x + c * y + e,
                    b * x + d * y + f,
                    abs(a * dx) + abs(c * dy),
                    abs(b * dx) + abs(d * dy),
                )
                x0, y0, x1, y1 = x - dx, y - dy, x + dx, y + dy
                box = (_within(x0 - 1, width), _within(y0 - 1, height), _within(x1 + 2, width), _within(y1 + 2, height))
                is_cut = kind == raw.FPDF_PAGEOBJ_TEXT and (
                    min(x0, y0, width - x1, height - y1) < 0 or _is_clipped(handle, *(side.value for side in bounds))
                )
                yield Drawn(handle, kind, form, box, min(x1 - x0, y1 - y0) < self._scale, is_cut)


def looks_alike(one: Image.Image, other: Image.Image) -> bool:
    """Compare two pictures of a page. Rewriting a page can move an edge by a part of a pixel, which does not count."""
    return one.size == other.size and not ImageChops.difference(one, other).point(_GLARING).getbbox()


def utf16(getter: Callable[..., int], *arguments: Any) -> str:
    """Call one of pdfium's functions that write a text into a buffer."""
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")


def _within(position: float, limit: int) -> int:
    return int(position) if 0 <= position <= limit else limit if position > limit else 0


def _fills(drawn: Drawn) -> bool:
    """Tell whether an object paints an area, and not only lines."""
    if drawn.kind != raw.FPDF_PAGEOBJ_PATH or drawn.is_tiny:
        return drawn.kind != raw.FPDF_PAGEOBJ_TEXT and not drawn.is_tiny
    raw.FPDFPath_GetDrawMode(drawn.handle, fill := ctypes.c_int(), ctypes.c_int())
    return bool(fill.value)


def _lightness(handle: Any) -> tuple[int, int]:
    """Give the lightness and the opacity of an object's fill, from 0 to 255."""
    red, green, blue, alpha = ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(), ctypes.c_uint(255)
    raw.FPDFPageObj_GetFillColor(handle, red, green, blue, alpha)
    return (3 * red.value + 6 * green.value + blue.value) // 10, alpha.value


def _is_clipped(handle: Any, left: float, bottom: float, right: float, top: float) -> bool:
    """Tell whether a clipping path may cut into these bounds. Many programs clip every line to its whole page."""
    clip, x, y = raw.FPDFPageObj_GetClipPath(handle), ctypes.c_float(), ctypes.c_float()
    for path in range(raw.FPDFClipPath_CountPaths(clip) if clip else 0):
        if not 0 < (count := raw.FPDFClipPath_CountPathSegments(clip, path)) <= _RECTANGLE_SEGMENTS:
            return True
        corners = []
        for segment in range(count):
            raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip, path, segment), x, y)
            corners.append((x.value, y.value))
        across, up = zip(*corners, strict=True)
        if min(across) > left + 1 or max(across) < right - 1 or min(up) > bottom + 1 or max(up) < top - 1:
            return True
    return False


def address(handle: Any) -> int:
    return ctypes.addressof(handle.contents) if handle else 0


def _layer(handle: Any) -> bytes:
    """Name the optional layers that an object is in."""
    names = b""
    for index in range(raw.FPDFPageObj_CountMarks(handle)):
        name, length = ctypes.create_string_buffer(200), ctypes.c_ulong()
        buffer = ctypes.cast(name, ctypes.POINTER(raw.FPDF_WCHAR))
        if raw.FPDFPageObjMark_GetParamStringValue(
            raw.FPDFPageObj_GetMark(handle, index), b"Name", buffer, 200, length
        ):
            names += name.raw
    return names
