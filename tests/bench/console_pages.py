"""The load time of each console page in headless Chromium, with 100,000 jobs and two days of history stored.

python tests/bench/console_pages.py [--jobs N] [--loads N]
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))

from agypool.model.ids import row_job_id
from support.browser import chromium
from support.environment import ROOT, Environment
from support.seed import stock_batch, stock_history

LIMIT_MS = 300
FIELDS = "vendor, number, date date, total float: amount due, items [description, qty int, price float]"


def stock(environment, jobs):
    """Gives the pages to load, by name."""
    pool, worker = environment.pool(), environment.worker()
    invoices = pool.extract(ROOT / "examples/invoices", fields=FIELDS, verify="vendor,total")
    invoices.wait()
    pool.pause()  # the worker stays, and leaves the queued jobs alone
    for number in range(30):
        stock_batch(pool, f"tickets-{number + 1}.csv", 10, lambda index: "ok" if index else "EMPTY")

    def fate(index):
        if index > jobs * 0.8:
            return None
        return "CONTENT_BLOCKED" if index % 9973 == 50 else "TIMEOUT" if index % 11 == 3 else "ok"

    large = stock_batch(pool, "tickets.csv", jobs, fate)
    stock_history(pool, 48 * 60)
    assert worker.poll() is None
    middle = pool.job(row_job_id(large, jobs // 2)).get()
    middle_cursor = f"{middle.created_at.timestamp() * 1000:.0f}:{middle.id}"
    return {
        "overview": "",
        "overview, 48 h": "?hours=48",
        "batches": "/batches",
        "batch, first rows": f"/batches/{large}",
        "batch, middle rows": f"/batches/{large}?row={jobs // 2}",
        "batch, failed rows": f"/batches/{large}?state=failed",
        "batch, a rare cause": f"/batches/{large}?code=CONTENT_BLOCKED",
        "extraction": f"/batches/{invoices.id}",
        "row with its source": f"/jobs/{next(invoices.results(2, 1)).job.id}",
        "jobs": "/jobs",
        "jobs, far back": f"/jobs?state=succeeded&start={middle_cursor}",
        "job": f"/jobs/j-{large[2:]}-1",
        "failures": "/failures",
        "workers": "/workers",
    }


def load(page, url):
    """Milliseconds from the request to the page's last byte, and to the load event, images included."""
    assert page.goto(url).ok, url
    timing = page.evaluate("performance.getEntriesByType('navigation')[0].toJSON()")
    return timing["responseEnd"] - timing["requestStart"], timing["loadEventStart"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--loads", type=int, default=9)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch, chromium() as browser:
        environment = Environment(Path(folder), patch)
        try:
            environment.use_redis()
            pages, server, page = stock(environment, options.jobs), environment.serve(), browser.new_page()
            page.goto(server.console)
            print(f"{'page':22}{'server':>9}{'load':>9}{'slowest':>9}   (ms; medians of {options.loads} loads)")
            medians = []
            for name, path in pages.items():
                times = [load(page, f"{server.url}/console{path}") for _ in range(options.loads)]
                served, loaded = zip(*times, strict=True)
                medians.append(statistics.median(loaded))
                print(f"{name:22}{statistics.median(served):9.0f}{medians[-1]:9.0f}{max(loaded):9.0f}")
        finally:
            environment.close()
    return max(medians) >= LIMIT_MS


if __name__ == "__main__":
    sys.exit(int(main()))
