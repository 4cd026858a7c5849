"""What a batch costs to accept, report and export, as whole commands on a local pool that is up and paused."""

from bench.stage import spread, stage, table
from support.large_batches import TEMPLATE, finished_batch, measured, write_rows

SIZES, FORMATS = (100, 10_000, 100_000), ("csv", "jsonl", "xlsx")


def measure(count, runs):
    with stage(redis=False) as environment:
        environment.setenv(AGYPOOL_IDLE="1h")
        pool, rows = environment.pool(), write_rows(environment.folder / "rows.csv", count)
        with pool._session(starts_work=True):
            pool.pause()
        done = finished_batch(pool, rows)
        commands = [
            ("batch", rows, "--prompt", TEMPLATE, "--detach", "--fresh"),
            *(("export", done, "-o", environment.folder / f"out.{it}") for it in FORMATS),
            ("status", done),
        ]
        for command in commands:
            costs = [measured(*command) for _ in range(runs)]
            yield f"{spread([it.seconds for it in costs], 1)} s, {max(it.megabytes for it in costs):.0f} MB"


def main(runs):
    header = ("Rows", "Accept", *(f"Export {it.upper()}" for it in FORMATS), "`status`")
    table("Large batches", header, [(f"{count:,}", *measure(count, runs)) for count in SIZES])
