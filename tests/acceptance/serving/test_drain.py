"""TERM to `serve` loses no id and cancels no work."""

import asyncio
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest

from support.chat_client import Chatter, user
from support.clients import call, client_of, events, ok
from support.documents import rule
from support.environment import until
from support.mcp_http import mcp_over_http


@pytest.fixture(autouse=True)
def scenario(environment):
    def slow(seconds):
        return {"do": "slow", "text": "one two three four", "delay": seconds}

    environment.scenario(rules=[rule("HANG", "hang", repeat=True), rule("Short", slow(4)), rule("Long", slow(8))])


def started(environment, word):
    return sum(word in launch["prompt"] for launch in environment.launches())


def half_sent(server, path, body):
    """A connection whose request the server has begun to read."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(server.url).port), timeout=30)
    headers = f"Host: localhost\r\nAuthorization: Bearer {server.token}\r\nContent-Type: application/json\r\n"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}Expect: 100-continue\r\n".encode())
    connection.sendall(f"Content-Length: {len(body)}\r\n\r\n".encode())
    assert connection.recv(1000).startswith(b"HTTP/1.1 100")
    return connection


def test_waits_get_their_ids_streams_end_and_new_work_is_refused_at_once(environment):
    server, pool = environment.serve(), environment.pool()
    api, late = client_of(server), json.dumps({"prompt": "Too late"}).encode()

    async def ask():
        async with mcp_over_http(server) as client:
            await client.list_tools()
            return await call(client, "ask", prompt="HANG waited, over MCP", wait=60)

    with ThreadPoolExecutor() as threads:
        job = threads.submit(api.post, "/v1/jobs?wait=60", json={"prompt": "HANG waited", "key": "job"})
        batch = threads.submit(api.post, "/v1/batches?wait=60", json={"jobs": ["HANG waited, a row"], "key": "batch"})
        asked = threads.submit(asyncio.run, ask())
        until(lambda: started(environment, "HANG waited") == 3)
        with (
            api.stream("GET", "/v1/jobs/job/events") as job_stream,
            api.stream("GET", "/v1/batches/batch/events") as batch_stream,
            half_sent(server, "/v1/jobs", late) as slow,
            half_sent(server, "/v1/jobs", late),  # this one never sends its body
        ):
            server.terminate()
            shown = [ok(job.result()), ok(batch.result()), asked.result()]
            slow.sendall(late)
            assert slow.recv(1000).startswith(b"HTTP/1.1 503")
            for stream, work in zip((job_stream, batch_stream), shown, strict=False):
                last = list(events(stream))[-1]
                assert (last["event"], last["data"]["code"], last["data"]["id"]) == (
                    "error",
                    "SHUTTING_DOWN",
                    work["id"],
                )
            assert server.wait(15) == 0
    assert [work["state"] for work in shown] == ["running"] * 3
    assert [pool.job(shown[at]["id"]).get().state for at in (0, 2)] == ["running"] * 2
    assert not started(environment, "Too late")
    assert server.log.read_text().splitlines()[2:] == []


def test_chats_in_flight_finish(environment):
    server = environment.serve()
    chat = Chatter(server)
    with ThreadPoolExecutor() as threads:
        whole, streamed = threads.submit(chat.ask, user("Short a")), threads.submit(chat.stream, user("Short b"))
        until(lambda: started(environment, "Short") == 2)
        server.terminate()
        assert whole.result().choices[0].message.content.strip() == "one two three four"
        assert (streamed.result().text.strip(), streamed.result().finishes) == ("one two three four", ["stop"])
    assert server.wait(15) == 0


@pytest.mark.long
def test_a_chat_that_outlasts_the_drain_goes_on_and_its_caller_gets_the_id(environment):
    server, pool = environment.serve(AGYPOOL_DRAIN="1s"), environment.pool()
    chat, key = Chatter(server), {"extra_headers": {"Idempotency-Key": "long"}}
    with ThreadPoolExecutor() as threads:
        whole = threads.submit(chat.ask, user("Long a"))
        keyed = threads.submit(chat.ask, user("Long b"), **key)
        until(lambda: started(environment, "Long") == 2)
        streamed = chat.stream(user("Long c"), at_first_text=server.terminate)
        errors = [whole.exception(), keyed.exception()]
    assert [(error.status_code, error.code) for error in errors] == [(503, "SHUTTING_DOWN")] * 2
    assert [error.response.headers.get("x-should-retry") for error in errors] == ["false", None]
    assert (streamed.error.code, streamed.finishes) == ("SHUTTING_DOWN", [])
    assert streamed.job in streamed.error.message
    assert Chatter(environment.serve()).ask(user("Long b"), **key).choices[0].finish_reason == "stop"
    for job_id in (streamed.job, errors[0].response.headers["x-agypool-job"]):
        assert pool.job(job_id).wait(30).state == "succeeded"
    assert started(environment, "Long") == 3


def test_a_second_interrupt_ends_the_drain(environment):
    server = environment.serve()
    with ThreadPoolExecutor() as threads:
        reply = threads.submit(Chatter(server).ask, user("HANG twice"))
        until(lambda: started(environment, "HANG twice"))
        server.send_signal(signal.SIGINT)
        until(lambda: not is_listening(server))
        server.send_signal(signal.SIGINT)
        assert isinstance(error := reply.exception(10), openai.APIStatusError)
        assert error.code == "SHUTTING_DOWN"


def is_listening(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", httpx.URL(server.url).port)) == 0


def test_an_idle_server_stops_at_once(environment):
    server = environment.serve()
    with client_of(server) as api:
        ok(api.get("/healthz"))
        began = time.monotonic()
        server.terminate()
        server.wait(30)
    assert time.monotonic() - began < 5
