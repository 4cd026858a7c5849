"""Makes the folders in which a command keeps copies of its inputs, and deletes those of killed commands."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from agypool.system.files import locked

_PREFIX, _OWNER, _SWEEP = "scratch-", ".owner", "scratch.lock"


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new folder, and delete it afterwards. Its lock shows that its owner is alive."""
    with ExitStack() as cleanup:
        with locked(parent / _SWEEP):  # or a sweep could find the folder before its owner has locked it
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory("", _PREFIX, parent, True)))
            cleanup.enter_context(locked(folder / _OWNER))
        yield folder


def is_scratch_folder(folder: Path, parent: Path) -> bool:
    return folder.parent == parent and folder.name.startswith(_PREFIX)


def remove_abandoned_scratch(parent: Path) -> None:
    for folder in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            with locked(parent / _SWEEP), locked(folder / _OWNER, wait=False) as abandoned:
                pass
            if abandoned:
                shutil.rmtree(folder)
