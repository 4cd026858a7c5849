"""Small files that take a parser a great deal of time or memory, and a cap under which to run commands on them."""

import io
import os
import resource
import zipfile
import zlib
from functools import cache
from pathlib import Path

from support.documents import put

GIGABYTE = 1 << 30


def cap():
    """For `preexec_fn`. The local pool that a command starts inherits it."""
    resource.setrlimit(resource.RLIMIT_DATA, (GIGABYTE, GIGABYTE))


def _pdf(*objects):
    body, offsets = b"%PDF-1.7\n", []
    for number, content in enumerate([b"<< /Type /Catalog /Pages 2 0 R >>", *objects], 1):
        offsets.append(len(body))
        body += b"%d 0 obj\n%s\nendobj\n" % (number, content)
    table = b"xref\n0 %d\n0000000000 65535 f \n" % (len(offsets) + 1)
    table += b"".join(b"%010d 00000 n \n" % offset for offset in offsets)
    return (
        body + table + b"trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % (len(offsets) + 1, len(body))
    )


def _stream(content, more=b""):
    packed = zlib.compress(content)
    return b"<< /Length %d /Filter /FlateDecode %s >>\nstream\n%s\nendstream" % (len(packed), more, packed)


@cache
def crowded_pdf(pages=1):
    """Each page has 8 million text objects."""
    font = b"<< /Font << /F1 << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >>"
    page = b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources %s /Contents 3 0 R >>" % font
    kids = b" ".join(b"%d 0 R" % (4 + number) for number in range(pages))
    tree = b"<< /Type /Pages /Kids [%s] /Count %d >>" % (kids, pages)
    return _pdf(tree, _stream(b"BT /F1 9 Tf 9 9 Td (a)Tj ET\n" * 8_000_000), *[page] * pages)


def endless_pdf():
    """A million pages in 12 KB, since the tree names one page again and again."""
    tree = b"<< /Type /Pages /Kids [%s] /Count %d >>"
    page = b"<< /Type /Page /Parent 3 0 R /MediaBox [0 0 595 842] >>"
    return _pdf(tree % (b"3 0 R " * 1000, 1_000_000), tree % (b"4 0 R " * 1000, 1000), page)


@cache
def inflating_pdf():
    """Its table of objects unpacks to 900 MB, so that merely opening it is too much."""
    packer = zlib.compressobj(1)
    packed = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    packed += (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)) * 900
    packed = zlib.compress(packed)
    keys = b"/Type /XRef /Size 3 /W [1 2 1] /Root 1 0 R /Filter [/FlateDecode /FlateDecode] /Length %d" % len(packed)
    return b"%%PDF-1.7\n2 0 obj\n<< %s >>\nstream\n%s\nendstream\nendobj\nstartxref\n9\n%%%%EOF\n" % (keys, packed)


def workbook(rows, shared="text"):
    """A sheet with the header `prompt`, and then this XML."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    office = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def links(kind, target):
        link = f'<Relationship Id="r1" Type="{office}/{kind}" Target="{target}"/>'
        return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{link}</Relationships>'

    sheets = '<sheets><sheet name="A" sheetId="1" r:id="r1"/></sheets>'
    header = '<row r="1"><c r="A1" t="s"><v>0</v></c></row>'
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", links("officeDocument", "xl/workbook.xml"))
        archive.writestr("xl/workbook.xml", f'<workbook {main} xmlns:r="{office}">{sheets}</workbook>')
        archive.writestr("xl/_rels/workbook.xml.rels", links("worksheet", "worksheets/sheet1.xml"))
        archive.writestr("xl/sharedStrings.xml", f"<sst {main}><si><t>prompt</t></si><si><t>{shared}</t></si></sst>")
        archive.writestr(
            "xl/worksheets/sheet1.xml", f"<worksheet {main}><sheetData>{header}{rows}</sheetData></worksheet>"
        )
    return file.getvalue()


def repeating_workbook():
    """100,000 cells share one string of 32,000 characters."""
    rows = (f'<row r="{n}"><c r="A{n}" t="s"><v>1</v></c></row>' for n in range(2, 100_002))
    return workbook("".join(rows), "x" * 32_000)


_READS_NOTHING = """
class PdfDocument(list):
    def __init__(self, data):
        self.append(self)
    def get_textpage(self):
        return self
    def get_text_range(self):
        return "Number: INV-1\\nTotal: 1.50"
"""


def spare_the_simulator(environment):
    """Have it take every PDF for `invoice(1)`. The real engine sends a PDF on, and does not parse it."""
    stubs = put(environment.folder / "stubs/pypdfium2.py", _READS_NOTHING).parent
    script = f'#!/bin/sh\nPYTHONPATH="{stubs}" exec "{os.environ["AGYPOOL_AGY"]}" "$@"\n'
    Path.chmod(wrapper := put(stubs / "agy-sim", script), 0o755)
    environment.setenv(AGYPOOL_AGY=wrapper)
