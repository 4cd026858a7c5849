"""Enforces the grants. A remote session prepares and restarts every job through this, so no call can miss them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, partial
from pathlib import Path

from agypool.documents.discover import SourceFile, find_documents
from agypool.model.errors import Forbidden
from agypool.model.ids import is_job_id
from agypool.model.outcome import State
from agypool.model.spec import JobSpec
from agypool.model.task import Task
from agypool.remote import reachable_paths, uploads
from agypool.remote.grants import Grants
from agypool.settings import Settings
from agypool.store import Store
from agypool.submit.prepare import JobPreparer, PreparedJob


class GrantChecker(JobPreparer):
    def __init__(self, settings: Settings, store: Callable[[], Store], grants: Grants) -> None:
        super().__init__(settings, store)
        self._grants = grants
        self._real_repository = cache(partial(reachable_paths.repository, grants))

    def repository(self, folder: Path) -> Path:
        return self._real_repository(folder)

    def documents(self, paths: Sequence[str], outputs: Collection[Path]) -> tuple[str, Iterable[SourceFile]]:
        """Find documents among the uploads and in the roots, and label each as the caller would."""
        if any(path.startswith("s3://") for path in paths):
            raise Forbidden("An s3:// path would be read with the server's credentials. Upload the files instead.")
        copies = {given: self._fetch_upload(given) for given in paths}
        uploaded, names = set(copies.values()), Counter[str]()

        def admit(source: SourceFile) -> SourceFile:
            if source.path in uploaded:
                names[name := source.path.name] += 1
                return SourceFile(source.path, name if names[name] == 1 else f"{names[name]}/{name}")
            reachable_paths.document(self._grants, source.path)
            return SourceFile(source.path, source.label.removeprefix(f"{self._grants.roots[0]}/"))

        real = [copy or reachable_paths.documents(self._grants, given) for given, copy in copies.items()]
        first_copy = copies[paths[0]]
        found = find_documents(real, self._output_records).found
        return first_copy.name if first_copy else paths[0], map(admit, found)

    def own_file(self, path: str) -> Path:
        if uploads.named(path):
            raise Forbidden("An upload is kept in the file store, so it cannot hold passwords. Name a file in a root.")
        return self._grants.path(path)

    def table_file(self, path: str) -> Path:
        return self._fetch_upload(path) or self._grants.path(path)

    def check_stored(self, job_ids: Iterable[Sequence[str]], also_succeeded: bool) -> None:
        for chunk in job_ids:
            for loaded in self._store().jobs.load_many(chunk):
                if loaded.unsupported:
                    raise Forbidden("A later agypool submitted this work, so this server cannot check its grants.")
                if loaded.task and (also_succeeded or loaded.record.job.state is not State.SUCCEEDED):
                    self._check_task(loaded.task)

    def prepare(self, spec: JobSpec) -> PreparedJob:
        grants, continues = self._grants, spec.follow or spec.conversation
        # Whether a later turn has a clone to edit is known once it is prepared.
        grants.check(dict(spec), has_clone=bool(spec.repo or continues))
        if spec.dir or spec.repo:
            self._check_host(spec.host or self.host)
        real = {
            "dir": spec.dir and grants.path(spec.dir),
            "repo": spec.repo and self.repository(spec.repo),
            "files": [self._fetch_upload(str(file)) or grants.path(file) for file in spec.files],
        }
        if continues:
            self._check_earlier(spec)
        prepared = super().prepare(spec.replace(**real))
        self._check_task(prepared.task)
        return prepared

    def _check_task(self, task: Task) -> None:
        """Refuse a task, new or stored, that has more than the grants."""
        chosen_host = None if task.dir or task.checkout else task.host
        self._grants.check({**dict(task), "host": chosen_host}, has_clone=bool(task.checkout and not task.dir))
        self._check_workspace(task)

    def _fetch_upload(self, text: str) -> Path | None:
        file = uploads.named(text)
        return uploads.fetch(self._store(), file, self.scratch) if file else None

    def _check_earlier(self, spec: JobSpec) -> None:
        earlier = self._store().jobs.earlier_turn(spec.follow, spec.conversation)
        if earlier and earlier.task:
            # Even with a `dir` of its own, the turn would be told what the conversation has read.
            self._check_workspace(earlier.task)
        else:
            self._check_foreign_conversation()

    def _check_workspace(self, task: Task) -> None:
        """Check the task's conversation and its folder, which a local caller may have chosen."""
        if task.conversation_key and not is_job_id(task.conversation_key):
            self._check_foreign_conversation()
        if folder := task.dir or (task.checkout and task.checkout.path):
            self._check_host(task.host)
            if not self._grants.resolve(folder):
                raise Forbidden("That job works in a folder outside what the operator granted with --root.")
            if task.dir and any(private.is_relative_to(task.dir) for private in self._grants.withheld):
                raise Forbidden("That folder holds agypool's home or agy's sign-in. Name a folder below it.")
            if not task.dir:
                self.repository(Path(folder))

    def _check_foreign_conversation(self) -> None:
        if "conversation" not in self._grants.granted:
            raise Forbidden(
                "The pool did not create that conversation. The operator can start with --allow conversation."
            )

    def _check_host(self, host: str | None) -> None:
        if host != self.host:
            raise Forbidden("A folder on another host cannot be checked against --root. Use a server on that host.")
