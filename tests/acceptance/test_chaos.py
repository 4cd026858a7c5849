"""Everything at once: 2,000 jobs while workers and Redis are killed. CHAOS_SEED chooses another run."""

import os
import random
import threading
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from agypool.model.errors import PoolUnavailable
from agypool_worker.guard import TAG
from support.environment import alive, until
from support.faults import Sentinels, folders, outcomes, stop, survivors

JOBS, BATCH, LIMIT, SLOTS = 2000, 50, 8, 4
FAULTS = ["worker"] * 30 + ["redis"] * 5
TIER = "flash-3.8-med"
SCHEMA = {"type": "object", "properties": {"job": {"type": "integer"}}}
"""The answer comes from the conversation's first prompt, whatever a later one says."""


class StatsReader(threading.Thread):
    """Counts this rig's agy runs in the process table, which also shows those that were killed and logged no end."""

    def __init__(self, environment):
        super().__init__(daemon=True)
        self._home, self._runs, self._others = str(environment.home / "work"), {}, set()
        self.peak = self.seen = 0
        self.over = threading.Event()

    def run(self):
        while not self.over.wait(0.02):
            pids = set(psutil.pids())
            self._others &= pids
            for pid in pids - self._others - set(self._runs):
                self._identify(pid)
            # All were alive when they were found, so those that still are were alive at one instant.
            self._runs = {pid: process for pid, process in self._runs.items() if process.is_running() and alive(pid)}
            self.peak = max(self.peak, len(self._runs))

    def _identify(self, pid):
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.cwd().startswith(self._home) and os.getsid(pid) == pid:
                self._runs[pid] = process
                self.seen += 1
            elif process.create_time() < psutil.Process().create_time():
                self._others.add(pid)


def retry_through_outage(call):
    def attempt():
        with suppress(PoolUnavailable):
            return call()

    return until(attempt, 60)


def processes_of(environment):
    """Whatever runs on this rig's settings: agy, its probes, guards and workers."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            env = process.environ()
            if env.get("AGY_SIM_STATE") == str(environment.folder / "account") and (
                TAG in env or "AGYPOOL_HOME" in env
            ):
                found += [process.pid] if "agy" in " ".join(process.cmdline()[1:]) else []
    return [pid for pid in found if pid != os.getpid()]


@pytest.mark.long
@pytest.mark.timeout(1500)
def test_2000_jobs_each_get_their_own_one_result_through_kills_and_a_failover(bare, record_property):
    environment, chance = bare, random.Random(int(os.environ.get("CHAOS_SEED", 1)))
    servers = Sentinels(environment, down_after=5)
    environment.setenv(AGYPOOL_LEASE="3s", AGYPOOL_TIME_SCALE=0.2)
    environment.scenario(delay=[0, 0.15], rules=[{"chance": 0.03, "script": [it]} for it in ("timeout", "crash")])
    pool, census, batches = environment.pool(), StatsReader(environment), []
    pool.limit(LIMIT)
    census.start()
    workers = [environment.worker("--slots", SLOTS, wait=False) for _ in range(3)]

    def submit_up_to(count):
        while (first := len(batches) * BATCH) < min(count, JOBS):
            prompts = [f"Job {number}" for number in range(first, first + BATCH)]
            batches.append(retry_through_outage(lambda it=prompts: pool.submit_many(it, key=it[0], schema=SCHEMA)))

    def is_up(worker):
        assert worker.poll() is None, worker.log.read_text()
        return "worker_started" in worker.log.read_text()

    def runs_agy(worker):
        with suppress(psutil.Error):
            return any("--print-timeout" in it.cmdline() for it in psutil.Process(worker.pid).children())

    def done():
        return sum(servers.primary.client.zcard(f"agypool:jobs:{state}") for state in ("succeeded", "failed"))

    faults = chance.sample(FAULTS, len(FAULTS))
    faults.insert(chance.randrange(20, 30), "failover")
    for step, fault in enumerate(faults, 1):
        # Work is dealt out fault by fault, so that each one meets busy workers on a machine of any speed.
        until(lambda: all(map(is_up, workers)), 120)
        until(servers.in_step, 60)
        mark = len(batches) * BATCH + chance.randrange(1, BATCH // 2)
        submit_up_to(step * JOBS // len(faults) // BATCH * BATCH)
        until(lambda mark=mark: done() >= mark, 180)
        if fault == "worker":
            turn = chance.sample(workers, 3)
            victim = until(lambda turn=turn: next(filter(runs_agy, turn), None))
            victim.kill()
            workers[workers.index(victim)] = environment.worker("--slots", SLOTS, wait=False)
            continue
        old = servers.primary
        old.kill()
        if fault == "failover":
            servers.await_failover()
        old.start()

    for batch in batches:
        batch.wait(300)
    jobs = [job for batch in batches for job in pool.jobs(batch=batch.id)]
    ends = Counter(outcome for job in jobs for outcome in outcomes(job))
    record_property(
        "run", {"seen": census.seen, "peak": census.peak, "attempts": {str(it): n for it, n in ends.items()}}
    )
    client = servers.primary.client
    began_with = {it["conversation_id"]: it["prompt"] for it in environment.launches() if not it["resumed"]}
    assert len(jobs) == done() == JOBS
    for number, job in enumerate(jobs):
        assert client.xlen(f"rq:results:{job.id}") == 1
        if job.error:  # three of the kills can fall on one job
            assert (job.error.code, outcomes(job).count("WORKER_LOST")) == ("WORKER_LOST", 3)
            continue
        assert (began_with[job.conversation_id], outcomes(job).count("SUCCESS")) == (f"Job {number}", 1)
        assert job.data == {"job": number}
    assert ends["WORKER_LOST"] >= 30

    with pool._session() as store:
        counters, counts = store.fleet.counters(), store.fleet.counts()
    assert {name.split("|")[1]: n for name, n in counters.items() if name.startswith("attempts|")} == ends
    assert +Counter(counts) == Counter(job.state for job in jobs)
    assert (
        counters[f"ended|succeeded||{TIER}"] == ends["SUCCESS"] == sum(it.get().counts["succeeded"] for it in batches)
    )
    assert counters[f"tokens|total_tokens|{TIER}"] == sum(job.usage.total_tokens for job in jobs if job.usage)

    census.over.set()
    assert census.seen > JOBS / 2
    assert 1 < census.peak <= LIMIT
    assert environment.peak() <= LIMIT
    until(lambda: all(map(is_up, workers)), 120)
    for worker in workers:
        stop(worker)
    assert (survivors(environment), processes_of(environment), folders(environment.home)) == ([], [], [])
    assert list(environment.home.glob("attempts/*/*")) == []
    assert [client.zcard(f"agypool:{name}") for name in ("leases", "due")] == [0, 0]
