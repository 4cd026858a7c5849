"""The official OpenAI client against `serve`, a worker and the simulator. The tests share one pool."""

import hashlib
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from openai.types import Model
from pydantic import BaseModel

from support.chat_client import TIER, WEATHER, Chatter, assistant, document, image, says, user
from support.documents import rule
from support.environment import Environment, alive, until

WORDS = "one two three four five six seven eight nine ten eleven twelve"
SLOWLY = {"do": "slow", "text": WORDS * 50, "delay": 60}


@pytest.fixture(scope="module")
def shared_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        environment = Environment(tmp_path_factory.mktemp("chat"), monkeypatch)
        try:
            environment.use_redis()
            environment.setenv(AGYPOOL_TIME_SCALE=0.1)
            worker = environment.worker(wait=False)
            environment.served = environment.serve()
            until(lambda: "worker_started" in worker.log.read_text())
            environment.client = environment.pool()
            yield environment
        finally:
            environment.close()


@pytest.fixture
def environment(shared_environment):
    shared_environment.scenario()
    before = len(shared_environment.launches())
    shared_environment.runs = lambda: shared_environment.launches()[before:]
    return shared_environment


@pytest.fixture
def chat(environment):
    chatter = Chatter(environment.served)
    with chatter.client:
        yield chatter


def test_models_lists_the_tiers_and_what_agy_offers(chat):
    listed = chat.client.models.with_raw_response.list().http_response.json()
    assert {TIER, "pro-3.1-hi"} <= {Model.model_validate(it, strict=True).id for it in listed["data"]}
    until(lambda: "claude-sonnet-4-6" in [model.id for model in chat.client.models.list()])


def test_a_model_is_retrieved_and_an_effort_picks_its_sibling(environment, chat):
    assert chat.client.models.retrieve(TIER).id == TIER
    with pytest.raises(openai.NotFoundError):
        chat.client.models.retrieve("no-such-model")
    job = chat.stream(user("Think"), model="flash-3.8-med", reasoning_effort="high").job
    assert environment.client.job(job).get().tier == "flash-3.8-hi"


def test_a_reply_ends_at_a_stop_sequence_and_the_rest_is_not_remembered(environment, chat):
    environment.script({"do": "slow", "text": WORDS, "delay": 0.1}, repeat=True)
    assert chat.stream(user("Chant"), stop=["ee fo", "nine"]).text == "one two thr"
    history = []
    assert chat.say(history, "Chant again", stop=" three") == "one two"
    job = environment.client.job(chat.stream(*history, user("Go on")).job).get()
    assert not job.attempts[0].resumed


@pytest.mark.parametrize("letters", ["+/8=", "-_8", "%2B%2F8%3D", "+/\n8="])
def test_data_urls_are_read_as_clients_write_them(environment, chat, letters):
    part = {"type": "file", "file": {"filename": "a.bin", "file_data": f"data:text/plain; base64,{letters}"}}
    assert hashlib.sha256(b"\xfb\xff").hexdigest()[:16] in chat.ask(user("Open", part)).choices[0].message.content


def test_a_plain_reply_is_a_high_priority_job_with_agys_tools_denied(environment, chat):
    environment.script({"do": "answer", "text": "Blue."})
    messages = [{"role": "system", "content": "Be brief."}, user("Which colour?")]
    response = chat.raw.create(model=TIER, messages=messages, temperature=0, max_tokens=5)
    reply, (run,) = response.parse(), environment.runs()
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Blue.", "stop")
    assert response.headers["x-agypool-ignored"] == "temperature, max_tokens"
    assert run["prompt"].index("Be brief.") < run["prompt"].index("Which colour?")
    denied = json.loads(run["argv"][run["argv"].index("--settings") + 1])["permissions"]["deny"]
    assert {"command(*)", "write_file(*)", "read_url(*)", "mcp(*)"} <= set(denied)
    with environment.client._session() as store:
        assert store.jobs.load(response.headers["x-agypool-job"]).record.queue.priority == "high"


def test_text_is_streamed_while_agy_runs_and_usage_is_this_turns_alone(environment, chat):
    environment.scenario(rules=[rule("Count", {"do": "slow", "text": WORDS, "delay": 1})])
    first = chat.stream(user("Count"), stream_options={"include_usage": True})
    assert (first.text, first.finishes, first.error) == (WORDS, ["stop"], None)
    assert len(first.pieces) > 1
    assert [chunk.usage for chunk in first.chunks[:-1]] == [None] * (len(first.chunks) - 1)
    second = chat.ask(user("Count"), assistant(WORDS), user("Again"))
    assert [run["resumed"] for run in environment.runs()] == [False, True]
    until(lambda: environment.log("end")[-1]["launch"] == environment.runs()[1]["launch"])
    assert [first.chunks[-1].usage.total_tokens, second.usage.total_tokens] == [
        end["tokens"] for end in environment.log("end")[-2:]
    ]


def test_a_schema_answer_is_the_validated_output_and_never_agys_draft(environment, chat):
    class Invoice(BaseModel):
        vendor: str
        total: float

    asked = [user("Vendor: Acme\nTotal: 12.50")]
    parsed = chat.client.chat.completions.parse(model=TIER, messages=asked, response_format=Invoice)
    assert parsed.choices[0].message.parsed == Invoice(vendor="Acme", total=12.5)
    environment.script("bad_schema")
    wanted = {"type": "json_schema", "json_schema": {"name": "invoice", "schema": Invoice.model_json_schema()}}
    streamed = chat.stream(user("Vendor: Other\nTotal: 3"), response_format=wanted)
    assert json.loads(streamed.text) == {"vendor": "Other", "total": 3}


def test_images_and_files_are_attached_once_and_opened(environment, chat):
    history = []
    assert "The code is 4711." in chat.say(history, "Look", image(), document("../AGENTS.md", "The code is 4711."))
    assert "And 0815." in chat.say(history, "And this", image(), document("more.txt", "And 0815."))
    first, second = environment.runs()
    assert second["resumed"]
    assert [run["prompt"].count("/files/") for run in (first, second)] == [2, 1]
    assert "-image.png" in first["prompt"]


def test_an_answer_that_did_not_open_its_image_is_never_streamed(environment, chat):
    environment.script({"do": "unread", "text": "A guess."}, {"do": "answer", "text": "A green dot."})
    streamed = chat.stream(user("What is this?", image()))
    assert (streamed.text, streamed.finishes) == ("A green dot.", ["stop"])


@pytest.mark.parametrize("stream", [False, True])
def test_two_rounds_of_tool_calls_stay_in_one_conversation(environment, chat, stream):
    environment.scenario(
        rules=[
            rule("Pack", says("Checking.", weather=[{"city": "Oslo", "days": 2.0}, {"city": "Rome"}])),
            rule("snow", says(weather=[{"city": "Bern"}])),
            rule("fog", says("Take a coat.")),
        ]
    )
    history = [user(f"Pack for me, {stream}")]

    def turn():
        if not stream:
            return chat.ask(*history, tools=[WEATHER]).choices[0]
        with chat.client.chat.completions.stream(model=TIER, messages=history, tools=[WEATHER]) as events:
            return events.get_final_completion().choices[0]

    for cities, results in ((["Oslo", "Rome"], [f"snow, {stream}", "sun"]), (["Bern"], [f"fog, {stream}"])):
        choice = turn()
        calls = choice.message.tool_calls
        assert choice.finish_reason == "tool_calls"
        assert [json.loads(call.function.arguments)["city"] for call in calls] == cities
        history.append(choice.message.model_dump())
        history += [{"role": "tool", "tool_call_id": it.id, "content": r} for it, r in zip(calls, results, strict=True)]
    last = turn()
    assert (last.message.content, last.finish_reason) == ("Take a coat.", "stop")
    runs = environment.runs()
    assert len({run["conversation_id"] for run in runs}) == 1
    assert ["Today's weather" in run["prompt"] for run in runs] == [True, False, False]
    assert 'tool="weather" call=2>\nsun' in runs[1]["prompt"]


def test_wrong_arguments_go_back_to_the_model_and_never_to_the_host(environment, chat):
    environment.script(says(weather=[{"city": 7}]), says(weather=[{"city": "Oslo"}]))
    streamed = chat.stream(user("Mend it"), tools=[WEATHER], tool_choice="required")
    (call,) = [call for chunk in streamed.chunks for call in chunk.choices[0].delta.tool_calls or ()]
    assert (call.function.arguments, streamed.text, streamed.finishes) == ('{"city":"Oslo"}', "", ["tool_calls"])
    assert "weather.city: 7 is not of type 'string'" in environment.runs()[1]["prompt"]


def test_a_turn_fails_if_a_tool_of_agys_own_ran_but_not_if_it_was_refused(environment, chat):
    environment.script({"do": "command", "line": "ls"})
    assert chat.ask(user("List")).choices[0].finish_reason == "stop"
    secret = environment.folder / "secret.txt"
    secret.write_text("hidden")
    settings = environment.agy_state / "settings.json"
    settings.write_text(json.dumps({"permissions": {"allow": [f"read_file({secret})"]}}))
    environment.script({"do": "read", "path": str(secret)})
    try:
        assert "hidden" not in chat.stream(user("Peek")).text
    finally:
        settings.unlink()
    environment.script("subagent")
    with pytest.raises(openai.InternalServerError) as raised:
        chat.stream(user("Ask a helper"))
    assert raised.value.code == "OWN_TOOL_RAN"
    assert "Simulated" not in raised.value.response.text


def test_an_edit_or_another_model_is_replayed_into_a_new_conversation(environment, chat):
    history = []
    chat.say(history, "alpha")
    chat.say([user("ALPHA"), history[1]], "edited")
    chat.say([*history], "elsewhere", model="gemini-3.1-pro", reasoning_effort="low")
    chat.say(history, "beta")
    first, edited, elsewhere, extended = environment.runs()
    assert (edited["resumed"], elsewhere["resumed"], elsewhere["model"]) == (False, False, "gemini-3.1-pro-low")
    assert history[1]["content"].strip() in elsewhere["prompt"]
    assert extended["conversation_id"] == first["conversation_id"]
    assert "alpha" not in extended["prompt"]


def test_two_branches_from_one_point_never_share_a_conversation(environment, chat):
    history = []
    chat.say(history, "trunk")
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda name: chat.say([*history], name), ["left", "middle", "right"]))
    branches = environment.runs()[1:]
    assert len({run["conversation_id"] for run in branches}) == 3
    assert sorted((run["resumed"], "trunk" in run["prompt"]) for run in branches) == [(0, 1), (0, 1), (1, 0)]


@pytest.mark.parametrize("how", ["lost", "forgotten", "continued"])
def test_a_conversation_that_is_no_longer_the_transcript_is_replayed(environment, chat, how):
    first = chat.stream(user(f"before {how}"))
    if how == "lost":
        environment.scenario(rules=[rule("^<user", "lose_conversation")])
    elif how == "forgotten":
        environment.client.forget(first.job)
    else:
        environment.client.job(first.job).reply("an aside").wait()
    second = chat.stream(user(f"before {how}"), assistant(first.text), user("after"))
    replay = environment.runs()[-1]
    assert not replay["resumed"]
    assert f"before {how}" in replay["prompt"]
    assert (second.text, second.finishes) == (f"Simulated answer to: {replay['prompt']}\n", ["stop"])


def test_a_transcript_too_long_for_a_prompt_arrives_whole(environment, chat):
    text = "\n".join(f"line {number} {'é' * 50}" for number in range(2500))
    history = []
    assert text in chat.say(history, text)  # the simulator repeats the files that it opened
    chat.say(history, "Thanks")
    assert [(run["resumed"], len(run["prompt"]) < 5000) for run in environment.runs()] == [(False, True), (True, True)]


def test_the_mapping_holds_no_text_and_expires(environment, chat):
    chat.say([], "a private matter")
    redis = environment.server.client
    for key in (keys := redis.keys("agypool:chat:*")):
        assert 0 < redis.ttl(key) <= 7 * 86400
        assert b"private" not in b"".join([key, *redis.lrange(key, 0, -1)])
    assert keys


def stop_agy(environment):
    return lambda: os.kill(environment.runs()[-1]["pid"], signal.SIGKILL)


def test_a_retry_that_repeats_the_text_is_not_sent_twice(environment, chat):
    environment.script(SLOWLY, {"do": "answer", "text": SLOWLY["text"]})
    streamed = chat.stream(user("Recite"), at_first_text=stop_agy(environment))
    assert (streamed.text, streamed.finishes, len(environment.runs())) == (SLOWLY["text"], ["stop"], 2)


def test_a_stream_cut_short_ends_in_an_error_and_its_retry_is_stopped(environment, chat):
    environment.script(SLOWLY, SLOWLY | {"text": "Quite other words. " * 100})
    streamed = chat.stream(user("Recite anew"), at_first_text=stop_agy(environment))
    assert SLOWLY["text"].startswith(streamed.text)
    assert (streamed.finishes, streamed.error.code) == ([], "REPLY_INTERRUPTED")
    assert environment.client.job(streamed.job).wait(30).state == "cancelled"


@pytest.mark.parametrize(
    ("action", "status", "code", "runs"),
    [("timeout", 504, "TIMEOUT", 3), ("invalid_argument", 400, "INVALID_REQUEST", 1)],
)
def test_a_failed_job_is_an_error_that_the_client_does_not_repeat(environment, chat, action, status, code, runs):
    environment.script(action, repeat=True)
    with pytest.raises(openai.APIStatusError) as raised:
        chat.client.with_options(max_retries=2).chat.completions.create(model=TIER, messages=[user(action)])
    assert (raised.value.status_code, raised.value.code, len(environment.runs())) == (status, code, runs)


def test_the_safety_filter_is_a_finish_reason(environment, chat):
    environment.script("content_filter")
    choice = chat.ask(user("Filtered")).choices[0]
    assert (choice.finish_reason, choice.message.content) == ("content_filter", None)


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_cancels_its_turn(environment, stream):
    environment.script(SLOWLY if stream else "hang")
    body = json.dumps({"model": TIER, "messages": [user(f"Leave {stream}")], "stream": stream})
    head = f"Host: localhost\r\nAuthorization: Bearer {environment.served.token}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", httpx.URL(environment.served.url).port)) as connection:
        connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        (run,) = until(environment.runs)
        assert not stream or connection.recv(100).startswith(b"HTTP/1.1 200")
    until(lambda: not alive(run["pid"]))
    assert environment.client.job(next(environment.client.jobs()).id).wait(30).state == "cancelled"


def test_a_closed_gate_answers_429_with_its_reset_and_other_models_go_on(environment, chat):
    environment.scenario(rules=[rule("Drain", {"do": "quota", "resets_in": 3600})])
    for _ in ("the turn that closes the gate", "the next"):
        with pytest.raises(openai.RateLimitError) as raised:
            chat.stream(user("Drain"), model="gemini-4-argon-low")
        assert (raised.value.code, raised.value.type) == ("QUOTA", "rate_limit_error")
        assert 3400 < int(raised.value.response.headers["retry-after"]) <= 3602
    assert len(environment.runs()) == 1
    assert environment.client.job(next(environment.client.jobs()).id).wait(30).state == "cancelled"
    assert chat.ask(user("Still here")).choices[0].finish_reason == "stop"


@pytest.mark.parametrize(
    ("fields", "status", "words"),
    [
        ({"model": "claude-sonnet-4-6", "reasoning_effort": "high"}, 400, "takes no effort"),
        ({"reasoning_effort": "max"}, 400, "fixed at effort medium"),
        ({"reasoning_effort": "some"}, 400, "reasoning_effort"),
        ({"model": "flash-3.8-mid"}, 404, "flash-3.8-med"),
        ({"model": "--yolo"}, 400, "dash"),
        ({"messages": []}, 400, "messages"),
        ({"messages": [user({"type": "image_url", "image_url": {"url": "file:picture.png"}})]}, 400, "inline"),
        ({"n": 2}, 400, "`n`"),
        ({"tool_choice": "required"}, 400, "no tool"),
    ],
)
def test_a_wrong_request_is_refused_in_openais_shape_and_runs_nothing(environment, chat, fields, status, words):
    with pytest.raises(openai.APIStatusError) as raised:
        chat.client.chat.completions.create(**{"model": TIER, "messages": [user("Hello")], **fields})
    assert raised.value.status_code == status
    assert set(raised.value.body) == {"message", "type", "param", "code"}
    assert words in raised.value.body["message"]
    assert not environment.runs()


def test_a_model_that_agy_does_not_know_is_not_found(chat):
    with pytest.raises(openai.NotFoundError, match="does not have no-such-model"):
        chat.ask(user("Hello"), model="no-such-model")


def test_a_client_is_answered_before_its_own_timeout_makes_it_ask_again(environment, chat):
    environment.script("hang", repeat=True)
    before = {job.id for job in environment.client.jobs()}
    with pytest.raises(openai.InternalServerError, match="client's timeout"):
        chat.client.with_options(timeout=8, max_retries=2).chat.completions.create(model=TIER, messages=[user("Slow")])
    (job,) = (job for job in environment.client.jobs() if job.id not in before)
    assert environment.client.job(job.id).wait(30).state == "cancelled"


def test_a_wrong_key_gets_openais_error_on_the_list_of_models_too(chat):
    with pytest.raises(openai.AuthenticationError) as raised:
        chat.client.with_options(api_key="wrong").models.list()
    assert raised.value.type == "authentication_error"
