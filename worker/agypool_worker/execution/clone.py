"""A job's own clone of a repository, and the patch that it comes to."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from agypool.model.errors import InvalidInput
from agypool.model.task import Checkout
from agypool.system.git import DIFF, git, names
from agypool.system.trust import CONFIG_FOLDERS

_INSTRUCTION_FILES = ("gemini.md", "agents.md")


def make(checkout: Checkout, folder: Path, patch: Path | None) -> None:
    """Nothing of the source is shared or linked, so nothing done here can reach it."""
    git(folder.parent, "init", "--quiet", "--template=", folder.name)
    if checkout.commit:
        git(
            folder,
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--depth=200",
            checkout.path,
            checkout.commit,
        )
        git(folder, "checkout", "--quiet", "-B", "agypool", checkout.commit)
    if patch and patch.stat().st_size:
        git(folder, "apply", "--index", "--whitespace=nowarn", str(patch))


def agy_configuration(folder: Path) -> list[Path]:
    """What would let the code under review instruct its reviewer."""
    found = []
    for parent, folders, files in os.walk(folder):
        found += [Path(parent, it) for it in (*folders, *files) if it.lower() in (*CONFIG_FOLDERS, *_INSTRUCTION_FILES)]
        folders[:] = [it for it in folders if it.lower() not in (*CONFIG_FOLDERS, ".git")]
    return found


def changes(checkout: Checkout, folder: Path, scratch: Path) -> tuple[bytes, list[str]]:
    """The working tree against the first commit, as a UTF-8 patch, and the files that differ."""
    assert checkout.commit
    objects = git(Path(checkout.path), "rev-parse", "--path-format=absolute", "--git-path", "objects", own_config=True)
    # Not through the clone's own .git: the job may have put a program in its configuration, or deleted it.
    with tempfile.TemporaryDirectory(dir=scratch) as trusted:
        git(Path(trusted), "init", "--quiet", "--template=", "--bare")
        Path(trusted, "objects/info/alternates").write_bytes(objects)

        def run(*arguments: str, **more: Any) -> bytes:
            return git(folder, *arguments, GIT_DIR=trusted, GIT_WORK_TREE=str(folder), **more)

        run("read-tree", checkout.commit)
        submodules = {it.partition(b"\t")[2] for it in run("ls-files", "-sz").split(b"\0") if it.startswith(b"160000")}
        with _repositories_hidden(folder, submodules, scratch):
            run("add", "--all")
            # What the job added in spite of .gitignore.
            with suppress(InvalidInput):
                listed = run("ls-files", "-ciz", "--exclude-standard", GIT_INDEX_FILE=str(folder / ".git/index"))
                run("update-index", "--add", "--remove", "-z", "--stdin", stdin=listed)
        difference = (*DIFF, "--cached", "--binary", "--find-renames", checkout.commit)
        patch = run(*difference)
        if patch.decode(errors="replace").encode() != patch:
            # As binary hunks, which survive JSON and a terminal.
            Path(trusted, "info").mkdir()
            Path(trusted, "info/attributes").write_text("* -diff\n")
            patch = run("-c", "core.quotePath=true", *difference)
        return patch, names(run(*DIFF, "--cached", "--name-only", "--no-renames", "-z", checkout.commit))


@contextmanager
def _repositories_hidden(folder: Path, submodules: set[bytes], scratch: Path) -> Iterator[None]:
    """Of a repository that the job made inside its clone, git would record a commit id and none of the files."""
    nested = []
    for parent, folders, files in os.walk(folder):
        if ".git" in (*folders, *files) and os.fsencode(os.path.relpath(parent, folder)) not in (b".", *submodules):
            nested.append(Path(parent, ".git"))
        folders[:] = [it for it in folders if it != ".git"]
    with tempfile.TemporaryDirectory(dir=scratch) as aside, ExitStack() as back:
        for index, path in enumerate(nested):
            back.callback(path.rename(Path(aside, str(index))).rename, path)
        yield
