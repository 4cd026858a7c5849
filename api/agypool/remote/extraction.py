"""An extraction from uploads and from documents in the roots."""

from collections import Counter
from pathlib import Path
from typing import Any

from agypool.batches.extraction import Extraction, Request
from agypool.batches.finding import Source
from agypool.grants import Grants
from agypool.remote import places
from agypool.remote.admission import Admission
from agypool.remote.requests import ExtractRequest

_AS_GIVEN = {"fields", "prompt", "pages", "check", "verify", "sample", "read", "pack"}


class GrantedExtraction(Extraction):
    def __init__(self, admission: Admission, grants: Grants, asked: ExtractRequest, scratch: Path) -> None:
        copies = {given: admission.upload(given) for given in asked.paths}
        self._grants, self._copies = grants, set(copies.values())
        self._names = Counter[str]()
        paths = [copy or places.documents(grants, given) for given, copy in copies.items()]
        request = Request.of(paths, asked.answer_schema, **asked.model_dump(include=_AS_GIVEN))
        super().__init__(admission, request, asked.options, scratch)

    def _cut(self, source: Source) -> list[Any]:
        """Each document passes here before it is opened. Its row names it as the caller would."""
        if source.path in self._copies:
            self._names[name := source.path.name] += 1
            return super()._cut(Source(source.path, name if self._names[name] == 1 else f"{self._names[name]}/{name}"))
        label = source.label.removeprefix(f"{self._grants.roots[0]}/")
        places.document(self._grants, source.path)
        return super()._cut(Source(source.path, label))
