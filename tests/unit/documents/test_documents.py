import os
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agypool.documents import discover, identify
from agypool.documents.discover import find_documents
from agypool.documents.identify import Document, inspect, read_text
from agypool.documents.parsing import parse
from agypool.documents.pdf import as_shown, numbered_text, read_pages
from agypool.model.errors import InvalidInput
from support.checking import page_texts
from support.environment import ROOT

SHARED = ROOT.parent / "shared" / "documents"
pdf = runpy.run_path(str(ROOT / "examples" / "make_invoices.py"))["pdf"]
PDF = pdf([["Größe 1"], ["two"], []])
LOCK = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >> /ID [<00> <00>] /Root"
LOCKED = PDF.replace(b"/Root", LOCK.encode())


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(name, content=b"text"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def labels(*paths):
    return [source.label for source in find_documents(paths).found]


def test_folders_are_walked_in_natural_order_without_clutter():
    for name in "10.pdf 2.pdf B/2.pdf c.docx .hidden .git/x ~$c.docx Thumbs.db __MACOSX/x".split():  # noqa: SIM905
        make(f"in/{name}")
    os.mkfifo("in/pipe")
    found = labels("in/")
    assert found == ["in/2.pdf", "in/10.pdf", "in/B/2.pdf", "in/c.docx"]


def test_arguments_keep_their_order_and_a_file_comes_once():
    make("a/1.pdf"), make("a/2.pdf")
    assert labels("a/2.pdf", "a", Path("a/1.pdf").absolute()) == ["a/2.pdf", "a/1.pdf"]


def test_loops_are_skipped_and_a_broken_link_is_kept():
    make("in/a.pdf"), make("beside.pdf")
    for name, target in {"up": "..", "here": ".", "self": "self", "gone.pdf": "nowhere"}.items():
        Path("in", name).symlink_to(target)
    assert labels("in") == ["in/a.pdf", "in/gone.pdf"]
    assert "unreadable" in inspect(Path("in/gone.pdf")).problem


def test_patterns_match_unless_the_path_exists():
    make("x [1]/a.pdf"), make("x [1]/b/c.pdf"), make("x [1]/._a.pdf"), make("x 1/d.txt")
    assert labels("x [1]") == labels("x [1]/**/*.pdf") == labels("**/*.pdf") == ["x [1]/a.pdf", "x [1]/b/c.pdf"]


def test_an_undecodable_name_gets_a_printable_label():
    try:
        make(os.fsdecode(b"in/\xff.pdf"), PDF)
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    (source,) = find_documents(["in"]).found
    assert (source.label, inspect(source.path).pages) == ("in/\\xff.pdf", 3)


@pytest.mark.parametrize(
    ("argument", "message"),
    [("no.pdf", "does not exist"), ("*.pdf", "Nothing matches"), (".", "no documents"), ("", "not a path")],
)
def test_finding_nothing_is_refused(argument, message):
    with pytest.raises(InvalidInput, match=message):
        labels(argument)


def test_limits(monkeypatch):
    monkeypatch.setattr(discover, "MAX_JOBS", 1)
    with make("big.pdf").open("wb") as file:
        file.truncate(identify.MAX_FILE_BYTES + 1)
    assert "over 100 MB" in inspect(Path("big.pdf")).problem
    with pytest.raises(InvalidInput, match="more than 1 "):
        labels("big.pdf", make("a"))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", PDF, Document("pdf", ".pdf", 3)),
        ("a", PDF, Document("pdf", ".pdf", 3)),
        ("a.PDF", b"junk " + PDF, Document("pdf", ".pdf", 3)),
        ("a.pdf", b"\x89PNG\r\n\x1a\n....", Document("image", ".png")),
        ("a.JPEG", b"\xff\xd8\xff\xe0", Document("image", ".jpg")),
        ("a", b"RIFF\n\0\0\0WEBP", Document("image", ".webp")),
        ("a", b"GIF89a", Document("image", ".gif")),
        ("a", b"\0\0\0\x18ftypheic", Document("image", ".heic")),
        ("a.MD", b"GIFT list, see %PDF-1.4", Document("text", ".md")),
        ("a.$(x)", b"hello", Document("text", ".txt")),
    ],
    ids=range(10),
)
def test_the_content_decides_the_kind(name, content, expected):
    assert inspect(make(name, content)) == expected


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.pdf", b"", "empty"),
        ("a.txt", b" \n", "empty"),
        ("a.pdf", LOCKED, "password"),
        ("a.pdf", PDF[:200], "damaged"),
        ("a.pdf", pdf([]), "damaged"),
        ("a.pdf", b"<html>404</html>", "damaged"),
        ("a.docx", b"PK\3\4\0", "damaged"),
        ("a.bin", b"\0\1\2", "unsupported"),
        ("a.txt", "für ".encode() + b"\xe9", "Save it as UTF-8"),
    ],
    ids=range(9),
)
def test_a_bad_file_has_a_reason(name, content, problem):
    assert problem in inspect(make(name, content)).problem


def test_a_pipe_is_not_opened():
    os.mkfifo("a.pdf")
    assert "not a regular file" in inspect(Path("a.pdf")).problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["é", "Größe: 5 €\r\n", "l’été “créée” à São João", '<?xml encoding="koi8-r"?>ü'])
def test_text_is_read_as_it_was_saved(encoding, text):
    assert read_text(make("a.txt", text.encode(encoding))) == text


def test_parts_keep_their_page_numbers_in_any_thread():
    path = make("a.pdf", PDF)

    def split(_):
        return [parse(as_shown, path, 1, 2).content, parse(as_shown, path, 3, 3).content]

    with ThreadPoolExecutor(8) as threads:
        splits = list(threads.map(split, range(16)))
    assert [list(map(page_texts, parts)) for parts in splits] == [[["Größe 1", "two"], [""]]] * 16
    assert parse(numbered_text, path, 2, 2, 100) == "[page 2]\ntwo"
    assert parse(numbered_text, path, 2, 3, 100) is parse(numbered_text, path, 1, 2, 9) is None


def test_a_locked_pdf_is_refused_when_read():
    with pytest.raises(InvalidInput, match="password"):
        read_pages(LOCKED)


@pytest.mark.skipif(not SHARED.is_dir(), reason="the third-party PDFs in ../shared are absent")
def test_real_pdfs():
    found = {path.stem: inspect(path) for path in SHARED.glob("*/*.pdf")}
    assert "password" in found.pop("libreoffice-writer-password").problem
    assert not any(document.problem for document in found.values())
    assert found["pdflatex-4-pages"].pages == found["habibi-rotated"].pages == 4
    assert page_texts((SHARED / "awkward" / "imagemagick-images.pdf").read_bytes()) == [""] * 6
