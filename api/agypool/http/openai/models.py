"""Lists the models: the tiers, and what this host's agy offers if there is one."""

import asyncio
import time
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from agypool.client.admin import Admin
from agypool.client.session import Session
from agypool.model.errors import AgypoolError, NotFound, did_you_mean

_FRESH_FOR = 600.0
_FIRST_WAIT = 1.0


class ListedModel(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: Literal["agypool", "agy"]
    """A tier is owned by `agypool`."""


class ModelListResponse(BaseModel):
    object: Literal["list"] = "list"
    data: list[ListedModel]


class ModelCatalogue:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._offered: list[str] = []
        self._asking: asyncio.Task[None] | None = None
        self._asked_at = 0.0

    async def models(self) -> ModelListResponse:
        """List what is known. agy can take many seconds to name its models, so it is asked in the background."""
        if not self._asking or (self._asking.done() and time.monotonic() - self._asked_at > _FRESH_FOR):
            self._asking, self._asked_at = asyncio.create_task(asyncio.to_thread(self._ask)), time.monotonic()
            await asyncio.wait([self._asking], timeout=0 if self._offered else _FIRST_WAIT)
        tiers = self._session.settings.all_tiers
        slugs = dict.fromkeys([*(tier.model for tier in tiers.values()), *self._offered])
        listed = [ListedModel(id=name, owned_by="agypool") for name in tiers]
        listed += [ListedModel(id=slug, owned_by="agy") for slug in slugs if slug not in tiers]
        return ModelListResponse(data=listed)

    async def model(self, name: str) -> ListedModel:
        listed = {model.id: model for model in (await self.models()).data}
        if name not in listed:
            raise NotFound(f"There is no model {name[:80]!r}.{did_you_mean(name, listed)}", "INVALID_MODEL")
        return listed[name]

    def _ask(self) -> None:
        with suppress(AgypoolError, OSError):
            self._offered = list(Admin(self._session).examine_agy().models) or self._offered
