import tempfile
from pathlib import Path, PurePath

import pytest

from agypool import InvalidInput
from agypool.model.base import now
from agypool.model.batch import TableLayout
from agypool.model.fields_shorthand import parse_fields
from agypool.model.job import Job
from agypool.model.row import Result
from agypool.model.schema_shape import schema_columns
from agypool.reports.export import _text_names
from agypool.reports.tabulator import Tabulator
from agypool.tables.write import write_table
from support.checking import page_texts
from support.documents import pdf

JOB = Job(id="j-1", model="m", timeout_seconds=1, created_at=now())
LAYOUT = TableLayout(columns=["name"], fields=schema_columns(parse_fields("name, items[name, qty int], tags[]")))
ANSWER = {"name": "found", "items": [{"name": "a", "qty": 1}, {"name": "b", "qty": -2}], "tags": ["x", "y"]}
RESULTS = [Result(JOB, {"name": "mine"}, "ok", value=ANSWER), Result(JOB, {"name": "lost"}, "failed", "CRASH: Oh.")]


def table(**options):
    with Tabulator(LAYOUT, **options).table(RESULTS, Path()) as (columns, rows):
        return [list(columns), *(list(row.values()) for row in rows)]


def test_an_answer_never_takes_the_callers_column_and_a_failure_keeps_its_row():
    assert table(explode="items") == [
        ["name", "answer.name", "items.name", "qty", "tags", "_status", "_error"],
        ["mine", "found", "a", 1, ["x", "y"], "ok", None],
        ["mine", "found", "b", -2, ["x", "y"], "ok", None],
        ["lost", None, None, None, None, "failed", "CRASH: Oh."],
    ]


def test_a_list_of_values_explodes_in_its_own_column():
    assert [row[3] for row in table(explode="tags")] == ["tags", "x", "y", None]


def test_only_a_list_explodes():
    with pytest.raises(InvalidInput, match="needs a list field"):
        table(explode="name")


def test_texts_get_distinct_names_inside_the_output_folder():
    labels = ["/in/a.pdf", "/in/A.txt", "/in/x/b.pdf", "../in/x/b.pdf", "/in/c.pdf"]
    names = ["a.pdf.md", "A.txt.md", "x/b.pdf.md", "x/b.pdf~2.md", "c.md"]
    assert list(_text_names(labels).values()) == list(map(PurePath, names))
    assert list(map(str, _text_names(["x.md/y.txt", "x.txt"]).values())) == ["x.md/y.md", "x~2.md"]


def test_nothing_is_written_to_the_temporary_folder_that_agy_can_read(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    write_table(tmp_path / "out.xlsx", {"a": "string"}, [{"a": "private"}])
    assert [path.name for path in tmp_path.iterdir()] == ["out.xlsx"]
    assert page_texts(pdf([["one"], ["two"]])) == ["one", "two"]
    assert page_texts("Größe".encode("utf-16")) == ["Größe"]
    assert page_texts(b"GIF89a is no text") == [""]
