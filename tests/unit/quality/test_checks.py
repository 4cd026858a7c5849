from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.model.errors import InvalidInput
from agypool.quality.checks import Check

DATA = {
    "net": 0.1,
    "tax": 0.2,
    "total": 0.3,
    "tip": None,
    "from": "Acme",
    "due-date": "2024-03-05",
    "items": [{"qty": 2, "price": 0.1, "values": [1]}, {"qty": 1, "price": 0.1, "values": []}],
    "many": list(range(1000)),
}


@pytest.mark.parametrize(
    "expression",
    [
        "abs(net + tax - total) < 0.02",
        "net + tax == total",
        "sum(i.qty * i.price for i in items) == total",
        "all(i['qty'] > 0 for i in items) and any([len(i.values) == 0 for i in items if i.qty])",
        "min(net, tax) < max(i.qty for i in items) == items[-1].qty + 1",
        "round(2.665, 2) == 2.67 and round(total) == 0",
        "'2024-01-01' <= due_date < '2025' and due_date[:4] == '2024'",
        "from_ in ('Acme', 'Other')",
        "tip is None or tip < total",
        "tip == null and (tip or 0) + net > 0",
    ],
)
def test_a_rule_that_holds(expression):
    assert Check(expression, DATA).problem(DATA) is None


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("net > total", "failed (net=0.1, total=0.3)"),
        ("tip + net > 0", "null (tip=null, net=0.1)"),
        ("tip != 5", "null"),
        ("net / 0 > 1", "zero"),
        ("from_ * 999999999 == ''", "not a number"),
        ("from_ < 1", "could not be decided"),
        ("items[0].cost > 0", 'has no "cost"'),
        ("9 ** 9 ** 9 ** 9 > 0", "too large"),
        ("all(a + b + c >= 0 for a in many for b in many for c in many)", "too many steps"),
    ],
)
def test_a_rule_that_does_not_gives_the_reason(expression, reason):
    assert reason in Check(expression, DATA).problem(DATA)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("", "not an expression"),
        ("net = total", "=="),
        ("totl > 0", "Did you mean 'total'"),
        ("all(i for i in items) and i", "'i', which is not a field"),
        ("[i.qty > 0 for i in items]", r"all\("),
        ("net < 0,02", "point"),
        ("open('x')", "calls open"),
        ("from_.upper()", "calls"),
        ("abs(net, tax)", "2 values"),
        ("net.__class__", "__class__"),
        ("lambda: 1", "not allowed"),
        ("1 << 9", "not allowed"),
        pytest.param("-" * 1900 + "1", "nested|not an expression", id="deep"),
        pytest.param("1+" * 2000 + "1", "characters", id="long"),
    ],
)
def test_a_bad_rule_is_refused_at_once(expression, message):
    with pytest.raises(InvalidInput, match=message):
        Check(expression, DATA)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"()[]+-*/<.,1\0", "net", "tip", "items", "sum(", " in ", "''"])).map("".join))
def test_any_expression_is_refused_or_judged(expression):
    with suppress(InvalidInput):
        assert isinstance(Check(expression, DATA).problem(DATA), str | None)
