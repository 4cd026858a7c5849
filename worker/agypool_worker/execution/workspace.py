"""Workspaces. One belongs to a conversation, keeps its path, and can be rebuilt from the file store."""

import os
import secrets
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from agypool.model.errors import InvalidInput
from agypool.model.job import PATCH, StoredFile
from agypool.model.record import JobRecord
from agypool.model.task import Task
from agypool.store import Store
from agypool.store.files import identify
from agypool.system.trust import check_trusted
from agypool_worker.execution import clone

MAX_OUTPUTS = 1000
"""Files beyond so many are kept in one archive."""
MAX_PATCH_IN_JOB = 1_000_000
"""A larger patch is only among the outputs."""
_ATTACHED = "files"


def attachments(task: Task) -> list[StoredFile]:
    """The job's files, named by their place in the workspace."""
    return [file.replace(name=f"{_ATTACHED}/{file.name}") for file in task.files]


def contents(record: JobRecord, task: Task, outputs: bool = True) -> list[StoredFile]:
    """What the workspace holds after the job's last attempt; without `outputs`, before its first."""
    files = (*record.inherited, *attachments(task), *(record.job.outputs if outputs else ()))
    return list({file.name: file for file in files}.values())


class Workspace:
    def __init__(self, root: Path, record: JobRecord, task: Task, store: Store) -> None:
        self.path = root / (task.conversation_key or record.job.id)
        self._record, self._task, self._store = record, task, store
        own_folder = self.path / "repo" if task.checkout else self.path
        self.folder = Path(task.dir) if task.dir else own_folder
        """The job's working directory."""
        self.attached = [self.path / file.name for file in attachments(task)]
        self._given = contents(record, task, outputs=False)
        has_files = any(file.name != PATCH for file in self._given)
        self.files_folder = self.path / _ATTACHED if has_files and self.folder != self.path else None

    def prepare(self) -> None:
        """A resume finds what the last attempt left; a new conversation starts clean."""
        record, task = self._record, self._task
        resumes = bool(record.next_attempt.conversation)
        intact = self.path.exists()
        if intact and not (record.job.attempts and resumes):
            remove(self.path)
            intact = False
        self.path.mkdir(exist_ok=True)
        # Files that an earlier attempt changed or deleted stay so, unless it had no right to.
        for file in [] if intact and task.may_write else contents(record, task, outputs=resumes):
            self._fetch(file)
        if task.checkout and not self.folder.exists():
            self._clone()
        if self.folder != self.path and not self.folder.is_dir():
            raise InvalidInput(f"The folder {self.folder} is gone.")
        if task.access != "yolo" and not task.trust_workspace and (task.dir or task.checkout or task.continues):
            check_trusted(self.folder, parents=bool(task.dir))

    def collect(self) -> dict[str, Any]:
        """Store what the job has written or changed, and give the Job's fields for that."""
        if not self.folder.is_dir():
            raise InvalidInput("The job removed its workspace.")
        if not self._task.checkout:
            return {"outputs": self._keep(self._changed_files())}
        patch, changed = clone.changes(self._task.checkout, self.folder, self.path)
        (self.path / PATCH).unlink(missing_ok=True)
        (self.path / PATCH).write_bytes(patch)
        outputs = self._keep({self.path / PATCH: identify(self.path / PATCH)})
        text = patch.decode() if len(patch) <= MAX_PATCH_IN_JOB else None
        return {"outputs": outputs, "patch": text, "changed_files": changed}

    def _keep(self, files: dict[Path, StoredFile]) -> list[StoredFile]:
        self._store.attach(files)
        return list(files.values())

    def _clone(self) -> None:
        checkout, draft = self._task.checkout, self.path / "cloning"
        assert checkout
        if checkout.apply and not (self.path / PATCH).exists():
            self._fetch(checkout.apply.replace(name=PATCH))
        remove(draft)
        clone.make(checkout, draft, self.path / PATCH if (self.path / PATCH).exists() else None)
        for path in clone.agy_configuration(draft) if checkout.for_review else ():
            path.unlink() if path.is_symlink() or path.is_file() else remove(path)
        draft.rename(self.folder)

    def _changed_files(self) -> dict[Path, StoredFile]:
        given = {(file.name, file.sha256) for file in self._given}
        archive = self.path / "more-outputs.tar"
        paths = sorted(self._regular_files())
        if len(paths) > MAX_OUTPUTS:
            archive.unlink(missing_ok=True)
            paths = [path for path in paths if path != archive]
            with tarfile.open(archive, "w") as tar:
                for path in paths[MAX_OUTPUTS - 1 :]:
                    tar.add(path, path.relative_to(self.path))
            paths = [*paths[: MAX_OUTPUTS - 1], archive]
        files = {it: identify(it, os.fsencode(it.relative_to(self.path)).decode(errors="replace")) for it in paths}
        return {path: file for path, file in files.items() if (file.name, file.sha256) not in given}

    def _regular_files(self) -> Iterator[Path]:
        # Links are not followed: one could point at any file of the worker's.
        for folder, _, names in os.walk(self.path):
            paths = (Path(folder, name) for name in names)
            yield from (it for it in paths if not it.is_symlink() and it.is_file() and os.access(it, os.R_OK))

    def _fetch(self, file: StoredFile) -> None:
        target = self.path / file.name
        if not target.resolve().is_relative_to(self.path):
            raise InvalidInput(f"The file name {file.name!r} leads out of the workspace.")
        if target.is_dir() or any(it.is_file() for it in target.parents if it.is_relative_to(self.path)):
            raise InvalidInput(
                f"What an earlier turn wrote stands in the way of {file.name}. Start a new conversation."
            )
        try:
            self._store.files.get(file, target)
        except FileNotFoundError:
            raise InvalidInput(f"The file store no longer has {file.name}. Submit the job again.") from None


def remove(path: Path) -> None:
    try:
        path.rmdir()
    except FileNotFoundError:
        pass
    except OSError:
        # Out of the way first: deleting takes time, and the conversation's next turn may want the path.
        with suppress(OSError):
            path = path.rename(path.with_name(f"gone-{secrets.token_hex(6)}"))
        shutil.rmtree(path, ignore_errors=True)
        for folder, inner, _ in os.walk(path):  # what a job left without write permission
            for it in (Path(folder, name) for name in (".", *inner)):
                with suppress(OSError):
                    if not it.is_symlink():
                        it.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
