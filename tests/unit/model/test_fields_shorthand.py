from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.model.errors import InvalidInput
from agypool.model.fields_shorthand import MAX_CHARACTERS, MAX_DEPTH, parse_fields
from agypool.model.schema import parse_schema, violations


def test_fields_keep_their_order_and_may_all_be_null():
    schema = parse_fields("vendor, date date, total float: amount due")
    assert schema == {
        "type": "object",
        "properties": {
            "vendor": {"type": ["string", "null"]},
            "date": {"type": ["string", "null"], "format": "date"},
            "total": {"type": ["number", "null"], "description": "amount due"},
        },
        "required": ["vendor", "date", "total"],
        "additionalProperties": False,
    }


def test_lists_hold_objects_or_scalars():
    schema = parse_fields("items[name: what, qty int, parts[id]]: one per line\ntags[], codes[] int: all,")
    assert schema["properties"]["items"]["description"] == "one per line"
    answer = {"items": [{"name": "a", "qty": None, "parts": [{"id": "x"}]}], "tags": ["t"], "codes": [1]}
    assert not violations(schema, answer)
    assert violations(schema, {**answer, "codes": ["1"]})


@pytest.mark.parametrize(
    ("written", "hint"),
    [
        *((f"{left}net, in EUR{right}", "net, in EUR") for left, right in ['""', "''", "“”", "„“", "‘’", "«»"]),
        ("the vendor's name", "the vendor's name"),
        ("'the vendor's name, in full'", "the vendor's name, in full"),
        ('"Total" line', '"Total" line'),
        ("price (net, each) [EUR]: 2", "price (net, each) [EUR]: 2"),
    ],
)
def test_hints(written, hint):
    fields = parse_fields(f"größe: {written}, 金額: it's")["properties"]
    assert [field["description"] for field in fields.values()] == [hint, "it's"]


@pytest.mark.parametrize("spec", ["total number", "unit_price Number", "total: float"])
def test_a_type_is_taken_where_it_can_be_nothing_else(spec):
    (field,) = parse_fields(spec)["properties"].values()
    assert field["type"] == ["number", "null"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (" , ", "no field"),
        ("a, A", "twice"),
        ("_file", "starts with '_'"),
        ("total flaot", "Did you mean 'float'"),
        ("vendor name", "vendor_name"),
        ("invoice number", "invoice_number.*float"),
        ("items[a, b", "never closed"),
        ("a]", "closes nothing"),
        ("a: 'x, b", "never closed"),
        ("a;b", "not a name"),
        (": hint", "no name"),
        ("codes[int]", r"codes\[\] int"),
        ("a[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "nested"),
        pytest.param("a" * (MAX_CHARACTERS + 1), "limit", id="long"),
    ],
)
def test_mistakes_are_named(spec, message):
    with pytest.raises(InvalidInput, match=message):
        parse_fields(spec)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"ab_,:[]'\"“() \n\\é", " int", " date", " number"])).map("".join) | st.text())
def test_any_text_gives_a_usable_schema_or_a_refusal(spec):
    with suppress(InvalidInput):
        schema = parse_fields(spec)
        assert not violations(schema, dict.fromkeys(schema["properties"]))


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(st.text("abcü", min_size=1), st.text("ab ,:[]'\n").map(str.strip), min_size=1))
def test_names_and_quoted_hints_come_back(hints):
    schema = parse_schema(parse_fields(", ".join(f'{name} int: "{hint}"' for name, hint in hints.items())))
    assert [(name, field.get("description", "")) for name, field in schema["properties"].items()] == [*hints.items()]
