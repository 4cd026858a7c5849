"""Prepares once what the rows of a batch share, since most differ only in their prompt, key and metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from agypool.model.base import Input, digest
from agypool.model.spec import JobSpec, To, fields_marked
from agypool.submit.prepare import JobLike, JobPreparer, PreparedJob, own_fields

_OWN = {name: JobSpec.model_fields[name] for name in fields_marked(To.ROW)}
_OWN_IN_TASK = [name for name in _OWN if name in fields_marked(To.TASK)]
if TYPE_CHECKING:
    RowFields = JobSpec
else:
    RowFields = create_model("RowFields", __base__=Input, **{name: (f.annotation, f) for name, f in _OWN.items()})


@dataclass(frozen=True)
class JobTemplate:
    prepared: PreparedJob

    @cached_property
    def identity(self) -> str:
        return digest(self.prepared.identity)

    @cached_property
    def question(self) -> str:
        return digest(self.prepared.without_schema)

    def render(self, own: RowFields) -> PreparedJob:
        """Make a row's job from the template and the row's own values."""
        prepared, values = self.prepared, vars(own)
        task = prepared.task.replace(**{name: values[name] for name in _OWN_IN_TASK})
        return PreparedJob(prepared.spec.replace(**values), prepared.choice, task, prepared.uploads, prepared.left_out)


class JobTemplates:
    def __init__(self, preparer: JobPreparer, defaults: Mapping[str, Any]) -> None:
        self._preparer = preparer
        self._defaults = preparer.defaults(defaults)
        self._own = {name: defaults[name] for name in _OWN if name in defaults and name != "key"}
        self._known = lru_cache(maxsize=256)(lambda shared: self._job_template(dict(shared)))

    def split(self, job: JobLike) -> tuple[JobTemplate, RowFields]:
        """Part a job into the template that it shares with other rows, and its own values."""
        shared = dict(own_fields(job))
        own = RowFields.parse(self._own | {name: shared.pop(name) for name in _OWN if name in shared})
        if shared.get("files") or self._defaults.get("files"):
            # Their paths take room in the prompt, so the two are checked together.
            return self._job_template({**shared, "prompt": own.prompt}), own
        # A list or a schema cannot be a key of the cache.
        plain = all(isinstance(value, str | int | None) for value in shared.values())
        return self._known(tuple(shared.items())) if plain else self._job_template(shared), own

    def _job_template(self, shared: Mapping[str, Any]) -> JobTemplate:
        return JobTemplate(self._preparer.prepare(self._preparer.spec({"prompt": "-", **shared}, self._defaults)))
