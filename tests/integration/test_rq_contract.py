"""Stock RQ reads what we write, and nothing that it does costs a job."""

import os
import subprocess

import pytest
from rq import Queue
from rq.job import Job
from rq.serializers import JSONSerializer

from agypool.store.connection import connect
from support.environment import BIN, until
from support.faults import in_conversation, outcomes, stop
from support.store_driver import StoreDriver

QUEUE = "agypool.default.gemini"


def rq(environment, *arguments):
    command = [BIN / "rq", *arguments, "--url", environment.server.url]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60)
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_stock_rq_reads_a_job_in_every_state(fleet):
    driver, client = StoreDriver(connect(fleet.server.url), fleet.home), fleet.server.client
    names = ("finished", "failed", "scheduled", "started", "canceled", "queued")
    job_ids, worker = {status: driver.submit("A private prompt") for status in names}, driver.worker()
    good, bad, later, _ = worker.take(4)
    worker.succeed(good, "Grüße")
    worker.fail(bad)
    worker.back_off(later, 3600)
    driver.jobs.cancel([job_ids["canceled"]])

    assert "1 executing, 1 finished, 1 failed" in rq(fleet, "info")
    rq_queue = Queue(QUEUE, connection=client, serializer=JSONSerializer)
    jobs = {status: Job.fetch(it, connection=client, serializer=JSONSerializer) for status, it in job_ids.items()}
    for status, job in jobs.items():
        place = rq_queue if status == "queued" else getattr(rq_queue, f"{status}_job_registry")
        assert (job.get_status(), job.origin, place.get_job_ids()) == (status, QUEUE, [job.id])
        assert (job.args[0]["prompt"], job.description) == ("A private prompt", "agy flash-3.8-med")
        assert client.ttl(job.key) == -1
        assert job.created_at <= job.enqueued_at
        assert (job.ended_at is not None) == (status in ("finished", "failed", "canceled"))
    assert jobs["finished"].return_value() == {"response": "Grüße", "data": None}
    assert driver.jobs.get(job_ids["finished"]).response == "Grüße"
    assert jobs["failed"].latest_result().exc_string == "DENIED: No."
    assert jobs["started"].worker_name == worker.info.name


def test_rq_info_shows_queues_and_workers_and_harms_no_running_job(fleet):
    fleet.script("hang")
    worker, pool = fleet.worker("--drain", "0"), fleet.pool()
    handle = pool.submit("Slow")
    name = in_conversation(handle).attempts[0].worker
    shown = until(lambda: "busy" in (text := rq(fleet, "info")) and text)
    assert all(word in shown for word in (QUEUE, name, "1 executing, 0 finished, 0 failed", "1 workers"))
    assert Job.fetch(handle.id, connection=fleet.server.client, serializer=JSONSerializer).get_status() == "started"
    assert outcomes(handle.get()) == [None]
    stop(worker)
    assert "0 workers" in rq(fleet, "info")


@pytest.mark.parametrize("serializer", [("--serializer", "json"), ()], ids=["json", "pickle"])
def test_a_stock_worker_gets_a_clear_error_and_the_job_is_taken_back(fleet, serializer):
    handle = fleet.pool().submit("Hello")
    failed, log = Queue(QUEUE, connection=fleet.server.client).failed_job_registry, fleet.folder / "rq.log"
    with log.open("w") as output:
        command = [BIN / "rq", "worker", "--max-jobs", "1", QUEUE, *serializer, "--url", fleet.server.url]
        stock = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        until(lambda: failed.count)
        until(lambda: ("Run it with `agypool worker`" if serializer else "DeserializationError") in log.read_text())
    finally:
        stock.kill()  # on its way out it can wait a minute for its own subscription
        stock.wait()
    assert not fleet.launches()
    fleet.worker()
    assert outcomes(handle.wait(30)) == ["SUCCESS"]
    assert failed.count == 0


def test_pickled_and_foreign_entries_are_set_aside_and_never_run(fleet):
    client, pool, marker = fleet.server.client, fleet.pool(), str(fleet.folder / "ran")
    for serializer in (None, JSONSerializer):
        Queue(QUEUE, connection=client, serializer=serializer).enqueue(os.mkdir, marker)
    client.rpush(Queue(QUEUE, connection=client).key, b"\xff no job")
    swapped = [pool.submit("Swapped") for _ in range(2)]
    for handle, serializer in zip(swapped, (None, JSONSerializer), strict=True):
        Job.create(os.mkdir, [marker], connection=client, id=handle.id, serializer=serializer).save()
    gone = pool.submit("Its RQ job was deleted")
    client.delete(Job.key_for(gone.id))
    fleet.worker()

    assert pool.submit("Ours").wait(30).state == "succeeded"
    assert all("not an agypool task" in handle.wait(30).error.message for handle in (*swapped, gone))
    assert [launch["prompt"] for launch in fleet.launches()] == ["Ours"]
    assert not (fleet.folder / "ran").exists()
    assert any(check.detail.startswith("3 entries were not ours") for check in pool.doctor().checks)
