"""Any order of submits, kills and controls on a real server, against a model of what may run."""

import os
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from agypool import Conflict
from agypool.client.foreground import Foreground
from agypool.client.submitter import BatchOptions, Submitter
from agypool.model.base import now
from agypool.model.outcome import Outcome, State
from agypool.store import drafts, keys
from agypool.store.connection import connect
from agypool.store.deletion import Eraser
from agypool.store.leases import Cancelled
from agypool.submit.rows import from_jobs
from support.documents import put
from support.leftovers import leftover_keys, stored_files
from support.store_driver import StoreDriver

ROWS, TOKENS_AN_ATTEMPT = 7, 10
NAMES = st.sampled_from("ab")
BUDGETS = st.sampled_from([None, None, "none", 15, 45])


@dataclass
class Expected:
    """What a caller who has read the docs knows of a batch."""

    id: str
    budget: int | None = None
    tokens: int = 0
    pause: str | None = None
    cancelled: set[str] = field(default_factory=set)

    def set_budget(self, budget):
        if budget:
            self.budget = None if budget == "none" else budget

    @property
    def may_start(self):
        return not self.pause and (self.budget is None or self.tokens < self.budget)


class Batches(RuleBasedStateMachine):
    environment, seen = None, Counter()

    def __init__(self):
        super().__init__()
        self.redis = self.environment.server.client
        self.redis.flushall()
        self.pool = self.environment.pool()
        self.driver = StoreDriver(connect(self.environment.server.url), self.environment.home)
        self.worker, self.leases, self.expected = self.driver.worker(), [], {}
        self.eraser = Eraser(self.driver.store, self.pool.settings)

    def start(self, name, budget=None, from_command=False, at_last_row=lambda: None):
        with self.pool._session.preparer() as preparer:
            jobs = [{"prompt": f"{name}{row}", "key": f"{name}{row}"} for row in range(ROWS)]
            jobs[1]["files"] = [put(self.environment.folder / f"{name}.txt", name)]
            submission = from_jobs(preparer, jobs, {})

            def items(start):
                for index, item in enumerate(submission.items(start), start):
                    if index == ROWS - 1:
                        at_last_row()
                    yield item

            options = BatchOptions(key=name, rerun=True, ends_interruption=from_command, max_tokens=budget)
            return Submitter(self.pool._session).start_batch(replace(submission, items=items), options).id

    def on(self, name):
        return self.pool.batch(name), self.expected[name]

    def pick(self, data):
        return self.on(data.draw(st.sampled_from(sorted(self.expected))))

    @rule(name=NAMES, budget=BUDGETS, from_command=st.booleans())
    def submit_or_rerun(self, name, budget, from_command):
        if name not in self.expected:
            self.let_drafts_lapse()
        batch_id = self.start(name, budget, from_command)
        expected = self.expected.setdefault(name, Expected(batch_id))
        assert batch_id == expected.id
        expected.set_budget(budget)
        expected.cancelled.clear()
        if from_command and expected.pause == "unattended":
            expected.pause = None

    @rule(name=NAMES)
    def kill_a_submitter(self, name):
        if name in self.expected or self.redis.zcard(keys.DRAFTS):
            return
        if not (child := os.fork()):
            try:
                self.start(name, at_last_row=lambda: os.kill(os.getpid(), signal.SIGKILL))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        self.seen["killed"] += 1

    @precondition(lambda self: self.expected)
    @rule(data=st.data(), by=st.sampled_from(["operator", "unattended"]))
    def pause(self, data, by):
        handle, expected = self.pick(data)
        if by == "operator":
            handle.pause()
        else:
            with suppress(KeyboardInterrupt), Foreground(self.pool._session) as foreground:
                foreground.hold(handle.id)
                raise KeyboardInterrupt
        is_stopped = not expected.may_start
        if handle.get().state != "ended" and (by == "operator" or not is_stopped):
            expected.pause = by

    @precondition(lambda self: self.expected)
    @rule(data=st.data(), budget=BUDGETS)
    def resume(self, data, budget):
        handle, expected = self.pick(data)
        handle.resume(budget)
        expected.pause = None
        expected.set_budget(budget)

    @precondition(lambda self: self.expected)
    @rule(data=st.data(), code=st.sampled_from(["DENIED", "CANCELLED", "TIMEOUT"]))
    def retry(self, data, code):
        handle, expected = self.pick(data)
        failed = handle.get().errors.get(code, 0)
        assert handle.retry(codes=code) == failed
        if code == "CANCELLED":
            expected.cancelled.clear()

    @precondition(lambda self: self.expected)
    @rule(data=st.data())
    def cancel(self, data):
        handle, expected = self.pick(data)
        self.driver.batches.cancel(handle.id)
        expected.pause, expected.cancelled = (
            None,
            {job.id for job in self.pool.jobs(batch=handle.id) if job.error_code != "DENIED"},
        )

    @precondition(lambda self: self.expected)
    @rule(name=NAMES)
    def forget(self, name):
        if name not in self.expected:
            return
        handle, _ = self.on(name)
        if handle.get().state != "ended":
            with pytest.raises(Conflict):
                self.pool.forget(name)
            return
        self.pool.forget(name)
        del self.expected[name]
        assert not list(self.redis.scan_iter(f"*{handle.id[2:]}*"))
        self.seen["forgotten"] += 1

    @rule(wanted=st.integers(1, 3))
    def claim(self, wanted):
        free = min(wanted, self.driver.fleet.read().limit - len(self.leases))
        runnable = sum(self.queued(each) for each in self.expected.values() if each.may_start)
        self.seen["held back"] += any(self.queued(each) and not each.may_start for each in self.expected.values())
        leases = self.worker.take(wanted)
        assert len(leases) == min(free, runnable)
        for lease in leases:
            expected = self.of(lease)
            assert expected.may_start
            assert lease.loaded.id not in expected.cancelled
        self.leases += leases

    @precondition(lambda self: self.leases)
    @rule(how=st.sampled_from(["succeed", "fail", "give_back"]))
    def settle(self, how):
        lease = self.leases.pop(0)
        try:
            getattr(self.worker, how)(lease)
        except Cancelled:
            self.worker.leases.prepare_write(lease, self.worker.closed(lease, Outcome.INTERRUPTED).cancelled(now()))()
        expected = self.of(lease)
        expected.tokens += TOKENS_AN_ATTEMPT
        batch = self.driver.batches.get(expected.id)
        if batch.state == "ended":
            expected.pause = None
        elif batch.paused == "failures":
            expected.pause = "failures"

    @invariant()
    def every_input_has_one_row_and_counts_equal_records(self):
        for name in self.expected:
            handle, expected = self.on(name)
            batch, results = handle.get(), list(handle.results())
            assert [result.job.key for result in results] == [f"{name}{row}" for row in range(ROWS)]
            assert +Counter(batch.counts) == Counter(result.job.state for result in results)
            assert batch.errors == Counter(result.job.error.code for result in results if result.job.error)
            assert +Counter(self.driver.store.rows.counts(batch.id)) == Counter(result.status for result in results)
            assert (batch.usage.total_tokens if batch.usage else 0, batch.max_tokens) == (
                expected.tokens,
                expected.budget,
            )
            assert (batch.state == "ended") == all(result.job.state.ended for result in results)

    def let_drafts_lapse(self):
        for batch_id in self.redis.zrange(keys.DRAFTS, 0, -1):
            self.redis.zadd(keys.DRAFTS, {batch_id: 0})

    def queued(self, expected):
        return int(self.redis.hget(keys.BATCH + expected.id, State.QUEUED) or 0)

    def of(self, lease):
        return next(each for each in self.expected.values() if each.id == lease.loaded.record.job.batch)

    def teardown(self):
        while self.leases:
            self.settle("give_back")
        for name in self.expected:
            self.pool.batch(name).cancel()
            self.pool.forget(name)
        self.let_drafts_lapse()
        self.eraser.discard_abandoned()
        assert (leftover_keys(self.redis), stored_files(self.environment)) == ([], [])
        self.pool.close()
        self.driver.store.close()


def test_nothing_starts_that_should_not_and_nothing_is_left(bare, monkeypatch):
    bare.use_redis("--appendonly", "no")
    for name, size in (("CHUNK", 2), ("AT_A_TIME", 1)):
        monkeypatch.setattr(drafts, name, size)
    monkeypatch.setattr("agypool.submit.batch.AT_A_TIME", 1)
    Batches.environment = bare
    how = settings(max_examples=40, stateful_step_count=40, derandomize=True, database=None, deadline=None)
    run_state_machine_as_test(Batches, settings=settings(how, suppress_health_check=list(HealthCheck)))
    assert min(Batches.seen[name] for name in ("killed", "forgotten", "held back")) > 0
