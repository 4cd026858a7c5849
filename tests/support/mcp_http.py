"""A caller of `serve` through MCP."""

from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@asynccontextmanager
async def mcp_over_http(server, **options):
    """The official client, connected to that server."""
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {server.token}"}, trust_env=False, timeout=90) as web,
        Client(streamable_http_client(f"{server.url}/mcp", http_client=web), **options) as client,
    ):
        yield client
