"""Scratch workspaces. One belongs to a conversation, keeps its path, and can be rebuilt from the file store."""

import os
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agypool.host import check_trusted
from agypool.model.errors import InvalidInput
from agypool.model.job import StoredFile
from agypool.model.record import Record
from agypool.model.task import Task
from agypool.store import Store
from agypool.store.files import identify

MAX_OUTPUTS = 1000
"""Files beyond so many are kept in one archive."""
_ATTACHED = "files"


def attachments(task: Task) -> list[StoredFile]:
    """The job's files, named by their place in the workspace."""
    return [file.but(name=f"{_ATTACHED}/{file.name}") for file in task.files]


def contents(record: Record, task: Task) -> list[StoredFile]:
    """What the workspace holds when this job has ended."""
    return list({file.name: file for file in (*record.inherited, *attachments(task), *record.job.outputs)}.values())


class Workspace:
    def __init__(self, root: Path, record: Record, task: Task, store: Store) -> None:
        self.path = root / (task.origin or record.job.id)
        self._record = record
        self._task = task
        self._store = store

    @property
    def folders(self) -> list[Path]:
        """What agy may see, its working directory first."""
        if not self._task.dir:
            return [self.path]
        return [Path(self._task.dir), *([self.path] if self._task.files or self._record.inherited else [])]

    @property
    def attached(self) -> list[Path]:
        return [self.path / file.name for file in attachments(self._task)]

    def prepare(self) -> None:
        """A resume finds what the last attempt left; a new conversation starts clean."""
        record, task = self._record, self._task
        if record.job.attempts and not record.turn.conversation:
            remove(self.path)
        self.path.mkdir(exist_ok=True)
        fresh = set() if record.job.attempts else {file.name for file in attachments(task)}
        for file in contents(record, task):
            if file.name in fresh or not (self.path / file.name).exists():
                self._fetch(file)
        if not self.folders[0].is_dir():
            raise InvalidInput(f"The folder {self.folders[0]} is gone.")
        if task.access != "yolo" and not task.trust_workspace and (task.dir or task.continues or task.may_write):
            check_trusted(self.folders[0], parents=bool(task.dir))

    def collect(self) -> list[StoredFile]:
        """Store what the job wrote or changed."""
        given = {(file.name, file.sha256) for file in (*self._record.inherited, *attachments(self._task))}
        paths = sorted(self._regular_files())
        if len(paths) > MAX_OUTPUTS:
            archive = self.path / "more-outputs.tar"
            with tarfile.open(archive, "w") as tar:
                for path in paths[MAX_OUTPUTS - 1 :]:
                    tar.add(path, path.relative_to(self.path))
            paths = [*paths[: MAX_OUTPUTS - 1], archive]
        outputs = {}
        for path in paths:
            file = identify(path, os.fsencode(path.relative_to(self.path)).decode(errors="replace"))
            if (file.name, file.sha256) not in given:
                outputs[path] = file
        self._store.attach(outputs)
        return list(outputs.values())

    def _regular_files(self) -> Iterator[Path]:
        # Links are not followed: one could point at any file of the worker's.
        for folder, _, names in os.walk(self.path):
            yield from (path for name in names if (path := Path(folder, name)).is_file() and not path.is_symlink())

    def _fetch(self, file: StoredFile) -> None:
        target = self.path / file.name
        if not target.resolve().is_relative_to(self.path):
            raise InvalidInput(f"The file name {file.name!r} leads out of the workspace.")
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
        shutil.rmtree(path, ignore_errors=True)
        if path.exists():  # a job left folders without write permission
            for folder, _, _ in os.walk(path):
                with suppress(OSError):
                    Path(folder).chmod(0o700)
            shutil.rmtree(path, ignore_errors=True)
