"""What a second run launches after a change, and what the checks cost. agy is the simulator, or the compiled child."""

import shutil
import time

from agypool import ExtractSpec
from agypool.submit.extraction import Extraction
from bench.features import FIELDS, ITEMS, documents
from bench.stage import stage, start_worker, table
from support.documents import put
from support.large_batches import store_finished

DOCUMENTS, ROWS, PDFS, PACK = 2000, 10_000, 1000, 50


def timed(call, *arguments):
    began = time.perf_counter()
    call(*arguments)
    return f"{time.perf_counter() - began:.1f}"


def fields():
    with stage() as environment:
        environment.worker()
        for number in range(DOCUMENTS):
            put(environment.folder / f"in/{number}.txt", f"Number: INV-{number}\nVendor: Acme\nTotal: {number}.50")
        for change, spec in (
            ("The first run", "number, total float"),
            ("Fields reordered", "total float, number"),
            ("One field added", "number, total float, vendor"),
        ):
            before = len(environment.launches())
            seconds = timed(environment.cli, "extract", "in", "--fields", spec, "--pack", PACK, "-o", "out.csv")
            packs = [it["schema"]["properties"]["documents"]["items"] for it in environment.launches()[before:]]
            asked = {name for it in packs for name in it["properties"]["answer"]["properties"]} - {"_quotes"}
            yield f"{DOCUMENTS:,} texts in packs of {PACK}", change, len(packs), ", ".join(sorted(asked)), seconds


def rows():
    with stage(0) as environment:
        start_worker(environment, "agypool", 8)
        lines = ["title", *(f"Topic {number}" for number in range(ROWS))]
        for change in ("The first run", "One row edited"):
            put(environment.folder / "rows.csv", "\n".join(lines))
            before = len(environment.spans.read_text().splitlines())
            seconds = timed(environment.cli, "batch", "rows.csv", "--prompt", "Explain {title}", "-o", "out.csv")
            yield f"{ROWS:,} rows", change, len(environment.spans.read_text().splitlines()) - before, "", seconds
            lines[ROWS // 2] = "Another topic"


def checks():
    with stage() as environment:
        pool, spec = environment.pool(), ExtractSpec(paths=documents(environment.folder / "in", PDFS), fields=FIELDS)
        with pool._session.preparer() as preparer:
            submission = Extraction(preparer, spec).submissions["file"]
            batch = pool.batch(store_finished(pool, submission, {"number": "INV-1", "total": 1137.5, "items": ITEMS}))
        yield f"Check {PDFS:,} PDFs of three pages and 25 items", timed(batch.wait), batch.get().rows["ok"]
        shutil.rmtree(environment.home / "files/content")
        seconds = timed(environment.cli, "export", batch.id, "-o", "out.csv", "--cite")
        yield "Export them with `--cite`, with the documents deleted", seconds, batch.get().rows["ok"]


def main(runs):
    table("A second run", ("Input", "Run", "Launches", "Fields asked for", "Seconds"), [*fields(), *rows()])
    table("The checks", ("", "Seconds", "Rows `ok`"), list(checks()))
