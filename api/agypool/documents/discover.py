"""Lists the documents in the files, folders and patterns that a user names."""

import errno
import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from agypool.documents.earlier_outputs import earlier_outputs
from agypool.model.batch import MAX_JOBS
from agypool.model.errors import InvalidInput
from agypool.system.output_record import OutputRecord

_CLUTTER = re.compile(r"\..*|~\$.*|thumbs\.db|desktop\.ini|__macosx|icon\r", re.IGNORECASE | re.DOTALL)
_WILDCARD = re.compile(r"[*?\[]")


class SourceFile(NamedTuple):
    path: Path
    label: str
    fetch: Callable[[], Iterator[bytes]] | None = None
    """Gives the content of a file that is not on this machine. `path` is then only its name."""


class Documents(NamedTuple):
    found: list[SourceFile]
    skipped: list[Path]
    """These are earlier outputs of the pool."""


def find_documents(paths: Sequence[str | Path], records: Sequence[OutputRecord] = ()) -> Documents:
    """List each document once, in the order of the arguments. An earlier output counts only if it is named."""
    found: dict[str, SourceFile] = {}
    skipped: dict[str, Path] = {}
    for argument in paths:
        try:
            named, matches = _expand(argument)
            files = dict(islice(_walk(matches), 2 * MAX_JOBS + 1))  # each document may have its text beside it
            outputs = earlier_outputs(records, os.path.realpath(named), list(files)) if named.is_dir() else set()
        except OSError as error:
            label = _label(error.filename or argument)
            raise InvalidInput(f"Cannot read {label}: {error.strerror}. Check the path and its permissions.") from None
        for real, path in files.items():
            if real in outputs:
                skipped[real] = path
            elif real not in found:
                found[real] = SourceFile(path, _label(path))
        if len(found) > MAX_JOBS or len(files) > 2 * MAX_JOBS:
            raise InvalidInput(f"There are more than {MAX_JOBS:,} documents. Split them over several runs.")
    if not found:
        where = ", ".join(map(_label, paths[:5])) or "an empty list of paths"
        raise InvalidInput(
            f"There are no documents in {where} (hidden files and the pool's earlier outputs do not count). "
            "Name files, or a folder that holds some."
        )
    return Documents(list(found.values()), [path for real, path in skipped.items() if real not in found])


def is_clutter(name: str) -> bool:
    """Tell whether a file or folder is hidden, or is one that systems leave beside documents."""
    return bool(_CLUTTER.fullmatch(name))


def is_excluded(label: str, patterns: Sequence[str]) -> bool:
    """Tell whether a pattern matches this file, or a folder or archive that it is in. Case does not count."""
    names = label.casefold().split("/")
    return any(_matches(names, re.findall("[^/]+", pattern.casefold().removeprefix("./"))) for pattern in patterns)


def _matches(names: list[str], parts: list[str]) -> bool:
    ends = set(range(len(names)))  # where in the path the parts so far can have ended
    for part in parts:
        if part == "**":
            ends = set(range(min(ends, default=len(names)), len(names)))
        else:
            ends = {at + 1 for at in ends if at < len(names) and fnmatchcase(names[at], part)}
    return bool(parts and ends)


def _walk(roots: list[Path]) -> Iterator[tuple[str, Path]]:
    """Yield each file under `roots` once, after its real path."""
    # Folders can be nested deeper than Python recurses, so this keeps its own stack.
    stack = [(root, os.path.realpath(root), root.is_dir()) for root in reversed(roots)]
    seen: set[str] = set()
    while stack:
        path, real, is_folder = stack.pop()
        if real in seen:
            continue
        seen.add(real)
        if is_folder:
            stack.extend(reversed(list(_children(path, real))))
        else:
            yield real, path


def _children(folder: Path, real: str) -> Iterator[tuple[Path, str, bool]]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: natural_key(entry.name))
    for entry in entries:
        if is_clutter(entry.name):
            continue
        target = os.path.realpath(entry.path) if entry.is_symlink() else _with_slash(real) + entry.name
        if _with_slash(real).startswith(_with_slash(target)):
            continue  # A link to a folder above would lead in a circle.
        try:
            if entry.is_symlink():
                entry.stat()
            if entry.is_dir() or entry.is_file():
                yield folder / entry.name, target, entry.is_dir()
        except OSError as error:
            # A broken link stands for a document that the user expects, so it gets a failed row.
            if error.errno != errno.ELOOP:
                yield folder / entry.name, target, False


def _expand(argument: str | Path) -> tuple[Path, list[Path]]:
    """Give the file or folder that the argument names, which for a pattern is where it starts, and its matches."""
    text = str(argument)
    if not text or "\0" in text:
        raise InvalidInput(f"{text!r} is not a path. Name a file, a folder or a pattern.")
    # Path.expanduser would raise on a name like ~draft.pdf.
    path = Path(text if os.path.lexists(text) else os.path.expanduser(text))  # noqa: PTH111
    if os.path.lexists(path):
        return path, [path]
    if not _WILDCARD.search(text):
        raise InvalidInput(f"{_label(text)} does not exist. Check the path, and quote it if it has spaces.")
    # The part that exists is taken as it is, so that 'scans [2024]/*.pdf' works.
    base = next((parent for parent in path.parents if parent.is_dir()), Path())
    pattern = path.relative_to(base)
    wants_hidden = any(part.startswith(".") for part in pattern.parts)
    try:
        matches = [
            match
            for match in base.glob(str(pattern))
            if wants_hidden or not any(map(is_clutter, match.relative_to(base).parts))
        ]
    except ValueError, re.error, RecursionError:
        raise InvalidInput(f"{_label(text)} is not a usable pattern. Write it like 'scans/**/*.pdf'.") from None
    if not matches:
        raise InvalidInput(f"Nothing matches {_label(text)}. Check the pattern; upper and lower case differ.")
    return base, sorted(matches, key=lambda match: [natural_key(part) for part in match.parts])


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts 2.pdf before 10.pdf."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def _with_slash(real: str) -> str:
    return real.rstrip(os.sep) + os.sep


def _label(path: str | Path) -> str:
    return os.fsencode(path).decode("utf-8", "backslashreplace")
