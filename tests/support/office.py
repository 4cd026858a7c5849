"""Small Office files, mails, pictures and archives."""

import io
import struct
import tarfile
import zipfile
from email.message import EmailMessage

from PIL import Image
from xlsxwriter import Workbook

_OOXML = "http://schemas.openxmlformats.org"
_LINK = f"{_OOXML}/officeDocument/2006/relationships"
_WORD = f'xmlns:w="{_OOXML}/wordprocessingml/2006/main"'
_ODF = " ".join(
    f'xmlns:{it}="urn:oasis:names:tc:opendocument:xmlns:{it}:1.0"' for it in ("office", "text", "table", "style")
)


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for name, content in members.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def _links(kind, target):
    link = f'<Relationship Id="r1" Type="{_LINK}/{kind}" Target="{target}"/>'
    return f'<Relationships xmlns="{_OOXML}/package/2006/relationships">{link}</Relationships>'


def _package(main, kind, parts):
    override = (
        f'<Override PartName="/{main}" ContentType="application/vnd.openxmlformats-officedocument.{kind}.main+xml"/>'
    )
    types = f'<Types xmlns="{_OOXML}/package/2006/content-types">{override}</Types>'
    return zipped({"[Content_Types].xml": types, "_rels/.rels": _links("officeDocument", main), **parts})


def paragraph(words, style=""):
    return f"<w:p><w:r><w:rPr>{style}</w:rPr><w:t>{words}</w:t></w:r></w:p>"


def word_table(rows):
    lines = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{line}</w:tr>' for line in lines)}</w:tbl>"


def docx(*blocks, header=None):
    parts = {"word/document.xml": f"<w:document {_WORD}><w:body>{''.join(blocks)}</w:body></w:document>"}
    parts |= {"word/header1.xml": f"<w:hdr {_WORD}>{paragraph(header)}</w:hdr>"} if header else {}
    return _package("word/document.xml", "wordprocessingml.document", parts)


def _nested(tags, content, attributes=""):
    """Wrap content in tags, the outermost first. That one gets the attributes."""
    outer, *inner = tags.split()
    for tag in reversed(inner):
        content = f"<{tag}>{content}</{tag}>"
    return f"<{outer} {attributes}>{content}</{outer}>"


def pptx(*lines):
    names = f'xmlns:p="{_OOXML}/presentationml/2006/main" xmlns:a="{_OOXML}/drawingml/2006/main" xmlns:r="{_LINK}"'
    body = "".join(_nested("a:p a:r a:t", line) for line in lines)
    parts = {
        "ppt/presentation.xml": _nested("p:presentation p:sldIdLst", '<p:sldId id="256" r:id="r1"/>', names),
        "ppt/_rels/presentation.xml.rels": _links("slide", "slides/slide1.xml"),
        "ppt/slides/slide1.xml": _nested("p:sld p:cSld p:spTree p:sp p:txBody", body, names),
    }
    return _package("ppt/presentation.xml", "presentationml.presentation", parts)


def open_document(kind, body, footer=""):
    """`kind` is text or spreadsheet."""
    margin = "office:document-styles office:master-styles style:master-page style:footer text:p"
    parts = {
        "mimetype": f"application/vnd.oasis.opendocument.{kind}",
        "META-INF/manifest.xml": '<m:manifest xmlns:m="urn:oasis:names:tc:opendocument:xmlns:manifest:1.0"/>',
        "content.xml": _nested(f"office:document-content office:body office:{kind}", body, _ODF),
        "styles.xml": _nested(margin, footer, _ODF),
    }
    return zipped(parts, zipfile.ZIP_STORED)


def xlsx(rows, change=None):
    """A cell is a value, or a value and its number format. `change` gets the sheet."""
    with Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet, formats = book.add_worksheet(), {}
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                value, code = cell if isinstance(cell, tuple) else (cell, "General")
                formats[code] = formats.get(code) or book.add_format({"num_format": code})
                sheet.write(row, column, value, formats[code])
        if change:
            change(sheet)
    return file.getvalue()


def xls(rows, hidden=()):
    import xlwt

    book, formats = xlwt.Workbook(), {}
    sheet = book.add_sheet("Sheet1")
    for row, cells in enumerate(rows):
        sheet.row(row).hidden = row in hidden
        for column, cell in enumerate(cells):
            value, code = cell if isinstance(cell, tuple) else (cell, "General")
            formats[code] = formats.get(code) or xlwt.easyxf(num_format_str=code)
            sheet.write(row, column, value, formats[code])
    book.save(file := io.BytesIO())
    return file.getvalue()


def tiff(*pages):
    pages[0].save(file := io.BytesIO(), "TIFF", save_all=True, append_images=pages[1:])
    return file.getvalue()


def page(mode="1", colour=0):
    return Image.new(mode, (200, 300), colour)


def eml(body, attachments=(), html=None, transfer="quoted-printable"):
    message = EmailMessage()
    message["Subject"] = "Rechnung für März"
    message.set_content(body, cte=transfer)
    if html:
        message.add_alternative(html, subtype="html")
    for name, content in dict(attachments).items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return message.as_bytes()


def msg(body, attachments=()):
    """An Outlook message."""

    def properties(header, values):
        tags = {key << 16 | (0x1F if isinstance(value, str) else 0x102): value for key, value in values.items()}
        streams = {
            f"__substg1.0_{tag:08X}": it.encode("utf-16-le") if isinstance(it, str) else it for tag, it in tags.items()
        }
        by_value = struct.pack("<IIQ", 0x37050003, 6, 1)
        listed = b"".join(struct.pack("<IIQ", tag, 6, 0) for tag in tags)
        return {"__properties_version1.0": bytes(header) + by_value + listed, **streams}

    root = properties(32, {0x1A: "IPM.Note", 0x37: "Invoice", 0x1000: body}) | {"__nameid_version1.0": {}}
    for number, (name, content) in enumerate(dict(attachments).items()):
        root[f"__attach_version1.0_#{number:08X}"] = properties(8, {0x3707: name, 0x3701: content})
    return _compound_file(root)


def _compound_file(tree):
    """Write an OLE file with sectors of 4,096 bytes. Its streams must be shorter than that."""
    end, none = 0xFFFFFFFE, 0xFFFFFFFF
    entries, small, small_chain = [], bytearray(), []

    def chain(first, count):
        return [*range(first + 1, first + count), end]

    def add(name, node):
        entry = {"name": name, "kind": 1, "next": none, "child": none, "start": 0, "size": 0}
        entries.append(entry)
        if isinstance(node, dict):
            for inner in node.items():
                at = len(entries)
                add(*inner)["next"], entry["child"] = entry["child"], at
        else:
            entry |= {"kind": 2, "start": len(small_chain), "size": len(node)}
            small_chain.extend(chain(len(small_chain), -(-len(node) // 64)))
            small.extend(node + bytes(-len(node) % 64))
        return entry

    add("Root Entry", tree).update(kind=5, start=3, size=len(small))
    directory = b"".join(
        struct.pack(
            "<64sHBBIII36xIQ",
            it["name"].encode("utf-16-le"),
            2 * len(it["name"]) + 2,
            it["kind"],
            1,
            none,
            it["next"],
            it["child"],
            it["start"],
            it["size"],
        )
        for it in entries
    )
    tables = ([0xFFFFFFFD, end, end, *chain(3, -(-len(small) // 4096))], small_chain)
    main, minor = (struct.pack(f"<{len(table)}I", *table).ljust(4096, b"\xff") for table in tables)
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H6x10I", 0x3E, 4, 0xFFFE, 12, 6, 1, 1, 1, 0, 4096, 2, 1, end, 0, 0
    )
    return (
        header.ljust(512, b"\xff").ljust(4096, b"\0")
        + main
        + directory.ljust(4096, b"\0")
        + minor
        + small
        + bytes(-len(small) % 4096)
    )
