"""Workspaces. Each belongs to a conversation, keeps its path, and can be rebuilt from the file store."""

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
from agypool.store.files import hash_file
from agypool.system.workspace_trust import check_trusted
from agypool_worker.execution import clone

MAX_OUTPUTS = 1000
"""Outputs beyond this number are kept in one archive."""
MAX_PATCH_IN_JOB = 1_000_000
"""A patch of more bytes is kept as an output file, and left out of the job's `patch` field."""
_ATTACHED = "files"


def attachments(task: Task) -> list[StoredFile]:
    """List the job's attached files, each named by its path in the workspace."""
    return [file.replace(name=f"{_ATTACHED}/{file.name}") for file in task.files]


def contents(record: JobRecord, task: Task, outputs: bool = True) -> list[StoredFile]:
    """List the workspace's files after the job's last attempt or, without `outputs`, before its first."""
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
        self._patch_file = self.path / PATCH
        self._given = contents(record, task, outputs=False)
        has_files = any(file.name != PATCH for file in self._given)
        self.files_folder = self.path / _ATTACHED if has_files and self.folder != self.path else None

    def prepare(self) -> None:
        """Put the job's files in place. A resume finds what the last attempt left; a new conversation starts clean."""
        record, task = self._record, self._task
        resumes = bool(record.next_attempt.conversation)
        intact = bool(record.job.attempts) and resumes and self.path.exists()
        if not intact:
            remove(self.path)
        self.path.mkdir(exist_ok=True)
        # Files that an earlier attempt changed or deleted stay so, unless it had no right to.
        if not (intact and task.may_write):
            for file in contents(record, task, outputs=resumes):
                self._fetch(file)
        if task.checkout and not self.folder.exists():
            self._clone()
        if self.folder != self.path and not self.folder.is_dir():
            raise InvalidInput(f"The folder {self.folder} is gone.")
        if task.access != "yolo" and not task.trust_workspace and (task.dir or task.checkout or task.continues):
            check_trusted(self.folder, parents=bool(task.dir))

    def collect(self) -> dict[str, Any]:
        """Store the files that the job has written or changed, and return the `Job` fields that describe them."""
        if not self.folder.is_dir():
            raise InvalidInput("The job removed its workspace.")
        if not self._task.checkout:
            files = self._changed_files()
            self._store.attach(files)
            return {"outputs": list(files.values())}
        patch, changed = clone.changes(self._task.checkout, self.folder, self.path)
        self._patch_file.unlink(missing_ok=True)
        self._patch_file.write_bytes(patch)
        output = hash_file(self._patch_file)
        self._store.attach({self._patch_file: output})
        text = patch.decode() if len(patch) <= MAX_PATCH_IN_JOB else None
        return {"outputs": [output], "patch": text, "changed_files": changed}

    def _clone(self) -> None:
        checkout, unfinished = self._task.checkout, self.path / "cloning"
        assert checkout
        if checkout.apply and not self._patch_file.exists():
            self._fetch(checkout.apply.replace(name=PATCH))
        remove(unfinished)
        clone.make(checkout, unfinished, self._patch_file if self._patch_file.exists() else None)
        for path in clone.agy_configuration(unfinished) if checkout.for_review else ():
            delete = Path.unlink if path.is_symlink() or path.is_file() else remove
            delete(path)
        unfinished.rename(self.folder)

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
        names = {path: os.fsencode(path.relative_to(self.path)).decode(errors="replace") for path in paths}
        files = {path: hash_file(path, name) for path, name in names.items()}
        return {path: file for path, file in files.items() if (file.name, file.sha256) not in given}

    def _regular_files(self) -> Iterator[Path]:
        # Links are not followed: one could point at any file of the worker's.
        for folder, _, names in os.walk(self.path):
            paths = (Path(folder, name) for name in names)
            yield from (path for path in paths if not path.is_symlink() and path.is_file() and os.access(path, os.R_OK))

    def _fetch(self, file: StoredFile) -> None:
        target = self.path / file.name
        if not target.resolve().is_relative_to(self.path):
            raise InvalidInput(f"The file name {file.name!r} leads out of the workspace.")
        if target.is_dir() or any(path.is_file() for path in target.parents if path.is_relative_to(self.path)):
            problem = f"What an earlier turn wrote stands in the way of {file.name}. Start a new conversation."
            raise InvalidInput(problem)
        try:
            self._store.files.get(file, target)
        except FileNotFoundError:
            raise InvalidInput(f"The file store no longer has {file.name}. Submit the job again.") from None


def remove(path: Path) -> None:
    """Delete a folder if it exists, with whatever a job left in it."""
    try:
        path.rmdir()
    except FileNotFoundError:
        pass
    except OSError:
        # Rename it first: deleting takes time, and the conversation's next turn may want the path.
        with suppress(OSError):
            path = path.rename(path.with_name(f"gone-{secrets.token_hex(6)}"))
        shutil.rmtree(path, ignore_errors=True)
        for parent, names, _ in os.walk(path):  # what remains are folders without write permission
            for folder in (Path(parent, name) for name in (".", *names)):
                with suppress(OSError):
                    if not folder.is_symlink():
                        folder.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
