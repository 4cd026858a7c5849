import json
from datetime import UTC, datetime
from typing import Any
from unittest.mock import Mock

import pytest

from agypool_worker.engine.causes import signed_out
from agypool_worker.engine.cli.probes import list_models, parse_quota, read_quota
from support.agy_output import models_from


def usage(*buckets: Any) -> str:
    groups = [{"name": "Gemini Models", "buckets": buckets}]
    return json.dumps({"num_turns": 0, "command": {"name": "usage", "data": {"groups": groups}}})


def test_models_are_listed_by_slug() -> None:
    assert models_from("Fetching available models...\nm-low\tM (Low)\r\n") == {"m-low": "M (Low)"}


def test_only_a_sign_in_error_means_signed_out() -> None:
    assert signed_out(models_from("", "Please sign in to view available models", 1))
    assert not signed_out(models_from("", "dial tcp: no such host", 1))
    assert not signed_out(list_models(Mock(sign_in_flags=list, ask=Mock(side_effect=OSError))))


def test_only_a_dented_window_has_a_reset_time() -> None:
    reply = usage(
        {"window": "5h", "remaining_fraction": 0, "reset_time": "2030-01-01T00:00:00Z"},
        {"window": "weekly", "remaining_fraction": 1, "reset_time": "2030-01-08T00:00:00Z"},
        {"window": "off", "remaining_fraction": 0, "disabled": True},
    )
    windows = parse_quota(f"notice\n{reply}").windows
    assert [(quota.group, quota.window, quota.remaining, quota.resets_at) for quota in windows] == [
        ("gemini", "5h", 0, datetime(2030, 1, 1, tzinfo=UTC)),
        ("gemini", "weekly", 1, None),
    ]


@pytest.mark.parametrize("stdout", ["", "{", "[]", '{"command": 1}', usage(), usage(None, {"remaining_fraction": "1"})])
def test_a_reply_without_a_gauge_is_unknown_and_not_empty(stdout: str) -> None:
    reading = parse_quota(stdout)
    assert (reading.windows, bool(reading.unknown), reading.reached_model) == ([], True, False)


def test_a_probe_that_became_a_prompt_is_noticed() -> None:
    assert parse_quota('{"num_turns": 1, "response": "Usage of what?"}').reached_model


def test_an_api_key_is_not_probed() -> None:
    binary = Mock(settings=Mock(auth="api-key"))
    assert read_quota(binary).unknown
    binary.ask.assert_not_called()
