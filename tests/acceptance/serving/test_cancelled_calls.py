"""A cancelled MCP call leaves nothing running whose id the caller never got, and stops nothing else."""

import asyncio
import json
import signal
import subprocess
from contextlib import suppress

import httpx
import pytest

from support.clients import call, mcp_client
from support.documents import rule
from support.environment import until
from support.mcp_http import mcp_over_http


@pytest.fixture(autouse=True)
def scenario(environment):
    environment.scenario(rules=[rule("HANG", "hang", repeat=True), rule("ONCE", "hang")])


async def soon(condition):
    return await asyncio.to_thread(until, condition, 20)


async def cancel(task):
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


async def running(environment, client, prompt, **arguments):
    """A call of `ask` that waits, and its job."""
    task = asyncio.create_task(call(client, "ask", prompt=prompt, options={"metadata": prompt}, wait=60, **arguments))
    await soon(lambda: any(launch["prompt"] == prompt for launch in environment.launches()))
    pool = environment.pool()
    return task, pool.job(next(job.id for job in pool.jobs() if job.metadata == prompt))


@pytest.mark.parametrize("transport", ["stdio", "auto", "legacy"])
def test_a_cancelled_call_stops_its_own_job_and_no_other(environment, server, transport):
    def connect():
        return mcp_client(environment.folder) if transport == "stdio" else mcp_over_http(server, mode=transport)

    async def main():
        async with connect() as client, connect() as neighbour:
            # Both clients number their requests alike.
            other_call, other = await running(environment, neighbour, f"HANG beside {transport}")
            task, job = await running(environment, client, f"HANG {transport}")
            await cancel(task)
            await soon(lambda: job.get().state == "cancelled")
            assert (other.get().state, other_call.done()) == ("running", False)
            await cancel(other_call)

    asyncio.run(main())


def test_a_client_that_hangs_up_stops_its_job(environment, api):
    arguments = {"prompt": "HANG up", "key": "hung up", "wait": 60}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "ask", "arguments": arguments}}
    accept = {"Accept": "application/json, text/event-stream"}
    ping = api.post("/mcp", json={"jsonrpc": "2.0", "id": 0, "method": "ping"}, headers=accept)
    assert ping.is_success
    with pytest.raises(httpx.ReadTimeout):
        api.post("/mcp", json=message, headers=accept, timeout=1)
    until(lambda: [job for job in environment.pool().jobs("cancelled") if job.key == "hung up"], 20)


def test_a_host_that_exits_stops_the_job_that_it_was_waiting_for(environment):
    async def main():
        async with mcp_client(environment.folder) as client:
            task, job = await running(environment, client, "HANG at the exit")
        with suppress(Exception):
            await task
        return job

    assert asyncio.run(main()).wait(20).state == "cancelled"


def test_a_signal_stops_the_job_that_a_call_was_waiting_for(environment):
    server = environment.spawn("mcp", stdin=subprocess.PIPE)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "ask", "arguments": {"prompt": "HANG on", "key": "on"}}},
    ):
        print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
    until(lambda: any(launch["prompt"] == "HANG on" for launch in environment.launches()))
    server.terminate()
    assert server.wait(20) == -signal.SIGTERM
    assert environment.pool().job("on").wait(10).state == "cancelled"


def test_work_whose_id_another_call_gave_goes_on(environment, server):
    async def main():
        async with mcp_over_http(server) as client:
            earlier = await call(client, "ask", prompt="HANG earlier", key="earlier", wait=0)
            repeats = [
                asyncio.create_task(call(client, "ask", prompt="HANG earlier", key="earlier", wait=60)),
                asyncio.create_task(call(client, "wait", id=earlier["id"], wait=60)),
            ]
            first, job = await running(environment, client, "HANG first", key="first")
            await call(client, "ask", prompt="HANG first", options={"metadata": "HANG first"}, key="first", wait=0)
            # This one is cancelled last, so the others have been dealt with when it has stopped.
            last, witness = await running(environment, client, "HANG last")
            for task in (*repeats, first, last):
                await cancel(task)
            await soon(lambda: witness.get().state == "cancelled")
            return [job, environment.pool().job("earlier")]

    assert [job.get().state for job in asyncio.run(main())] == ["running"] * 2


def test_the_same_key_again_revives_what_a_cancelled_call_stopped_but_not_what_a_person_did(environment, server):
    async def main():
        async with mcp_over_http(server) as client:
            task, job = await running(environment, client, "ONCE", key="again")
            await cancel(task)
            await soon(lambda: job.get().state == "cancelled")
            again = await call(client, "ask", prompt="ONCE", options={"metadata": "ONCE"}, key="again")
            assert (again["id"], again["state"]) == (job.id, "succeeded")

            await call(client, "ask", prompt="HANG unwanted", key="unwanted", wait=0)
            await call(client, "cancel", id="unwanted")
            assert (await call(client, "ask", prompt="HANG unwanted", key="unwanted"))["state"] == "cancelled"

    asyncio.run(main())


@pytest.mark.long
def test_a_call_that_is_cancelled_during_its_submit_stops_its_batch(environment, server):
    pool = environment.pool()

    async def main():
        async with mcp_over_http(server) as client:
            task = asyncio.create_task(call(client, "submit_many", jobs=["HANG in a batch"] * 8000))
            batch = await soon(lambda: next(pool.batches(), None))
            await cancel(task)
            return batch

    assert pool.batch(asyncio.run(main()).id).wait(30).counts["cancelled"] == 8000
