"""Gives the pages of a stored document, for the checks. Call these only through `call_limited`.

They use no temporary file, which every agy run could read.
"""

import io
from collections.abc import Sequence
from contextlib import suppress

lazy from PIL import Image, ImageOps

from agypool.documents import pdf
from agypool.documents.media import HEAD_BYTES, image_ending
from agypool.documents.ocr import read_picture
from agypool.model.errors import InvalidInput
from agypool.model.page_text import Page
from agypool.system.text import NotText, decode
lazy from agypool.documents.pictures import opaque

_LONGEST_SIDE = 2400
"""This draws an A4 page at about 200 dots per inch."""
_LONGEST_PHOTO_SIDE = 4000
_UNREAD = Page("", is_unread=True)


def read_pages(content: bytes) -> list[Page]:
    """Give each page's own text. A text or a picture is one page."""
    if image_ending(content):
        return [_UNREAD]
    if b"%PDF" in content[: 2 * HEAD_BYTES]:
        with suppress(InvalidInput):
            return pdf.read_pages(content)
    with suppress(NotText):
        return [Page(decode(content).text)]
    return [_UNREAD]


def with_ocr(content: bytes, pages: Sequence[Page]) -> list[Page]:
    """Read by OCR those of a document's pages that are unread. A page that OCR makes no more of stays as it is."""
    read = list(pages)
    unread = [index for index, page in enumerate(pages) if page.is_unread]
    with suppress(InvalidInput):
        pictures = _upright(content) if image_ending(content) else pdf.drawings(content, unread, _LONGEST_SIDE)
        for index, picture in zip(unread, pictures, strict=False):
            page = read_picture(picture)
            read[index] = pages[index] if page.is_unread and len(page.text) <= len(pages[index].text) else page
    return read


def _upright(content: bytes) -> list[Image.Image]:
    """Give an image as a viewer shows it, or nothing if Pillow cannot open it."""
    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "GIF", "WEBP")) as picture:
            shown = opaque(ImageOps.exif_transpose(picture))
    except OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError:
        return []
    shown.thumbnail((_LONGEST_PHOTO_SIDE, _LONGEST_PHOTO_SIDE))
    return [shown]
