"""From submit to result through each door, on the local pool, with the compiled child and with the SDK."""

import asyncio
import os
import subprocess
import time

import httpx
from mcp import Client, StdioServerParameters

from agypool import AsyncPool
from agypool.client.admin import Admin
from bench.stage import spread, stage, table
from support.environment import BIN

PROMPTS = ("Hi", "A long prompt. " * 10_000)


def timed(call, count):
    times = []
    for _ in range(count + 1):
        time.sleep(0.01)  # so that the pool is idle again
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return spread(times[1:], 1)


def command(*arguments, stdin=""):
    subprocess.run([BIN / "agypool", *arguments], input=stdin.encode(), check=True, capture_output=True)


def cold(environment):
    times = []
    for _ in range(5):
        Admin(environment.pool()._session).down()
        began = time.perf_counter()
        command("run", "Hi")
        times.append(1000 * (time.perf_counter() - began))
    return spread(times, 1)


def through_mcp(runner, prompt):
    async def session():
        server = StdioServerParameters(command=str(BIN / "agypool"), args=["mcp"], env=dict(os.environ))
        async with Client(server) as client:
            times = []
            for _ in range(51):
                await asyncio.sleep(0.01)
                began = time.perf_counter()
                assert not (await client.call_tool("ask", {"prompt": prompt})).is_error
                times.append(1000 * (time.perf_counter() - began))
            return spread(times[1:], 1)

    return runner.run(session())


def main(runs):
    for engine in ("cli", "sdk"):
        measure(engine)


def measure(engine):
    with stage(0, redis=False) as environment, asyncio.Runner() as runner:
        if engine == "sdk":
            environment.use_sdk()
        rows = [
            ("`agypool --help`", timed(lambda: command("--help"), 10), ""),
            ("`agypool run`, cold", cold(environment), ""),
        ]
        pool, later = environment.pool(), AsyncPool()
        headers = {"Authorization": f"Bearer {environment.cli('token').stdout.strip()}"}
        web = httpx.Client(base_url=environment.json("up", "--port", 0)["url"], headers=headers, trust_env=False)

        def through_http(prompt):
            job = web.post("/v1/jobs", params={"wait": 10}, json={"prompt": prompt}).raise_for_status().json()
            assert job["state"] == "succeeded"

        doors = {
            "`agypool run`, warm": (lambda prompt: command("run", "-", stdin=prompt), 10),
            "`Pool.run`": (lambda prompt: pool.run(prompt).raise_for_error(), 50),
            "`AsyncPool.run`": (lambda prompt: runner.run(later.run(prompt)).raise_for_error(), 50),
            "HTTP": (through_http, 50),
        }
        for name, (call, count) in doors.items():
            rows.append((name, *(timed(lambda call=call, it=it: call(it), count) for it in PROMPTS)))
        rows.append(("MCP, stdio", *(through_mcp(runner, prompt) for prompt in PROMPTS)))
    table(f"Doors on the {engine} engine, in milliseconds", ("Door", "2-byte prompt", "150 KB prompt"), rows)
