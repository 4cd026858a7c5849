"""What a batch costs to accept, report and export, by its size: python tests/bench/scale.py [ROWS...]

Each figure is one whole command on a local pool that is up and paused. Memory is the command's own peak.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from agypool import Pool
from agypool.cli.views import table
from large_batches import TEMPLATE, finished_batch, measured, write_rows

FORMATS = ("csv", "jsonl", "xlsx")


def measure(count: int, folder: Path) -> list[str]:
    rows, options = write_rows(folder / "rows.csv", count), ("--simulate", "--home", folder / "home")
    with Pool(simulate=True, home=folder / "home", idle="1h") as pool:
        try:
            with pool.session(work=True):
                pool.pause()
            accept = measured("batch", rows, "--prompt", TEMPLATE, "--detach", *options, AGYPOOL_IDLE="1h")
            status = statistics.median(measured("status", accept.stdout, *options).seconds for _ in range(5))
            batch_id = finished_batch(pool, rows)
            exports = [measured("export", batch_id, "-o", folder / f"out.{it}", *options) for it in FORMATS]
        finally:
            pool.down()
    costs = [f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (accept, *exports)]
    return [f"{count:,}", *costs, f"{status:.2f} s"]


def main() -> None:
    lines = [["rows", "accept", *(f"export {it}" for it in FORMATS), "status"]]
    for count in map(int, sys.argv[1:] or (100, 10_000, 100_000)):
        with tempfile.TemporaryDirectory() as folder:
            lines.append(measure(count, Path(folder)))
    print(table(lines))


if __name__ == "__main__":
    main()
