"""The client as a remote caller has it, for one request."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from agypool.client.admin import Admin
from agypool.client.batch_handle import BatchHandle
from agypool.client.job_handle import JobHandle
from agypool.client.pool import BatchOptions, Pool
from agypool.client.session import Session
from agypool.model.errors import Forbidden, InvalidInput
from agypool.model.outcome import State
from agypool.remote.grant_checker import GrantChecker
from agypool.remote.grants import Grants
from agypool.remote.requests import BatchRequest, ExtractRequest, ReviewRequest


class GrantedPool(Pool):
    """Shares the server's connection. Closing it removes only the request's scratch folder."""

    def __init__(self, session: Session, grants: Grants) -> None:
        Admin.__init__(self, session)
        self._grants, self._held = grants, ExitStack()
        self.scratch = cache(lambda: self._held.enter_context(self.scratch_folder()))
        self._checker = GrantChecker(session, grants, self.scratch)

    def close(self) -> None:
        self._held.close()

    def preparer(self) -> GrantChecker:
        return self._checker

    def start_batch(self, request: BatchRequest) -> BatchHandle:
        return self.submit_many(request.jobs, key=request.key, max_tokens=request.max_tokens, **request.options)

    def start_review(self, request: ReviewRequest) -> JobHandle:
        _refuse(request.options, "repo")
        fields = request.model_dump(exclude={"repo", "options"}, exclude_none=True) | request.options
        return self.review(self._checker.repository(Path(request.repo)), **fields)

    def start_extraction(self, request: ExtractRequest) -> BatchHandle:
        from agypool.remote.extraction import read_documents

        _refuse(request.options, "schema")
        with self.session.wrap_redis_errors():
            submission = read_documents(self._checker, self._grants, request, self.scratch())
        terms = BatchOptions(key=request.key, rerun=not request.key, fresh=request.fresh, max_tokens=request.max_tokens)
        return self.start(submission, terms)

    def check_stored(self, work: JobHandle | BatchHandle) -> None:
        """Before work that a local caller may have submitted is set going again."""
        with self.session() as store:
            for job_ids in work.job_ids(store, "pending", "failed"):
                for loaded in store.jobs.load_many(job_ids):
                    if loaded.unsupported:
                        raise Forbidden("A later agypool submitted this work, so this server cannot check its grants.")
                    if loaded.task and loaded.record.job.state is not State.SUCCEEDED:
                        self._checker.check(loaded.task)


def _refuse(options: Mapping[str, Any], name: str) -> None:
    if name in options:
        raise InvalidInput(f"Give {name} beside `options`, not in it.")
