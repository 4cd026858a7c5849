"""Serves uploads, quota, and the probes that need no token."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request

from agypool.client.admin import Quota
from agypool.http.api.common import BINARY, router
from agypool.http.app_context import Context
from agypool.model.errors import AgypoolError, InvalidInput, PoolUnavailable
from agypool.remote.uploads import Upload

routes = router("pool")
probes = APIRouter(tags=["probes"])
_READY_WITHIN = 5


@routes.post("/files", status_code=201, openapi_extra={"requestBody": {"required": True, "content": BINARY}})
async def upload_file(
    context: Context, request: Request, name: Annotated[str, Query(description="With its suffix.", examples=["a.pdf"])]
) -> Upload:
    """Store a file. The body is the file itself."""
    # It would be stored with the form's framing around it.
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInput("Send the file as the body, not in a form: curl --data-binary @FILE.")
    return await context.remote.upload(name, request.stream())


@routes.get("/quota")
async def get_quota(context: Context) -> Quota:
    """Give the workers' latest readings, and the gates that are closed."""
    return await context.pool.quota()


@probes.get("/healthz")
async def health() -> dict[str, str]:
    """Tell that the server is running."""
    return {"status": "ok"}


@probes.get("/readyz", responses={503: {"description": "Redis does not answer."}})
async def readiness(context: Context) -> dict[str, str]:
    """Tell that Redis answers, so jobs can be queued."""
    try:
        await asyncio.wait_for(context.pool.limit(), _READY_WITHIN)
    except AgypoolError, TimeoutError:
        # Anyone may ask, and the cause would name the server's address.
        raise PoolUnavailable("Redis cannot be used. `agypool doctor` says why.", "NOT_READY") from None
    return {"status": "ok"}
