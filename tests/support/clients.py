"""Callers of `serve` and `mcp`, and repositories for them to name."""

import json
import os
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from support.environment import BIN, Environment, program

NUMBER = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}


@contextmanager
def shared_environment(tmp_path_factory):
    """A server and a worker for a whole module, since each start costs most of a second."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        environment = Environment(tmp_path_factory.mktemp("environment"), monkeypatch)
        try:
            environment.use_redis()
            environment.setenv(AGYPOOL_TIME_SCALE=0.1)
            environment.worker(wait=False)
            environment.scenario(
                rules=[
                    {"match": "HANG", "script": ["hang"], "repeat": True},
                    {"match": "REFUSED ONCE", "script": ["content_filter"]},
                    {"match": "SLOWLY", "script": [{"do": "slow", "delay": 2}]},
                    {"match": "WRITE", "script": [{"do": "write", "path": "new é.html", "text": "<p>\n"}]},
                ]
            )
            yield environment
        finally:
            environment.close()


def start(environment, *command, **options):
    """Another program, which the rig ends like its own."""
    log, pipe = environment.folder / f"process-{len(environment.processes)}.log", subprocess.PIPE
    with log.open("wb") as stderr:
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=stderr, text=True, cwd=environment.folder, **options
        )
    process.log = log
    environment.processes.append(process)
    return process


def client_of(server):
    headers = {"Authorization": f"Bearer {server.token}"}
    return httpx.Client(base_url=server.url, headers=headers, timeout=90, trust_env=False)


def ok(reply):
    assert reply.is_success, reply.text
    return reply.json()


def refused(reply, status, code):
    """The detail of a problem document."""
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/problem+json"), reply.text
    problem = reply.json()
    assert (problem["status"], problem["code"]) == (status, code), problem
    assert problem["title"]
    return problem["detail"]


def run(api, **fields):
    """The ended job."""
    return ok(api.post("/v1/jobs?wait=60", json=fields))


def events(reply):
    """Those of an SSE stream, as they come."""
    assert reply.headers["content-type"].startswith("text/event-stream")
    event = {}
    for line in reply.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}


def git(folder, *arguments, stdin=None):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
    command = [program("git"), *identity, "-C", folder, *arguments]
    return subprocess.run(command, env=env, input=stdin, check=True, capture_output=True, text=True).stdout


def repository(folder):
    (folder / "src").mkdir(parents=True)
    (folder / "src/main.py").write_text("print(1)\n")
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    return folder


def mcp_client(folder, *arguments, **options):
    """The official client, with `agypool mcp` started in that folder."""
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(
        command=str(BIN / "agypool"), args=["mcp", *map(str, arguments)], env=dict(os.environ), cwd=folder
    )
    return Client(server, **options)


async def call(client, tool, fails=False, **arguments):
    """A tool's reply, which must be within the cap and the same in both of its forms."""
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content
    assert len(result.model_dump_json(by_alias=True)) <= 100_000
    assert json.loads(result.content[0].text) == result.structured_content
    return result.structured_content["error"] if fails else result.structured_content


async def pages(client, **arguments):
    found = [await call(client, "results", **arguments)]
    while cursor := found[-1].get("next_cursor"):
        found.append(await call(client, "results", cursor=cursor, **arguments))
    return found
