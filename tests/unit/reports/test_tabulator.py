"""Every value of an answer reaches the table, in a column of one type that other tools read."""

import datetime as dt
import json
from types import SimpleNamespace

import duckdb
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.model.answer_options import AnswerOptions
from agypool.model.fields_shorthand import parse_fields
from agypool.model.row import Result
from agypool.reports.tabulator import Tabulator
from agypool.submit.answers import table_layout
from agypool.tables.write import write_table

SCHEMA = parse_fields("name, total float, qty int, paid bool, day date, items[price float]")
ANSWERS = [
    {"name": "Zoë", "total": 100, "qty": number, "paid": True, "day": "2024-03-05", "items": [{"price": 1}]}
    for number in range(150)
] + [{"name": "b", "total": 12.5, "qty": 2.0, "paid": False, "day": "2024-12-31", "items": [{"price": 0.5}]}]
VALUES = {"string": st.text("ab1"), "integer": st.integers(-9, 9), "number": st.floats(-9, 9), "boolean": st.booleans()}


def table(schema, answers, folder, explode=None):
    results = (Result(SimpleNamespace(), {}, "ok", value=answer) for answer in answers)
    with Tabulator(table_layout(AnswerOptions(), [], [schema], None), explode).table(results, folder) as (
        columns,
        rows,
    ):
        return columns, list(rows)


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".jsonl", ".json", ".parquet", ".xlsx"])
def test_pandas_polars_and_duckdb_read_the_declared_types(tmp_path, ending):
    write_table(path := tmp_path / f"out{ending}", *table(SCHEMA, ANSWERS, tmp_path))
    by_pandas, by_polars = {
        ".csv": (pd.read_csv, pl.read_csv),
        ".tsv": (pd.read_table, lambda path: pl.read_csv(path, separator="\t")),
        ".jsonl": (lambda path: pd.read_json(path, lines=True), pl.read_ndjson),
        ".json": (pd.read_json, pl.read_json),
        ".parquet": (pd.read_parquet, pl.read_parquet),
        ".xlsx": (pd.read_excel, pl.read_excel),
    }[ending]
    frame, typed = by_pandas(path), by_polars(path)
    assert [frame[name].dtype.kind for name in ("total", "qty", "paid")] == ["f", "i", "b"]
    assert typed.select("name", "total", "qty", "paid").dtypes == [pl.String, pl.Float64, pl.Int64, pl.Boolean]
    assert (frame["total"].iloc[-1], typed["total"][-1], typed["name"][0]) == (12.5, 12.5, "Zoë")
    if ending in (".parquet", ".xlsx"):
        assert typed["day"][-1] == pd.Timestamp(frame["day"].iloc[-1]).date() == dt.date(2024, 12, 31)
    if ending in (".parquet", ".json", ".jsonl"):
        assert typed["items"].dtype == pl.List(pl.Struct({"price": pl.Float64}))
    if ending != ".xlsx":  # DuckDB would download its reader for that.
        found = duckdb.connect().sql(f"select name, total, qty, paid, day from '{path}'")
        assert list(map(str, found.types)) == ["VARCHAR", "DOUBLE", "BIGINT", "BOOLEAN", "DATE"]


@pytest.mark.parametrize(
    ("declared", "values", "written"),
    [
        ({}, [1, "a", [2]], ["1", "a", "[2]"]),
        ({}, [1, 2.5], [1.0, 2.5]),
        ({}, [2**60 + 1, 2.5], [str(2**60 + 1), "2.5"]),
        ({"type": "integer"}, [1, 2**64], ["1", str(2**64)]),
        ({"anyOf": [{"type": "number"}, {"type": "string", "pattern": "."}]}, ["1.50", 2], [1.5, 2.0]),
        ({"type": "string", "format": "date-time"}, ["2024-03-05T10:00:00", "2024-03-05T10:00:00Z"], None),
        ({"type": "object"}, [{}, {"a": [1, "b"]}], None),
    ],
)
def test_a_column_widens_until_no_value_is_lost(tmp_path, declared, values, written):
    columns, rows = table({"type": "object", "properties": {"a": declared}}, [{"a": it} for it in values], tmp_path)
    assert json.dumps([row["a"] for row in rows]) == json.dumps(written or values)
    write_table(tmp_path / "out.parquet", columns, rows)
    assert len(pl.read_parquet(tmp_path / "out.parquet")) == len(values)


def test_keys_that_the_schema_does_not_name_are_kept(tmp_path):
    many = {f"key{number}": number for number in range(201)}
    answer = {"name": "a", "_status": "x", "items": [{"price": 1, "name": "b"}, "loose"]}
    first, second, third = table(SCHEMA, [answer, many], tmp_path, "items")[1]
    assert (first["answer._status"], first["_status"], first["items.name"], second["items"]) == (
        "x",
        "ok",
        "b",
        "loose",
    )
    assert {key: third.get(key, third["_extra"].get(key)) for key in many} == many


@st.composite
def schemas_with_answers(draw):
    """Spread some properties over nested branches and references, and answer with them and with one more."""
    kinds = draw(st.dictionaries(st.text("ab/~ é", min_size=1, max_size=3), st.sampled_from(list(VALUES)), min_size=1))
    definitions, node = {}, {"type": "object"}
    for name, kind in kinds.items():
        own = {
            "properties": {name: draw(st.sampled_from([{"type": kind}, {"anyOf": [{"type": kind}, {"type": "null"}]}]))}
        }
        if (keyword := draw(st.sampled_from(["allOf", "anyOf", "oneOf", "$ref", "then"]))) == "$ref":
            definitions[f"d/{len(definitions)}"] = node
            node = own | {"$ref": f"#/$defs/d~1{len(definitions) - 1}"}
        else:
            node = own | {"if": {}, "then": node} if keyword == "then" else {keyword: [node, own]}
    answer = draw(
        st.fixed_dictionaries(
            {name: VALUES[kind] for name, kind in kinds.items()}, optional={"more": VALUES["integer"]}
        )
    )
    return node | {"type": "object", "$defs": definitions}, kinds, answer


@settings(derandomize=True, deadline=None)
@given(case=schemas_with_answers())
def test_every_property_is_a_typed_column_and_every_value_is_in_it(tmp_path_factory, case):
    schema, kinds, answer = case
    folder = tmp_path_factory.getbasetemp()
    assert table(schema, [], folder)[0] == kinds | {"_status": "string", "_error": "string"}
    assert table(schema, [answer], folder)[1] == [answer | {"_status": "ok", "_error": None}]
