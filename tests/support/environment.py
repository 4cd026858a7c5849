"""Real servers, real workers and the simulator, for tests. An Environment ends every process that it starts."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import redis

from agypool import Pool
from agypool.local.control import LocalPool
from agypool.local.paths import LocalPaths
from agypool.settings import Settings
from agypool.submit.prepare import JobPreparer
from support.gemini.server import KEY, Gemini

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"


def program(*names):
    """The first of these programs on PATH; skips the test if there is none."""
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {' or '.join(names)} on PATH")


def shared(path):
    return SHARED / path if (SHARED / path).exists() else pytest.skip(f"needs ../shared/{path}")


def until(condition, timeout=30):
    """The condition's first true value."""
    end = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < end, f"not true within {timeout} s"
        time.sleep(0.02)
    return value


def alive(pid):
    with suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """Redis or Valkey on loopback, with the configuration that we ship."""

    def __init__(self, folder, *options):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        folder.mkdir(parents=True)
        # A copy, since a server under Sentinel rewrites its file.
        config = shutil.copy(files("agypool.local") / "redis.conf", folder)
        server = program("valkey-server", "redis-server")
        self._command = [server, config, "--port", str(self.port), "--bind", "127.0.0.1", *map(str, options)]
        self.start()

    def start(self):
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(self._command, cwd=self.folder, stdout=log, env={"LC_ALL": "C"})
        until(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "server.log").read_text()
        with suppress(redis.RedisError):
            return self.client.ping()


class Environment:
    """One pool's worth of folders and settings. Without `use_redis`, commands use a local pool."""

    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.home = folder / "home"
        self.agy_state = folder / "agy-home/.gemini/antigravity-cli"
        self.servers, self.processes, self._pools = [], [], []
        self._monkeypatch, self.gemini = monkeypatch, None
        for name in [name for name in os.environ if name.startswith(("AGYPOOL_", "AGY_", "GEMINI_", "GOOGLE_"))]:
            monkeypatch.delenv(name)
        self.setenv(
            AGYPOOL_HOME=self.home,
            AGYPOOL_AGY=BIN / "agy-sim",
            AGYPOOL_AUTH="login",
            AGY_SIM_HOME=folder / "agy-home",
            AGY_SIM_STATE=folder / "account",
            AGY_SIM_SCENARIO=folder / "scenario.json",
        )
        self.scenario()

    def setenv(self, **values):
        """For this process and those that it starts from now on. None unsets."""
        for name, value in values.items():
            self._monkeypatch.setenv(name, str(value))
            if value is None:
                self._monkeypatch.delenv(name)

    def scenario(self, **scenario):
        with tempfile.NamedTemporaryFile("w", dir=self.folder, delete=False) as draft:
            json.dump(scenario, draft)
        Path(draft.name).replace(self.folder / "scenario.json")

    def script(self, *actions, repeat=False, **scenario):
        """Every job plays these actions, and then answers."""
        self.scenario(rules=[{"script": actions, "repeat": repeat}], **scenario)

    def start_server(self, *options):
        self.servers.append(Server(self.folder / f"server-{len(self.servers)}", *options))
        return self.servers[-1]

    def use_redis(self, *options):
        self.server = self.start_server(*options)
        self.setenv(AGYPOOL_REDIS_URL=self.server.url)
        return self.server

    def use_sdk(self):
        """Run jobs on Google's real engine, against a Gemini server of this rig's that follows its scenario."""
        if not find_spec("google") or not find_spec("google.antigravity"):
            pytest.skip("needs the sdk extra")
        self.gemini = Gemini()
        # The engine unpacks 25 MB of programs into each new home, so all rigs share one.
        home = self.folder.parent / "sdk-home"
        home.mkdir(exist_ok=True)
        self.setenv(AGYPOOL_ENGINE="sdk", AGYPOOL_AGY=self.folder / "no-agy", AGYPOOL_AUTH="api-key", HOME=home)
        self.setenv(GEMINI_API_KEY=KEY, GOOGLE_GEMINI_BASE_URL=self.gemini.url)

    def pool(self, **options):
        self._pools.append(Pool(**options))
        return self._pools[-1]

    def spawn(self, *arguments, env=None, **options):
        """An agypool command in the background. Its stderr goes to `process.log`."""
        log = self.folder / f"process-{len(self.processes)}.log"
        env = os.environ | {name: str(value) for name, value in (env or {}).items()}
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "cwd": self.folder} | options
        with log.open("wb") as stderr:
            command = [BIN / "agypool", *map(str, arguments)]
            process = subprocess.Popen(command, env=env, stderr=stderr, text=True, start_new_session=True, **options)
        process.log = log
        self.processes.append(process)
        return process

    def cli(self, *arguments, status=0, stdin="", env=None, timeout=120, **options):
        """Run an agypool command to its end, and check its exit status."""
        process = self.spawn(*arguments, env=env, stdin=subprocess.PIPE, **options)
        stdout, _ = process.communicate(stdin, timeout)
        stderr = process.log.read_text()
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr, stderr
        return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def worker(self, *arguments, wait=True, **env):
        worker = self.spawn("worker", *arguments, env=env)
        if wait:
            until(lambda: "worker_started" in worker.log.read_text() or worker.poll() is not None)
            assert worker.poll() is None, worker.log.read_text()
        return worker

    def serve(self, *arguments, **env):
        """`agypool serve` on a free port. The process has its `url`, its `console` link and the `token`."""
        port = () if "--port" in arguments else ("--port", 0)
        server = self.spawn("serve", *port, *arguments, env=env)
        until(lambda: "Console:" in server.log.read_text() or server.poll() is not None)
        assert server.poll() is None, server.log.read_text()
        server.url, server.console = re.findall(r"http://[^\s;]+", server.log.read_text())[:2]
        server.token = env.get("AGYPOOL_TOKEN") or os.environ.get("AGYPOOL_TOKEN") or (self.home / "token").read_text()
        return server

    def log(self, event):
        """The simulator's own record."""
        file = self.folder / "account/launches.jsonl"
        lines = file.read_text().split("\n")[:-1] if file.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["event"] == event]

    def launches(self):
        return self.log("start")

    def peak(self):
        """The most simulator processes that ran at once, of those that logged their end."""
        ends = {entry["launch"]: entry["time"] for entry in self.log("end")}
        spans = [(entry["time"], ends[entry["launch"]]) for entry in self.launches() if entry["launch"] in ends]
        running = most = 0
        for _, change in sorted([(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans]):
            running += change
            most = max(most, running)
        return most

    def close(self):
        for process in self.processes:
            if process.poll() is None:
                process.send_signal(signal.SIGKILL)
            process.wait()
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
        for pool in self._pools:
            pool.close()
        # By its folder alone, since a test may have left wrong settings behind.
        local_pools = [Settings(home=self.home, simulate=simulate) for simulate in (False, True)]
        for settings in local_pools:
            LocalPool(settings).down()
        for server in self.servers:
            server.kill()
            server.client.close()
        if self.gemini:
            self.gemini.close()
        pool_logs = filter(Path.exists, (LocalPaths(settings).log for settings in local_pools))
        for log in [*(process.log for process in self.processes), *pool_logs]:
            assert "_broke" not in log.read_text(), log.read_text()[-3000:]


def preparer_of(pool):
    return JobPreparer(pool.settings, pool._session.store)
