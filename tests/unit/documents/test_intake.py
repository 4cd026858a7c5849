"""Office files, pages, mails, pictures and archives become documents that a model can read."""

import gzip
import io
import zipfile
from email.message import EmailMessage

import pytest
from msoffcrypto.format.ooxml import OOXMLFile

from agypool.documents import members
from agypool.documents.converted import Options
from agypool.documents.copies import Copies
from agypool.documents.discover import SourceFile, is_excluded
from agypool.documents.intake import Intake
from support import office
from support.documents import invoice, put
from support.environment import shared
from support.office import docx, eml, paragraph, zipped
from support.pdfs import darkness, raw_texts

TABLE = "| item | price |\n| --- | --- |\n| Tea | 2.50 |"
WORD_RUNS = (
    '<w:r><w:t>A</w:t><w:noBreakHyphen/><w:t>10</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr>'
    '<w:t>6</w:t></w:r><w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>'
) + "".join(
    f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{field}</w:ffData></w:fldChar></w:r>'
    '<w:r><w:fldChar w:fldCharType="end"/></w:r>'
    for field in (
        '<w:checkBox><w:default w:val="0"/></w:checkBox>',
        '<w:ddList><w:result w:val="1"/><w:listEntry w:val="Red"/><w:listEntry w:val="Blue"/></w:ddList>',
    )
)
LOCKED_ZIP = bytes.fromhex(
    "504b03040a00090000009489245e16030761140000000800000005000000612e747874512a97e00da115d84e1055c59b5fa5"
    "6c46f96927504b0708160307611400000008000000504b01021e030a00090000009489245e16030761140000000800000005"
    "0000000000000001000000a48100000000612e747874504b0506000000000100010033000000470000000000"
)
"""This holds a.txt, `Total: 1`, under the password `sesame`."""


@pytest.fixture
def take(tmp_path):
    copies = Copies(tmp_path / "copies")

    def take(name, content, **options):
        taken = Intake(copies, Options(**options)).take(SourceFile(put(tmp_path / name, content), name))
        return {each.label: each for each in taken}

    return take


def texts(taken):
    return {
        label: it.document.problem or it.file.path.read_bytes().decode(errors="replace") for label, it in taken.items()
    }


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.docx",
            docx(
                paragraph("A_1 * [2]", "<w:b/>"),
                paragraph("secret", "<w:vanish/>"),
                office.word_table([("item", "price"), ("Tea", "2.50")]),
                header="Acme",
            ),
            f"Acme\n\nA_1 * [2]\n\n{TABLE}",
        ),
        ("a.docx", docx(f"<w:p>{WORD_RUNS}</w:p>"), "A-10^6[x] [ ] Blue"),
        ("a.html", "<p>$19<sup>99</sup><div style='display:flex'><b>2</b><b>15</b></div>", "$19^99\n\n2 15"),
        ("a.html", "<style media=print>.a{display:none}</style><p class=a>1", "1"),
        ("a.html", "<style>.t{display:none} .t.on{display:block}</style><p class=t>1<p class='t on'>2", "2"),
        ("a.html", "<table><tr><th>item<th>price<tr><td><table><tr><td>Tea</table><td>2.50</table>", TABLE),
        ("a.html", "<font>" * 400 + "1", "1"),
        ("a.eml", eml("Total: 1", html="<p>&nbsp;</p>"), "Subject: Rechnung für März\n\nTotal: 1"),
        ("misnamed.txt", docx(paragraph("Total: 1")), "Total: 1"),
        ("a.pptx", office.pptx("Total: 1"), "Total: 1"),
        ("a.odt", office.open_document("text", "<text:p>Total: 1</text:p>", footer="IBAN 7"), "Total: 1\n\nIBAN 7"),
        ("a.rtf", rb"{\rtf1\ansi M\'fcller\par}", "Müller"),
        ("a.xlsx", office.xlsx([("item", "price"), ("Tea", (2.5, "0.00"))]), TABLE),
        ("a.xls", office.xls([("item", "price"), ("Tea", (2.5, "0.00"))]), TABLE),
        ("export.xls", "<table><tr><td>item<td>price<tr><td>Tea<td>2.50</table>", TABLE),
        ("a.html", "<p>M&uuml;ller &amp; <b>Co</b></p><p>1&nbsp;250,00</p>", "Müller & Co\n\n1\xa0250,00"),
        ("a.html", '<meta charset="koi8-r"><p>Иван'.encode("koi8-r"), "Иван"),
        (
            "a.html",
            "<style>.x{display:none}</style><script>1</script><p class=x>2<p hidden>3<p>Sum: <input value=4>",
            "Sum: 4",
        ),
        ("a.html", "<table><tr><td><table><tr><th>item<th>price<tr><td>Tea<td>2.50</table><td></table>", TABLE),
        (
            "a.html",
            "<table><tr><th>a<th>b<tr><td rowspan=2>x|y<td>1<tr><td>2</table>",
            "| a | b |\n| --- | --- |\n| x\\|y | 1 |\n| x\\|y | 2 |",
        ),
        ("a.eml", eml("Vendor: Müller"), "Subject: Rechnung für März\n\nVendor: Müller"),
        ("no ending", eml("See HTML", html="<p>Müller</p>", transfer="base64"), "Subject: Rechnung für März\n\nMüller"),
        ("a.msg", office.msg("Vendor: Müller"), "Subject: Invoice\n\nVendor: Müller"),
        ("a.txt", "名前,住所\n佐藤太郎,東京".encode("cp932"), "名前,住所\n佐藤太郎,東京"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 13 else "",
)
def test_a_file_reads_as_it_shows(take, name, content, expected):
    assert texts(take(name, content)) == {name: expected}


def test_what_is_left_out_or_guessed_is_named(take):
    assert take("a.html", "<p>Hi <img src=x><img src=y>")["a.html"].left_out == ["2 pictures"]
    assert "cp1250, as in 'Jiří'" in take("a.txt", "Name: Jiří Dvořáček".encode("cp1250"))["a.txt"].document.guess
    as_cyrillic = take("a.txt", b"Caf\xe9", encoding="cp1251")
    assert texts(as_cyrillic) == {"a.txt": "Cafй"}
    for text, saved_as in (("Köln", "utf-8"), ("Köln", "utf-16"), ("Bonn", "ascii")):
        taken = take("a.txt", text.encode(saved_as), encoding="cp1251")
        assert texts(taken) == {"a.txt": text}
        assert taken["a.txt"].identity == take("a.txt", text.encode(saved_as))["a.txt"].identity
    assert as_cyrillic["a.txt"].identity != take("a.txt", b"Caf\xe9")["a.txt"].identity


@pytest.mark.parametrize("mail", [eml, office.msg])
def test_attachments_and_members_are_documents_of_their_own(take, mail):
    inner = zipped({"x/b.txt": "B", "__MACOSX/._b": "junk", "../../c.txt": "C", "d.txt.gz": gzip.compress(b"D")})
    found = texts(
        take("mail", mail("Body", {"in.zip": inner, "e.tgz": office.tarred({"e.txt": b"E"}), "f.bin": bytes(9)}))
    )
    assert found.pop("mail").endswith("Body")
    assert "unsupported type" in found.pop("mail/f.bin")
    assert found == {
        "mail/in.zip/x/b.txt": "B",
        "mail/in.zip/c.txt": "C",
        "mail/in.zip/d.txt.gz/d.txt": "D",
        "mail/e.tgz/e.txt": "E",
    }


def test_a_forwarded_mail_is_opened_and_a_logo_is_no_document(take):
    inner, outer = EmailMessage(), EmailMessage()
    inner.set_content("Inner")
    for _ in range(2):
        inner.add_attachment(invoice(1), "application", "pdf", filename="März.pdf", disposition="inline")
    outer.set_content('<p>Outer<img src="cid:logo"><img src="cid:photo"><a href="cid:linked">', subtype="html")
    for name, side in (("logo", 100), ("photo", 900)):
        office.page().resize((side, side)).save(picture := io.BytesIO(), "PNG")
        outer.add_related(picture.getvalue(), "image", "png", cid=f"<{name}>", filename=f"{name}.png")
    outer.add_related(invoice(2), "application", "pdf", cid="<linked>", filename="linked.pdf")
    outer.add_attachment(inner)
    taken = take("a.eml", outer.as_bytes())
    assert list(taken) == [
        "a.eml",
        "a.eml/photo.png",
        "a.eml/linked.pdf",
        "a.eml/attachment.eml",
        "a.eml/attachment.eml/März.pdf",
        "a.eml/attachment.eml/März (2).pdf",
    ]
    assert taken["a.eml"].left_out == ["2 pictures"]
    assert taken["a.eml/attachment.eml/März.pdf"].file.path.read_bytes() == invoice(1)


def test_members_get_distinct_names(take):
    taken = take("a.zip", zipped({"a.txt": "1", "./a.txt": "2", "a (2).txt": "3", "mimetype": "4"}))
    assert list(taken) == ["a.zip/a.txt", "a.zip/a (2).txt", "a.zip/a (2) (2).txt", "a.zip/mimetype"]


def test_every_page_of_a_tiff_is_kept(take):
    pages = [office.page("1", 0), office.page("RGBA", (0, 0, 0, 0)), office.page("I;16", 9000), office.page("L", 30)]
    pages[2].paste(900, (0, 0, 200, 150))
    (taken,) = take("fax.tif", office.tiff(*pages)).values()
    dark = [darkness(taken.file.path.read_bytes(), number) for number in range(1, 5)]
    assert taken.document.pages == 4
    assert [round(each / dark[0], 1) for each in dark] == [1, 0, 0.5, 1]


def nested(depth):
    return zipped({"a.zip": nested(depth - 1)}) if depth else b"PK\x05\x06" + bytes(18)


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.zip", lambda: zipped({str(n): "" for n in range(members.MAX_MEMBERS + 1)}), "more than 10,000 files"),
        ("a.zip", lambda: nested(members.MAX_DEPTH + 1), "nested more than 5"),
        ("a.zip", lambda: nested(0), "holds no documents"),
        ("a.zip", lambda: zipped({"a.txt": "a" * 999})[:-30], "damaged"),
        ("a.docx", lambda: docx(paragraph("a"))[:-30], "damaged"),
        ("a.docx", lambda: docx(), "no text"),
        ("a.tif", lambda: office.tiff(office.page())[:40], "damaged"),
        ("a.tgz", lambda: office.tarred({"a.txt": b"a"})[:-8] + bytes(8), "damaged"),
        ("a.tar", lambda: gzip.decompress(office.tarred({"a.txt": b"a", "b.txt": b"b"}))[:1024], "cut short"),
        ("a.eml", lambda: eml("Body", {"a.txt": b"a" * 999})[:-300], "cut short"),
        ("a.msg", lambda: office.msg("Body " * 300)[:-3500], "damaged"),
        ("a.rtf", lambda: rb"{\rtf1 Total: {\v 100}250}", "cannot be read reliably"),
        ("a.xlsx", lambda: office.xlsx([["Total"]], lambda it: it.write_formula("B1", "=1+1", value="")), "formula"),
        ("a.html", lambda: "<script>draw()</script>", "no text"),
    ],
)
def test_a_bad_file_gets_one_problem(take, name, content, problem):
    (found,) = texts(take(name, content())).values()
    assert problem in found


def test_nested_archives_share_one_bound_on_size(take):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "a")
        archive.infolist()[0].file_size = members.MAX_UNPACKED_BYTES - 10
    assert texts(take("a.zip", zipped({"b.zip": file.getvalue()}))) == {
        "a.zip": "It holds more than 500 MB. Unpack it, and name the folder."
    }


def test_locked_files_open_with_their_password(take):
    long_enough = docx(paragraph("Total: 1"), header=bytes(range(256)).hex()) + bytes(5000)
    OOXMLFile(io.BytesIO(long_enough)).encrypt("sesame", locked := io.BytesIO())
    for name, content in (("a.zip", LOCKED_ZIP), ("a.docx", locked.getvalue())):
        for passwords, expected in (
            ((), "--password-file"),
            (("no",), "None in the password file"),
            (("no", "sesame"), "Total: 1"),
        ):
            (found,) = texts(take(name, content, passwords=passwords)).values()
            assert expected in found


def test_a_locked_pdf_opens_with_its_password(take):
    content = shared("documents/awkward/libreoffice-writer-password.pdf").read_bytes()
    (taken,) = take("a.pdf", content, passwords=("no", "openpassword")).values()
    assert "Lorem ipsum" in raw_texts(taken.file.path.read_bytes())[0]


@pytest.mark.parametrize(
    ("pattern", "is_skipped"),
    [
        ("*.PNG", True),
        ("old", True),
        ("in/**/b.png", True),
        ("./in/old/", True),
        ("a.zip/*", True),
        ("o*.png", False),
        ("ld", False),
        ("", False),
    ],
)
def test_exclude(pattern, is_skipped):
    assert is_excluded("in/old/a.zip/b.png", [pattern]) == is_skipped
