"""The Compose files, without an engine: as Compose reads them, and with their services as plain processes."""

import csv
import json
import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
import redis

from support.environment import BIN, ROOT, free_port, program, until
from support.monitoring import OPS, Prometheus, get

SECRETS = ("REDIS_PASSWORD", "AGYPOOL_TOKEN", "AGYPOOL_METRICS_TOKEN", "GRAFANA_PASSWORD")
MAIN, LOCAL_POOL = ROOT / "docker-compose.yml", OPS / "compose/local-pool.yml"


@pytest.fixture
def secrets(tmp_path):
    program("od")
    subprocess.run([OPS / "compose/make-env.sh"], cwd=tmp_path, check=True, capture_output=True)
    return dict(line.split("=") for line in (tmp_path / ".env").read_text().splitlines())


def config(env, *files):
    """The project as Compose resolves it, or its complaint."""
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "cli"]
    command += [f"--file={file}" for file in files or [MAIN]]
    done = subprocess.run([*command, "config", "--format", "json"], env=env, capture_output=True, text=True)
    return done.stderr if done.returncode else json.loads(done.stdout)


def volumes(service):
    return {mount["source"] for mount in service["volumes"] if mount["type"] == "volume"}


def test_services_are_private_unprivileged_checked_and_keep_their_data(secrets):
    services = config(secrets | {"AGYPOOL_AUTH": "cloud"})["services"]
    assert set(services) == {"redis", "api", "worker", "cli", "prometheus", "grafana"}
    for name, service in services.items():
        assert service["init"]
        assert service["user"] not in ("root", "0")
        assert volumes(service)
        assert name == "cli" or service["healthcheck"]["test"]
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        assert all(Path(it["source"]).exists() and it["read_only"] for it in service["volumes"] if it["type"] == "bind")
        assert not any(secrets[it] in str(service.get("command")) for it in SECRETS)
    assert "ports" not in services["redis"]
    assert not {"ports", "container_name", "hostname"} & set(services["worker"]), "workers must scale"
    assert volumes(services["worker"]) == {"agy-home", "workspaces", "files"}
    assert [name for name, it in services.items() if secrets["AGYPOOL_TOKEN"] in str(it)] == ["api"]


@pytest.mark.parametrize("name", [*SECRETS, "AGYPOOL_AUTH"])
def test_no_password_or_sign_in_has_a_default(secrets, name):
    env = secrets | {"AGYPOOL_AUTH": "cloud", "GEMINI_API_KEY": "inherited"}
    del env[name]
    assert f"{name} is missing" in config(env)


def test_secrets_are_new_private_and_never_replaced(secrets, tmp_path):
    assert len({secrets[name] for name in SECRETS if len(secrets[name]) == 48}) == len(SECRETS)
    assert secrets["USER_ID"] != "0"
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert subprocess.run([OPS / "compose/make-env.sh"], cwd=tmp_path, capture_output=True).returncode == 1
    assert secrets["AGYPOOL_TOKEN"] in (tmp_path / ".env").read_text()


def test_the_simulated_stack_shares_nothing_with_the_real_one(secrets):
    env = secrets | {"AGYPOOL_AUTH": "api-key", "GEMINI_API_KEY": "billed-key"}
    real, simulated = config(env), config(env | {"AGYPOOL_STACK": "simulated"})
    for kind in ("volumes", "networks"):
        assert not {it["name"] for it in real[kind].values()} & {it["name"] for it in simulated[kind].values()}
    assert [name for name, it in real["services"].items() if "billed-key" in str(it)] == ["worker"]
    assert "billed-key" not in str(simulated)
    assert "agy-sim" not in str(real)
    for project in (real, simulated):
        assert f" AS {project['services']['worker']['build']['target']}\n" in (OPS / "Dockerfile").read_text()
    assert "simluated.env" in config(env | {"AGYPOOL_STACK": "simluated"})


def test_a_mounted_agy_needs_no_installer(secrets):
    env = secrets | {"AGYPOOL_AUTH": "login", "AGY_BINARY": "/opt/agy"}
    services = config(env, MAIN, OPS / "compose/mounted-agy.yml")["services"]
    assert {service["build"]["target"] for service in services.values() if "build" in service} == {"simulated"}
    assert {it["target"]: it["source"] for it in services["worker"]["volumes"]}["/usr/local/bin/agy"] == "/opt/agy"
    assert "AGYPOOL_AGY" not in services["worker"]["environment"]


def test_monitoring_for_the_local_pool_listens_on_loopback(secrets):
    services = config(secrets, LOCAL_POOL)["services"]
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"
    assert all(
        Path(it["source"]).exists() for one in services.values() for it in one["volumes"] if it["type"] == "bind"
    )


class Stack:
    """Runs services as processes. Only what a container would supply is changed: its paths, names and ports."""

    def __init__(self, environment, project, secrets):
        self._rig, self._project, self._secrets = environment, project, secrets
        self.ports = {port: str(free_port()) for port in ("6379", "8484", "9090")}
        self._bin = environment.folder / "bin"
        self._bin.mkdir()
        for kind in ("server", "cli"):
            (self._bin / f"valkey-{kind}").symlink_to(program(f"valkey-{kind}", f"redis-{kind}"))
        self._entrypoints = {"redis": [], "prometheus": [program("prometheus")]}

    def start(self, name, *command, **options):
        service, inside = self._project["services"][name], self._container(name)
        words = [*self._entrypoints.get(name, ["agypool"]), *(command or map(inside, service["command"]))]
        log = self._rig.folder / f"{name}-{len(self._rig.processes)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(words, env=self._env(name), stdout=output, stderr=output, **options)
        process.log = log
        self._rig.processes.append(process)
        return process

    def healthy(self, name):
        kind, *words = map(self._container(name), self._project["services"][name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if kind == "CMD-SHELL" else words
        return subprocess.run(command, env=self._env(name), capture_output=True).returncode == 0

    def _env(self, name):
        inside, given = self._container(name), self._project["services"][name].get("environment", {})
        image = {"PATH": f"{self._bin}:{BIN}:{os.environ['PATH']}", "HOME": inside("/home/agypool")}
        return image | {variable: inside(value) for variable, value in given.items()}

    def _container(self, name):
        service, root = self._project["services"][name], self._rig.folder / "containers" / name
        places = {path: root / path[1:] for path in ("/home/agypool", "/var/lib/agypool/state", "/etc/prometheus")}
        for mount in service["volumes"]:
            shared = self._rig.folder / "volumes" / mount["source"]
            places[mount["target"]] = shared if mount["type"] == "volume" else root / mount["target"][1:]
        changes = {path: str(place) for path, place in places.items()} | self.ports
        changes |= {
            f"{it}:{port}": f"127.0.0.1:{self.ports[port]}" for it, port in (("redis", "6379"), ("api", "8484"))
        }
        changes |= {"0.0.0.0": "127.0.0.1"}
        pattern = "|".join(rf"(?<!\w){re.escape(it)}\b" for it in sorted(changes, key=len, reverse=True))

        def inside(text):
            return re.sub(pattern, lambda found: changes[found[0]], text).replace("$$", "$")

        if not root.exists():
            root.mkdir(parents=True)
            for mount in service["volumes"]:
                place = places[mount["target"]]
                (place if mount["type"] == "volume" else place.parent).mkdir(parents=True, exist_ok=True)
                if mount["type"] == "bind":
                    place.write_text(inside(Path(mount["source"]).read_text()).replace("15s", "1s"))
            for secret in service.get("secrets", ()):
                variable = self._project["secrets"][secret["source"]]["environment"]
                Path(inside(secret["target"])).write_text(self._secrets[variable])
        return inside


@pytest.mark.long
def test_the_services_take_a_folder_of_pdfs_to_a_table_and_to_prometheus(bare, secrets):
    program("wget")
    stack = Stack(bare, config(secrets | {"AGYPOOL_STACK": "simulated"}), secrets)
    assert not stack.healthy("redis")
    server = stack.start("redis")
    until(lambda: stack.healthy("redis"))
    assert not stack.healthy("worker")
    assert not stack.healthy("api")
    workers = [stack.start("worker"), stack.start("worker")]
    for name in ("api", "prometheus"):
        stack.start(name)
    for name in ("worker", "api", "prometheus"):
        until(lambda name=name: stack.healthy(name), 60)

    folder = shutil.copytree(ROOT / "examples/invoices", bare.folder / "data/invoices").parent
    cli = stack.start("cli", "extract", "invoices", "--fields", "vendor, total float", "-o", "out.csv", cwd=folder)
    assert cli.wait(120) == 0, cli.log.read_text()
    with (folder / "out.csv").open(encoding="utf-8-sig") as table:
        vendors = [row["vendor"] for row in csv.DictReader(table)]
    assert len(vendors) == 5
    assert "Cloud Polishing Example Ltd" in vendors
    prometheus = Prometheus(stack.ports["9090"])
    until(lambda: prometheus.value('agypool_jobs{state="succeeded"}') == 5 and prometheus.value("agypool_workers") == 2)
    assert len({re.search(r"\bh-[0-9a-f]{10}", worker.log.read_text())[0] for worker in workers}) == 1
    assert list(bare.folder.glob("volumes/agy-home/**/conversations/*"))

    metrics = f"http://127.0.0.1:{stack.ports['8484']}/metrics"
    assert get(metrics, secrets["AGYPOOL_METRICS_TOKEN"], Host="api:8484").status_code == 200
    with pytest.raises(redis.AuthenticationError), redis.Redis("127.0.0.1", int(stack.ports["6379"])) as stranger:
        stranger.ping()

    server.kill()
    server.wait()
    stack.start("redis")

    def results_are_back():
        with suppress(httpx.TransportError):
            return 'agypool_jobs{state="succeeded"} 5.0' in get(metrics, secrets["AGYPOOL_TOKEN"]).text

    until(results_are_back)
    for worker in workers:
        worker.terminate()
    assert [worker.wait(60) for worker in workers] == [0, 0]
