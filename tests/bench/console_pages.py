"""The load time of each console page in headless Chromium, with 100,000 jobs and two days of history stored.

Then 20 doubtful rows among 5,000 invoices are settled from the keyboard, and each next row is timed.

python tests/bench/console_pages.py [--jobs N] [--loads N] [--documents N] [--only pages|review]
"""

import argparse
import runpy
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))

from agypool.model.ids import row_job_id
from support.browser import chromium
from support.console import shows_row, shows_the_end
from support.documents import put, read_csv
from support.environment import ROOT, Environment, until
from support.seed import stock_batch, stock_history

LIMIT_MS, NEXT_ROW_LIMIT_MS = 300, 150
DOUBTFUL = 20
FIELDS = "vendor, number, date date, total float: amount due, items [description, qty int, price float]"
# From the key to the frame after the one that has the next row and its picture.
TIME_NEXT_ROWS = """() => {
  window.times = [];
  addEventListener("keydown", async ({ key, timeStamp }) => {
    if (key !== "Enter") return;
    const before = document.getElementById("review");
    do await new Promise(requestAnimationFrame);
    while (before.isConnected || document.getElementById("review").ariaBusy);
    await new Promise(requestAnimationFrame);
    times.push(performance.now() - timeStamp);
  }, { capture: true });
}"""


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
        "row with its source": f"/batches/{invoices.id}/rows/3",
        "row, spot check": f"/batches/{large}/review?queue=spot",
        "search": "/search?q=freight",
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


def time_pages(environment, page, options):
    """Tells whether every page loads in time."""
    environment.use_redis()
    pages, server = stock(environment, options.jobs), environment.serve()
    page.goto(server.console)
    print(f"{'page':22}{'server':>9}{'load':>9}{'slowest':>9}   (ms; medians of {options.loads} loads)")
    medians = []
    for name, path in pages.items():
        served, loaded = zip(*(load(page, f"{server.url}/console{path}") for _ in range(options.loads)), strict=True)
        medians.append(statistics.median(loaded))
        print(f"{name:22}{statistics.median(served):9.0f}{medians[-1]:9.0f}{max(loaded):9.0f}")
    return max(medians) < LIMIT_MS


def write_invoices(folder, count):
    """Gives the numbers of the rows whose total is too large for the check."""
    examples = runpy.run_path(str(ROOT / "examples/make_invoices.py"))
    doubtful = list(range(count // DOUBTFUL // 2, count + 1, count // DOUBTFUL))[:DOUBTFUL]
    for number in range(1, count + 1):
        invoice = examples["INVOICES"][number % len(examples["INVOICES"])]._replace(number=f"INV-{number}")
        invoice = invoice._replace(items=[("Gold plating", 9, "99000.00")]) if number in doubtful else invoice
        put(folder / f"{number:06}.pdf", examples["invoice_pdf"](invoice))
    return doubtful


def time_review(environment, page, options):
    """Tells whether each next row shows in time. The local pool rewrites the output file meanwhile."""
    folder, out = environment.folder / "invoices", environment.folder / "out.csv"
    doubtful = write_invoices(folder, options.documents)
    cheaply = ("--read", "text", "--pack", 16)
    environment.cli(
        "extract", folder, "--fields", FIELDS, "--check", "total < 50000", *cheaply, "-o", out, timeout=3600
    )
    server, batch = environment.serve(), next(environment.pool().batches())
    page.goto(server.console)
    print(f"search through {options.documents:,} names: {load(page, f'{server.url}/console/search?q=none')[0]:.0f} ms")
    page.goto(f"{server.url}/console/batches/{batch.id}")
    page.keyboard.press("r")
    for index, number in enumerate(doubtful):
        shows_row(page, number)
        if not index:
            page.evaluate(TIME_NEXT_ROWS)
        page.keyboard.type(f"{number}.5\n" if index % 2 else "\n")
    shows_the_end(page)
    until(lambda: all(row["_status"] == "ok" for row in read_csv(out)), 120)
    rows, times = read_csv(out), page.evaluate("times")[:-1]
    assert [rows[number - 1]["total"] for number in doubtful[1::2]] == [f"{number}.5" for number in doubtful[1::2]]
    print(f"next row, ms: median {statistics.median(times):.0f}, slowest {max(times):.0f}, of {len(times)}")
    return max(times) < NEXT_ROW_LIMIT_MS


def main():
    parts, in_time = {"pages": time_pages, "review": time_review}, []
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=100_000)
    parser.add_argument("--loads", type=int, default=9)
    parser.add_argument("--documents", type=int, default=5000)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        with (
            tempfile.TemporaryDirectory() as folder,
            pytest.MonkeyPatch.context() as patch,
            chromium() as browser,
            closing(Environment(Path(folder), patch)) as environment,
        ):
            in_time.append(parts[name](environment, browser.new_page(), options))
    return not all(in_time)


if __name__ == "__main__":
    sys.exit(int(main()))
