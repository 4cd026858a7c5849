"""Output of the real agy, recorded by other people and therefore kept outside the project."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from agypool.model.outcome import Outcome
from agypool_worker.engine.causes import cause_of_text
from agypool_worker.engine.cli.probes import parse_quota
from agypool_worker.engine.judge import Ending, TurnRequest, judge
from support.agy_output import NEW, models_from, read

CAPTURES = Path(__file__).resolve().parents[5] / "shared" / "agy" / "captures"
if not CAPTURES.is_dir():
    pytest.skip("the captures of real agy output are not beside this checkout", allow_module_level=True)
CASES = [
    case for name in ("cases", "more-cases") for case in json.loads((CAPTURES / f"{name}.json").read_bytes())["cases"]
]


def capture(name: str | None) -> bytes:
    return (CAPTURES / name).read_bytes() if name else b""


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["stdout"] or case["stderr"])
def test_a_real_run_gets_its_verdict(case: dict[str, Any]) -> None:
    stdout = capture(case["stdout"])
    run = read([stdout], capture(case["stderr"]), case.get("must_read", ()))
    asked = TurnRequest(
        conversation=run.conversation_id if case.get("resumed") else case.get("asked_for"),
        schema=json.loads(stdout.splitlines()[0])["init"]["json_schema"] if case.get("schema_from_init") else None,
    )
    verdict = judge(run, asked, Ending(case["exit"]))
    assert verdict.outcome == case["outcome"]
    assert verdict.data == case.get("data")
    assert [denial.action for denial in verdict.denials] == case.get("denials", [])
    assert verdict.resets_in == case.get("resets_in_seconds")
    if "total_tokens" in case:
        assert (verdict.usage and verdict.usage.total_tokens) == case["total_tokens"]


@pytest.mark.parametrize("name", ["success-envelope.json", "multi-turn-one-process.ndjson"])
def test_other_shapes_of_success(name: str) -> None:
    assert judge(read([capture(name)]), NEW, Ending(0)).outcome is Outcome.SUCCESS


def test_the_content_filters_message() -> None:
    assert cause_of_text(capture("content-filter-message.txt").decode()).outcome is Outcome.CONTENT_BLOCKED


@pytest.mark.parametrize(
    ("name", "drained"),
    [
        ("usage-5h-drained.json", ("3p", "5h", datetime(2026, 11, 8, 6, 1, 26, tzinfo=UTC))),
        ("usage-weekly-only-drained.json", ("gemini", "weekly", datetime(2026, 10, 31, 14, 55, 54, tzinfo=UTC))),
    ],
)
def test_the_gauge_shows_the_drained_window(name: str, drained: tuple[str, str, datetime]) -> None:
    windows = parse_quota(capture(name).decode()).windows
    assert [(quota.group, quota.window, quota.resets_at) for quota in windows if not quota.remaining] == [drained]


def test_the_model_list() -> None:
    stdout = capture("models-text.txt").decode()
    assert models_from(stdout) == dict(line.split("\t") for line in stdout.splitlines())
