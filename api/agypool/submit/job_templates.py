"""Most rows of a batch differ only in their prompt, key and metadata. The rest is checked and drafted once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from agypool.model.base import Input, digest
from agypool.model.engine import Need
from agypool.model.spec import JobSpec
from agypool.submit.prepare import Draft, Drafter, JobLike, own_fields

_OWN = ("prompt", "key", "metadata")

if TYPE_CHECKING:
    Own = JobSpec
else:
    _FIELDS = JobSpec.model_fields
    Own = create_model("Own", __base__=Input, **{name: (_FIELDS[name].annotation, _FIELDS[name]) for name in _OWN})


@dataclass(frozen=True)
class Mould:
    draft: Draft

    @cached_property
    def work(self) -> str:
        return digest(self.draft.work)

    @cached_property
    def need(self) -> Need:
        return self.draft.need

    def cast(self, own: Own) -> Draft:
        draft = self.draft
        spec = draft.spec.but(prompt=own.prompt, key=own.key, metadata=own.metadata)
        return Draft(spec, draft.choice, draft.task.but(prompt=own.prompt), draft.uploads, draft.left_out)


class Moulds:
    def __init__(self, drafter: Drafter, defaults: Mapping[str, Any]) -> None:
        self._drafter = drafter
        self._defaults = drafter.defaults(defaults)
        self._own = {name: defaults[name] for name in ("prompt", "metadata") if name in defaults}
        self._known = lru_cache(maxsize=256)(lambda terms: self._mould(dict(terms)))

    def split(self, job: JobLike) -> tuple[Mould, Own]:
        terms = dict(own_fields(job))
        own = Own.parse(self._own | {name: terms.pop(name) for name in _OWN if name in terms})
        if terms.get("files") or self._defaults.get("files"):
            # Their paths take room in the prompt, so the two are checked together.
            return self._mould({**terms, "prompt": own.prompt}), own
        # A list or a schema cannot be looked up.
        plain = all(isinstance(value, str | int | None) for value in terms.values())
        return self._known(tuple(terms.items())) if plain else self._mould(terms), own

    def _mould(self, terms: Mapping[str, Any]) -> Mould:
        return Mould(self._drafter.draft(self._drafter.spec({"prompt": "-", **terms}, self._defaults)))
