"""The local pool repairs itself, with no command to prompt it."""

import os
import signal
import socket

import psutil
import pytest

from support.documents import put, read_csv
from support.environment import alive, until
from support.local_pool import child, processes


def detached(local):
    """Leave a batch running, whose first job hangs until it is resumed."""
    local.scenario(rules=[{"match": "first", "script": ["hang"]}])
    put(local.folder / "rows.csv", "prompt\nfirst\nsecond\n")
    local.cli("batch", "rows.csv", "--detach", "-o", "out.csv")
    until(lambda: len(local.launches()) == 2)


def assert_finishes(local):
    until((local.folder / "out.csv").exists, 60)
    assert [row["_status"] for row in read_csv(local.folder / "out.csv")] == ["ok", "ok"]


def test_a_detached_batch_outlives_a_killed_supervisor_and_then_nothing_is_left_running(local):
    local.setenv(AGYPOOL_IDLE="1s")
    detached(local)
    before = processes(local)
    os.kill(before[0], signal.SIGKILL)
    assert_finishes(local)
    until(lambda: not any(map(alive, before + processes(local))))


def test_a_supervisor_that_is_killed_with_its_parent_is_replaced_without_two_servers_on_one_store(local):
    job = local.json("run", "One")
    first, *children = processes(local)
    parent = psutil.Process(first).parent()
    assert "agypool.local.supervisor" in parent.cmdline()
    parent.kill()
    os.kill(first, signal.SIGKILL)
    until(lambda: not (alive(first) or alive(parent.pid)))
    local.cli("run", "Two")
    assert not any(map(alive, children))
    assert local.json("status", job["id"]) == job


@pytest.mark.long
def test_a_stuck_worker_is_replaced(local):
    local.setenv(AGYPOOL_LEASE="2s")
    detached(local)
    worker = child(local, "work-locally")
    worker.suspend()
    try:
        assert_finishes(local)
        assert not alive(worker.pid)
    finally:
        if alive(worker.pid):
            worker.resume()


def log_of_writes(local):
    (path,) = local.home.glob("pool/appendonlydir/*.incr.aof")
    return path


@pytest.mark.parametrize("torn", [b"", b"*3\r\n$3\r\nSET\r\n$4\r\nha"])
def test_a_log_that_ends_in_zeros_loses_nothing(local, torn):
    job = local.json("run", "One")
    local.cli("down")
    log_of_writes(local).write_bytes(log_of_writes(local).read_bytes() + torn + bytes(200_000))
    assert local.json("status", job["id"]) == job


def test_a_log_that_is_damaged_elsewhere_is_left_as_it_is_and_the_error_names_the_repair(local):
    local.cli("run", "One")
    local.cli("down")
    damaged = b"garbage" + log_of_writes(local).read_bytes()
    log_of_writes(local).write_bytes(damaged)
    assert "check-aof" in local.cli("status", status=3).stderr
    assert log_of_writes(local).read_bytes() == damaged


def test_a_local_server_that_cannot_come_back_is_not_blamed_on_a_url(local):
    local.cli("run", "One")
    log_of_writes(local).write_bytes(b"garbage" + log_of_writes(local).read_bytes())
    os.kill(processes(local)[1], signal.SIGKILL)
    message = local.cli("status", status=3).stderr
    assert ("pool.log" in message, "AGYPOOL_REDIS_URL" in message) == (True, False)


def test_up_on_a_port_in_use_says_so(local):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Address already in use" in local.cli("up", "--port", taken.getsockname()[1], status=3).stderr
    assert local.json("up", "--port", 0)["up"]


@pytest.mark.long
def test_a_long_prune_holds_up_no_timer(fleet):
    pool, client = fleet.pool(), fleet.server.client
    pool.submit_many([f"Row {number}" for number in range(20_000)]).cancel()
    pool.pause()
    keys = client.dbsize()
    fleet.worker(AGYPOOL_RETENTION="1ms", AGYPOOL_TIME_SCALE=0.1)
    until(lambda: client.dbsize() < keys - 500)
    assert pool.submit("Late", deadline="10ms").wait(60).error.code == "DEADLINE"
    assert client.dbsize() > 1000
