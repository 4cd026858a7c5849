"""The worker: many slots in one process, fed by one dispatcher."""

import gc
import os
import secrets
import signal
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import structlog

from agypool.model.errors import PoolUnavailable
from agypool.model.fleet import WorkerInfo
from agypool.model.history import SAMPLE_EVERY
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.connection import StoreError, connect
from agypool.store.leases import LeaseStore
from agypool.system.engines import host_id, sign_in_id
from agypool.system.logs import redactor
from agypool.system.processes import raise_file_limit
from agypool_worker.clock import elapsed
from agypool_worker.context import Context
from agypool_worker.engine.factory import make_engine
from agypool_worker.engine.models import ModelList
from agypool_worker.execution.slot import Slot
from agypool_worker.guard import TAG, Guard
from agypool_worker.services.account_monitor import AccountMonitor
from agypool_worker.services.assessor import ASSESS_EVERY, assess_rows
from agypool_worker.services.cleaner import CLEAN_EVERY, DISCARD_EVERY, clean, discard_abandoned
from agypool_worker.services.heartbeat import RENEW_EVERY, Heartbeat, Run
from agypool_worker.services.rescuer import RESCUE_EVERY, rescue
from agypool_worker.services.sampler import take_sample
from agypool_worker.services.scheduler import process_due

log = structlog.get_logger()

_SETTLING_AT_EXIT = 20
"""Seconds that a worker which must exit waits for Redis to take its last results."""


class Worker:
    def __init__(self, settings: Settings, redis_url: str, local: bool = False) -> None:
        """Set the worker up. Raises PoolUnavailable without a usable engine, Redis or file store."""
        name = f"w-{secrets.token_hex(4)}"
        engine = make_engine(settings, {TAG: f"{name}/probe/"})
        lease = settings.lease.total_seconds()
        store = Store(connect(redis_url, timeout=max(lease / 3, 1)), settings.file_store)
        _ = store.files
        me = WorkerInfo(
            name=name,
            host=host_id(settings),
            hostname=socket.gethostname(),
            pid=os.getpid(),
            sign_in=sign_in_id(settings),
            slots=settings.slots,
            engine=engine.name,
            agy_version=engine.version(),
            local=local,
            models=None,
            warnings=engine.warnings(),
        )
        for risk in store.server.describe()[1]:
            log.warning("redis_can_lose_jobs", risk=risk)
        if settings.reserve is not None:
            store.quota.set_reserve(settings.reserve)
        if settings.use_credits:
            store.quota.allow_credits(me.sign_in)
        # By pool, so that two pools with one home do not sweep each other's.
        workspaces, private = settings.state / "work" / store.id, settings.state / "attempts" / store.id / me.name
        for folder in (workspaces, private):
            folder.mkdir(parents=True, exist_ok=True)
        leases = LeaseStore(store.scripts, store.jobs, me, lease)
        engine.on_warnings = lambda warnings: leases.announce(warnings=warnings)
        models = ModelList(engine, lambda found: leases.announce(models=found))
        self._guard = Guard(me.name, private)
        self._heartbeat = Heartbeat(leases, self._guard, lease)
        self._context = Context(
            settings, me, store, leases, self._heartbeat, engine, models, redactor(settings), workspaces, private
        )
        self._slots = ThreadPoolExecutor(settings.slots, "slot")
        self._freed = threading.Event()
        self._done = threading.Event()
        self._signals = 0

    def run(self) -> bool:
        """Work until a signal comes, and tell whether all results were settled."""
        context = self._context
        raise_file_limit()
        gc.freeze()  # what start-up made stays, and need not be looked at again
        gc.set_threshold(10_000)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._count_signal)
        self._heartbeat.renew()
        heartbeat_thread = self._start_service("heartbeat", self._heartbeat.renew, RENEW_EVERY)
        self._start_fleet_services()
        log.info("worker_started", **context.me.model_dump())
        while not self._signals:
            self._guarded(self._dispatch)
        self._drain()
        self._done.set()
        heartbeat_thread.join(5)
        with suppress(StoreError, OSError):
            context.leases.leave()
            clean(context)
        self._guard.close()
        log.info("worker_stopped", unsettled=len(self._heartbeat.runs))
        return not self._heartbeat.runs

    def _dispatch(self) -> None:
        context, runs = self._context, self._heartbeat.runs
        self._freed.clear()
        free = context.settings.slots - len(runs)
        if not free or not self._heartbeat.in_contact:
            self._freed.wait(0.1)
            return
        context.engine.version()  # while the engine is missing, the jobs are left to other workers
        leases, again = context.leases.claim(free)
        for lease in leases:
            runs.add(run := Run(lease))
            self._slots.submit(self._work, run)
        if len(leases) < free:
            context.leases.await_work(RENEW_EVERY if again is None else min(again, RENEW_EVERY))

    def _work(self, run: Run) -> None:
        try:
            Slot(self._context, run).work()
        except Exception:  # the lease lapses, and the job is adopted
            log.exception("slot_broke", job_id=run.lease.loaded.id)
        finally:
            self._heartbeat.runs.discard(run)
            self._freed.set()

    def _drain(self) -> None:
        """Let attempts finish for a set time, or until a second signal. Then interrupt them, to resume later."""
        log.info("worker_draining", running=len(self._heartbeat.runs))
        self._wait_for_runs(self._context.settings.drain.total_seconds(), signals=2)
        self._heartbeat.stop_all("shutdown")
        self._wait_for_runs(_SETTLING_AT_EXIT, signals=max(self._signals, 2) + 1)

    def _wait_for_runs(self, seconds: float, signals: int) -> None:
        until = elapsed() + seconds
        while self._heartbeat.runs and self._signals < signals and elapsed() < until:
            time.sleep(0.02)

    def _count_signal(self, number: int, frame: object) -> None:
        self._signals += 1

    def _start_fleet_services(self) -> None:
        context, heartbeat, scale = self._context, self._heartbeat, self._context.settings.time_scale
        monitor = AccountMonitor(context)
        if context.store.fleet.read().reserve:
            monitor.probe()  # before any job starts
        self._start_service("account-monitor", monitor.probe, RENEW_EVERY / 2)
        self._start_service("rescuer", partial(rescue, context), RESCUE_EVERY * scale, heartbeat.leases_have_lapsed)
        self._start_service("scheduler", partial(process_due, context), None, heartbeat.jobs_are_due)
        self._start_service("cleaner", partial(clean, context), CLEAN_EVERY * scale)
        self._start_service("draft-cleaner", partial(discard_abandoned, context), DISCARD_EVERY)
        self._start_service("sampler", partial(take_sample, context), SAMPLE_EVERY * scale / 2)
        self._start_service("assessor", partial(assess_rows, context), ASSESS_EVERY * scale)

    def _start_service(
        self, name: str, step: Callable[[], None], every: float | None, wake: threading.Event | None = None
    ) -> threading.Thread:
        """Repeat `step` in a thread of its own: within a second, and then `every` so often or when `wake` is set."""
        wake = wake or threading.Event()

        def loop() -> None:
            wake.wait(min(every or 1, 1))
            while not self._done.is_set():
                wake.clear()
                self._guarded(step)
                wake.wait(every)

        thread = threading.Thread(target=loop, name=name, daemon=True)
        thread.start()
        return thread

    def _guarded(self, step: Callable[[], None]) -> None:
        """Run one step of a loop. No error may end the loop, or the worker would stay alive and take no jobs."""
        try:
            step()
        except StoreError as error:
            log.debug("redis_error", error=str(error))
            time.sleep(RENEW_EVERY / 2)
        except PoolUnavailable as error:
            log.error("cannot_work", error=error.message)
            time.sleep(2)
        except Exception:
            log.exception("loop_broke")
            time.sleep(RENEW_EVERY)
