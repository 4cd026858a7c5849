"""Mounts the job API, and MCP beside it."""

from fastapi import APIRouter, FastAPI
from starlette.routing import Route

from agypool.http.api import batches, jobs, mcp_route, pool
from agypool.http.app_context import AppContext


def mount(app: FastAPI, context: AppContext) -> None:
    for routes in (jobs.routes, batches.routes, pool.routes, pool.probes):
        app.include_router(routes)
    mcp = mcp_route.McpRoute(context)
    app.router.routes.append(Route(mcp_route.PATH, mcp, methods=["POST"], name="mcp", include_in_schema=False))
    app.include_router(APIRouter(lifespan=mcp.lifespan))
