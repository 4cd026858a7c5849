import csv
import io
import json
from contextlib import suppress
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xlsxwriter import Workbook

from agypool.model.errors import InvalidInput
from agypool.tables import structure
from agypool.tables.read import read_table
from agypool.tables.structure import Table, TableRow, normalize_name

SHARED = Path(__file__).parents[4] / "shared" / "tables"


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def read(content, ending=".csv", wanted=("prompt",)):
        path = folder / f"t{ending}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, wanted)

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
    assert read(text.encode(encoding)) == Table(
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
        (".csv", "id,prompt\n1,a\nTotal,", "line 3: .*nothing under"),
        (".csv", "```csv\nprompt\na\n```", "fence"),
        (".jsonl", '{"prompt": "a"}\n\n[1]', "line 3: .*not a JSON object"),
        (".jsonl", '{"prompt": "a"}\n{"id": 1}', "line 2: .*no column 'prompt'"),
        (".jsonl", '{"prompt": "a"\n{"prompt": "b"}', "line 1: .*not valid JSON"),
        (".jsonl", '{"prompt": "a", "prompt": "b"}', "twice"),
        (".jsonl", '{"prompt": "a", "Prompt": "b"}', "two spellings"),
        (".jsonl", '{"prompt": NaN}', "NaN"),
        (".jsonl", '{"prompt": "\\ud800"}', "half"),
        (".jsonl", '{"prompt": ' + "[" * 50 + "]" * 50 + "}", "nested"),
        (".jsonl", '{"prompt": ' + "[" * 100_000, "nested"),
        (".json", '[{"prompt": "a"},', "never closed"),
        (".xlsx", "prompt\na", "not a workbook"),
        (".xls", "x", r"Save it as \.xlsx"),
    ],
    ids=lambda value: value[:30],
)
def test_doubt_is_refused(read, ending, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text, ending)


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


def test_a_far_stray_cell_does_not_exhaust_memory(read):
    with pytest.raises(InvalidInput, match="XFD"):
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
        for table in (read_table(path, ()), read_table(answer, ())):
            assert [row.values for row in table.rows] == json.loads(answer.read_bytes()), path.name
