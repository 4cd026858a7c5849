"""Keeps uploaded files. An id holds the file's hash and name, so it needs no record and works through any server."""

import re
from pathlib import Path

from agypool.model.errors import InvalidInput
from agypool.model.job import StoredFile
from agypool.store import Store
from agypool.store.files import hash_file

_ID = re.compile(r"file-([0-9a-f]{64})-([^/\0]+)")
_LONGEST_NAME = 200


class Upload(StoredFile):
    id: str
    """Name it in a job's `files`, or in an extraction's `paths`."""


def check_name(name: str) -> str:
    if name in ("", ".", "..") or "/" in name or not name.isprintable() or len(name.encode()) > _LONGEST_NAME:
        raise InvalidInput(f"{name[:80]!r} is not a file's name. Give one without /, of {_LONGEST_NAME} bytes at most.")
    return name


def keep(store: Store, path: Path, name: str) -> Upload:
    file = hash_file(path, name)
    store.attach({path: file})
    return Upload(id=f"file-{file.sha256}-{name}", **file.model_dump())


def named(text: str) -> StoredFile | None:
    """Give the upload that the text names, or None if it is no upload's id. The size is not known, and is 0."""
    match = _ID.fullmatch(text)
    return StoredFile(name=check_name(match[2]), sha256=match[1], size=0) if match else None


def fetch(store: Store, file: StoredFile, scratch: Path) -> Path:
    """Copy an upload into the scratch folder. The copy is then checked and attached like any other file."""
    copy = scratch / file.sha256 / file.name
    try:
        if not copy.exists():
            store.files.get(file, copy)
    except FileNotFoundError:
        raise InvalidInput(f"The upload {file.name!r} is not here. Upload it again.", "FILE_NOT_FOUND") from None
    return copy
