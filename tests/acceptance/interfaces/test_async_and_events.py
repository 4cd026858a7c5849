"""AsyncPool, and live events."""

import asyncio
import json

import pytest

from agypool import AsyncPool, NotFound
from support.environment import until


def test_events_come_while_the_job_runs_and_can_be_picked_up_again(fleet, pool):
    fleet.script("timeout", {"do": "slow", "delay": 3})
    handle = pool.submit("Tell a long story")
    events, live = [], False
    for event in handle.events():
        events.append(event)
        live = live or (event.type == "text" and event.id.startswith("2-") and handle.get().state == "running")
    job = events[-1].job
    assert live
    assert [it.type for it in events if it.type != "text"] == [*["attempt_started", "attempt_ended"] * 2, "ended"]
    assert "".join(it.text for it in events if it.text and it.id.startswith("2-")) == job.response
    for index, event in enumerate(events[:-1]):
        assert [it.id for it in handle.events(after=event.id)] == [it.id for it in events[index + 1 :]]


def test_a_job_whose_live_events_are_gone_is_told_from_its_record(fleet, pool, tmp_path):
    (tmp_path / "note.txt").write_text("a note")
    job = pool.run("Read it", files=[tmp_path / "note.txt"])
    fleet.server.client.delete(f"agypool:events:{job.id}")
    events = [json.loads(line) for line in fleet.cli("logs", job.id, "--follow", "--json").stdout.splitlines()]
    assert [event["type"] for event in events] == ["attempt_started", "tool", "text", "attempt_ended", "ended"]
    assert events[2]["text"] == job.response


def test_thousands_of_waits_share_a_few_connections(fleet):
    async def main():
        async with AsyncPool() as pool:
            handles = [await pool.submit(f"Job {number}") for number in range(2000)]
            ending = pool.as_completed(handles, timeout=150)
            waits = asyncio.gather(*(handle.wait() for handle in handles[:200]))
            await asyncio.to_thread(until, lambda: fleet.server.client.pubsub_numsub("agypool:changed")[0][1])
            store = pool._sync._session.store()
            cancelling = asyncio.create_task(asyncio.to_thread(store.jobs.cancel, [handle.id for handle in handles]))
            ended = [job.id async for job in ending]
            await cancelling
            assert {job.state for job in await waits} == {"cancelled"}
            assert sorted(ended) == sorted(handle.id for handle in handles)
            assert len(fleet.server.client.client_list()) < 40

    asyncio.run(main())


def test_the_async_pool_runs_jobs_and_batches(fleet, pool):
    async def main():
        async with AsyncPool() as client:
            first = await client.submit("One")
            second = await first.reply("Two")
            assert [event.type async for event in second.events()][-1] == "ended"
            assert (await second.wait()).conversation_id == (await first.get()).conversation_id
            batch = await client.submit_many([f"Job {number}" for number in range(6)])
            assert len({job.id async for job in batch.as_completed()}) == (await batch.wait()).done == 6
            assert [result.value.strip()[-5:] for result in await batch.results(4)] == ["Job 4", "Job 5"]
            with pytest.raises(NotFound):
                await client.job("none")

    asyncio.run(main())


def test_an_async_wait_outlasts_a_restart_of_redis_and_times_out_without_cancelling(fleet):
    async def main():
        async with AsyncPool() as pool:
            handle = await pool.submit("One")
            with pytest.raises(TimeoutError):
                await handle.wait(0.05)
            waiting = asyncio.create_task(handle.wait(60))
            await asyncio.to_thread(fleet.server.kill)
            await asyncio.to_thread(fleet.server.start)
            await asyncio.to_thread(fleet.worker)
            assert (await waiting).state == "succeeded"

    asyncio.run(main())


def test_an_async_wait_warns_of_a_missing_worker(fleet, caplog):
    async def main():
        async with AsyncPool() as pool:
            with pytest.raises(TimeoutError):
                await (await pool.submit("One")).wait(0.2)

    asyncio.run(main())
    assert [record.name for record in caplog.records if "waits:" in record.message] == ["agypool"]


def test_an_async_wait_writes_a_scheduled_export(local):
    (local.folder / "rows.csv").write_text("prompt\nOne\n")
    batch_id = local.json("batch", "rows.csv", "-o", "out.csv", "--detach")["id"]

    async def main():
        async with AsyncPool() as pool:
            await (await pool.batch(batch_id)).wait(60)

    asyncio.run(main())
    assert "One" in (local.folder / "out.csv").read_text()


def test_the_sync_pool_gives_jobs_as_they_end(pool):
    handles = [pool.submit(f"Job {number}") for number in range(5)]
    assert sorted(job.id for job in pool.as_completed(handles, 60)) == sorted(handle.id for handle in handles)
    assert list(pool.as_completed([])) == []
