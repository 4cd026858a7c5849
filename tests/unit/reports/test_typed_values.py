import pytest

from agypool import InvalidInput
from agypool.reports.typed_values import Notation, typed


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("number", "1.234,56", 1234.56),
        ("number", "1,234.56", 1234.56),
        ("number", "12,5", 12.5),
        ("number", "0,125", 0.125),
        ("number", "1.2340", 1.234),
        ("number", "1\u202f234,5 €", 1234.5),
        ("number", "CHF 1'234.50", 1234.5),
        ("number", "1,23,456.5", 123456.5),
        ("number", "($12.50)", -12.5),
        ("number", "−3", -3.0),
        ("number", "１２．５", 12.5),
        ("number", " ", None),
        ("integer", "1.234", 1234),
        ("integer", "12345678901234567890", 12345678901234567890),
        ("date", "31.12.2026", "2026-12-31"),
        ("date", "3.4.26", "2026-04-03"),
        ("date", "12/31/2026", "2026-12-31"),
        ("date", "04/04/2026", "2026-04-04"),
        ("date", "5. März 2026", "2026-03-05"),
        ("date", "Thursday, December 31, 2026", "2026-12-31"),
        ("date-time", "31.12.2026 2:30 PM", "2026-12-31T14:30:00"),
        ("date-time", "2026-12-31T14:30:00+01:00", "2026-12-31T14:30:00+01:00"),
        ("boolean", "Yes", True),
        ("boolean", "FALSCH", False),
        ("string", " 007 ", "007"),
        (["number"], '[1, "2,5"]', [1, 2.5]),
        ([{"name": "string", "on": "date"}], '[{"name": "", "on": "1.2.2026"}]', [{"name": "", "on": "2026-02-01"}]),
    ],
)
def test_text_is_read_as_people_write_it(kind, text, value):
    found = typed(kind, text)
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("number", "1.234", "could be 1234 or 1.234"),
        ("number", "1,234", "could be 1234 or 1.234"),
        ("number", "1.2.3", "not a number"),
        ("number", "12 5", "not a number"),
        ("number", "19%", "not a number"),
        ("number", "NaN", "not a number"),
        ("number", "1e999", "not a number"),
        ("integer", "12,5", "not a whole number"),
        ("date", "03/04/2026", "could be 2026-04-03 or 2026-03-04"),
        ("date", "31.02.2026", "not a date"),
        ("date", "3 March", "not a date"),
        ("boolean", "perhaps", "neither yes nor no"),
        (["string"], "a, b", "not valid JSON"),
    ],
)
def test_what_is_ambiguous_or_of_another_type_is_refused(kind, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        typed(kind, text)


def test_a_sheets_notation_settles_what_is_ambiguous():
    assert [typed("number", "1.234", Notation(mark)) for mark in ".,"] == [1.234, 1234]
    assert typed("date", "03/04/2026", Notation(is_day_first=False)) == "2026-03-04"


def test_a_choice_takes_its_own_case():
    assert [typed("string", text, choices=["EUR", "USD"]) for text in ("eur", "chf")] == ["EUR", "chf"]
