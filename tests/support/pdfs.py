"""PDFs written operator by operator, so that a test can hide text or fill a form."""

import pypdfium2

SCAN = "q 595 0 0 842 0 0 cm /Scan Do Q"
_RESOURCES = "/Resources << /Font << /F 3 0 R >> /XObject << /Scan 4 0 R /Form 6 0 R >> /Properties << /Off 5 0 R >> >>"


def text(words, y=700, style="", x=72, size=12):
    return f"q BT {style} /F {size} Tf {x} {y} Td ({words}) Tj ET Q "


def field(value, y=700, more="/FT /Tx", name="total"):
    return f"/Subtype /Widget /T ({name}) /V {value} /DA (/F 12 Tf 0 g) /Rect [130 {y - 4} 300 {y + 14}] /F 4 {more}"


def make_pdf(*pages, form="", catalog="", annotations=(), page_keys=""):
    """Each page is a content stream. `form` is drawn by `/Form Do`, and the annotations go on the first page."""

    def stream(content, keys=""):
        return f"<< {keys} /Length {len(content)} >>\nstream\n{content}\nendstream"

    first = 7 + len(annotations)
    listed = {7 + index: keys for index, keys in enumerate(annotations)}
    if fields := " ".join(f"{number} 0 R" for number, keys in listed.items() if "/Widget" in keys):
        catalog += f" /AcroForm << /Fields [{fields}] /NeedAppearances true /DR << /Font << /F 3 0 R >> >> >>"
    kids = " ".join(f"{first + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        f"<< /Type /Catalog /Pages 2 0 R /OCProperties << /OCGs [5 0 R] /D << /OFF [5 0 R] >> >> {catalog} >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        stream("zzzz", "/Subtype /Image /Width 2 /Height 2 /ColorSpace /DeviceGray /BitsPerComponent 8"),
        "<< /Type /OCG /Name (Off) >>",
        stream(form, "/Subtype /Form /BBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >>"),
        *(f"<< /Type /Annot {keys} >>" for keys in annotations),
    ]
    for index, content in enumerate(pages):
        annots = " ".join(f"{number} 0 R" for number in listed if index == 0)
        keys = f"/MediaBox [0 0 595 842] {_RESOURCES} /Contents {len(objects) + 2} 0 R /Annots [{annots}] {page_keys}"
        objects += [f"<< /Type /Page /Parent 2 0 R {keys} >>", stream(content)]
    body, offsets = "%PDF-1.7\n", []
    for number, content in enumerate(objects, 1):
        offsets.append(len(body))
        body += f"{number} 0 obj\n{content}\nendobj\n"
    table = "".join(f"{offset:010} 00000 n \n" for offset in offsets)
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{table}{trailer}".encode("latin-1")


def raw_texts(content):
    """All the text that a program can take from each page, seen or not."""
    return [page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(content)]


def darkness(content, number=1):
    picture = pypdfium2.PdfDocument(content)[number - 1].render(may_draw_forms=False).to_pil().convert("L")
    return sum(count for grey, count in enumerate(picture.histogram()) if grey < 128)
