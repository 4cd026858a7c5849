"""An extraction from uploads and from documents in the roots."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from agypool.documents.discover import SourceFile
from agypool.remote import reachable_paths, uploads
from agypool.remote.grant_checker import GrantChecker
from agypool.remote.grants import Grants
from agypool.remote.requests import ExtractRequest
from agypool.submit.batch import Submission
from agypool.submit.extract_request import Request
from agypool.submit.extraction import Extraction, batch_name

_AS_GIVEN = {"fields", "prompt", "pages", "check", "verify", "sample", "read", "pack"}


def read_documents(checker: GrantChecker, grants: Grants, asked: ExtractRequest, scratch: Path) -> Submission:
    copies = {given: checker.upload(given) for given in asked.paths}
    uploaded, names = set(copies.values()), Counter[str]()

    def admit(source: SourceFile) -> SourceFile:
        """A row names its document as the caller would."""
        if source.path in uploaded:
            names[name := source.path.name] += 1
            return SourceFile(source.path, name if names[name] == 1 else f"{names[name]}/{name}")
        reachable_paths.document(grants, source.path)
        return SourceFile(source.path, source.label.removeprefix(f"{grants.roots[0]}/"))

    paths = [copy or reachable_paths.documents(grants, given) for given, copy in copies.items()]
    request = Request.of(paths, asked.answer_schema, **asked.model_dump(include=_AS_GIVEN))
    submission = Extraction(checker, request, asked.options, scratch, admit).submission()
    return replace(submission, name=batch_name([it.name if (it := uploads.named(p)) else p for p in asked.paths]))
