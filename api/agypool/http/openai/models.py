"""The list of models: the tiers, and what this host's agy offers if there is one."""

import asyncio
import time
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from agypool.client.pool import Pool
from agypool.model.errors import AgypoolError

_FRESH_FOR = 600.0
_FIRST_WAIT = 1.0


class ListedModel(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: Literal["agypool", "agy"]
    """`agypool` for a tier."""


class ModelListResponse(BaseModel):
    object: Literal["list"] = "list"
    data: list[ListedModel]


class Catalogue:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._offered: list[str] = []
        self._asking: asyncio.Task[None] | None = None
        self._asked_at = 0.0

    async def models(self) -> ModelListResponse:
        """agy can take many seconds to list its models, so they are asked for behind the reply."""
        if not self._asking or (self._asking.done() and time.monotonic() - self._asked_at > _FRESH_FOR):
            self._asking, self._asked_at = asyncio.create_task(asyncio.to_thread(self._ask)), time.monotonic()
            await asyncio.wait([self._asking], timeout=0 if self._offered else _FIRST_WAIT)
        tiers = self._pool.settings.all_tiers
        slugs = dict.fromkeys([*(tier.model for tier in tiers.values()), *self._offered])
        listed = [ListedModel(id=name, owned_by="agypool") for name in tiers]
        return ModelListResponse(
            data=listed + [ListedModel(id=slug, owned_by="agy") for slug in slugs if slug not in tiers]
        )

    def _ask(self) -> None:
        with suppress(AgypoolError, OSError):
            self._offered = list(self._pool.examine_agy().models) or self._offered
