"""Most rows of a batch differ only in their prompt, key and metadata. The rest is checked and drafted once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from agypool.model.base import Input, digest
from agypool.model.engine import Requirement
from agypool.model.spec import JobSpec
from agypool.submit.prepare import JobLike, JobPreparer, PreparedJob, own_fields

_OWN = ("prompt", "key", "metadata")

if TYPE_CHECKING:
    RowFields = JobSpec
else:
    _FIELDS = JobSpec.model_fields
    RowFields = create_model(
        "Own", __base__=Input, **{name: (_FIELDS[name].annotation, _FIELDS[name]) for name in _OWN}
    )


@dataclass(frozen=True)
class JobTemplate:
    prepared: PreparedJob

    @cached_property
    def work(self) -> str:
        return digest(self.prepared.work)

    @cached_property
    def need(self) -> Requirement:
        return self.prepared.need

    def render(self, own: RowFields) -> PreparedJob:
        prepared = self.prepared
        spec = prepared.spec.replace(prompt=own.prompt, key=own.key, metadata=own.metadata)
        return PreparedJob(
            spec, prepared.choice, prepared.task.replace(prompt=own.prompt), prepared.uploads, prepared.left_out
        )


class JobTemplates:
    def __init__(self, preparer: JobPreparer, defaults: Mapping[str, Any]) -> None:
        self._preparer = preparer
        self._defaults = preparer.defaults(defaults)
        self._own = {name: defaults[name] for name in ("prompt", "metadata") if name in defaults}
        self._known = lru_cache(maxsize=256)(lambda terms: self._job_template(dict(terms)))

    def split(self, job: JobLike) -> tuple[JobTemplate, RowFields]:
        terms = dict(own_fields(job))
        own = RowFields.parse(self._own | {name: terms.pop(name) for name in _OWN if name in terms})
        if terms.get("files") or self._defaults.get("files"):
            # Their paths take room in the prompt, so the two are checked together.
            return self._job_template({**terms, "prompt": own.prompt}), own
        # A list or a schema cannot be looked up.
        plain = all(isinstance(value, str | int | None) for value in terms.values())
        return self._known(tuple(terms.items())) if plain else self._job_template(terms), own

    def _job_template(self, terms: Mapping[str, Any]) -> JobTemplate:
        return JobTemplate(self._preparer.prepare(self._preparer.spec({"prompt": "-", **terms}, self._defaults)))
