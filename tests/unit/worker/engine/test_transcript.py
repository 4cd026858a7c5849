"""Whatever agy prints, and however the pipe delivers it."""

import copy
import json
import time
import tracemalloc
from dataclasses import asdict
from itertools import pairwise
from typing import Any

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from agypool.model.outcome import Outcome
from agypool_worker.decisions.verdict import Verdict
from agypool_worker.engine import transcript
from agypool_worker.engine.judge import Ending, TurnRequest, judge
from agypool_worker.engine.line_splitter import LineSplitter
from support.agy_output import (
    BUSY,
    ID,
    NEW,
    SCHEMA,
    encode,
    failed,
    read,
    result,
    say,
    step,
    tokens,
    tool,
    turn,
    verdict_of,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("\ud800\udfff\u2028\x00\r\n"), max_size=20)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
ANSWER = "naïve\u2028答え 🙂"
GOOD = turn(say(1, usage=tokens(50)), tool(2), say(3, ANSWER, usage=tokens(70)), result(ANSWER, usage=tokens(120)))
LINES = [json.dumps(event, ensure_ascii=False).encode() + b"\n" for event in GOOD]
STREAM = b"".join(LINES)
EXPECTED = verdict_of(GOOD)
DENIED = [{"action": "command", "display_name": "RunCommand"}]
RICH = turn(
    tool(1, error="Matches user-configured deny rule."),
    step(2, "error_message"),
    say(3, "4", usage=tokens(70)),
    step(4, "finish"),
    failed(BUSY, "4", usage=tokens(70), structured_output={"total": 1}, finished_reason="error"),
    result("4", denied_actions=DENIED),
)


def judged(*chunks: bytes, stderr: bytes = b"") -> Verdict:
    return judge(read(chunks, stderr), NEW, Ending(0))


def assert_storable(verdict: Verdict) -> None:
    json.dumps(json.loads(to_json(asdict(verdict))), allow_nan=False, ensure_ascii=False).encode()


def places(value: Any) -> list[tuple[Any, Any]]:
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@seeded
@given(st.sets(st.integers(0, len(STREAM))))
def test_any_split_gives_the_same_verdict(cuts: set[int]) -> None:
    assert judged(*(STREAM[start:end] for start, end in pairwise([0, *sorted(cuts), len(STREAM)]))) == EXPECTED


def test_line_ends_and_marks_do_not_matter() -> None:
    assert (EXPECTED.outcome, EXPECTED.response) == (Outcome.SUCCESS, ANSWER)
    assert judged(*(bytes([byte]) for byte in STREAM)) == EXPECTED
    assert judged(b"\xef\xbb\xbf" + STREAM.replace(b"\n", b"\r\n").rstrip()) == EXPECTED
    assert judged(*(b"\x1b[2Kupdating..." + line for line in LINES)) == EXPECTED


def test_a_stream_that_is_cut_anywhere_is_no_success() -> None:
    assert {judged(STREAM[:end]).outcome for end in range(len(STREAM) - 1)} == {Outcome.CRASH}


NOISE = st.one_of(
    st.binary(max_size=30),
    VALUES.map(lambda value: json.dumps(value).encode()),
    VALUES.map(lambda value: encode([{"event": "novel", "result": value}])),
    st.sampled_from(
        [
            encode([{"status": "ERROR", "conversation_id": ID}]),
            encode([step(7, "novel")]),
            encode([step(7, "error_message", conversation_id="a-subagent")]),
            b'{"a":' * 5000,
        ]
    ),
)


@seeded
@given(st.lists(st.tuples(st.integers(1, len(LINES)), NOISE), max_size=4))
def test_noise_changes_no_good_verdict(noise: list[tuple[int, bytes]]) -> None:
    lines = list(LINES)
    for at, line in noise:
        lines.insert(at, line + b"\n")
    assert judged(*lines) == EXPECTED


@pytest.mark.parametrize("wrong", [None, True, -1, 10**30, float("inf"), "\ud800", [[]], {"\udc00": None}], ids=ascii)
@pytest.mark.parametrize("length", [len(RICH) - 1, len(RICH)])
def test_any_field_may_have_any_type(wrong: Any, length: int) -> None:
    events = copy.deepcopy(RICH[:length])
    for holder, key in places(events):
        kept, holder[key] = holder[key], wrong
        assert_storable(verdict_of(events, asked=TurnRequest(schema=SCHEMA)))
        holder[key] = kept


@seeded
@given(TEXT, VALUES, st.binary(max_size=30))
def test_any_text_gives_a_verdict_that_can_be_stored(text: str, value: Any, junk: bytes) -> None:
    data = {"total": 1, "more": value}
    events = turn(tool(1, text, text, text), say(2, text), step(3, "finish"), result(text, structured_output=data))
    assert_storable(verdict_of(events, asked=TurnRequest(schema=SCHEMA)))
    error = json.dumps({"short_error": text, "status": value, "error_code": value, "error_id": value}).encode()
    assert_storable(judged(encode([failed(text)]), stderr=junk + b"\nAGY_ERROR: " + error))
    assert verdict_of(turn(result("4" + text))).outcome is Outcome.SUCCESS


@pytest.mark.parametrize("piece", [b"{", b"{ ", b" ", b'"', b"\\ud8", b"\x1b[1", b"1", b'{"event":'])
def test_long_lines_take_linear_time(piece: bytes) -> None:
    line, began = piece * 300_000 + b"\n", time.process_time()
    stderr = b"".join(
        start + line for start in (b"", b"jetski: auto-denied", b"terminating ", b"warning: conversation ")
    )
    read([], stderr)
    assert judged(line, b"x" + line, STREAM) == EXPECTED
    assert time.process_time() - began < 2


def test_a_long_answer_is_kept_whole() -> None:
    answer = "x" * (transcript.MAX_PARTIAL_CHARACTERS + 1)
    assert len(verdict_of(turn(say(1, answer), result(answer))).response) == len(answer)


def test_a_line_is_cut_to_its_bound() -> None:
    lines = LineSplitter(4)
    assert [line for chunk in (b"abc", b"defg", b"h\nij", b"") for line in lines.feed(chunk)] == ["abcd", "ij"]
    assert lines.overflowed


def test_memory_stays_bounded(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(transcript, "MAX_LINE_BYTES", 50_000)
    monkeypatch.setattr(transcript, "MAX_PARTIAL_CHARACTERS", 50_000)
    run, text = transcript.Transcript(), "x" * 5000
    tracemalloc.start()
    try:
        for index in range(1000):
            run.feed_stdout(encode([say(index, text, "ACTIVE"), tool(index, target=text, state="ACTIVE")]))
            run.feed_stderr(text.encode() + b"\n")
        for _ in range(1000):
            run.feed_stdout(text.encode())
            run.feed_stderr(text.encode())
        assert tracemalloc.get_traced_memory()[0] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_tool_runs_until_its_step_ends() -> None:
    assert read([encode(turn(tool(1, state="ACTIVE")))]).is_running_tool
    assert not read([encode(turn(tool(1, state="ACTIVE"), tool(1)))]).is_running_tool
    assert read([encode(turn())], b"root agent idle; waiting for 1 background task(s)\n").is_running_tool
