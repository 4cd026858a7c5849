"""A job's own clone of a repository, and the patch of what the job changed in it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from agypool.model.errors import InvalidInput
from agypool.model.task import Checkout
from agypool.system.git import DIFF, git, split_paths
from agypool.system.workspace_trust import CONFIG_FOLDERS

_CONFIG_NAMES = (*CONFIG_FOLDERS, "gemini.md", "agents.md")


def make(checkout: Checkout, folder: Path, patch: Path | None) -> None:
    """Clone the commit into `folder` and apply the patch. The clone shares no file with its source."""
    git(folder.parent, "init", "--quiet", "--template=", folder.name)
    if checkout.commit:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--depth=200")
        git(folder, "fetch", *options, checkout.path, checkout.commit)
        git(folder, "checkout", "--quiet", "-B", "agypool", checkout.commit)
    if patch and patch.stat().st_size:
        git(folder, "apply", "--index", "--whitespace=nowarn", str(patch))


def agy_configuration(folder: Path) -> list[Path]:
    """Find the files and folders through which the code under review could instruct its reviewer."""
    found = []
    for parent, folders, files in os.walk(folder):
        found += [Path(parent, name) for name in (*folders, *files) if name.lower() in _CONFIG_NAMES]
        folders[:] = [name for name in folders if name.lower() not in (*CONFIG_FOLDERS, ".git")]
    return found


def changes(checkout: Checkout, folder: Path, scratch: Path) -> tuple[bytes, list[str]]:
    """Compare the working tree with the checkout's commit. Return a UTF-8 patch and the names of the changed files."""
    assert checkout.commit
    objects = git(Path(checkout.path), "rev-parse", "--path-format=absolute", "--git-path", "objects", own_config=True)
    # Avoid the clone's own .git: the job may have put a program in its configuration, or deleted it.
    with tempfile.TemporaryDirectory(dir=scratch) as trusted:
        git(Path(trusted), "init", "--quiet", "--template=", "--bare")
        Path(trusted, "objects/info/alternates").write_bytes(objects)

        def run(*arguments: str, **more: Any) -> bytes:
            return git(folder, *arguments, GIT_DIR=trusted, GIT_WORK_TREE=str(folder), **more)

        run("read-tree", checkout.commit)
        entries = run("ls-files", "-sz").split(b"\0")
        submodules = {entry.partition(b"\t")[2] for entry in entries if entry.startswith(b"160000")}
        with _repositories_hidden(folder, submodules, scratch):
            run("add", "--all")
            # Include the files that the job added in spite of .gitignore.
            with suppress(InvalidInput):
                listed = run("ls-files", "-ciz", "--exclude-standard", GIT_INDEX_FILE=str(folder / ".git/index"))
                run("update-index", "--add", "--remove", "-z", "--stdin", stdin=listed)
        difference = (*DIFF, "--cached", "--binary", "--find-renames", checkout.commit)
        patch = run(*difference)
        if patch.decode(errors="replace").encode() != patch:
            # The patch is not UTF-8, so write binary hunks, which survive JSON and a terminal.
            Path(trusted, "info").mkdir()
            Path(trusted, "info/attributes").write_text("* -diff\n")
            patch = run("-c", "core.quotePath=true", *difference)
        return patch, split_paths(run(*DIFF, "--cached", "--name-only", "--no-renames", "-z", checkout.commit))


@contextmanager
def _repositories_hidden(folder: Path, submodules: set[bytes], scratch: Path) -> Iterator[None]:
    """Move aside the .git of each repository that the job made, for which git would record a commit and no files."""
    nested = []
    for parent, folders, files in os.walk(folder):
        if ".git" in (*folders, *files) and os.fsencode(os.path.relpath(parent, folder)) not in (b".", *submodules):
            nested.append(Path(parent, ".git"))
        folders[:] = [name for name in folders if name != ".git"]
    with tempfile.TemporaryDirectory(dir=scratch) as aside, ExitStack() as back:
        for index, path in enumerate(nested):
            back.callback(path.rename(Path(aside, str(index))).rename, path)
        yield
