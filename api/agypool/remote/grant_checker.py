"""Every job of a remote caller is drafted here, whatever call it comes by, so none can miss the grants."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from agypool.client.session import Session
from agypool.model.errors import Forbidden
from agypool.model.spec import JobSpec
from agypool.model.task import Task
from agypool.remote import reachable_paths, uploads
from agypool.remote.grants import Grants
from agypool.remote.schemas import check_schema
from agypool.submit.prepare import JobPreparer, PreparedJob


class GrantChecker(JobPreparer):
    def __init__(self, session: Session, grants: Grants, scratch: Callable[[], Path]) -> None:
        super().__init__(session.settings, session.store)
        self._session, self._grants, self._scratch = session, grants, scratch
        self.repository = cache(partial(reachable_paths.repository, grants))

    def prepare(self, spec: JobSpec) -> PreparedJob:
        grants, continues = self._grants, spec.follow or spec.conversation
        # Whether a later turn has a clone to edit is known once it is drafted.
        grants.check({**dict(spec), "repo": spec.repo or continues})
        if spec.dir or spec.repo:
            self._check_host(spec.host or self.host)
        real = {
            "dir": spec.dir and grants.path(spec.dir),
            "repo": spec.repo and self.repository(spec.repo),
            "files": [self.upload(str(file)) or grants.path(file) for file in spec.files],
        }
        if continues:
            self._check_earlier(spec)
        prepared = super().prepare(spec.replace(**real))
        self.check(prepared.task)
        return prepared

    def check(self, task: Task) -> None:
        """Refuse a task, new or stored, that has more than the grants."""
        placed = task.dir or task.checkout
        self._grants.check({**dict(task), "repo": not task.dir and task.checkout, "host": not placed and task.host})
        self._check_setting(task)
        if task.answer_schema:
            check_schema(task.answer_schema)

    def upload(self, text: str) -> Path | None:
        file = uploads.named(text)
        return uploads.fetch(self._session.store(), file, self._scratch()) if file else None

    def _check_earlier(self, spec: JobSpec) -> None:
        earlier = self._session.store().jobs.earlier_turn(spec.follow, spec.conversation)
        if earlier and earlier.task:
            # Even with a `dir` of its own, the turn would be told what the conversation has read.
            self._check_setting(earlier.task)
        else:
            self._check_foreign()

    def _check_setting(self, task: Task) -> None:
        """Its conversation and its folder, which a local caller may have chosen."""
        if task.conversation_key and not task.conversation_key.startswith("j-"):
            self._check_foreign()
        if folder := task.dir or (task.checkout and task.checkout.path):
            self._check_host(task.host)
            if not self._grants.resolve(folder):
                raise Forbidden("That job works in a folder outside what the operator granted with --root.")
            if task.dir and any(it.is_relative_to(task.dir) for it in self._grants.withheld):
                raise Forbidden("That folder holds agypool's home or agy's sign-in. Name a folder below it.")
            if not task.dir:
                self.repository(Path(folder))

    def _check_foreign(self) -> None:
        if "conversation" not in self._grants.granted:
            raise Forbidden(
                "The pool did not create that conversation. The operator can start with --allow conversation."
            )

    def _check_host(self, host: str | None) -> None:
        if host != self.host:
            raise Forbidden("A folder on another host cannot be checked against --root. Use a server on that host.")
