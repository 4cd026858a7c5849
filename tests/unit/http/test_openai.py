"""The chat endpoint's decisions, without a pool."""

import json
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.http.openai import messages
from agypool.http.openai.answer_format import answer_format_of
from agypool.http.openai.errors import ChatError, refusal, unexpected_tool
from agypool.http.openai.prompt import compose
from agypool.http.openai.request import parse
from agypool.http.openai.stream_buffer import StreamBuffer
from agypool.http.openai.wire import Reply, ReplyEncoder
from agypool.model.base import now
from agypool.model.errors import InvalidInput
from agypool.model.job import ToolCall, Usage, Waiting
from agypool.model.schema import violations
from agypool.model.spec import MAX_PROMPT_BYTES
from support.chat_client import PNG, TIER, WEATHER, assistant, document, image, user

CLOCK = {"type": "function", "function": {"name": "clock"}}
OSLO, NOW = {"weather": {"city": "Oslo"}}, {"clock": {}}
TOOL, RETRY = object(), object()


def request(*messages, **fields):
    return parse(json.dumps({"model": TIER, "messages": messages or [user("Hello")], **fields}).encode())


def read(*sent):
    return messages.read(request(*sent).messages)


def name_of(*sent):
    return messages.hashes("", read(*sent))[-1]


def calling(arguments, call_id="a", content=None):
    call = {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}
    return {**assistant(content), "tool_calls": [call]}


def relayed(*steps, response):
    buffer = StreamBuffer()
    pieces = [buffer.restart() if it is RETRY else buffer.tool() if it is TOOL else buffer.text(it) for it in steps]
    return "".join(filter(None, pieces)) + buffer.finish(response)


@pytest.mark.parametrize(
    ("steps", "response", "sent"),
    [
        (["ab", "c"], "abcd", "abcd"),
        (["ab", RETRY, "a", "bc", "d"], "abcd", "abcd"),
        (["ab", RETRY, "a", RETRY], "abcd", "abcd"),
        (["ab\n", RETRY, "ab"], "ab", "ab\n"),
        (["\n", RETRY, "ab"], "ab", "\nab"),
        (["Wait. ", TOOL, RETRY, "Yes"], "Yes", "Wait. Yes"),
        (["Wait. ", TOOL, RETRY, "Wa", "it. ", TOOL, "Yes"], "Wait. Yes", "Wait. Yes"),
        (["Wait. ", TOOL, "Ye", RETRY, "Y", "es"], "Yes", "Wait. Yes"),
        (["Wait.", TOOL, "Yes"], "Wait.\nYes\n", "Wait.Yes"),
    ],
)
def test_a_stream_has_the_whole_answer_and_nothing_twice(steps, response, sent):
    assert relayed(*steps, response=response) == sent


@pytest.mark.parametrize(
    ("steps", "response"), [(["ab", RETRY, "ax"], "ax"), (["abc", RETRY, "ab"], "ab"), (["ab"], "other")]
)
def test_a_stream_that_cannot_become_the_answer_fails(steps, response):
    with pytest.raises(ChatError, match="cut short"):
        relayed(*steps, response=response)


@given(st.lists(st.lists(st.text("ab", max_size=3), max_size=4), min_size=1, max_size=4))
@settings(deadline=None)
def test_whatever_the_retries_say_a_stream_that_ends_is_the_last_ones_text(attempts):
    steps, answer = [step for deltas in attempts for step in (RETRY, *deltas)], "".join(attempts[-1])
    try:
        assert relayed(*steps, response=answer) == answer
    except ChatError:
        assert any(not answer.startswith("".join(deltas)) for deltas in attempts)


def test_text_waits_until_the_attachments_are_opened():
    buffer = StreamBuffer()
    buffer.restart({"a", "b"})
    assert [buffer.text("Looking. "), buffer.tool({"a"}), buffer.tool({"b"}), buffer.text("Red")] == [
        *("", ""),
        *("Looking. ", "Red"),
    ]


def test_a_host_may_respell_a_transcript_but_not_change_it():
    ours = name_of(user("Hi"), calling('{"city":"Oslo","days":2.0}'))
    assert ours == name_of({"role": "user", "content": "Hi"}, calling('{"days": 2, "city": "Oslo"}', "b", "\n"))
    assert ours != name_of(user("Hi"), calling('{"city":"Rome","days":2}'))
    assert ours != name_of({"role": "system", "content": "Hi"}, calling('{"city":"Oslo","days":2}'))
    assert name_of(user(image())) != name_of(user(image(PNG + b"\0")))


def test_half_a_character_does_not_stop_a_chat():
    (said,) = read(user("cut \ud83d and whole \U0001f600"))
    assert said.text == "cut ? and whole \U0001f600"


def test_a_files_name_is_only_a_name():
    (said,) = read(user(document("../../.agents/hooks\n.json", "{}")))
    (name,) = said.files
    assert name.partition("-")[2] == ".._.._.agents_hooks_.json"


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ({"role": "tool", "tool_call_id": "x", "content": "1"}, "names no call"),
        (user({"type": "image_url", "image_url": {"url": "data:image/png;base64,@@"}}), "base64"),
        (user({"type": "image_url", "image_url": {"url": "data:,"}}), "empty"),
        (user({"type": "file", "file": {"file_id": "file-1"}}), "inline"),
        (user({"type": "input_audio"}), "messages.0.content.0.type"),
        (user({"type": "text"}), "no `text`"),
    ],
)
def test_a_wrong_message_is_named(message, words):
    with pytest.raises(InvalidInput, match=words):
        read(message)


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff\xff\xff", b"[" * 100_000, b'{"model": 1}'], ids=len)
def test_a_body_that_is_no_request_is_refused(body):
    with pytest.raises(InvalidInput):
        parse(body)


@pytest.mark.parametrize("text", ["€" * 100_000, "a\n" * 100_000, "word " * 30_000 + "\n" + "😀" * 30_000], ids=len)
def test_a_long_transcript_goes_into_small_files_that_join_to_the_whole(text):
    prompt, files = compose(read(user(text)), "mark", "The briefing", opens=True)
    assert len(prompt.encode()) < MAX_PROMPT_BYTES
    assert "".join(files[name].decode() for name in sorted(files)).startswith(f"The briefing\n\n<user-mark>\n{text}\n<")
    assert all(len(part) <= 40_000 and part.count(b"\n") <= 700 for part in files.values())


def test_a_transcript_beyond_all_room_is_refused_not_cut():
    with pytest.raises(InvalidInput) as raised:
        compose(read(user("x" * 8_100_000)), "mark", None, opens=True)
    assert raised.value.code == "context_length_exceeded"


@pytest.mark.parametrize(
    ("fields", "allowed"),
    [
        ({}, [[], [OSLO], [NOW], [OSLO, NOW]]),
        ({"parallel_tool_calls": False}, [[], [OSLO], [NOW]]),
        ({"tool_choice": "required"}, [[OSLO], [NOW], [OSLO, NOW]]),
        ({"tool_choice": CLOCK}, [[NOW]]),
        ({"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [CLOCK]}}}, [[], [NOW]]),
    ],
)
def test_tool_choice_is_enforced_by_the_schema(fields, allowed):
    schema = answer_format_of(request(tools=[WEATHER, CLOCK], **fields)).schema
    tried = [[], [OSLO], [NOW], [OSLO, NOW], [{"weather": {"city": 1}}], [{"other": {}}], [{}]]
    assert [calls for calls in tried if not violations(schema, {"content": "", "tool_calls": calls})] == allowed


def test_tool_choice_none_leaves_plain_text():
    assert answer_format_of(request(tools=[WEATHER], tool_choice="none")).schema is None


def test_tools_too_large_for_agys_schema_are_still_checked():
    parameters = {"properties": {"n": {"type": "integer", "description": "long " * 8000}}}
    tools = [{"type": "function", "function": {"name": name, "parameters": parameters}} for name in "abc"]
    form = answer_format_of(request(tools=tools))
    assert form.instructions.count("long ") == 24_000
    assert form.read({"content": "", "tool_calls": [{"c": {"n": 1}}]})[1][0].function.arguments == '{"n":1}'
    with pytest.raises(ChatError, match="call of c") as raised:
        form.read({"content": "", "tool_calls": [{"c": {"n": "1"}}]})
    assert raised.value.headers == {"X-Should-Retry": "false"}


def test_with_tools_and_a_response_format_the_last_answer_has_the_format():
    wanted = {"type": "json_schema", "json_schema": {"name": "place", "schema": WEATHER["function"]["parameters"]}}
    form = answer_format_of(request(tools=[CLOCK], response_format=wanted))
    assert violations(form.schema, {"content": {"city": 1}, "tool_calls": []})
    assert form.read({"content": {"city": "Oslo"}, "tool_calls": []}) == ('{"city":"Oslo"}', [])
    assert form.read({"tool_calls": [NOW]})[0] is None
    with pytest.raises(ChatError):
        form.read({"tool_calls": []})


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"tools": [CLOCK, CLOCK]}, "Two tools"),
        ({"tools": [WEATHER], "tool_choice": CLOCK}, "not in `tools`"),
        ({"tools": [{"type": "function", "function": {"name": "a", "parameters": {"$ref": "a.json"}}}]}, "Tool a"),
        ({"response_format": {"type": "json_schema"}}, "no `json_schema`"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "array"}}}}, "root"),
        (
            {
                "tools": [
                    {**CLOCK, "function": {"name": "a", "parameters": json.loads('{"a":' * 400 + "1" + "}" * 400)}}
                ]
            },
            "nested",
        ),
    ],
)
def test_a_wrong_offer_is_named(fields, words):
    with pytest.raises(InvalidInput, match=words):
        answer_format_of(request(**fields))


@pytest.mark.parametrize(
    ("name", "target", "error", "ran"),
    [
        ("view_file", "/w/files/1f-a.png", None, False),
        ("read_file", "/tmp/other", "no such file", False),
        ("run_command", "ls", 'permission check failed for command "ls"', False),
        ("read_file", "/tmp/not-1f-a.png", None, True),
        ("run_command", "cat /w/files/1f-a.png", None, True),
        ("run_command", "false", "exit status 1", True),
        ("list_dir", "/w", None, True),
        ("subagent", "", None, True),
    ],
)
def test_only_reading_an_attachment_may_run(name, target, error, ran):
    assert bool(unexpected_tool(ToolCall(name=name, target=target, error=error), {"1f-a.png"})) is ran


@pytest.mark.parametrize(
    ("reason", "status"),
    [("quota", 429), ("reserve", 429), ("auth", 429), ("blocked", 429), ("paused", 503), ("backoff", None)],
)
def test_a_chat_is_refused_for_what_would_hold_it_long(reason, status):
    error = refusal(Waiting(reason=reason, until=(at := now()) + timedelta(seconds=9.5)), at)
    assert (error and (error.status, error.headers["Retry-After"])) == (status and (status, "10"))


def test_cache_reads_count_as_prompt_tokens_and_unknown_usage_is_not_zero():
    wire, usage = ReplyEncoder(request()), Usage(input_tokens=10, cache_read_tokens=5, output_tokens=3, total_tokens=13)
    counted = wire.whole(Reply("", usage=usage))["usage"]
    assert (counted["prompt_tokens"], counted["total_tokens"]) == (15, 18)
    assert wire.whole(Reply(""))["usage"] is None


@pytest.mark.parametrize(("given", "stored"), [("Invoice no. 5", "Invoice_no._5.pdf"), ("a.PDF", "a.PDF")])
def test_a_file_gets_the_ending_of_its_type_unless_it_has_one(given, stored):
    (said,) = read(user({"type": "file", "file": {"filename": given, "file_data": "data:application/pdf,%25PDF"}}))
    assert [name.partition("-")[2] for name in said.files] == [stored]
