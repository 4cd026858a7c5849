"""What stored jobs cost: Redis's memory, the time of a claim, `status` and a scrape, and a worker's memory."""

import statistics
import time

import httpx

from agypool.model.fleet import WorkerInfo
from agypool.store.leases import LeaseStore
from bench.stage import memory, stage, start_worker, table
from large_batches import finished_batch, write_rows

_BATCH = 100_000


def timed(call, count=100):
    """The median, in milliseconds."""
    times = []
    for _ in range(count):
        began = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def a_long_run(jobs=100_000):
    """Real jobs through one worker, with the shipped configuration."""
    with stage(0) as rig:
        pool, client = rig.pool(), rig.server.client
        pool.limit(16)
        empty = client.info("memory")["used_memory"]
        batch = pool.submit_many([f"Job {number}" for number in range(jobs)])
        worker, rows = start_worker(rig, "agypool", 16), []
        for done in (jobs // 20, jobs // 2, jobs):
            while batch.get().done < done:
                time.sleep(0.5)
            rows.append((f"{done:,}", f"{memory(worker):.1f}"))
        table("A worker's memory", ("Jobs done", "MiB"), rows)
        print(f"\nRedis per finished job: {(client.info('memory')['used_memory'] - empty) / jobs:,.0f} bytes")


def many_stored(sizes=(1000, 1_000_000)):
    """The jobs are stored as finished without having run, and the log of writes is off to fill Redis sooner."""
    rows = []
    with stage(redis=False) as rig:
        rig.use_redis("--appendonly", "no")
        pool, server, stored = rig.pool(), rig.serve(), 0
        store = pool.session.store()
        me = WorkerInfo(name="w-0", host="h-0", hostname="bench", pid=0, sign_in="login", slots=1, agy_version="0")
        leases = LeaseStore(store.link, store.jobs, me, 3600)
        web = httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {server.token}"}, trust_env=False)
        pool.limit(1000)
        for size in sizes:
            while stored < size:
                count = min(_BATCH, size - stored)
                finished_batch(pool, write_rows(rig.folder / "rows.csv", count))
                stored += count
            pool.submit_many([f"Job {number}" for number in range(100)])
            figures = (
                timed(lambda: leases.claim(1)[0][0]),
                timed(lambda: rig.cli("status"), 7),
                timed(lambda: web.get("/metrics").raise_for_status()),
            )
            rows.append((f"{size:,}", *(f"{it:.2f}" for it in figures)))
    table("With many jobs stored, in milliseconds", ("Jobs", "Claim", "`agypool status`", "Scrape"), rows)


def main(runs):
    a_long_run()
    many_stored()
