import re
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.model.duration import CEILING, format_duration, parse_duration, parse_timeout
from agypool.model.errors import InvalidInput

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
GO_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


@seeded
@given(st.integers(0, 10**10))
def test_a_duration_is_written_in_gos_syntax_and_read_back(millis: int) -> None:
    text = format_duration(millis / 1000)
    assert re.fullmatch(r"(\d+h)?(\d+m)?(\d+(\.\d+)?s)?", text)
    assert parse_duration(text) == pytest.approx(millis / 1000, abs=1e-6)


@seeded
@given(st.lists(st.tuples(st.integers(0, 9999), st.sampled_from(list(GO_UNITS))), min_size=1, max_size=4))
def test_parts_add_up(parts: list[tuple[int, str]]) -> None:
    text = "".join(f"{tenths / 10}{unit}" for tenths, unit in parts)
    assert parse_duration(text) == pytest.approx(sum(tenths / 10 * GO_UNITS[unit] for tenths, unit in parts))


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("90s", 90),
        ("1h30m", 5400),
        (".5m", 30),
        ("1800000", 1800),
        (10_000, 10),
        (timedelta(minutes=2), 120),
        (0, CEILING),
        ("0s", CEILING),
        ("5h", CEILING),
        ("1ns", 0.001),
    ],
)
def test_timeouts(value: object, seconds: float) -> None:
    assert parse_timeout(value) == seconds


@seeded
@given(st.integers(1, 9999))
def test_a_small_bare_number_is_taken_for_a_mistake(number: int) -> None:
    for value in (number, str(number)):
        with pytest.raises(InvalidInput, match=f"Write {number}s"):
            parse_timeout(value)


@pytest.mark.parametrize("value", ["", "soon", "-5s", -1, "1h30", "nan", True, timedelta(seconds=-1)])
def test_what_is_no_timeout(value: object) -> None:
    with pytest.raises(InvalidInput) as refusal:
        parse_timeout(value)
    assert refusal.value.code == "INVALID_TIMEOUT"


@seeded
@given(st.text("0123456789.hms -e") | st.floats() | st.integers())
def test_any_timeout_is_refused_or_within_the_ceiling(value: object) -> None:
    try:
        seconds = parse_timeout(value)
    except InvalidInput:
        return
    assert 0 < seconds <= CEILING
