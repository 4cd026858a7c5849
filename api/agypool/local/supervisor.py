"""The local pool's supervisor: keeps a server and a worker running until there has been no work for a while."""

import fcntl
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from importlib.resources import files
from typing import BinaryIO

import psutil
import structlog

from agypool.local.paths import CALLER, LocalPaths, SupervisorRecord, has_work
from agypool.local.torn_log import trim_torn_log
from agypool.model.errors import AgypoolError, PoolUnavailable
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.connection import StoreError, connect
from agypool.system import logs
from agypool.system.files import locked, replacing

log = structlog.get_logger()

_SLOTS = 256
"""Slots cost nothing until they are used; `agypool limit` is what bounds the local pool."""
_LOG_BYTES = 20 << 20
_STARTING_SECONDS, _SILENT_SECONDS = 120, 3
"""A worker counts as stuck if it takes so long to start, or stays silent for so long after its lease has lapsed."""


def end_leftovers(last: SupervisorRecord) -> None:
    """End the children of a supervisor that was killed, since two servers must never share the data."""
    for pid, started in reversed(last.children.items()):
        with suppress(psutil.Error):
            if abs((process := psutil.Process(pid)).create_time() - started) < 2:
                process.terminate()
                for _ in range(1500):
                    if process.status() == psutil.STATUS_ZOMBIE:
                        break
                    time.sleep(0.02)
                process.kill()


class Supervisor:
    def __init__(self, settings: Settings, server: str, worker_setup: dict[str, str] | None) -> None:
        self._settings = settings
        self._paths = LocalPaths(settings)
        self._server = server
        self._worker_setup = worker_setup
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._stopping = False
        self._busy_at = time.time()
        self._worker_is_stuck_at = math.inf
        self._exporter: subprocess.Popen[bytes] | None = None

    def run(self, lock: BinaryIO) -> None:
        signal.signal(signal.SIGTERM, self._ask_to_stop)
        with ExitStack() as held:
            try:
                store = self._start()
                _answer("ready")
                self._supervise(store, held)
            except AgypoolError as error:
                _answer(f"{error.code} {error.message}")
            finally:
                self._stop_children()
                # For the parent too, and before the start-up lock, so that no caller finds the ended pool up.
                fcntl.flock(lock, fcntl.LOCK_UN)

    def _start(self) -> Store:
        if last := self._paths.last_run():
            end_leftovers(last)
        self._spawn("server")
        store = self._await_server()
        if earlier := self._earlier_payer(store, last):
            store.fleet.record_once(payer=earlier)
        if self._worker_setup:
            store.payer.switch_to(_payer_of(self._worker_setup))
            worker = self._spawn("worker")
            while worker.pid not in (info.pid for info in store.fleet.read().workers):
                if worker.poll() is not None:
                    code, _, message = worker.communicate()[0].decode().strip().partition(" ")
                    raise PoolUnavailable(message or f"The worker did not start. See {self._paths.log}.", code or None)
                time.sleep(0.01)
        log.info("pool_started", worker=bool(self._worker_setup))
        return store

    def _earlier_payer(self, store: Store, last: SupervisorRecord | None) -> str | None:
        """Work out who paid last, which format 1 did not record. A reading names a sign-in by `account`, if set."""
        if last and last.worker_setup:
            return _payer_of(last.worker_setup)
        latest = max(store.quota.readings(), key=lambda reading: reading.read_at, default=None)
        return _payer(latest.sign_in, latest.spends_credits) if latest and not self._settings.account else None

    def _await_server(self) -> Store:
        client = connect(self._paths.url)
        while self._children["server"].poll() is None and not self._stopping:
            with suppress(StoreError):  # not listening yet, or still loading
                return Store(client, self._settings.file_store)
            time.sleep(0.01)
        last_line = self._paths.log.read_bytes()[-2000:].decode(errors="replace").strip().rpartition("\n")[2]
        said = last_line.rpartition(" # ")[2].rstrip(".")
        message = f"The local pool's server did not start: {said}. See {self._paths.log}."
        raise PoolUnavailable(message, "REDIS_UNAVAILABLE")

    def _spawn(self, role: str) -> subprocess.Popen[bytes]:
        if role == "server":
            self._paths.make()
            trim_torn_log(self._paths.folder)
            command = [self._server, str(files(__package__) / "redis.conf"), "--port", "0", "--loglevel", "warning"]
            command += ["--unixsocket", str(self._paths.socket), "--unixsocketperm", "600"]
            # Not the caller's locale, which the server refuses to start with if it is not installed.
            child = subprocess.Popen(command, env={"LC_ALL": "C"}, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        elif role == "serve":
            command, env = (self._paths.kept() or self._settings).child_command("agypool.http.server")
            child = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        else:
            self._worker_is_stuck_at = time.monotonic() + _STARTING_SECONDS
            own = self._settings.replace(redis_url=self._paths.url, slots=_SLOTS, drain=timedelta(0))
            command, env = own.child_command("agypool_worker", "work-locally")
            child = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._children[role] = child
        started = {}
        for each in self._children.values():
            with suppress(psutil.Error):
                started[each.pid] = psutil.Process(each.pid).create_time()
        record = SupervisorRecord(pid=os.getpid(), worker_setup=self._worker_setup, children=started)
        with replacing(self._paths.record) as file:
            file.write(record.model_dump_json().encode())
        return child

    def _supervise(self, store: Store, held: ExitStack) -> None:
        # A home that has been deleted takes its pool with it.
        while self._pause(0.5) and self._paths.folder.exists():
            if "serve" not in self._children and self._paths.keep.exists():
                self._spawn("serve")
            for role, child in list(self._children.items()):
                if child.poll() is not None and role == "serve" and not self._paths.address.exists():
                    self._give_up_serving()
                elif child.poll() is not None and self._pause(1):
                    log.warning("restarting", role=role, status=child.returncode)
                    self._spawn(role)
            try:
                self._trim_log()
                self._end_stuck_worker(store)
                self._export(store)
                # The start-up lock is held to the end, so that no caller hands work to a pool that is leaving.
                if (
                    self._idle(store)
                    and held.enter_context(locked(self._paths.startup_lock, wait=False))
                    and self._idle(store)
                ):
                    log.info("pool_idle")
                    return
            except (StoreError, AgypoolError, OSError) as error:
                log.warning("pool_unwell", error=str(error))
                self._worker_is_stuck_at = time.monotonic() + _STARTING_SECONDS  # it may only have lost Redis
            held.close()

    def _give_up_serving(self) -> None:
        """Leave word for `up` of why `serve` could not start."""
        with replacing(self._paths.serve_error) as file:
            file.write(self._children.pop("serve").communicate()[0])
        self._paths.keep.unlink(missing_ok=True)

    def _end_stuck_worker(self, store: Store) -> None:
        """Kill a worker that lives but no longer renews its lease. It is then restarted like any that died."""
        if not (worker := self._children.get("worker")):
            return
        if any(info.pid == worker.pid for info in store.fleet.read().workers):
            self._worker_is_stuck_at = time.monotonic() + _SILENT_SECONDS
        elif time.monotonic() > self._worker_is_stuck_at:
            log.warning("worker_stuck", pid=worker.pid)
            worker.kill()

    def _idle(self, store: Store) -> bool:
        limit = self._settings.idle.total_seconds()
        exporting = self._exporter and self._exporter.poll() is None
        if self._paths.keep.exists() or exporting or (self._worker_setup and has_work(store)):
            self._busy_at = time.time()
        quiet = time.time() - max(self._busy_at, self._paths.startup_lock.stat().st_mtime)
        return quiet > limit and not store.server.has_active_client(CALLER, limit)

    def _export(self, store: Store) -> None:
        """Have the due outputs written, in a process of its own, which an export may crash or hold up."""
        if not (self._exporter and self._exporter.poll() is None) and store.exports.due():
            own = self._settings.replace(redis_url=self._paths.url)
            command, env = own.child_command("agypool.reports.scheduled_exports")
            self._exporter = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=sys.stderr)

    def _trim_log(self) -> None:
        if self._paths.log.stat().st_size > _LOG_BYTES:
            shutil.copyfile(self._paths.log, self._paths.log.with_suffix(".old"))
            os.truncate(self._paths.log, 0)

    def _pause(self, seconds: float) -> bool:
        """Sleep for so long, and tell whether the supervisor should go on."""
        until = time.monotonic() + seconds
        while not self._stopping and time.monotonic() < until:
            time.sleep(0.05)
        return not self._stopping

    def _ask_to_stop(self, number: int, frame: object) -> None:
        self._stopping = True

    def _stop_children(self) -> None:
        self._paths.keep.unlink(missing_ok=True)
        # The server last, so that the worker can record its interrupted runs.
        for child in reversed(self._children.values()):
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(30)
            child.kill()
        if self._paths.socket.parent != self._paths.folder:
            shutil.rmtree(self._paths.socket.parent, ignore_errors=True)


def _payer_of(worker_setup: dict[str, str]) -> str:
    return _payer(worker_setup["sign-in"], worker_setup.get("use_credits setting") == "true")


def _payer(sign_in: str, use_credits: bool) -> str:
    return f"the sign-in {sign_in}{' with use_credits' if use_credits else ''}"


def _answer(line: str) -> None:
    """Answer the command that started the supervisor, which reads until this pipe closes."""
    with suppress(OSError):
        os.write(1, f"{line}\n".encode())
    os.dup2(2, 1)


def main() -> None:
    """Run the supervisor as a child, and again whenever it is killed. Both hold the lock, so the pool counts as up."""
    settings = Settings.from_parent()
    logs.configure(settings)
    with LocalPaths(settings).supervisor_lock.open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        while child := os.fork():
            os.dup2(2, 1)  # the caller reads until the child alone has the pipe, and closes it
            if not os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
                return
            log.warning("restarting", role="supervisor", signal=os.WTERMSIG(status))
            time.sleep(0.2)
        Supervisor(settings, sys.argv[1], json.loads(sys.argv[2])).run(lock)


# The caller may live long; the first fork leaves it no child to reap.
if __name__ == "__main__" and not os.fork():
    main()
