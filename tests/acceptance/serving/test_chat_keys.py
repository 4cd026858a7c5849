"""A chat request with an Idempotency-Key is paid for once."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support.chat_client import TIER, WEATHER, Chatter, assistant, image, says, user
from support.documents import rule
from support.environment import until


@pytest.fixture(scope="module")
def chat(environment, server):
    slowly = {"do": "slow", "text": "one two three four", "delay": 2}
    rules = [rule("slowly", slowly), rule("coat", says(weather=[{"city": "Oslo"}])), rule("stuck", "hang")]
    environment.scenario(rules=rules)
    return Chatter(server)


def key(name):
    return {"extra_headers": {"Idempotency-Key": name}}


def launches(environment, word):
    return [launch for launch in environment.launches() if word in launch["prompt"]]


def test_a_repeat_gets_the_same_reply_whole_or_streamed(environment, chat):
    question = user("Repeated", image())
    first, again = (chat.ask(question, **key("repeat")) for _ in range(2))
    assert len(launches(environment, "Repeated")) == 1
    assert (again.id, again.choices, again.usage) == (first.id, first.choices, first.usage)
    streamed = chat.stream(question, **key("repeat"))
    assert (streamed.text, streamed.finishes) == (first.choices[0].message.content, ["stop"])
    assert len(launches(environment, "Repeated")) == 1


def test_a_repeat_gets_the_same_tool_calls(chat):
    first, again = (chat.ask(user("A coat?"), tools=[WEATHER], **key("tools")).choices[0] for _ in range(2))
    assert first.message.tool_calls
    assert again == first


@pytest.mark.parametrize("stream", [False, True])
def test_the_same_key_with_another_request_is_a_conflict(environment, chat, stream):
    chat.ask(user("The first"), **key("taken"))
    environment.pool().run("No chat", key="a job's")
    for name in ("taken", "a job's"):
        with pytest.raises(openai.ConflictError) as raised:
            chat.raw.create(model=TIER, messages=[user("Another")], stream=stream, **key(name))
        assert (raised.value.code, raised.value.response.headers["x-should-retry"]) == ("CONFLICT", "false")
    assert not launches(environment, "Another")


def test_requests_at_the_same_time_share_a_later_turn_and_only_one_branch_continues_it(environment, chat):
    history = []
    chat.say(history, "Opening")
    history.append(user("Shared"))
    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda _: chat.stream(*history, **key("shared")), range(4)))
    assert len({(reply.job, reply.text, *reply.finishes) for reply in replies}) == 1
    assert len(launches(environment, "Shared")) == 1
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda n: chat.ask(*history, assistant(replies[0].text), user(f"Branch {n}")), range(3)))
    assert sorted(launch["resumed"] for launch in launches(environment, "Branch")) == [False, False, True]


def test_a_stream_that_broke_off_is_picked_up_without_paying_again(environment, chat):
    with chat.client.chat.completions.create(model=TIER, messages=[user("slowly")], stream=True, **key("cut")) as cut:
        next(chunk for chunk in cut if chunk.choices[0].delta.content)
    streamed = chat.stream(user("slowly"), **key("cut"))
    assert (streamed.text.strip(), streamed.finishes) == ("one two three four", ["stop"])
    assert len(launches(environment, "slowly")) == 1


def test_a_repeat_after_a_cancelled_turn_starts_one_new_turn(environment, chat):
    with ThreadPoolExecutor() as threads:
        first = threads.submit(chat.ask, user("stuck"), **key("cancelled"))
        until(lambda: launches(environment, "stuck"))
        environment.pool().job(next(environment.pool().jobs("running")).id).cancel()
        assert first.exception().code == "CANCELLED"
    assert len({chat.ask(user("stuck"), **key("cancelled")).id for _ in range(2)}) == 1
    assert len(launches(environment, "stuck")) == 2
