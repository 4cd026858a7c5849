import pytest

from agypool import InvalidInput
from agypool.model.score import wilson_interval
from agypool.reports.sheets.column import Column, Likeness, day_order
from agypool.reports.sheets.pairing import pair


def column(kind, *cells, medium="text"):
    found = Column("it", kind, medium)
    found.learn_numbers(cells)
    return found


@pytest.mark.parametrize(
    ("kind", "value", "cell"),
    [
        ("number", 1234.5, "1.234,50 €"),
        ("number", 0.19, "19%"),
        ("number", 0.0, "$ -"),
        ("number", 0.1 + 0.2, "0.3"),
        ("number", 1 / 3, "0.333333333"),
        ("number", 12.5, "12. Mai"),
        ("integer", 1234567890123456789, "1,23457E+18"),
        ("decimal", "12.50", "12,5"),
        ("string", "004711", "4711"),
        ("string", "12345678901234567", "12345678901234500"),
        ("string", "12E3", "1.20E+04"),
        ("string", "+4420794600", "4420794600"),
        ("string", "+49-30-1234", "-1215"),
        ("string", "-see note", "#NAME?"),
        ("string", "=1+1", "'=1+1"),
        ("string", "1-2", "02-Jan"),
        ("string", "3/4", "04.03.2027"),
        ("string", "March 4, 2026", "04-Mar-26"),
        ("string", "9:05", "9:05:00 AM"),
        ("string", "1 1/2", "1.5"),
        ("string", "25:30", "25:30:00"),
        ("string", "1.2.3", "02/01/03"),
        ("string", "true", "WAHR"),
        ("string", "a\r\nb ", "a\nb"),
        ("string", "Köln €", "KÃ¶ln â‚¬"),
        ("string", "Łódź 東京", "Lódz ??"),
        ("boolean", False, "FAUX"),
        ("date", "2026-03-04", "04.03.26"),
        ("date", "1941-12-31", "12/31/41"),
        ("date", "2026-03-04", "46085"),
        ("date", "2026-03-04", "Mar-26"),
        ("date-time", "2026-03-04T14:30:59", "04.03.2026 14:30"),
        ("date-time", "2026-03-04T14:30:00+01:00", "2026-03-04T13:30:00+00:00"),
        ([None], [{"a": 1, "b": "Köln"}], '[{"b":"KÃ¶ln","a":1.0,"c":null}]'),
        ([None], [], ""),
    ],
)
def test_what_a_spreadsheet_does_by_itself_is_no_edit(kind, value, cell):
    assert column(kind).compare(cell, value) <= Likeness.ALTERED


@pytest.mark.parametrize(
    ("kind", "value", "cell", "meant"),
    [
        ("number", 1250.0, "12,5", 12.5),
        ("number", 1.234, "1234", 1234),
        ("number", 12.5, "-12.5", -12.5),
        ("number", 12.5, "", None),
        ("number", 12.5, "12.54", 12.54),
        ("integer", 123456789012345, "123456789012346", 123456789012346),
        ("string", "4711", "004711", "004711"),
        ("string", "004711", "'4711", "4711"),
        ("string", "Müller", "Muller", "Muller"),
        ("string", "Müller", "Möller", "Möller"),
        ("string", "Иван", "Иден", "Иден"),
        ("string", "acme", "ACME", "ACME"),
        ("string", "x", "'=A1", "=A1"),
        ("string", "A-1", "A-2", "A-2"),
        ("string", "1.2.3", "1.3.2", "1.3.2"),
        ("string", "1-2", "2-1", "2-1"),
        ("string", "2026-03-04", "03.04.2026", "2026-04-03"),
        ("date", "2026-03-04", "2026-04-03", "2026-04-03"),
        ("date", "1926-03-04", "04.03.2026", "2026-03-04"),
        ("date-time", "2026-03-04T14:30:00", "04.03.2026 15:30", "2026-03-04T15:30:00"),
        ("boolean", False, "yes", True),
        (["number"], [1, 2], "[2, 1]", [2, 1]),
    ],
)
def test_an_edit_is_one_however_near_it_comes(kind, value, cell, meant):
    assert column(kind).compare(cell, value) is Likeness.DIFFERENT
    assert column(kind).read_edit(cell, value) == meant


@pytest.mark.parametrize(
    ("kind", "value", "cell", "cause"),
    [
        ("number", 100.4, "100", "could be an edit.*write 100.0000"),
        ("date", "2026-03-04", "03/04/2026", "could be 2026-04-03 or 2026-03-04"),
        ("string", "1234567890123456", "2.23457E+15", "has lost digits"),
        ("string", "004711", "4712", "leading zeros"),
        ("string", "Köln", "KÃ¶ln AG", "wrong encoding"),
        ("string", "x", "#REF!", "spreadsheet's error"),
    ],
)
def test_a_cell_that_may_not_be_meant_is_refused(kind, value, cell, cause):
    assert column(kind).compare(cell, value) >= Likeness.UNSURE
    with pytest.raises(InvalidInput, match=cause):
        column(kind).read_edit(cell, value)


def test_a_number_is_rounded_by_a_format_only_if_its_whole_column_is():
    assert column("number", "12.35", "7.00").compare("12.35", 12.345) is Likeness.ALTERED
    assert column("number", "12.35", "7.125").compare("12.35", 12.345) is Likeness.UNSURE
    assert column("number", medium="workbook").compare(12.35, 12.345) is Likeness.DIFFERENT


def test_digits_that_a_workbook_has_as_text_are_meant():
    ids = column("string", medium="workbook")
    assert (ids.compare(4711, "004711"), ids.compare("4711", "004711")) == (Likeness.ALTERED, Likeness.DIFFERENT)


def test_a_thousandfold_number_is_an_edit_unless_the_sheet_may_have_made_it():
    assert column("number", 1234, 12.5, medium="workbook").compare(1234, 1.234) is Likeness.DIFFERENT
    assert column("number", 1234, "529.87", medium="workbook").compare(1234, 1.234) is Likeness.ALTERED
    assert column("number", "1234", "529.87").compare("1234", 1.234) is Likeness.UNSURE
    assert column("number", "1234", "529.87", "2.125").compare("1234", 1.234) is Likeness.DIFFERENT


@pytest.mark.parametrize(
    ("cells", "is_day_first"),
    [
        ([("31/12/2026", "2026-12-31"), ("03/04/2026", "2026-03-04")], True),
        ([("03/04/2026", "2026-03-04"), ("05/06/2026", "2026-05-06")], False),
        ([("03/04/2026", "2026-03-04"), ("05/06/2026", "2026-06-05")], None),
        ([("03/04/2026", "2026-03-04"), ("31/12/2026", "2026-01-01")], None),
        ([("03/04/2026", "2026-03-04"), ("2026-05-06", "2026-05-06")], None),
    ],
)
def test_the_order_of_day_and_month_comes_from_the_cells_that_were_not_edited(cells, is_day_first):
    assert day_order(cells) is is_day_first


def test_lines_find_their_records_after_a_sort_a_filter_and_an_edit():
    columns = [column("string"), column("integer"), column("number")]
    records = [["bolt", 1, 10.0], ["bolt", 1, 100.0], ["nut", 2, 5.0], ["washer", 3, 7.0]]
    assert pair(columns, [["nut", "2", "6"], ["bolt", "1", "100"]], records) == {0: 2, 1: 1}
    assert pair(columns, [["bolt", "1", "55"]], records) == {}
    assert pair(columns, [["bolt", "1", "55"], ["bolt", "1", "10"]], [records[0]] * 2) == {0: 0, 1: 1}


def test_the_interval_is_wilsons():
    assert wilson_interval(0, 20) == (0, pytest.approx(0.1611, abs=1e-4))
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
