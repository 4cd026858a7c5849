from datetime import UTC, datetime, timedelta

import pytest

from agypool.model.quota import QuotaReading, QuotaWindow

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def window(remaining: float, hours: int = 5, starts: int = 0, group: str = "gemini") -> QuotaWindow:
    resets_at = NOW + timedelta(hours=hours)
    return QuotaWindow(group=group, window=f"{hours}h", remaining=remaining, resets_at=resets_at, starts=starts)


def latest(*windows: QuotaWindow) -> QuotaReading:
    return QuotaReading(sign_in="s", read_at=NOW, windows=list(windows))


def test_a_group_stops_until_the_last_of_its_low_windows_resets() -> None:
    reading = latest(window(0.2, hours=168), window(0), window(0.9, group="argon"))
    assert reading.stops(0) == {"gemini": NOW + timedelta(hours=5)}
    assert reading.stops(0.2) == {"gemini": NOW + timedelta(hours=168)}


def test_argon_stops_with_gemini_where_it_has_no_window_of_its_own() -> None:
    assert latest(window(0.05), window(0.9, group="3p")).stops(0.2).keys() == {"gemini", "argon"}


def test_credits_carry_on_past_an_empty_window_but_not_past_a_reserve() -> None:
    reading = latest(window(0)).replace(spends_credits=True)
    assert not reading.stops(0)
    assert reading.stops(0.1)


def test_the_cost_of_a_start_is_learnt_and_outlasts_a_reset() -> None:
    second = latest(window(0.8, starts=10)).after(latest(window(0.9)))
    assert latest(window(1, starts=12)).after(second).windows[0].cost == pytest.approx(0.01)


def test_a_reading_allows_half_the_way_to_the_reserve_in_the_tightest_window() -> None:
    reading = latest(window(0.75, starts=8).replace(cost=1 / 32), window(0.75, 168, starts=8).replace(cost=1 / 256))
    assert reading.allowed_starts(0.25) == {"gemini": 16}
    assert reading.allowed_starts(0) == {}


def test_an_unknown_cost_allows_a_few_starts() -> None:
    assert 0 < latest(window(1)).allowed_starts(0.2)["gemini"] <= 10
