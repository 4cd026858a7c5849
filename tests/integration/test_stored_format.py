"""Data that an earlier release wrote opens whole, and data of a later release comes to no harm."""

import json
import subprocess
import sys
import threading
import time
import zlib
from contextlib import suppress

import pytest
import redis
from pydantic_core import to_jsonable_python

from agypool import PoolUnavailable
from agypool.local.paths import LocalPaths
from agypool.model import job, pack, record, task
from agypool.model.base import Model
from agypool.settings import Settings
from support import format_1
from support.documents import read_csv
from support.environment import alive, until

OLD_WORKER_LEASES = "agypool:workers:alive"
DIE_AFTER_COMMITS = """
import os, sys
from agypool import Pool
from agypool.store import rows, scripts
rows.CHUNK, left, commit = 2, [int(sys.argv[1])], scripts.ScriptRunner.commit
def commit_or_die(*arguments):
    left[0] -= 1
    return commit(*arguments) if left[0] >= 0 else os._exit(9)
scripts.ScriptRunner.commit = commit_or_die
Pool().overview()
"""


@pytest.fixture
def old(fleet):
    """What commit 0743014 reported of the data that `fleet` now holds."""
    return format_1.restore(fleet)


def has_all_of(new, reported):
    """Tell whether `new` is the same JSON, apart from added fields."""
    if isinstance(reported, dict):
        return all(name in new and has_all_of(new[name], value) for name, value in reported.items())
    if isinstance(reported, list):
        return len(new) == len(reported) and all(map(has_all_of, new, reported, strict=True))
    return new == reported


def assert_whole(fleet, old):
    pool = fleet.pool()
    for kind, found in (("jobs", pool.jobs()), ("batches", pool.batches())):
        new = {item.id: item.model_dump(mode="json") for item in found}
        assert new.keys() == old[kind].keys()
        for name, reported in old[kind].items():
            if kind == "jobs" and reported["state"] == "running":  # its worker is long dead
                reported |= {"state": "waiting", "waiting": {"reason": "no_worker"}}
            reported["waiting"] = reported["waiting"] and {"reason": reported["waiting"]["reason"]}
            assert has_all_of(new[name], reported), (new[name], reported)
    for name in old["commands"]:
        pool.batch(name).export(fleet.folder / "new.csv", details=True)
        new, then = read_csv(fleet.folder / "new.csv"), read_csv(fleet.folder / f"{name}.out.csv")
        assert [list(row.items())[:-2] for row in new] == [list(row.items()) for row in then]  # but _model, _reviewed
    assert [result.status for result in pool.batch("paused").results()] == ["pending"] * 3


def test_format_1_opens_whole_with_no_launch(fleet, old):
    assert len(old["jobs"]) == 24
    assert_whole(fleet, old)
    assert fleet.launches() == []


@pytest.mark.parametrize("commits", [0, 1, 4, 12])
def test_the_next_command_finishes_a_migration_that_was_killed(fleet, old, commits):
    assert subprocess.run([sys.executable, "-c", DIE_AFTER_COMMITS, str(commits)], check=False).returncode == 9
    assert fleet.server.client.hget("agypool:fleet", "format") not in (b"1", b"2")
    assert_whole(fleet, old)
    assert fleet.server.client.hget("agypool:fleet", "format") == b"2"


def test_commands_that_migrate_at_once_agree(fleet, old):
    commands = [fleet.spawn("status") for _ in range(4)]
    assert [command.wait() for command in commands] == [0] * 4
    assert_whole(fleet, old)


def test_answers_that_were_paid_for_are_reused(fleet, old):
    fleet.worker()
    pool = fleet.pool()
    until(lambda: len(list(pool.jobs(["succeeded", "failed", "cancelled"]))) == 21, 60)
    launches = len(fleet.launches())
    for name, command in old["commands"].items():
        status = int(name != "notes")
        assert fleet.json(*command, "--key", name, "-o", "again.csv", status=status)["id"] in old["batches"]
    # Without its key, an extraction is a new batch that finds each answer by its document.
    assert fleet.json(*old["commands"]["invoices"], "-o", "again.csv", status=1)["reused"] == 3
    assert fleet.json(*old["commands"]["notes"], "-o", "again.csv")["reused"] == 3
    assert pool.submit("Remember the word heron.", key="first", metadata={"n": 1}).id in old["jobs"]
    assert pool.submit("Which word?", follow="first", key="second").id in old["jobs"]
    assert len(fleet.launches()) == launches


def test_queued_jobs_run_and_conversations_go_on(fleet, old):
    fleet.worker()
    pool = fleet.pool()
    first, second, slow, queued = (pool.job(key).wait(60) for key in ("first", "second", "slow", "queued"))
    assert (second.state, second.conversation_id) == ("succeeded", first.conversation_id)
    assert [attempt.outcome for attempt in slow.attempts] == ["TIMEOUT", "WORKER_LOST", "SUCCESS"]
    assert slow.conversation_id == old["jobs"][slow.id]["conversation_id"]
    assert (slow.response.strip(), queued.state) == ("Simulated answer to: Slow question", "succeeded")
    later = pool.batch("later")
    later.wait(60)
    assert [(row["_file"], row["number"]) for row in later.rows()] == [(f"later/{n}.txt", f"L-{n}") for n in (1, 2, 3)]
    assert len(fleet.launches()) == 4  # the pack is one of them

    assert pool.batch("paused").get().paused == "operator"
    pool.batch("paused").resume()
    assert (pool.batch("cancelled").retry(), pool.batch("cities").retry(codes="CONTENT_BLOCKED")) == (2, 1)
    for key in ("paused", "cancelled", "cities"):
        pool.batch(key).wait(60)
        assert {result.status for result in pool.batch(key).results()} == {"ok"}
    assert pool.prune("0").jobs == 24
    assert fleet.server.client.keys("agypool:row*") == []


def test_data_is_not_migrated_under_a_worker_of_the_old_release(fleet, old):
    client, stop = fleet.server.client, threading.Event()

    def renew():
        client.zadd(OLD_WORKER_LEASES, {"w-old": time.time() * 1000 + 10_000})

    def work():
        while not stop.wait(0.1):
            renew()

    renew()
    (worker := threading.Thread(target=work)).start()
    try:
        assert "OLD_WORKERS_RUNNING" in fleet.cli("status", status=3).stderr
    finally:
        stop.set()
        worker.join()
    assert client.hget("agypool:fleet", "format") == b"1"
    # Its lease has not run out, but it is silent. If it comes back, it cannot renew.
    assert_whole(fleet, old)
    with pytest.raises(redis.ResponseError):
        renew()
    # Nor can a client of that release begin a batch, or find the header that it reads before it changes one.
    with pytest.raises(redis.ResponseError):
        client.zadd("agypool:batches", {"b-1": 1})
    assert not any(client.hexists(f"agypool:batch:{batch_id}", "plan") for batch_id in old["batches"])


def test_an_idle_local_pool_of_the_old_release_gives_way(local):
    local.cli("run", "Hello")
    client = redis.Redis(unix_socket_path=str(LocalPaths(Settings(home=local.home)).socket), retry=None)
    server = client.info()["process_id"]
    client.hset("agypool:fleet", "format", "1")

    def work():
        with suppress(redis.ConnectionError):
            while True:
                client.zadd(OLD_WORKER_LEASES, {"w-old": time.time() * 1000 + 10_000})
                time.sleep(0.01)

    (worker := threading.Thread(target=work, daemon=True)).start()
    assert local.json("status")["counts"]["succeeded"] == 1
    worker.join(10)
    assert not alive(server)


def test_a_later_format_is_refused(fleet):
    fleet.server.client.hset("agypool:fleet", mapping={"format": "3", "id": "abc"})
    with pytest.raises(PoolUnavailable, match=r"format 3.*Upgrade agypool"):
        fleet.pool().overview()


def test_a_worker_keeps_the_fields_that_it_does_not_know(fleet):
    fleet.script("timeout")
    client, handle = fleet.server.client, fleet.pool().submit("Hello")
    key = f"agypool:job:{handle.id}"
    stored = json.loads(client.hget(key, "record"))
    stored["later"], stored["job"]["caller"], stored["lane"] = {"a": [1]}, "team", {"weight": 2}
    client.hset(key, "record", json.dumps(stored))
    fleet.worker()
    assert len(handle.wait(30).attempts) == 2
    stored = json.loads(client.hget(key, "record"))
    assert (stored["later"], stored["job"]["caller"], stored["lane"]["weight"]) == ({"a": [1]}, "team", 2)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"no_network": True}, "no_network"),
        ({"access": "none"}, "access"),
        ({"checkout": {"path": "/r", "commit": None, "only": "src"}}, "checkout.only"),
    ],
)
def test_a_task_that_a_worker_cannot_honour_waits_unchanged(fleet, change, named):
    client, pool = fleet.server.client, fleet.pool()
    handle = pool.submit("Hello")
    key = f"rq:job:{handle.id}"
    known = client.hget(key, "data")
    call = json.loads(zlib.decompress(known))
    call[2][0] |= change
    client.hset(key, "data", later := zlib.compress(json.dumps(call).encode()))
    fleet.worker()
    waiting = until(lambda: (why := handle.get().waiting) and why.reason == "backoff" and why)
    assert f"does not know its '{named}'. Upgrade the workers" in waiting.message
    assert pool.run("Another").state == "succeeded"
    assert (len(fleet.launches()), handle.get().attempts, client.hget(key, "data")) == (1, [], later)
    client.hset(key, "data", known)  # as a later worker would find it
    assert handle.wait(60).state == "succeeded"


def test_no_stored_default_changes():
    """A default is not stored, so changing one would change stored jobs. A new field's default is empty, or is here."""
    models = {
        found for module in (job, pack, record, task) for found in vars(module).values() if isinstance(found, type)
    }
    defaults = {
        f"{model.__name__}.{field.alias or name}": to_jsonable_python(default)
        for model in models
        if issubclass(model, Model)
        for name, field in model.model_fields.items()
        if not field.is_required() and (default := field.get_default(call_default_factory=True))
    }
    assert defaults == {
        "Attempt.engine": "cli",
        "Job.state": "queued",
        "JobRecord.engine": "cli",
        "JobRecord.lane": {"priority": "default", "group": "gemini", "batch": None, "host": None},
        "JobRecord.max_attempts": 3,
        "JobRecord.pack_size": 1,
        "QueueKey.group": "gemini",
        "QueueKey.priority": "default",
        "Task.access": "read",
    }
