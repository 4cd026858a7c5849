"""Each file format at its usual size and at ten times that, read or written as the commands do it."""

import csv
import gzip
import io
import json
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import polars as pl

from agypool.documents import pdf
from agypool.documents.converted import Options
from agypool.documents.copies import Copies
from agypool.documents.discover import SourceFile
from agypool.documents.intake import Intake
from agypool.documents.parsing import parse
from agypool.model.answer_options import AnswerOptions
from agypool.model.fields_shorthand import parse_fields
from agypool.model.row import Result
from agypool.model.template import columns_named
from agypool.reports.tabulator import Tabulator
from agypool.submit.answers import table_layout
from agypool.tables.read import read_table
from agypool.tables.write import write_table
from bench.stage import table
from support import office
from support.documents import invoice, put
from support.pdfs import make_pdf, text

SENTENCE = "Payment is due within thirty days of the date of this invoice."
HEADER = ("id", "text", "price")


def rows(count):
    return [(number, f"{SENTENCE} {number}", number / 4) for number in range(count)]


def as_csv(count):
    csv.writer(file := io.StringIO()).writerows([HEADER, *rows(count)])
    return file.getvalue().encode()


def as_sheet(count):
    return [HEADER, *((number, words, (price, "#,##0.00")) for number, words, price in rows(count))]


def as_ods(count):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    lines = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in [HEADER, *rows(count)])
    return office.open_document("spreadsheet", f'<table:table table:name="A">{lines}</table:table>')


def as_parquet(count):
    pl.DataFrame(rows(count), HEADER, orient="row").write_parquet(file := io.BytesIO())
    return file.getvalue()


def as_html(count):
    return "<table>" + "".join(f"<tr><td>{number}<td>{words}<td>{price}" for number, words, price in rows(count))


def as_pdf(count, style=""):
    return make_pdf(*[" ".join(text(SENTENCE, 800 - 15 * line, style) for line in range(50))] * count)


def take(path):
    for taken in Intake(Copies(Path(tempfile.mkdtemp(dir=path.parent), "c")), Options()).take(SourceFile(path, "a")):
        assert taken.file, taken.document.problem
        if taken.document.pages:
            parse(pdf.as_shown, taken.file.path, 1, taken.document.pages)


def read(path):
    assert read_table(path, partial(columns_named, "{text}")).rows


def write(path):
    answer = {"vendor": SENTENCE, "day": "2024-03-05", "total": 100, "items": [{"name": "Tea", "qty": 2}]}
    layout = table_layout(AnswerOptions(), [], [parse_fields("vendor, day date, total float, items[name, qty int]")])
    results = (Result(SimpleNamespace(), {}, "ok", value=answer) for _ in range(int(path.read_text())))
    with Tabulator(layout).table(results, path.parent) as (columns, typed):
        write_table(path.with_stem("out"), columns, typed)


CASES = [
    ("PDF", "pdf", 10, "pages", as_pdf, take),
    ("PDF with hidden text", "pdf", 10, "pages", partial(as_pdf, style="3 Tr"), take),
    ("DOCX", "docx", 500, "paragraphs", lambda n: office.docx(office.paragraph(SENTENCE) * n, header="Acme"), take),
    ("PPTX", "pptx", 500, "paragraphs", lambda n: office.pptx(*[SENTENCE] * n), take),
    ("ODT", "odt", 500, "paragraphs", lambda n: office.open_document("text", f"<text:p>{SENTENCE}</text:p>" * n), take),
    ("XLSX document", "xlsx", 1000, "rows", lambda n: office.xlsx(as_sheet(n)), take),
    ("HTML", "html", 500, "table rows", as_html, take),
    ("EML", "eml", 3, "PDFs", lambda n: office.eml(SENTENCE * n, {f"{at}.pdf": invoice(at) for at in range(n)}), take),
    ("MSG", "msg", 3, "lines", lambda n: office.msg(SENTENCE * n), take),
    ("TIFF", "tif", 3, "A4 pages", lambda n: office.tiff(*[office.page().resize((1654, 2339))] * n), take),
    ("ZIP", "zip", 100, "PDFs", lambda n: office.zipped({f"{at}.pdf": invoice(at) for at in range(n)}), take),
    ("CSV", "csv", 10_000, "rows", as_csv, read),
    ("CSV, gzipped", "csv.gz", 10_000, "rows", lambda n: gzip.compress(as_csv(n)), read),
    (
        "JSONL",
        "jsonl",
        10_000,
        "rows",
        lambda n: "\n".join(json.dumps(dict(zip(HEADER, it, strict=True))) for it in rows(n)),
        read,
    ),
    ("XLSX table", "xlsx", 10_000, "rows", lambda n: office.xlsx(as_sheet(n)), read),
    ("XLS table", "xls", 5_000, "rows", lambda n: office.xls(as_sheet(n)), read),
    ("ODS table", "ods", 10_000, "rows", as_ods, read),
    ("Parquet", "parquet", 10_000, "rows", as_parquet, read),
    *((f"Write .{it}", it, 10_000, "rows", str, write) for it in ("csv", "json", "jsonl", "parquet", "xlsx")),
]


def main(runs):
    found = []
    for name, ending, usual, unit, make, work in CASES:
        with tempfile.TemporaryDirectory() as folder:
            paths = [put(Path(folder, f"{size}.{ending}"), make(size)) for size in (usual, 10 * usual)]
            work(paths[0])  # loads the libraries
            small, large = (statistics.median(milliseconds(work, path) for _ in range(runs)) for path in paths)
        found.append((name, f"{usual:,} {unit}", f"{small:,.0f}", f"{large:,.0f}", f"{large / small:.1f}"))
    table("File formats", ("", "Usual size", "ms", "Ten times that, ms", "Ratio"), found)


def milliseconds(work, path):
    began = time.perf_counter()
    work(path)
    return 1000 * (time.perf_counter() - began)
