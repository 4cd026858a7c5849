"""Serves OpenAI's chat routes, whose turns are ordinary jobs of the pool."""

import asyncio

from fastapi import FastAPI, Request, Response
from starlette.requests import ClientDisconnect

from agypool.http.api.common import IdempotencyKey
from agypool.http.app_context import AppContext
from agypool.http.openai.chat import Chat
from agypool.http.openai.models import ListedModel, ModelCatalogue, ModelListResponse
from agypool.http.openai.response import ChatResponse


def mount(app: FastAPI, context: AppContext) -> None:
    catalogue = ModelCatalogue(context.session)

    @app.get("/v1/models", tags=["chat"])
    async def list_models() -> ModelListResponse:
        """List the tiers and models, in OpenAI's format."""
        return await catalogue.models()

    @app.get("/v1/models/{model}", tags=["chat"])
    async def get_model(model: str) -> ListedModel:
        """Give one tier or model, in OpenAI's format."""
        return await catalogue.model(model)

    # OpenAI publishes this route's format, so our own document leaves it out.
    @app.post("/v1/chat/completions", include_in_schema=False)
    async def complete_chat(request: Request, key: IdempotencyKey) -> Response:
        try:
            body = await request.body()
        except ClientDisconnect:
            return Response(status_code=400)
        context.remote.drain.refuse_new_work()
        return ChatResponse(context, await asyncio.to_thread(Chat, context.session, body, key))
