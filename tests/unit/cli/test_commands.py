"""Commands load lazily, and take their options from the specs."""

import subprocess
import sys

import pytest

from agypool import ExtractSpec, JobSpec
from agypool.cli import COMMANDS, build


def loaded_by(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def help_of(command, capsys):
    build()([command, "--help"])
    return capsys.readouterr().out


def test_help_loads_neither_pydantic_nor_redis():
    assert not {"pydantic", "redis"} & loaded_by("from agypool.cli import build; build()(['--help'])")


def test_run_and_status_load_no_heavy_library():
    heavy = {"fastapi", "mcp", "rich", "pypdfium2", "xlsxwriter", "python_calamine", "simpleeval", "jsonschema"}
    assert not heavy & loaded_by("import agypool.cli.commands.run, agypool.cli.commands.manage")


@pytest.mark.parametrize("target", [target for group in COMMANDS.values() for target in group])
def test_every_command_has_help(target, capsys):
    assert "--simulate" in help_of(target.partition(":")[2], capsys)


@pytest.mark.parametrize(("command", "spec"), [("delegate", JobSpec), ("extract", ExtractSpec)])
def test_every_field_of_a_spec_is_an_option(command, spec, capsys):
    text = help_of(command, capsys)
    names = {"file" if name == "files" else name for name in spec.model_fields} - {"prompt", "paths", "options"}
    assert [name for name in names if f"--{name.replace('_', '-')} " not in text] == []
