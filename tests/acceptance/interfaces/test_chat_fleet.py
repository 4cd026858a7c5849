"""Chats while the processes around them come and go."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from support.chat_client import TIER, Chatter, user
from support.environment import alive, until


@pytest.mark.long
def test_twenty_interleaved_chats_never_mix(pool, fleet):
    fleet.scenario(delay=[0, 0.2])
    chat = Chatter(fleet.serve())

    def converse(number):
        # All begin word for word alike, so that only what follows tells them apart.
        history = []
        chat.say(history, "Hello")
        for turn in (1, 2):
            streams = random.Random(number + turn).random() < 0.5
            history.append(user(f"chat{number}-turn{turn}"))
            text = chat.stream(*history).text if streams else chat.ask(*history).choices[0].message.content
            assert re.findall(r"chat\d+-turn\d", text) == [f"chat{number}-turn{turn}"]
            history.append({"role": "assistant", "content": text})

    with ThreadPoolExecutor(20) as threads:
        list(threads.map(converse, range(20)))
    heard = {}
    for run in fleet.launches():
        heard.setdefault(run["conversation_id"], []).extend(re.findall(r"Hello|chat\d+-turn\d", run["prompt"]))
    assert sorted(heard.values()) == sorted(["Hello", f"chat{it}-turn1", f"chat{it}-turn2"] for it in range(20))
    assert fleet.peak() <= pool.limit().limit


def test_ten_turns_stay_in_one_conversation_across_a_restart_and_send_each_message_once(pool, fleet):
    history = []
    for turns in (range(5), range(5, 10)):
        server = fleet.serve()
        chat = Chatter(server)
        for turn in turns:
            chat.say(history, f"message-{turn}")
        server.kill()
    runs = fleet.launches()
    assert len({run["conversation_id"] for run in runs}) == 1
    assert [re.findall(r"message-\d", run["prompt"]) for run in runs] == [[f"message-{turn}"] for turn in range(10)]


@pytest.mark.long
def test_a_turn_is_cancelled_when_serve_dies(pool, fleet):
    fleet.script({"do": "slow", "text": "word " * 1000, "delay": 100})
    server = fleet.serve()
    streamed = Chatter(server).stream(user("Talk"), at_first_text=server.kill)
    assert streamed.error
    assert not streamed.finishes
    assert pool.job(streamed.job).wait(30).state == "cancelled"
    until(lambda: not alive(fleet.launches()[0]["pid"]))


@pytest.mark.long
def test_a_chat_moves_on_when_its_host_has_gone(fleet):
    first, chat, history = fleet.worker(), Chatter(fleet.serve()), []
    chat.say(history, "on the first host")
    fleet.worker(AGY_SIM_HOME=fleet.folder / "second-host")
    first.terminate()
    first.wait()
    chat.say(history, "on the second")
    assert [(run["resumed"], "on the first host" in run["prompt"]) for run in fleet.launches()] == [(False, True)] * 2


@pytest.mark.long
def test_a_chat_does_not_wait_without_end(fleet):
    fleet.setenv(AGYPOOL_TIME_SCALE=0.02)
    chat, pool = Chatter(fleet.serve(AGYPOOL_AGY=fleet.folder / "no-agy-here")), fleet.pool()
    assert TIER in [model.id for model in chat.client.models.list()]

    def refused():
        with pytest.raises(openai.InternalServerError) as raised:
            chat.ask(user("Anyone?"))
        until(lambda: all(job.state == "cancelled" for job in pool.jobs()))
        return raised.value.status_code, raised.value.code

    assert refused() == (503, "NO_WORKER")
    fleet.scenario(outage="capacity")
    fleet.worker()
    assert refused() == (503, "CAPACITY")
    pool.pause()
    assert refused() == (503, "PAUSED")


@pytest.mark.long
def test_a_silent_stream_is_kept_alive(pool, fleet):
    fleet.script("hang")
    completions = Chatter(fleet.serve()).client.chat.completions
    with completions.with_streaming_response.create(model=TIER, messages=[user("Think")], stream=True) as response:
        assert next(line for line in response.iter_lines() if line.startswith(":")) == ": waiting"


def test_serve_starts_the_local_pools_worker_for_a_chat(local):
    assert "Wake up" in Chatter(local.serve()).say([], "Wake up")
