"""The examples in the README and in docs/ run as they stand: `console` and `python` blocks, in order."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from agypool.cli import COMMANDS
from agypool.model.job import Job
from agypool.model.spec import JobSpec
from agypool.settings import Settings
from support.environment import BIN, ROOT, program

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(console|python)\n(.*?)^```", page.read_text())


def commands(block):
    """What follows each `$ `, with its continuation lines and here-documents."""
    pattern = r"(?m)^\$ ((?:.*\\\n)*.*<<'?(\w+)'?.*\n(?:.*\n)*?\2$|(?:.*\\\n)*.*)"
    return [match[1] for match in re.finditer(pattern, block)]


@pytest.mark.long
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_every_example_runs(local, page):
    for needed in ("git", "curl"):
        program(needed)
    folder = local.folder / "project"
    shutil.copytree(ROOT / "examples", folder / "examples")
    identity = {f"GIT_{role}_{part}": "test" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    local.setenv(PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}", **identity)
    local.setenv(AGYPOOL_URL=local.json("up", "--port", 0)["url"])
    # One shell and one interpreter's worth of state for each page, as a reader would have.
    shell = [line for kind, block in blocks(page) if kind == "console" for line in commands(block)]
    python = [block for kind, block in blocks(page) if kind == "python"]
    for command in (["bash", "-exo", "pipefail", "-c", "\n".join(shell)], [sys.executable, "-c", "\n".join(python)]):
        reply = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert reply.returncode == 0, reply.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("docs/jobs.md", [*JobSpec.model_fields, *Job.model_fields]),
        ("docs/settings.md", Settings.model_fields),
        ("docs/commands.md", [target.partition(":")[2] for group in COMMANDS.values() for target in group]),
    ],
)
def test_the_reference_names_everything(page, names):
    text = (ROOT / page).read_text()
    assert [name for name in names if not re.search(rf"`{name}\b", text)] == []
