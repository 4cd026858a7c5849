"""A caller's side of the local pool: starting it, checking that it is the right one, and ending it."""

import json
import os
import signal
import subprocess
import time
from contextlib import closing, suppress

from agypool.local.paths import LocalPaths, Running, has_work
from agypool.model.base import digest
from agypool.model.errors import PoolUnavailable
from agypool.settings import Settings
from agypool.settings.loading import require_sign_in
from agypool.store import Store
from agypool.store.connection import connect
from agypool.system.agy_home import agy_home, find_engine, sign_in_id
from agypool.system.files import locked
from agypool.version import VERSION

_SHAPING = ("AGY_SIM_", "GOOGLE_", "CLOUDSDK_CONFIG")
"""Variables that decide whose account agy uses, or what the simulator does."""


class LocalPool:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.paths = LocalPaths(settings)

    def ensure(self, work: bool = False, keep: bool = False) -> None:
        """Have the server up and, only if there is `work`, a worker."""
        terms = self._terms() if work else None
        self._settings.make_home()
        self.paths.make()
        with locked(self.paths.startup_lock):
            self.paths.startup_lock.touch()
            running = self.paths.running()
            serving = self._settings if keep else None
            if running and terms and running.terms != terms:
                self._refuse_if_busy(running, terms)
                serving = serving or self.paths.kept()
                self._stop(running)
                running = None
            if not running:
                self.paths.keep.unlink(missing_ok=True)
                self.paths.address.unlink(missing_ok=True)
                self._start(terms)
            if serving and not self.paths.keep.exists():
                self.paths.keep_up(serving)
            elif serving and serving.port and not (address := self.address()).endswith(f":{serving.port}"):
                raise PoolUnavailable(
                    f"The local pool serves at {address}. For another port, end it with `agypool down` first; its jobs "
                    "are kept.",
                    "POOL_DIFFERS",
                )

    def address(self) -> str:
        """Of the `serve` that goes with a kept pool."""
        for _ in range(1000):
            if self.paths.address.exists() and (address := self.paths.address.read_text()):
                return address
            time.sleep(0.02)
        raise PoolUnavailable(f"The local pool is up, but its `serve` did not start. See {self.paths.log}.")

    def down(self) -> bool:
        """False if it was not up. Running jobs are interrupted, and resume when it next has work."""
        if not self.paths.folder.exists():
            return False
        with locked(self.paths.startup_lock):
            if running := self.paths.running():
                self._stop(running)
            elif last := self.paths.last_run():
                from agypool.local.supervisor import end_leftovers

                end_leftovers(last)
            return bool(running)

    def _terms(self) -> dict[str, str]:
        """What decides whose quota a job spends, and on what. A key appears only as a hash."""
        settings = self._settings
        require_sign_in(settings)
        passed = {name: it for name, it in os.environ.items() if name.startswith(_SHAPING) or name in settings.pass_env}
        return {
            "agypool version": VERSION,
            "sign-in": sign_in_id(settings.replace(account=None)),
            "engine": find_engine(settings),
            "agy home": str(agy_home(settings)),
            "file store": settings.file_store,
            "use_credits setting": str(settings.use_credits).lower(),
            "environment for agy": digest(passed, 8),
        }

    def _refuse_if_busy(self, running: Running, terms: dict[str, str]) -> None:
        if not running.terms:
            return
        with closing(Store(connect(self.paths.url), self._settings.file_store)) as store:
            if not has_work(store):
                return
        name = next(name for name in (*terms, *running.terms) if terms.get(name) != running.terms.get(name))
        raise PoolUnavailable(
            f"The local pool is at work with another {name} ({running.terms.get(name)}) than this command's "
            f"({terms.get(name)}). Wait for it, or end it with `agypool down`; its jobs are kept.",
            "POOL_DIFFERS",
        )

    def _start(self, terms: dict[str, str] | None) -> None:
        from agypool.local.find_server import find_server

        command, env = self._settings.launch("agypool.local.supervisor", find_server(), json.dumps(terms))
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

    def _stop(self, running: Running) -> None:
        with suppress(ProcessLookupError):
            os.kill(running.pid, signal.SIGTERM)
        with locked(self.paths.alive):
            pass
