"""Starts, stops and examines a pool, for the operator's commands."""

import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

from agypool.client.session import Session
from agypool.model.base import Model
from agypool.model.doctor import Checkup, DoctorCheck
from agypool.model.errors import AgypoolError, InvalidInput, PoolUnavailable
from agypool.model.fleet import REDIS_IS_FULL, Gate
from agypool.model.quota import QuotaReading
from agypool.settings.loading import require_sign_in
from agypool.system.server_secrets import load_tokens

_NEARLY_FULL = 0.8


class Quota(Model):
    reserve: float
    gauges: list[QuotaReading]
    gates: list[Gate]


class Admin:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._settings = session.settings

    def refresh_quota(self, start_worker: bool = False) -> None:
        """Have the running workers read the quota again, and wait for that."""
        with self._session(starts_work=start_worker) as store:
            store.quota.refresh(30)

    def up(self) -> str:
        """Start the local pool with `serve`, and keep it until `down`. Give the address of `serve`."""
        if not self._session.local:
            raise InvalidInput("AGYPOOL_REDIS_URL is set, so there is no local pool. Run `agypool worker`.")
        self._session.local.ensure(starts_work=True, keep=True)
        with self._session(starts_work=True):
            return self._session.local.address()

    def console_link(self, address: str) -> str:
        """Make the link that signs a browser in to the console at that address."""
        return f"{address}/console/sign-in?key={load_tokens(self._settings).console}"

    def down(self) -> bool:
        """End the local pool, and tell whether it was up. Its jobs are kept."""
        if not self._session.local:
            raise InvalidInput("AGYPOOL_REDIS_URL is set, so there is no local pool. Stop its workers with TERM.")
        return self._session.local.down()

    def worker_command(self) -> tuple[list[str], dict[str, str]]:
        """Give the command and environment of a worker for this pool."""
        require_sign_in(self._settings)
        if self._session.local:
            self._session.local.ensure()
        return self._settings.replace(redis_url=self._session.url).child_command("agypool_worker", "work")

    def agy_command(self, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """Give the command and environment that run agy as a worker here would."""
        require_sign_in(self._settings)
        return self._settings.child_command("agypool_worker", "agy", *arguments)

    def examine_agy(self) -> Checkup:
        """Examine this machine's engine, as a worker would find it. No model is called."""
        self._settings.make_home()
        command, env = self._settings.child_command("agypool_worker", "examine")
        reply = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if reply.returncode:
            raise PoolUnavailable(f"agy could not be examined: {reply.stderr.strip()[-500:]}")
        return Checkup.model_validate_json(reply.stdout)

    def doctor(self) -> Checkup:
        checkup = self.examine_agy()
        checks = dict.fromkeys([*checkup.checks, *self._check_sign_in(), *self._check_store()])
        return checkup.replace(checks=list(checks))

    def _check_sign_in(self) -> Iterator[DoctorCheck]:
        try:
            require_sign_in(self._settings)
        except InvalidInput as error:
            yield DoctorCheck(name="sign-in", status="fail", detail=error.message, code=error.code)

    def _check_store(self) -> Iterator[DoctorCheck]:
        try:
            with self._session() as store:
                (server, risks), fleet = store.server.describe(), store.fleet.read()
                where = "the local pool" if self._session.local else "AGYPOOL_REDIS_URL"
                detail = "\n".join((f"{server}, {where}", *risks))
                yield DoctorCheck(name="redis", status="warn" if risks else "ok", detail=detail)
                yield from _check_memory(*store.server.memory())
                yield DoctorCheck(name="files", status="ok", detail=store.files.url)
                if foreign := store.fleet.count_set_aside():
                    detail = f"{foreign} entries were not ours, and never ran"
                    yield DoctorCheck(name="queues", status="warn", detail=detail)
        except AgypoolError as error:
            name = "files" if error.code.startswith("FILE") else "redis"
            yield DoctorCheck(name=name, status="fail", detail=error.message, code=error.code)
            return
        if fleet.workers or self._session.local:
            detail = f"{len(fleet.workers)} running" if fleet.workers else "one starts when there is work"
            yield DoctorCheck(name="workers", status="ok", detail=detail)
        else:
            yield DoctorCheck(name="workers", status="warn", detail="none is running; start one with `agypool worker`")
        for warning in fleet.warnings:
            yield DoctorCheck(name="agent", status="warn", detail=warning)
        for gate in fleet.gates:
            status: Any = "fail" if gate.reason.needs_sign_in else "warn"
            yield DoctorCheck(name="gate", status=status, detail=gate.message, code=gate.reason.upper())


def _check_memory(used: int, limit: int) -> Iterator[DoctorCheck]:
    if limit and used >= limit:
        yield DoctorCheck(name="memory", status="fail", detail=REDIS_IS_FULL, code="REDIS_FULL")
    elif limit and used > _NEARLY_FULL * limit:
        yield DoctorCheck(name="memory", status="warn", detail=f"Redis uses {used / limit:.0%} of its memory")
