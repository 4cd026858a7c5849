"""The `sdk` engine beside a script on the SDK's default agent, both on Google's real engine and a loopback server."""

import csv
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from agypool.model.fields_shorthand import parse_fields
from bench.stage import memory, spread, stage, start, start_worker, table
from support.documents import invoice, put
from support.environment import ROOT, until

FIELDS = "number, vendor, date date, net float, tax float, total float: amount due"
INVOICES = sorted((ROOT / "examples/invoices").iterdir())
SLOTS, ROUNDS = (1, 4, 8, 32), 20


def script(environment, file):
    peer = Path(__file__).with_name("peers") / "on_sdk.py"
    return [sys.executable, peer, file, json.dumps(parse_fields(FIELDS)), environment.folder / "script-state"]


def by_script(environment, file):
    return json.loads(subprocess.run(script(environment, file), check=True, capture_output=True, timeout=60).stdout)


def by_pool(pool, file):
    batch = pool.extract(file, fields=FIELDS, fresh=True)
    batch.wait()
    return next(batch.results()).value


def on_the_wire(way):
    """Right totals, model calls and characters for each PDF, and the seconds of each of many further PDFs."""
    with stage() as environment:
        environment.use_sdk()
        if way == "pool":
            environment.worker()
        pool = environment.pool()

        def extract(file):
            return by_pool(pool, file) if way == "pool" else by_script(environment, file)

        expected = csv.DictReader((ROOT / "examples/invoices.expected.csv").read_text("utf-8").splitlines())
        right = sum(extract(file)["total"] == float(row["total"]) for file, row in zip(INVOICES, expected, strict=True))
        calls, seconds = environment.log("call"), []
        for number in range(ROUNDS):
            file, began = put(environment.folder / f"in/{number}.pdf", invoice(number)), time.perf_counter()
            extract(file)
            seconds.append(time.perf_counter() - began)
        characters = sum(call["characters"] for call in calls) / len(INVOICES)
        return f"{right}/{len(INVOICES)}", len(calls) / len(INVOICES), characters, seconds


def busy_memory(way, slots):
    """MiB for each slot while the model thinks, and what the idle worker takes besides."""
    with stage() as environment:
        environment.use_sdk()
        environment.script("hang")
        files = [put(environment.folder / f"in/{number}.pdf", invoice(number)) for number in range(slots)]
        idle = 0
        if way == "pool":
            pool, processes = environment.pool(), [start_worker(environment, "agypool", slots)]
            pool.limit(slots)
            until(lambda: [worker for worker in pool.limit().workers if worker.models])
            idle = memory(processes[0])
            pool.extract(files, fields=FIELDS)
        else:
            processes = [start(environment, script(environment, file)) for file in files]
        until(lambda: len(environment.launches()) == slots, 180)
        return (sum(map(memory, processes)) - idle) / slots, idle


def main(runs):
    names = {"script": "A script on the SDK's default agent", "pool": "`agypool extract`"}
    wire, rows = {way: on_the_wire(way) for way in names}, []
    for way, (right, calls, characters, seconds) in wire.items():
        fewer = wire["script"][2] / characters
        rows.append((names[way], right, calls, f"{characters:,.0f}", f"{fewer:.1f}", spread(seconds, 2)))
    header = ("How", "Right", "Model calls", "Characters", "Times fewer", "Seconds")
    table("A PDF on Google's engine", header, rows)
    rows = []
    for way, name in names.items():
        found = {slots: [busy_memory(way, slots) for _ in range(runs)] for slots in SLOTS}
        idle = statistics.median(idle for _, idle in found[1])
        rows.append((name, *(spread([each for each, _ in found[slots]]) for slots in SLOTS), f"{idle:.0f}"))
    table("MiB for each busy slot", ("How", *(f"{slots} busy" for slots in SLOTS), "Idle worker"), rows)
