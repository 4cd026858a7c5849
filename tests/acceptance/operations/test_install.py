"""The package works where it is installed, away from this checkout."""

import csv
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from support.environment import ROOT


@pytest.mark.long
def test_the_wheel_holds_all_that_it_needs_and_nothing_else(local):
    folder, python = local.folder, local.folder / "venv/bin/python"
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    (wheel,) = folder.glob("*.whl")
    names = set(zipfile.ZipFile(wheel).namelist())
    assert {name.split("/")[0] for name in names if "dist-info" not in name} == {
        "agypool",
        "agypool_worker",
        "agypool_sim",
    }
    sources = [
        it for top in ("api", "worker") for it in (ROOT / top).rglob("*") if it.is_file() and it.suffix != ".pyc"
    ]
    assert {"/".join(it.relative_to(ROOT).parts[1:]) for it in sources} <= names

    # The dependencies are borrowed; a path added this way does not bring the editable install with it.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", wheel], check=True)
    (next(folder.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.copytree(ROOT / "examples/invoices", folder / "invoices")
    command = ["extract", "invoices", "--fields", "total float: amount due", "-o", "out.csv", "--simulate"]
    subprocess.run([folder / "venv/bin/agypool", *command], cwd=folder, check=True)

    def totals(file):
        return [float(row["total"]) for row in csv.DictReader(file.read_text("utf-8").splitlines())]

    assert totals(folder / "out.csv") == totals(ROOT / "examples/invoices.expected.csv")
