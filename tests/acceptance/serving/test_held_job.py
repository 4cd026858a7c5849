"""A single job that is held for another sign-in can be resumed over HTTP and MCP."""

import asyncio

import pytest

from support.clients import call, client_of, mcp_client, ok
from support.environment import until


@pytest.mark.long
def test_resume_moves_a_held_job(local):
    local.scenario(outage="hang")
    first, second = (local.json("run", prompt, "--detach")["id"] for prompt in "ab")
    until(lambda: len(local.launches()) == 2)
    local.cli("down")
    local.scenario()
    local.setenv(AGYPOOL_USE_CREDITS="true")
    with client_of(local.serve()) as api:
        ok(api.post("/v1/jobs", json={"prompt": "Under the new sign-in"}))
        assert ok(api.get(f"/v1/jobs/{first}"))["state"] == "waiting"
        ok(api.post(f"/v1/jobs/{first}/resume"))
        assert ok(api.get(f"/v1/jobs/{first}?wait=60"))["state"] == "succeeded"

    async def main():
        async with mcp_client(local.folder) as client:
            assert "`retry`" in (await call(client, "resume", fails=True, id=second, max_tokens=5))["message"]
            await call(client, "resume", id=second)
            return await call(client, "wait", id=second)

    assert asyncio.run(main())["state"] == "succeeded"
