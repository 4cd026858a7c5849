"""What stored jobs cost: Redis's memory, the time of a claim, `status` and a scrape, and a worker's memory."""

import statistics
import time

import httpx
import psutil

from agypool.model.fleet import WorkerInfo
from agypool.store.leases import LeaseStore
from bench.stage import spreads, stage, start_worker, table
from support.large_batches import finished_batch, write_rows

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
    with stage(0) as environment:
        pool, client = environment.pool(), environment.server.client
        pool.limit(16)
        empty = client.info("memory")["used_memory"]
        batch = pool.submit_many([f"Job {number}" for number in range(jobs)])
        worker, rows = start_worker(environment, "agypool", 16), []
        for done in (jobs // 20, jobs // 4, jobs // 2, 3 * jobs // 4, jobs):
            while batch.get().done < done:
                time.sleep(0.5)
            # Not PSS, which moves as other processes come and go.
            used = psutil.Process(worker.pid).memory_info()
            rows.append((f"{done:,}", f"{(used.rss - used.shared) / 2**20:.1f}"))
        table("A worker's memory", ("Jobs done", "MiB not backed by a file"), rows)
        print(f"\nRedis per finished job: {(client.info('memory')['used_memory'] - empty) / jobs:,.0f} bytes")


def many_stored(runs, sizes=(1000, 1_000_000)):
    """The jobs are stored as finished without having run, and the log of writes is off to fill Redis sooner."""
    rows = []
    with stage(redis=False) as environment:
        environment.use_redis("--appendonly", "no")
        pool, server, stored = environment.pool(), environment.serve(), 0
        store = pool._session.store()
        me = WorkerInfo(name="w-0", host="h-0", hostname="bench", pid=0, sign_in="login", slots=1, agy_version="0")
        leases = LeaseStore(store.scripts, store.jobs, me, 3600)
        web = httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {server.token}"}, trust_env=False)
        pool.limit(100_000)

        def figures():
            pool.submit_many([f"Job {number}" for number in range(300)])
            return (
                timed(lambda: leases.claim(1)[0][0], 300),
                timed(lambda: environment.cli("status"), 7),
                timed(lambda: web.get("/metrics").raise_for_status()),
            )

        for size in sizes:
            while stored < size:
                count = min(_BATCH, size - stored)
                finished_batch(pool, write_rows(environment.folder / "rows.csv", count))
                stored += count
            rows.append((f"{size:,}", *spreads([figures() for _ in range(runs)], (2, 0, 1))))
    table("With many jobs stored, in milliseconds", ("Jobs", "Claim", "`agypool status`", "Scrape"), rows)


def main(runs):
    a_long_run()
    many_stored(runs)
