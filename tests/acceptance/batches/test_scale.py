import json

import pytest

from agypool import InvalidInput
from agypool.model.record import NewJob
from agypool.store import keys, transitions
from agypool.store.deletion import Eraser
from agypool.store.write import Write
from agypool.submit.row_file import RowFile, from_file
from support.documents import read_csv
from support.environment import preparer_of
from support.large_batches import ANSWER, TEMPLATE, finished_batch, measured, write_rows


def commands_of(server, run):
    def count():
        return sum(it["calls"] for it in server.client.info("commandstats").values())

    before = count()
    run()
    return count() - before


def test_status_asks_as_little_of_redis_for_many_rows_as_for_few(fleet):
    pool = fleet.pool()
    few, many = (pool.submit_many(map(str, range(count))) for count in (10, 3000))
    assert commands_of(fleet.server, many.get) == commands_of(fleet.server, few.get)


def test_jobs_that_are_queued_together_are_stored_as_if_queued_one_by_one(fleet):
    pool, redis = fleet.pool(), fleet.server.client
    jobs = ["a", "b", {"prompt": "c", "tier": "pro-3.1-hi"}, {"prompt": "d", "deadline": "1h"}, "e"]
    jobs += [{"prompt": "f", "priority": "low", "metadata": "ü"}]
    drafts = [preparer_of(pool).prepare(preparer_of(pool).spec(job)) for job in jobs]
    new = [NewJob(prepared.record(f"j-ab-{index}", "b-ab"), prepared.task) for index, prepared in enumerate(drafts)]
    store, volatile = pool._session.store(), (b"rev", b"created_at", b"enqueued_at")
    readers = {
        b"hash": lambda key: {name: it for name, it in redis.hgetall(key).items() if it and name not in volatile},
        b"list": lambda key: redis.lrange(key, 0, -1),
        b"zset": lambda key: redis.zrange(key, 0, -1),
        b"set": redis.smembers,
    }

    def stored(fill):
        redis.flushall()
        redis.hset("agypool:batch:b-ab", "total", len(new))
        fill(write := Write())
        store.scripts.commit(write)
        return {key: readers[redis.type(key)](key) for key in redis.scan_iter()}

    together = stored(lambda write: transitions.create_all(write, new))
    assert together == stored(lambda write: [transitions.create(write, transitions.LoadedJob(*it[:2])) for it in new])


def test_a_batch_that_format_1_left_incomplete_says_so_and_is_completed_by_the_next_submit(fleet, monkeypatch):
    pool, prompts, create_all = fleet.pool(), [f"job {number}" for number in range(1000)], transitions.create_all

    def interrupted(write, jobs):
        if jobs[0][1].prompt == "job 600":
            raise KeyboardInterrupt
        create_all(write, jobs)

    with monkeypatch.context() as patch:
        patch.setattr(transitions, "create_all", interrupted)
        patch.setattr(Eraser, "discard_draft", lambda *_: False)
        with pytest.raises(KeyboardInterrupt):
            pool.submit_many(prompts, key="k")
    batch = pool.batch("k")
    fleet.server.client.hdel(keys.BATCH + batch.id, "draft")  # which that format did not have
    fleet.server.client.delete(keys.DRAFTS)
    with pool._session() as store:
        store.jobs.cancel([job.id for job in pool.jobs(batch=batch.id)])
    assert "Only 500 of 1,000 jobs have been submitted" in batch.get().waiting.message

    assert pool.submit_many(prompts, key="k").id == batch.id
    assert [batch.get().counts[state] for state in ("cancelled", "waiting")] == [500, 500]
    with pool._session() as store:
        assert [it.task.prompt for it in store.jobs.load_many([job.id for job in pool.jobs(batch=batch.id)])] == prompts


def test_what_is_past_a_limit_is_refused_without_a_pool(bare):
    pool, deep = bare.pool(), {"type": "object"}
    for _ in range(30):
        deep = {"type": "object", "properties": {"inner": deep}}
    with (bare.folder / "huge.csv").open("wb") as file:
        file.truncate(500_000_001)
    with pytest.raises(InvalidInput, match="at most 1,000,000 jobs"):
        pool.submit_many(iter(lambda: "without end", None))
    with pytest.raises(InvalidInput, match="over 500 MB"):
        from_file(preparer_of(pool), RowFile(bare.folder / "huge.csv"), {})
    with pytest.raises(InvalidInput, match="more than 40 levels"):
        pool.submit_many(["a"], schema=deep)
    assert not list(bare.home.glob("**/pool"))


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_hundred_thousand_rows_go_in_and_come_out_within_300_mb(fleet):
    rows = write_rows(fleet.folder / "rows.csv", 100_000)
    accept = measured("batch", rows, "--prompt", TEMPLATE, "--detach")
    assert json.loads(measured("status", accept.stdout, "--json").stdout)["counts"]["waiting"] == 100_000
    export = measured("export", finished_batch(fleet.pool(), rows), "-o", fleet.folder / "out.csv")
    found = [(row["id"], row["response"]) for row in read_csv(fleet.folder / "out.csv")]
    assert found == [(f"{number:06}", f"{ANSWER}{number}") for number in range(100_000)]
    assert max(accept.megabytes, export.megabytes) < 300


def test_a_list_has_each_job_once_though_their_states_change_meanwhile(fleet):
    pool = fleet.pool()
    batch = pool.submit_many(map(str, range(1500)))
    listing = pool.jobs()
    first = next(listing)
    batch.cancel()
    assert sorted(job.id for job in (first, *listing)) == sorted(job.id for job in pool.jobs(batch=batch.id))
