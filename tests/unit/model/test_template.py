import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agypool.model.errors import InvalidInput
from agypool.model.names import normalize_name
from agypool.model.template import Template

ROW = {"name": "Ann", "price": "1234.505", "n": 7, "Price, net: EUR": "5", "#": "1", "a {b}": "c", "none": None}
JSON = st.recursive(
    st.none() | st.integers() | st.text("ab :,"),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("xy"), inner),
    max_leaves=8,
)


def fill(text, row=ROW):
    template = Template(text, list(row))
    template.check()
    return template.fill(row)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{price, NET: eur} {#} {a {b}}", "5 1 c"),
        ("{price:.2f} {price:,.0f} {n:03d} {n:.0%} {name:>5}|{none:.2f}", "1234.51 1,235 007 700%   Ann|"),
        ('{"a": {"b": {n}}}', '{"a": {"b": 7}}'),
        ('{{"a": {{"b": {n}}}}} {{name}} {{{name}}}', '{"a": {"b": 7}} {name} {Ann}'),
        (r"{n} {} {a, b} {name: string} \d{4} [a-z]{2,3} }", r"7 {} {a, b} {name: string} \d{4} [a-z]{2,3} }"),
    ],
)
def test_filling(text, expected):
    assert fill(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{n} {nmae}", "needs 'nmae'"),
        ("{n} {prcie:.2f}", "needs 'prcie'"),
        ("{n} {name!r}", "needs 'name!r'"),
        ("{n} {nmae: >5}", "names no column"),
        ("{n} {0}", "needs '0'"),
        ("{n} {price:money}", "no known format"),
        ("{n} {Price, nett: EUR}", "Did you mean 'Price, net: EUR'"),
        ("{n} {name)", "never closed"),
        ("{name:.2f}", "cannot show 'Ann'"),
        ("{{name}}", "names no column"),
    ],
)
def test_what_looks_like_a_placeholder_and_cannot_be_filled_is_an_error(text, message):
    with pytest.raises(InvalidInput, match=message):
        fill(text)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("aß名 {}\"':,.!\n$#", min_size=1, max_size=8), st.text("{}ab"), JSON, JSON)
def test_any_column_can_be_named_and_json_around_it_arrives_unchanged(column, value, before, after):
    assume(normalize_name(column) and not normalize_name(column).startswith(('"', "}")))
    before, after = json.dumps(before), json.dumps(after, indent=1)
    assert fill(f"{before} {{{column}}} {after}", {column: value}) == f"{before} {value} {after}"


@settings(derandomize=True, deadline=None)
@given(st.text('{}x":, '), st.text('{}x":, '))
def test_doubled_braces_give_any_text(before, after):
    def doubled(text):
        return text.replace("{", "{{").replace("}", "}}")

    assert fill(f"{doubled(before)}{{name}}{doubled(after)}") == f"{before}Ann{after}"
