"""The operator's side of a pool: its condition, its limits, and its upkeep."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from agypool.client.session import Session
from agypool.model.base import Model, now
from agypool.model.batch import Batch
from agypool.model.deletion import Erased
from agypool.model.doctor import Checkup, DoctorCheck
from agypool.model.duration import parse_span
from agypool.model.errors import AgypoolError, InvalidInput, NotFound, PoolUnavailable
from agypool.model.fleet import REDIS_IS_FULL, Fleet, Gate
from agypool.model.quota import QuotaReading
from agypool.reports.overview import Overview, read_batch, read_overview
from agypool.settings.definition import parse_share
from agypool.settings.loading import require_sign_in
from agypool.store.deletion import Eraser
from agypool.system.tokens import load_tokens

_MOST = 100_000
_NEARLY_FULL = 0.8


class Quota(Model):
    reserve: float
    gauges: list[QuotaReading]
    gates: list[Gate]


class Admin:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.settings = session.settings

    def overview(self, batches: int = 20, hours: float = 12) -> Overview:
        """With so many batches, and so many hours of history."""
        with self.session() as store:
            batch_ids = dict.fromkeys([*store.batches.unended()[:batches], *store.batches.latest(batches)])
            return read_overview(store, self.read_batches(list(batch_ids)[:batches]), hours)

    def read_batches(self, batch_ids: Sequence[str]) -> list[Batch]:
        """Each with its forecast. One that has been forgotten meanwhile is left out."""
        found = []
        with self.session() as store:
            for batch_id in batch_ids:
                with suppress(NotFound):
                    found.append(read_batch(store, batch_id))
        return found

    def limit(self, running: int | None = None, per_minute: int | None = None) -> Fleet:
        """Change, live and fleet-wide, how many jobs run at once or start in a minute (0: no limit)."""
        if running is not None and not 1 <= running <= _MOST:
            raise InvalidInput(f"The limit must be from 1 to {_MOST:,}. To start nothing, use `agypool pause`.")
        if per_minute is not None and not 0 <= per_minute <= _MOST:
            raise InvalidInput(f"Starts per minute must be from 1 to {_MOST:,}, or 0 for no limit.")
        with self.session() as store:
            if running or per_minute is not None:
                store.fleet.set_limits(running, per_minute)
            return store.fleet.read()

    def quota(self, reserve: str | float | None = None) -> Quota:
        """The workers' latest readings. `reserve` sets the share that the pool leaves to you."""
        share = None if reserve is None else parse_share(reserve)
        with self.session() as store:
            if share is not None:
                store.quota.set_reserve(share)
            fleet = store.fleet.read()
            return Quota(reserve=fleet.reserve, gauges=store.quota.readings(), gates=fleet.gates)

    def refresh_quota(self, timeout: float = 30) -> None:
        """Have the running workers read the gauge again, and wait for that."""
        with self.session() as store:
            store.quota.refresh(timeout)

    def pause(self) -> None:
        """Nothing starts; running jobs are interrupted, and resume their conversations later."""
        with self.session() as store:
            store.fleet.pause()

    def resume(self) -> None:
        """Ends a pause or an account block. On a pool that is not paused, one job tries each closed quota gate."""
        with self.session(work=True) as store:
            store.fleet.resume()

    def prune(self, older_than: timedelta | str = "30d") -> Erased:
        """Forget the jobs and batches that ended longer ago, and stored files that no job uses."""
        before = now() - parse_span(older_than, "--older-than")
        with self.session() as store:
            return Eraser(store, self.settings).prune(before)

    def up(self) -> str:
        """Start the local pool with `serve`, and keep it until `down`. Gives the address of `serve`."""
        if not self.session.local:
            raise InvalidInput("AGYPOOL_REDIS_URL is set, so there is no local pool. Run `agypool worker`.")
        self.session.local.ensure(work=True, keep=True)
        with self.session(work=True):
            return self.session.local.address()

    def console_link(self, address: str) -> str:
        """Signs a browser in to the console at that address."""
        return f"{address}/console/sign-in?key={load_tokens(self.settings).console}"

    def down(self) -> bool:
        """End the local pool; its jobs are kept. False if it was not up."""
        if not self.session.local:
            raise InvalidInput("AGYPOOL_REDIS_URL is set, so there is no local pool. Stop its workers with TERM.")
        return self.session.local.down()

    def worker_command(self) -> tuple[list[str], dict[str, str]]:
        """The command and environment of a worker for this pool."""
        require_sign_in(self.settings)
        if self.session.local:
            self.session.local.ensure()
        return self.settings.replace(redis_url=self.session.url).launch("agypool_worker", "work")

    def agy_command(self, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
        """The command and environment that run agy as a worker here would."""
        require_sign_in(self.settings)
        return self.settings.launch("agypool_worker", "agy", *arguments)

    def examine_agy(self) -> Checkup:
        """Examine this machine's engine, as a worker would find it. No model is called."""
        self.settings.make_home()
        command, env = self.settings.launch("agypool_worker", "examine")
        reply = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if reply.returncode:
            raise PoolUnavailable(f"agy could not be examined: {reply.stderr.strip()[-500:]}")
        return Checkup.model_validate_json(reply.stdout)

    def doctor(self) -> Checkup:
        checkup = self.examine_agy()
        checks = dict.fromkeys([*checkup.checks, *self._check_choice(), *self._check_store()])
        return checkup.replace(checks=list(checks))

    def _check_choice(self) -> Iterator[DoctorCheck]:
        try:
            require_sign_in(self.settings)
        except InvalidInput as error:
            yield DoctorCheck(name="sign-in", status="fail", detail=error.message, code=error.code)

    def _check_store(self) -> Iterator[DoctorCheck]:
        try:
            with self.session() as store:
                (server, risks), fleet = store.server.describe(), store.fleet.read()
                where = "the local pool" if self.session.local else "AGYPOOL_REDIS_URL"
                detail = "\n".join((f"{server}, {where}", *risks))
                yield DoctorCheck(name="redis", status="warn" if risks else "ok", detail=detail)
                yield from _check_memory(*store.server.memory())
                yield DoctorCheck(name="files", status="ok", detail=store.files.url)
                if foreign := store.fleet.count_set_aside():
                    yield DoctorCheck(
                        name="queues", status="warn", detail=f"{foreign} entries were not ours, and never ran"
                    )
        except AgypoolError as error:
            name = "files" if error.code.startswith("FILE") else "redis"
            yield DoctorCheck(name=name, status="fail", detail=error.message, code=error.code)
            return
        if fleet.workers or self.session.local:
            detail = f"{len(fleet.workers)} running" if fleet.workers else "one starts when there is work"
            yield DoctorCheck(name="workers", status="ok", detail=detail)
        else:
            yield DoctorCheck(name="workers", status="warn", detail="none is running; start one with `agypool worker`")
        for warning in fleet.warnings:
            yield DoctorCheck(name="agent", status="warn", detail=warning)
        for gate in fleet.gates:
            stops = gate.reason in ("auth", "blocked")
            yield DoctorCheck(
                name="gate", status="fail" if stops else "warn", detail=gate.message, code=gate.reason.upper()
            )


def _check_memory(used: int, limit: int) -> Iterator[DoctorCheck]:
    if limit and used >= limit:
        yield DoctorCheck(name="memory", status="fail", detail=REDIS_IS_FULL, code="REDIS_FULL")
    elif limit and used > _NEARLY_FULL * limit:
        yield DoctorCheck(name="memory", status="warn", detail=f"Redis uses {used / limit:.0%} of its memory")
