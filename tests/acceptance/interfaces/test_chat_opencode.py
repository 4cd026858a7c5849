"""The real OpenCode, set up as in ops/integrations. It runs only in a network namespace that has loopback alone.

The test starts this file as a script in that namespace, since the pool has to be inside it too.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.chat_client import says
from support.documents import rule
from support.environment import ROOT, Environment, program


@pytest.mark.long
def test_opencode_completes_a_turn_in_which_it_runs_its_own_tool(tmp_path):
    opencode, ip = program("opencode"), program("ip")
    program("valkey-server", "redis-server")
    isolated = [program("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*isolated, ip, "link", "set", "lo", "up"], capture_output=True).returncode:
        pytest.skip("needs unprivileged network namespaces")
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [*isolated, sys.executable, __file__, tmp_path, opencode, ip]
    inside = subprocess.run(command, env=env | {"PYTHONPATH": str(ROOT / "tests")}, capture_output=True, text=True)
    assert inside.returncode == 0, inside.stderr
    seen = json.loads(inside.stdout)

    (tool,) = [event["part"] for event in seen["events"] if event["type"] == "tool_use"]
    assert (tool["tool"], tool["state"]["status"]) == ("bash", "completed")
    assert (tmp_path / "project/made.txt").read_text() == "42\n"
    assert [event["part"]["text"] for event in seen["events"] if event["type"] == "text"][-1] == "It is 42."
    asked, told = [run for run in seen["launches"] if "--json-schema" in run["argv"]]
    assert told["conversation_id"] == asked["conversation_id"]
    assert "Work it out" not in told["prompt"]


def run_opencode(folder, opencode, ip):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    subprocess.run([ip, "link", "set", "lo", "up"], check=True)
    project, home = folder / "project", folder / "opencode-home"
    project.mkdir()
    home.mkdir()
    environment = Environment(folder, pytest.MonkeyPatch())
    try:
        call = {"command": "expr 6 '*' 7 | tee made.txt", "description": "Multiply"}
        environment.scenario(
            rules=[rule('tool="bash" call=1>\n42', says("It is 42.")), rule("## bash", says(bash=[call]))]
        )
        environment.use_redis()
        environment.worker()
        server = environment.serve()
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "AGYPOOL_URL": server.url,
            "AGYPOOL_TOKEN": server.token,
            "OPENCODE_CONFIG": str(ROOT / "ops/integrations/chat/opencode.json"),
            "OPENCODE_DISABLE_MODELS_FETCH": "true",
            "OPENCODE_DISABLE_AUTOUPDATE": "true",
        }
        command = [opencode, "run", "--format", "json", "Work it out"]
        run = subprocess.run(command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=150)
        assert run.returncode == 0, (run.stdout, run.stderr)
        return {"events": list(map(json.loads, run.stdout.splitlines())), "launches": environment.launches()}
    finally:
        environment.close()


if __name__ == "__main__":
    print(json.dumps(run_opencode(Path(sys.argv[1]), *sys.argv[2:])))
