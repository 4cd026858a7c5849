"""Stored rows, their indexes, and the outbox."""

import random
import shutil
from collections import Counter
from datetime import timedelta

import pytest

from agypool.model.retry import Retry
from agypool.model.row import ROW_STATUSES
from agypool.settings import Settings
from agypool.store import Store, keys
from agypool.store.connection import connect
from agypool.store.deletion import Eraser
from support.documents import FIELDS, invoices
from support.environment import until
from support.store_driver import StoreDriver


@pytest.fixture
def driver(fleet):
    with connect(fleet.server.url) as client:
        yield StoreDriver(client, fleet.folder)


def indexed(store, batch_id, where):
    return [row.number for chunk in store.rows.walk(batch_id, where) for row in chunk]


def outbox(driver):
    return [(fields["id"], fields["state"], fields["code"]) for _, fields in driver.redis.xrange(keys.OUTBOX)]


@pytest.mark.parametrize("seed", range(3))
def test_the_indexes_and_the_outbox_follow_the_jobs(driver, seed):
    chance, store, worker, batch_id = random.Random(seed), driver.store, driver.worker(), driver.batch(12)
    job_ids, endings = [f"j-{batch_id[2:]}-{number}" for number in range(1, 13)], Counter()
    for _ in range(40):
        before = {job_id: driver.jobs.get(job_id).state for job_id in job_ids}
        step = chance.choice(["succeed", "fail", "fail", "give_back", "cancel", "retry"])
        if step == "cancel":
            driver.jobs.cancel(chance.sample(job_ids, 2))
        elif step == "retry":
            driver.jobs.retry(job_ids, Retry([chance.choice(["DENIED", "CANCELLED"])]))
        else:
            for lease in worker.take():
                getattr(worker, step)(lease)
        jobs = dict(enumerate(map(driver.jobs.get, job_ids), 1))
        endings.update(
            (it.id, it.state, it.error_code)
            for it in jobs.values()
            if it.state.ended != before[it.id].ended and it.state.ended
        )
        statuses = {n: "failed" if job.error else "ok" if job.state.ended else "pending" for n, job in jobs.items()}
        for status in ROW_STATUSES:
            assert indexed(store, batch_id, status) == [number for number in jobs if statuses[number] == status]
        for code in ("DENIED", "CANCELLED"):
            assert indexed(store, batch_id, code) == [number for number, job in jobs.items() if job.error_code == code]
        assert Counter(ending for ending in outbox(driver) if ending[0] != batch_id) == endings


def test_an_ending_is_in_the_outbox_once_though_its_write_is_repeated(driver):
    worker, batch_id = driver.worker(), driver.batch(1)
    (lease,) = worker.take()
    write = worker.succeeding(lease)
    write()
    write()
    driver.batches.resume(batch_id)
    assert outbox(driver) == [(lease.loaded.id, "succeeded", ""), (batch_id, "ended", "")]


def test_the_outbox_keeps_a_week(driver, tmp_path):
    seconds, _ = driver.redis.time()
    for days in (8, 6):
        at = int(seconds - timedelta(days=days).total_seconds()) * 1000
        driver.redis.xadd(keys.OUTBOX, {"id": f"j-{days}", "state": "failed", "code": "CRASH"}, f"{at}-0")
    Eraser(driver.store, Settings(home=tmp_path)).trim_outbox()
    assert outbox(driver) == [("j-6", "failed", "CRASH")]


def test_a_retry_of_several_codes_keeps_the_order_of_the_rows(driver):
    worker, batch_id = driver.worker(), driver.batch(4)
    job_ids = [f"j-{batch_id[2:]}-{number}" for number in range(1, 5)]
    driver.jobs.cancel(job_ids[::2])
    for lease in worker.take(2):
        worker.fail(lease)
    assert list(driver.store.rows.job_ids(batch_id, "DENIED", "CANCELLED")) == [job_ids]


def test_a_document_that_is_missing_for_a_while_leaves_no_finding(fleet, pool):
    folder, content = invoices(fleet.folder / "in", [1]), fleet.home / "files/content"
    pool.extract(folder, fields=FIELDS).wait(60)
    fleet.processes[0].kill()  # so that the test is the first to read the row
    batch = pool.extract(folder, fields=FIELDS, verify="total")
    content.rename(content.with_name("away"))
    assert [result.findings[0].kind for result in batch.results(status="review")] == ["missing"]
    content.with_name("away").rename(content)
    assert [(result.status, result.error) for result in batch.results(status="ok")] == [("ok", None)]
    assert [(result.status, result.error) for result in batch.results()] == [("ok", None)]


def test_a_worker_has_unread_rows_assessed_and_a_reader_then_opens_no_document(fleet, pool):
    folder = invoices(fleet.folder / "in", [1, 2, 3])
    batch = pool.extract(folder, fields=FIELDS, check="total < 3", verify="total")
    store = Store(connect(fleet.server.url), pool.settings.file_store)
    until(lambda: store.rows.counts(batch.id) == {"ok": 2, "review": 1, "failed": 0, "pending": 0})
    ((row,),) = store.rows.walk(batch.id, "review")
    assert (row.number, row.jobs, [finding.kind for finding in row.findings]) == (3, [f"j-{batch.id[2:]}-3"], ["check"])
    assert not fleet.server.client.exists(keys.UNASSESSED_BATCHES)
    shutil.rmtree(fleet.home / "files/content")
    assert [result.status for result in batch.results()] == ["ok", "ok", "review"]
    pool.forget(batch.id)
    assert fleet.server.client.keys("agypool:row*") == []
    store.close()
