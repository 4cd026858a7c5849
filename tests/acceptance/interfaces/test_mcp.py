"""MCP, with the official client and with the hosts' own set-up."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib

import httpx2
import psutil
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from support.clients import NUMBER, call, git, mcp_client, pages, repository, shared_environment, start
from support.environment import BIN, ROOT, alive, program, until

SET_UP = ROOT / "ops/integrations"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    with shared_environment(tmp_path_factory) as environment:
        environment.root = repository(environment.folder / "root")
        yield environment


def test_each_tool_works_on_stdio_within_the_folder_that_it_started_in(environment):
    (environment.root / "bill.txt").write_text("Total: 12")
    (environment.folder / "outside.txt").write_text("Total: 13")

    async def asking(client):
        job = await call(client, "ask", prompt="Read it", files=["bill.txt"], schema=NUMBER, key="bill")
        assert (job["state"], job["data"]) == ("succeeded", {"total": 12})
        assert job == environment.pool().job("bill").get().model_dump(mode="json")
        turn = await call(client, "ask", prompt="And then?", follow=job["id"])
        assert turn["conversation_id"] == job["conversation_id"]
        assert (await call(client, "forget", id=turn["id"]))["jobs"] == 1
        assert (await call(client, "wait", fails=True, id=turn["id"]))["code"] == "NOT_FOUND"

    async def steering(client):
        job = await call(client, "ask", prompt="HANG", wait=0.1)
        assert job["state"] in ("queued", "running")
        await call(client, "cancel", id=job["id"])
        assert (await call(client, "wait", id=job["id"]))["state"] == "cancelled"
        job = await call(client, "ask", prompt="REFUSED ONCE")
        assert (await call(client, "retry", id=job["id"], codes=["content_blocked"]))["retried"] == 1
        assert (await call(client, "wait", id=job["id"]))["state"] == "succeeded"
        assert "gauges" in await call(client, "quota")
        assert (await call(client, "doctor"))["roots"] == [str(environment.root)]

    async def budgeting(client):
        await call(client, "submit_many", jobs=["SLOWLY 1", "SLOWLY 2", *"abcdef"], key="thrifty", max_tokens=1)
        assert (await call(client, "wait", id="thrifty"))["paused"] == "budget"
        await call(client, "resume", id="thrifty", max_tokens=10**6)
        assert (await call(client, "wait", id="thrifty"))["counts"]["succeeded"] == 8

    async def extracting(client):
        batch = await call(client, "extract", paths=["*.txt"], fields="total float", check=["total < 5"])
        await call(client, "wait", id=batch["id"])
        [result] = (await call(client, "results", id=batch["id"]))["results"]
        assert (result["row"], result["data"], result["status"]) == ({"_file": "bill.txt"}, {"total": 12}, "review")

    async def coding(client):
        assert (await call(client, "review", staged=True))["data"]["status"] == "no_changes"
        job = await call(client, "delegate", prompt="WRITE a page")
        assert job["left_out"] == ["bill.txt"]
        assert (await call(client, "results", id=job["id"], output="changes.patch"))["part"] == job["patch"]
        git(environment.root, "apply", "--index", stdin=job["patch"])
        assert "findings" in (await call(client, "review", staged=True))["data"]

    async def refusing(client):
        for tool, code, arguments in [
            ("ask", "FORBIDDEN", {"prompt": "a", "files": ["../outside.txt"]}),
            ("ask", "FORBIDDEN", {"prompt": "a", "options": {"access": "edit"}}),
            ("delegate", "FORBIDDEN", {"prompt": "a", "options": {"allow": ["command(ls)"]}}),
            ("submit_many", "FORBIDDEN", {"jobs": ["a", {"prompt": "b", "dir": ".."}]}),
            ("extract", "FORBIDDEN", {"paths": ["../*.txt"], "prompt": "a"}),
            ("review", "FORBIDDEN", {"repo": "..", "staged": True}),
            ("ask", "INVALID_TIER", {"prompt": "a", "tier": "flash"}),
            ("ask", "INVALID_REQUEST", {"prompt": "a", "timeout": "1m"}),
            ("ask", "INVALID_REQUEST", {"prompt": "a", "wait": 601}),
            ("results", "INVALID_REQUEST", {"id": "bill", "cursor": "next"}),
        ]:
            assert (await call(client, tool, fails=True, **arguments))["code"] == code

    async def main():
        async with mcp_client(environment.root) as client:
            assert all(len(tool.description) > 50 for tool in (await client.list_tools()).tools)
            for part in (asking, steering, budgeting, extracting, coding, refusing):
                await part(client)

    asyncio.run(main())


def test_over_http_it_has_the_servers_grants_and_pages_large_answers(environment):
    server = environment.serve()
    prompts = [f"{n} " + '"é" ' * length + "end" for n, length in enumerate([5000, 30_000, 1])]

    async def main(mode):
        async with (
            httpx2.AsyncClient(headers={"Authorization": f"Bearer {server.token}"}, trust_env=False, timeout=90) as web,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=web), mode=mode) as client,
        ):
            assert (await call(client, "ask", fails=True, prompt="a", dir="."))["code"] == "FORBIDDEN"
            await call(client, "submit_many", jobs=prompts, key="large")
            assert (await call(client, "wait", id="large"))["state"] == "ended"
            first, *parts, last = await pages(client, id="large")
            found = [*first["results"], json.loads("".join(it["part"] for it in parts)), *last["results"]]
            assert all(prompt in it["response"] for prompt, it in zip(prompts, found, strict=True))
            whole = json.loads("".join(it["part"] for it in await pages(client, id=found[1]["id"])))
            assert whole == environment.pool().job(found[1]["id"]).get().model_dump(mode="json")

    for mode in ("auto", "legacy"):
        asyncio.run(main(mode))


def test_with_no_sign_in_it_says_what_to_set_and_stdout_holds_only_protocol(local):
    server = local.spawn("mcp", env={"AGYPOOL_AUTH": ""}, stdin=subprocess.PIPE)

    def request(number, method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}), file=server.stdin)
        server.stdin.flush()
        return json.loads(server.stdout.readline())["result"]

    request(1, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"})
    print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=server.stdin)
    error = request(2, "tools/call", name="ask", arguments={"prompt": "a"})["structuredContent"]["error"]
    assert error["code"] == "AUTH_NOT_CHOSEN"
    assert all(words in error["message"] for words in ("AGYPOOL_AUTH", "api-key", "may suspend", "MCP settings"))
    # Hosts end a server with TERM, and may leave its stdin open.
    server.terminate()
    server.wait(30)
    assert server.stdout.read() == ""
    assert "Traceback" not in server.log.read_text()


SUBMITTER = """
import asyncio, sys
from support.clients import call, mcp_client

async def main():
    async with mcp_client(".") as client:
        batch = await call(client, "submit_many", jobs=[f"Task {n}: " + "words " * 100 for n in range(200)])
        print(batch["id"], flush=True)
        await call(client, "wait", id=batch["id"], wait=600)

asyncio.run(main())
"""


@pytest.mark.long
@pytest.mark.timeout(600)
def test_a_client_submits_200_tasks_is_killed_and_a_new_one_collects_them_all(local):
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    first = start(local, sys.executable, "-c", SUBMITTER, env=env)
    batch_id = first.stdout.readline().strip()
    [server] = psutil.Process(first.pid).children()
    for process in (first, server):
        process.send_signal(signal.SIGKILL)
    until(lambda: not alive(server.pid))
    assert len(local.log("end")) < 200

    async def collect():
        async with mcp_client(local.folder) as client:
            assert (await call(client, "wait", id=batch_id, wait=500))["counts"]["succeeded"] == 200
            return await pages(client, id=batch_id)

    found = asyncio.run(collect())
    results = [result for page in found for result in page["results"]]
    assert len(found) > 1
    assert [it["response"].split(":")[1].strip() for it in results] == [f"Task {n}" for n in range(200)]
    assert len(local.launches()) == 200


def test_the_hosts_set_ups_all_start_the_same_server():
    codex = tomllib.loads((SET_UP / "codex/config.toml").read_text())["mcp_servers"]["agypool"]
    claude = json.loads((SET_UP / "claude-code/mcp.json").read_text())["mcpServers"]["agypool"]
    opencode = json.loads((SET_UP / "opencode/opencode.json").read_text())["mcp"]["agypool"]
    assert [codex["command"], *codex["args"]] == [claude["command"], *claude["args"]] == opencode["command"]


@pytest.mark.long
@pytest.mark.timeout(400)
def test_the_real_opencode_connects_with_the_shipped_set_up(bare):
    opencode, ip = program("opencode"), program("ip")
    # Loopback only, and a PID namespace so that nothing it starts outlives it.
    confined = [program("unshare"), "--map-root-user", "--net", "--pid", "--kill-child"]
    if subprocess.run([*confined, ip, "link", "set", "lo", "up"], capture_output=True, check=False).returncode:
        pytest.skip("needs unprivileged network namespaces")
    project = repository(bare.folder / "project")
    shutil.copy(SET_UP / "opencode/opencode.json", project)
    shutil.copytree(SET_UP / "skills", project / ".agents/skills")
    (project / ".opencode/commands").mkdir(parents=True)
    shutil.copy(SET_UP / "agy.md", project / ".opencode/commands")
    env = {name: it for name, it in os.environ.items() if name.startswith(("AGYPOOL_", "AGY_SIM_"))}
    env |= {"HOME": str(bare.folder / "user"), "PATH": f"{BIN}:{os.environ['PATH']}", "NO_COLOR": "1"}

    def run(*arguments):
        script = 'ip=$1; shift; "$ip" link set lo up && "$@"'
        command = [*confined, "sh", "-c", script, "sh", ip, opencode, *arguments]
        # To a file: it exits without draining a pipe.
        with (bare.folder / "said").open("w+") as said:
            subprocess.run(
                command, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=said, timeout=120, check=True
            )
            said.seek(0)
            return said.read()

    [line] = [line for line in run("mcp", "list").splitlines() if "agypool" in line and "agypool mcp" not in line]
    assert "✓" in line
    assert "connected" in line
    assert "$ARGUMENTS" in json.loads(run("debug", "config"))["command"]["agy"]["template"]
    assert "agy" in [skill["name"] for skill in json.loads(run("debug", "skill"))]


@pytest.mark.parametrize(("grants", "destructive"), [((), False), (("--allow", "edit"), True)])
def test_a_host_is_told_when_a_job_may_overwrite_files(environment, grants, destructive):
    async def main():
        async with mcp_client(environment.root, *grants) as client:
            return {tool.name: tool.annotations for tool in (await client.list_tools()).tools}

    assert asyncio.run(main())["ask"].destructive_hint == destructive
