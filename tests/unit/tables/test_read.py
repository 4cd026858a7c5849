import csv
import gzip
import io
import json
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from agypool.model.errors import InvalidInput
from agypool.model.names import normalize_name
from agypool.model.template import columns_named
from agypool.tables import structure
from agypool.tables.read import ReadOptions, read_table
from agypool.tables.structure import Table, TableRow
from support import office

SHARED = Path(__file__).parents[4] / "shared" / "tables"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, ending=".csv", wanted=("prompt",), **options):
        path = folder / f"t{ending}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(
            path, partial(columns_named, "".join(f"{{{name}}}" for name in wanted)), ReadOptions(**options)
        )

    return read


def workbook(**sheets):
    file = io.BytesIO()
    with Workbook(file, {"default_date_format": "dd.mm.yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for cell, values in rows.items():
                sheet.write_row(cell, values)
    return file.getvalue()


def test_names_match_whatever_their_case_and_gaps():
    assert normalize_name(" Due  Date ") == normalize_name("due-date") == normalize_name("DUE_DATE") == "due_date"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_every_way_of_saving_reads_alike(read, separator, end, encoding):
    text = 'Jobs~~\n\nid~ Prompt ~\n007~"Café, ""x""\n€"~\n~~\n8~b~\n'.replace("~", separator).replace("\n", end)
    assert read(text.encode(encoding))._replace(notes=(), medium="data") == Table(
        ["id", "Prompt"],
        [TableRow(4, {"id": "007", "Prompt": f'Café, "x"{end}€'}), TableRow(7, {"id": "8", "Prompt": "b"})],
    )


@pytest.mark.parametrize(
    ("text", "wanted", "values"),
    [
        ("sep=;\nprompt\na, b", ["prompt"], {"prompt": "a, b"}),
        ("prompt\na; b|c", ["prompt"], {"prompt": "a; b|c"}),
        ('id, prompt\n1, "a, b"', ["prompt"], {"id": "1", "prompt": "a, b"}),
        (",prompt,,note\n0,a", ["prompt"], {"column_1": "0", "prompt": "a", "note": ""}),
        ("Title\n\na;b\n1,5;2", [], {"a": "1,5", "b": "2"}),
        pytest.param("prompt\n" + "x" * 200_000, ["prompt"], {"prompt": "x" * 200_000}, id="long"),
    ],
)
def test_layouts(read, text, wanted, values):
    assert [row.values for row in read(text, wanted=wanted).rows] == [values]


@pytest.mark.parametrize(
    ("ending", "text", "message"),
    [
        (".csv", "", "empty"),
        (".csv", "prompt\n", "no rows"),
        (".csv", "prompt,Prompt\na,b", "line 1: .*same name"),
        (".csv", "prompt\nfine\nHello, world", "line 3: .*more cells"),
        (".csv", "prompt,note\nHello, world,\nfine,", "line 2: .*more cells"),
        (".csv", 'prompt\nfine\n"open\nnext', "line 3: .*quote"),
        (".csv", "id;promt\n1;a", "line 1: .*Did you mean 'promt'"),
        (".csv", "id,kind\n1,prompt\n2,b", "line 1: .*look like the header"),
        (".csv", "id,prompt\n1,a\nid,prompt", "line 3: .*repeated"),
        (".csv", 'id,prompt\n1,"a\n2,b\n3,12"', "line 2: .*quote"),
        (".csv.gz", gzip.compress(b"prompt\na", mtime=0)[:-5], "cut short"),
        (".parquet", "prompt\na", "cannot be read as Parquet"),
        (".csv", "```csv\nprompt\na\n```", "fence"),
        (".jsonl", '{"prompt": "a"}\n\n[1]', "line 3: .*not a JSON object"),
        (".jsonl", '{"id": 1}', "no column 'prompt'"),
        (".jsonl", '{"prompt": "a"\n{"prompt": "b"}', "line 1: .*not valid JSON"),
        (".jsonl", '{"prompt": "a", "prompt": "b"}', "twice"),
        (".jsonl", '{"prompt": "a", "Prompt": "b"}', "two spellings"),
        (".jsonl", '{"prompt": NaN}', "NaN"),
        (".jsonl", '{"prompt": "\\ud800"}', "half"),
        (".jsonl", '{"prompt": ' + "[" * 50 + "]" * 50 + "}", "nested"),
        (".jsonl", '{"prompt": ' + "[" * 100_000, "nested"),
        (".json", '[{"prompt": "a"},', "never closed"),
        (".xlsx", "prompt\na", "not a workbook"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_doubt_is_refused(read, ending, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text, ending)


@pytest.mark.parametrize(
    ("ending", "text", "rows", "note"),
    [
        (
            ".csv",
            "# by us, 2024\nid,prompt\n1,a\n# updated, again\n#2,b",
            [["1", "a"], ["#2", "b"]],
            "comments: line 4",
        ),
        (
            ".csv",
            "prompt,n\n#blessed\nShell,1\nTotal,1\nBP,2",
            [["#blessed", ""], ["Shell", "1"], ["Total", "1"], ["BP", "2"]],
            "",
        ),
        (".csv", "prompt,id,\na,1,x\nb,2,", [["a", "1", "x"], ["b", "2", ""]], ""),
        (".tsv", 'id\tprompt\nx\t"a\ny\tb\nz\t12"', [["x", '"a'], ["y", "b"], ["z", '12"']], "line 2 has a stray"),
        (".tsv", 'id\tprompt\nx\t"a" b', [["x", '"a" b']], "line 2 has a stray"),
        (".tsv", 'id\tprompt\nx\t"a\nb ""c"""', [["x", 'a\nb "c"']], ""),
        (".csv", 'id,prompt\n1,"Elm St\nLeeds, UK"', [["1", "Elm St\nLeeds, UK"]], ""),
        (
            ".csv",
            "prompt;sum\na;1.000,50 €\nb;-2 €\nSumme;998,50 €",
            [["a", "1.000,50 €"], ["b", "-2 €"]],
            "totals: line 4",
        ),
        (
            ".csv",
            "prompt,n\na,1\nb,2\nSubtotal,3\nc,4\nSubtotal,4\nTotal,7",
            [["a", "1"], ["b", "2"], ["c", "4"]],
            "line 4, 6, 7",
        ),
        (
            ".csv",
            "prompt,n\nShell,1\nBP,2\nTotal,9",
            [["Shell", "1"], ["BP", "2"], ["Total", "9"]],
            "named like a total",
        ),
        (".csv", "prompt\nJiří Dvořáček".encode("cp1250"), [["Jiří Dvořáček"]], "cp1250, as in 'Jiří'"),
        (".csv", "prompt\nTrès bien".encode("cp1252"), [["Très bien"]], "cp1252"),
        (".csv", "prompt\nИван".encode("cp1251"), [["Иван"]], "cp1251"),
        (".csv", "prompt\na".encode("utf-16-le"), [["a"]], ""),
        (".tsv.gz", gzip.compress(b"prompt\tb\na,c\td", mtime=0), [["a,c", "d"]], ""),
    ],
    ids=lambda value: str(value)[:20],
)
def test_no_row_is_lost_merged_or_invented(read, ending, text, rows, note):
    table = read(text, ending)
    assert [list(row.values.values()) for row in table.rows] == rows
    assert note in " ".join(table.notes) if note else not table.notes


SHOWN = {
    (0.15, "0%"): "15%",
    (2134, "00000"): "02134",
    (1234.505, '#,##0.00 "€"'): "1,234.51 €",
    (-5, "[$$-409]#,##0.00"): "-$5.00",
    (-1234, "#,##0_);[Red](#,##0)"): "(1,234)",
    (0, '0.0;-0.0;"-"'): "-",
    (5551234567, "[<=9999999]###-####;(###) ###-####"): "(555) 123-4567",
    (1234567, '0.0,,"M"'): "1.2M",
    (12345, "0.00E+00"): "1.23E+04",
    (1.5, "# ?/?"): "1 1/2",
    (1.25, '# ?/? "in"'): "1 1/4 in",
    ("abc", '"ID-"@'): "ID-abc",
    (0.00001, "General"): "0.00001",
    (0.5, "#.##"): ".5",
    (7, '"INV-"0000'): "INV-0007",
    (45356, "mmm yyyy"): "Mar 2024",
    (45356.5, "dd/mm/yyyy"): "2024-03-05",
    (45356.5, "yyyy-mm-dd hh:mm"): "2024-03-05T12:00:00",
}


@pytest.mark.parametrize("ending", [".xlsx", ".xls"])
def test_a_cell_reads_as_the_sheet_shows_it(read, ending):
    rows = [(), ("", "prompt"), ("", "filtered"), *(("", cell) for cell in SHOWN)]
    hide = partial(Worksheet.set_row, row=2, options={"hidden": True})
    table = read(office.xls(rows, {2}) if ending == ".xls" else office.xlsx(rows, hide), ending)
    assert [row.values["prompt"] for row in table.rows] == list(SHOWN.values())
    assert table.notes == ("Left out rows that are hidden or filtered: line 3.",)


def test_an_ods_sheet_reads_as_it_shows(read):
    def row(text, cell='office:value-type="string"', more=""):
        content = f"<table:table-cell {cell}><text:p>{text}</text:p></table:table-cell>"
        return f"<table:table-row {more}>{content}</table:table-row>"

    rows = row("prompt") + row("x", more='table:visibility="filter"')
    rows += row("15 %", 'office:value-type="percentage" office:value="0.15"', 'table:number-rows-repeated="2"')
    table = read(office.open_document("spreadsheet", f'<table:table table:name="A">{rows}</table:table>'), ".ods")
    assert table.rows == [TableRow(line, {"prompt": "15 %"}) for line in (3, 4)]


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    rows = [("group", "prompt"), ("", "a"), ("", "b"), ("", "c")]
    table = read(office.xlsx(rows, lambda sheet: sheet.merge_range("A2:A3", "north")), ".xlsx")
    assert [row.values["group"] for row in table.rows] == ["north", "north", ""]


def test_a_formula_that_was_never_calculated_is_not_read_as_empty(read):
    book = openpyxl.Workbook()
    for row in (["prompt", "n"], ["a", "=1+1"]):
        book.active.append(row)
    book.save(file := io.BytesIO())
    with pytest.raises(InvalidInput, match="line 2: a formula has no saved result"):
        read(file.getvalue(), ".xlsx")


def test_a_workbook_whose_zip_headers_disagree_is_read(read):
    content = bytearray(office.xlsx([["prompt"], ["a"]]))
    content[content.index(b"_rels/.rels") - 20] ^= 1  # the time in the file's own header
    assert read(bytes(content), ".xlsx").rows == [TableRow(2, {"prompt": "a"})]


def test_parquet_keeps_its_types(read):
    pl.DataFrame(
        {"prompt": ["a"], "n": [1], "day": [date(2024, 3, 5)], "x": [float("nan")], "tags": [["b"]]}
    ).write_parquet(file := io.BytesIO())
    assert read(file.getvalue(), ".parquet").rows == [
        TableRow(1, {"prompt": "a", "n": 1, "day": "2024-03-05", "x": None, "tags": ["b"]})
    ]


def test_json_keeps_its_types(read):
    rows = [TableRow(1, {"Prompt": "a\u2028b", "n": 1}), TableRow(3, {"Prompt": "c", "tags": [None]})]
    text = '{"Prompt": "a\u2028b", "n": 1}%s\r\n\r\n{"prompt": "c", "tags": [null]}'
    assert read(text % "", ".jsonl") == read(f"[{text % ','}]", ".json") == Table(["Prompt", "n", "tags"], rows)


def test_a_workbook_reads_like_its_csv(read):
    jobs = {"B2": ["Title"], "B4": ["prompt", "n", "x", "day"], "B6": ["007", 3.0, 0.1 + 0.2, date(2024, 3, 5)]}
    table = read(workbook(Notes={"A1": ["hello"]}, Empty={}, Jobs=jobs), ".xlsx")
    assert table.rows == [TableRow(6, {"prompt": "007", "n": "3", "x": "0.3", "day": "2024-03-05"})]
    with pytest.raises(InvalidInput, match="'One', 'Two'"):
        read(workbook(One=jobs, Two=jobs), ".xlsx")
    for sheet in ("two", "2"):
        assert read(workbook(One={"A1": ["prompt"]}, Two=jobs), ".xlsx", sheet=sheet) == table
    with pytest.raises(InvalidInput, match=r"no sheet 'Tow'.*'Two'"):
        read(workbook(Two=jobs), ".xlsx", sheet="Tow")


def test_a_far_stray_cell_does_not_exhaust_memory(read):
    with pytest.raises(InvalidInput, match="column 16,384"):
        read(workbook(Jobs={"A1": ["prompt"], "XFD1048576": ["x"]}), ".xlsx")


@pytest.mark.parametrize("limit", ["MAX_JOBS", "MAX_COLUMNS", "MAX_CELLS", "MAX_BYTES"])
@pytest.mark.parametrize("text", ["prompt,id\na,1\nb,2", '{"prompt": "a", "id": 1}\n' * 2])
def test_limits(read, monkeypatch, limit, text):
    monkeypatch.setattr(structure, limit, 1)
    with pytest.raises(InvalidInput, match=r"more than 1 |is over"):
        read(text)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("a ,;|\t\"'\r\né").filter(str.strip), min_size=1), st.sampled_from(",;\t|"))
def test_cells_come_back_exactly(read, prompts, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("id", "prompt"), *enumerate(prompts)])
    assert [row.values["prompt"] for row in read(file.getvalue()).rows] == prompts


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.lists(st.sampled_from([*',;" \t\r\n{}[]:1', "prompt", '"prompt"', "sep=;\n"])).map("".join) | st.binary(),
    st.sampled_from([".csv", ".jsonl", ".xlsx"]),
    st.sampled_from([(), ("prompt",)]),
)
def test_anything_is_read_or_refused(read, content, ending, wanted):
    with suppress(InvalidInput):
        assert read(content, ending, wanted).rows


@pytest.mark.skipif(not SHARED.is_dir(), reason="the third-party tables in ../shared are absent")
def test_csv_spectrum():
    for path in SHARED.glob("csvs/*.csv"):
        answer = SHARED / "json" / f"{path.stem}.json"
        for table in (read_table(each, partial(columns_named, "")) for each in (path, answer)):
            assert [row.values for row in table.rows] == json.loads(answer.read_bytes()), path.name
