"""Turns pictures that a model cannot take, such as a TIFF of many pages, into a PDF."""

import io
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from PIL import Image, ImageOps, ImageSequence
from pypdfium2 import PdfDocument

from agypool.documents import pdf
from agypool.model.errors import InvalidInput
from agypool.model.limited_process import extend_limit

_SECONDS_FOR_A_PAGE = 1.0
_USUAL_DPI = 150
_MOST_PAGES = 2_000
_IS_THUMBNAIL = 1
_SUBFILE_TYPE = 254


def to_pdf(path: Path) -> bytes:
    try:
        with Image.open(path, formats=("TIFF", "BMP", "AVIF")) as picture, closing(PdfDocument.new()) as document:
            if getattr(picture, "n_frames", 1) > _MOST_PAGES:
                raise InvalidInput(f"The picture has more than {_MOST_PAGES:,} pages. Split it.")
            for frame in ImageSequence.Iterator(picture):
                if not (len(document) and frame.getexif().get(_SUBFILE_TYPE, 0) & _IS_THUMBNAIL):
                    dpi = [float(each) if float(each) >= 20 else _USUAL_DPI for each in frame.info.get("dpi", (0, 0))]
                    append_picture(document, ImageOps.exif_transpose(frame), (dpi[0], dpi[1]), len(document))
                    extend_limit(_SECONDS_FOR_A_PAGE)
            return pdf.saved(document)
    except Image.DecompressionBombError:
        raise InvalidInput("The picture has too many pixels. Save a smaller copy.") from None
    except OSError, ValueError, EOFError, SyntaxError, TypeError:
        raise InvalidInput("The picture is damaged, or of a kind that cannot be read. Save it as PNG or PDF.") from None


def opaque(picture: Image.Image) -> Image.Image:
    """Give a picture as it looks on white paper, with at most 8 bits for a colour."""
    if picture.mode.startswith(("I", "F")):  # Pillow would clip 16 bits of grey to white.
        picture = picture.convert("F")
        top = max(cast(float, picture.getextrema()[1]), 1e-9)
        picture = picture.point(lambda value: value * (255 / top)).convert("L")
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode in ("1", "L") else picture.convert("RGB")


def append_picture(document: Any, picture: Image.Image, dpi: tuple[float, float], index: int) -> None:
    """Insert a picture as a page."""
    picture = opaque(picture)
    options = {} if picture.mode == "1" else {"quality": 90}
    picture.save(page := io.BytesIO(), "PDF", dpi=dpi, **options)
    with closing(PdfDocument(page.getvalue())) as single:
        document.import_pages(single, index=index)
