"""A caller's side of the local pool: starting it, checking that it is the right one, and ending it."""

import json
import os
import signal
import subprocess
import time
from contextlib import closing, suppress

from agypool.local.paths import LocalPaths, SupervisorRecord, has_work
from agypool.model.base import digest
from agypool.model.errors import PoolUnavailable
from agypool.settings import Settings
from agypool.settings.loading import require_sign_in
from agypool.store import Store
from agypool.store.connection import StoreError, connect
from agypool.system.engines import agy_home, find_engine, sign_in_id
from agypool.system.files import locked
from agypool.version import VERSION
lazy from agypool.local.find_server import find_server
lazy from agypool.local.supervisor import end_leftovers

_ACCOUNT_VARIABLES = ("AGY_SIM_", "GOOGLE_", "CLOUDSDK_CONFIG")
"""Variables that decide whose account agy uses, or what the simulator does."""
_RESTART_SECONDS = 5


class LocalPool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.paths = LocalPaths(settings)

    def ensure(self, starts_work: bool = False, keep: bool = False) -> bool:
        """Have the server up and, only for a caller that `starts_work`, a worker. Tell whether they were started."""
        worker_setup = self._worker_setup() if starts_work else None
        self._settings.make_home()
        self.paths.make()
        with locked(self.paths.startup_lock):
            self.paths.startup_lock.touch()
            running = self.paths.running()
            serving = self._settings if keep else None
            if running and worker_setup and running.worker_setup != worker_setup:
                self._refuse_if_busy(running, worker_setup)
                serving = serving or self.paths.kept()
                self._stop()
                running = None
            if not running:
                self.paths.keep.unlink(missing_ok=True)
                self.paths.address.unlink(missing_ok=True)
                self._start(worker_setup)
            if serving and not self.paths.keep.exists():
                self.paths.keep_up(serving)
            elif serving and serving.port and not (address := self.address()).endswith(f":{serving.port}"):
                raise PoolUnavailable(
                    f"The local pool serves at {address}. For another port, end it with `agypool down` first; its jobs "
                    "are kept.",
                    "POOL_DIFFERS",
                )
            return not running

    def revive(self) -> None:
        """Have the server up, and wait a while for one that the supervisor is restarting."""
        until = time.monotonic() + _RESTART_SECONDS
        with closing(connect(self.paths.url)) as client:
            while not self.ensure() and time.monotonic() < until:
                with suppress(StoreError):
                    client.ping()
                    return
                time.sleep(0.05)

    def address(self) -> str:
        """Wait for the `serve` of a pool that is kept up, and give its address."""
        for _ in range(1000):
            if self.paths.address.exists() and (address := self.paths.address.read_text()):
                return address
            if self.paths.serve_error.exists() and not self.paths.keep.exists():
                code, _, message = self.paths.serve_error.read_text().strip().partition(" ")
                if message:
                    raise PoolUnavailable(message, code)
                break
            time.sleep(0.02)
        raise PoolUnavailable(f"The local pool is up, but its `serve` did not start. See {self.paths.log}.")

    def down(self) -> bool:
        """End the pool, and tell whether it was up. Running jobs are interrupted, and resume when it next has work."""
        if not self.paths.folder.exists():
            return False
        with locked(self.paths.startup_lock):
            if running := self.paths.running():
                self._stop()
            elif last := self.paths.last_run():
                end_leftovers(last)
            return bool(running)

    def _worker_setup(self) -> dict[str, str]:
        """Describe what decides whose quota a job spends, and on what. A key appears only as a hash."""
        settings = self._settings
        require_sign_in(settings)
        names = [name for name in os.environ if name.startswith(_ACCOUNT_VARIABLES) or name in settings.pass_env]
        passed = {name: os.environ[name] for name in names}
        return {
            "agypool version": VERSION,
            "sign-in": sign_in_id(settings.replace(account=None)),
            "engine": find_engine(settings),
            "agy home": str(agy_home(settings)),
            "file store": settings.file_store,
            "use_credits setting": str(settings.use_credits).lower(),
            "environment for agy": digest(passed, 8),
        }

    def stop_if_idle(self) -> bool:
        """End a pool that has no work and is not kept up, and tell whether it was ended."""
        with locked(self.paths.startup_lock):
            running = self.paths.running()
            if not running or self.paths.keep.exists() or self._is_busy(running):
                return False
            self._stop()
            return True

    def _is_busy(self, running: SupervisorRecord) -> bool:
        # The pool may be an earlier release's, whose data must not be migrated under its worker.
        with closing(Store(connect(self.paths.url), self._settings.file_store, migrate=False)) as store:
            return bool(running.worker_setup) and has_work(store)

    def _refuse_if_busy(self, running: SupervisorRecord, worker_setup: dict[str, str]) -> None:
        if not (running.worker_setup and self._is_busy(running)):
            return
        name = next(
            name
            for name in (*worker_setup, *running.worker_setup)
            if worker_setup.get(name) != running.worker_setup.get(name)
        )
        raise PoolUnavailable(
            f"The local pool is at work with another {name} ({running.worker_setup.get(name)}) than this command's "
            f"({worker_setup.get(name)}). Wait for it, or end it with `agypool down`; its jobs are kept.",
            "POOL_DIFFERS",
        )

    def _start(self, worker_setup: dict[str, str] | None) -> None:
        command, env = self._settings.child_command("agypool.local.supervisor", find_server(), json.dumps(worker_setup))
        with (
            self.paths.log.open("ab") as log,
            subprocess.Popen(
                command,
                env=env,
                cwd=self.paths.folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            ) as starter,
        ):
            assert starter.stdout
            code, _, message = starter.stdout.read().strip().partition(" ")
        if code != "ready":
            raise PoolUnavailable(message or f"The local pool did not start. See {self.paths.log}.", code or None)

    def _stop(self) -> None:
        """Tell the supervisor to end, and also any that takes the place of a killed one meanwhile."""
        told = None
        while running := self.paths.running():
            if running.pid != told:
                with suppress(ProcessLookupError):
                    os.kill(told := running.pid, signal.SIGTERM)
            time.sleep(0.01)
