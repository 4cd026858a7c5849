"""Redis restarts, stalls, fills up and fails over."""

import resource
import signal
from contextlib import closing

import psutil
import pytest

from agypool.model.errors import PoolUnavailable
from support.environment import until
from support.faults import ANSWER, Proxy, Sentinels, in_conversation, logged, outcomes, succeeded, survivors


def test_a_worker_takes_jobs_again_after_three_quick_restarts(fleet):
    fleet.worker()
    pool = fleet.pool()
    batch = pool.submit_many([f"Job {number}" for number in range(12)])
    for done in (1, 4, 7):
        until(lambda done=done: len(fleet.log("end")) >= done)
        fleet.server.kill()
        fleet.server.start()
    assert all(outcomes(job) == ["SUCCESS"] for job in succeeded(pool, batch))
    assert pool.submit("Afterwards").wait(30).state == "succeeded"
    assert len(fleet.launches()) == 13


def test_an_outage_keeps_a_finished_result_and_interrupts_a_long_run(fleet):
    rules = [{"match": "Short", "script": [{"do": "answer", "delay": 1}]}, {"match": "Long", "script": ["hang"]}]
    fleet.scenario(rules=rules)
    fleet.setenv(AGYPOOL_LEASE="4s")
    fleet.worker(wait=False)
    fleet.worker()
    pool = fleet.pool()
    long = pool.submit("Long", max_attempts=1)
    in_conversation(long)
    short = pool.submit("Short")
    until(lambda: len(fleet.launches()) == 2)
    fleet.server.kill()
    until(lambda: not survivors(fleet))
    fleet.server.start()
    assert outcomes(short.wait(30)) == ["SUCCESS"]
    assert outcomes(long.wait(30)) == ["INTERRUPTED", "SUCCESS"]
    assert [launch["resumed"] for launch in fleet.launches()] == [False, False, True]


@pytest.mark.long
def test_a_stalled_link_hands_the_job_over_and_its_late_bytes_change_nothing(fleet):
    fleet.setenv(AGYPOOL_LEASE="4s")
    fleet.script("hang")
    with closing(Proxy(fleet.server)) as proxy:
        cut_off, pool = fleet.worker(AGYPOOL_REDIS_URL=proxy.url), fleet.pool()
        handle = pool.submit("Hello")
        in_conversation(handle)
        other = fleet.worker()
        proxy.stall()
        job = handle.wait(30)
        assert outcomes(job) == ["WORKER_LOST", "SUCCESS"]
        assert (len(fleet.log("end")), fleet.peak()) == (2, 1)

        proxy.heal()
        logged(cut_off, "lease_lost")
        assert handle.get() == job
        other.kill()
        fleet.scenario()
        assert pool.submit("Afterwards").wait(30).attempts[-1].worker == job.attempts[0].worker


def test_a_result_whose_reply_is_lost_is_recorded_once(fleet):
    fleet.scenario(delay=1)
    with closing(Proxy(fleet.server)) as proxy:
        worker, pool = fleet.worker(AGYPOOL_REDIS_URL=proxy.url, AGYPOOL_LEASE="5s"), fleet.pool()
        handle = pool.submit("Hello")
        in_conversation(handle)
        proxy.replies.clear()
        until(lambda: fleet.log("end"))
        logged(worker, "redis_unreachable")
        proxy.heal()
        logged(worker, "job_succeeded")
    assert outcomes(handle.get()) == ["SUCCESS"]
    assert fleet.server.client.xlen(f"rq:results:{handle.id}") == len(fleet.launches()) == 1


def test_a_full_redis_refuses_new_work_keeps_results_and_can_be_read_and_pruned(fleet):
    fleet.scenario(rules=[{"match": "Running", "script": [{"do": "answer", "delay": 1.5}]}])
    fleet.worker()
    pool = fleet.pool()
    pool.limit(1)
    old = pool.submit_many(["Old"])
    succeeded(pool, old)
    running, queued, unwanted = pool.submit("Running"), pool.submit("Queued"), pool.submit("Unwanted")
    in_conversation(running)
    fleet.server.client.config_set("maxmemory", 1)

    for submit in (lambda: pool.submit("Refused"), lambda: pool.submit_many(["Refused"])):
        with pytest.raises(PoolUnavailable, match="out of memory"):
            submit()
    assert running.wait(30).response.strip() == ANSWER + "Running"
    assert unwanted.cancel().state == "cancelled"
    assert "out of memory" in until(lambda: queued.get().waiting).message
    assert fleet.json("status")["counts"]["succeeded"] == 2
    assert pool.doctor().failure.code == "REDIS_FULL"
    assert pool.prune("0").jobs == 3

    fleet.server.client.config_set("maxmemory", 0)
    assert outcomes(queued.wait(30)) == ["SUCCESS"]
    assert [launch["prompt"] for launch in fleet.launches()] == ["Old", "Running", "Queued"]


def test_a_full_disk_loses_no_accepted_job_and_no_finished_result(fleet):
    fleet.scenario(rules=[{"match": "Running", "script": [{"do": "answer", "delay": 1}]}])
    fleet.worker()
    pool, server = fleet.pool(), fleet.server
    pool.limit(1)
    accepted = [pool.submit("Running")]
    in_conversation(accepted[0])
    size = max(file.stat().st_size for file in server.folder.glob("appendonlydir/*"))
    process = psutil.Process(server.process.pid)
    process.rlimit(resource.RLIMIT_CORE, (0, 0))
    process.rlimit(resource.RLIMIT_FSIZE, (size + 10_000, size + 10_000))
    with pytest.raises(PoolUnavailable, match=r"cannot be used|did not answer the submit"):
        accepted.extend(pool.submit(f"Job {number}") for number in range(100))
    server.process.wait(30)
    until(lambda: fleet.log("end"))

    server.start()
    assert len(accepted) > 1
    assert all(outcomes(handle.wait(30)) == ["SUCCESS"] for handle in accepted)
    assert len(fleet.launches()) == len(accepted) == len(list(pool.jobs()))


def test_doctor_and_the_worker_name_a_server_that_can_lose_jobs(bare):
    bare.use_redis("--appendonly", "no", "--maxmemory-policy", "allkeys-lru")
    worker = bare.worker()
    (check,) = (check for check in bare.json("doctor")["checks"] if check["name"] == "redis")
    assert check["status"] == "warn"
    for said in (check["detail"], worker.log.read_text()):
        assert "AOF is off" in said
        assert "allkeys-lru" in said


def test_a_worker_outlives_a_redis_that_came_back_empty(bare):
    server = bare.use_redis("--appendonly", "no")
    bare.scenario(rules=[{"match": "Lost", "script": ["hang"]}])
    bare.worker()
    pool = bare.pool()
    lost = pool.submit("Lost")
    in_conversation(lost)
    server.kill()
    server.start()
    with pytest.raises(LookupError):
        lost.wait(30)
    assert bare.pool().submit("Afterwards").wait(30).state == "succeeded"
    until(lambda: not survivors(bare))


@pytest.mark.long
@pytest.mark.parametrize("fault", ["killed", "frozen", "deposed"])
def test_a_sentinel_failover_loses_no_accepted_job(bare, fault):
    servers = Sentinels(bare, down_after=2)
    bare.scenario(delay=0.5)
    bare.worker()
    pool, old = bare.pool(), servers.primary
    handles = [pool.submit(f"Job {number}") for number in range(16)]
    until(lambda: bare.log("end"))
    if fault == "deposed":
        servers.client.execute_command("SENTINEL", "FAILOVER", "pool")
        # This one arrives while both servers take writes.
        until(lambda: not servers.in_step())
        handles.append(bare.pool().submit("Job 16"))
    else:
        old.process.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
    servers.await_failover()
    old.process.send_signal(signal.SIGCONT)
    handles.append(pool.submit(f"Job {len(handles)}"))
    for number, handle in enumerate(handles):
        assert handle.wait(60).response.strip() == f"{ANSWER}Job {number}"
        assert servers.primary.client.xlen(f"rq:results:{handle.id}") == 1
    assert bare.peak() <= 4
