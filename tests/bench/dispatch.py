"""What each queue costs around a job, with a tiny compiled child in agy's place."""

import statistics
import time
from collections import defaultdict

from bench.stage import enqueue, memory, spreads, stage, start_worker, table
from support.environment import until

SYSTEMS = ("agypool", "RQ, default worker", "RQ, SimpleWorker", "Dramatiq", "Taskiq")


def await_spans(environment, count):
    """Each child logs a line of 36 bytes."""
    until(lambda: environment.spans.stat().st_size >= count * 36 or time.sleep(0.1), 300)
    return [tuple(map(float, line.split())) for line in environment.spans.read_text().splitlines()]


def drain(system, jobs=2000, slots=16):
    """Jobs a second, once the workers are warm."""
    with stage(0) as environment:
        enqueue(environment, system, [f"Job {number}" for number in range(jobs)], slots)
        start_worker(environment, system, slots)
        ends = sorted(end for _, end in await_spans(environment, jobs))[jobs // 5 :]
        return (len(ends) - 1) / (ends[-1] - ends[0])


def saturation(system, rounds=8, slots=64):
    """The share of slot time in which a child ran, from the second round to the last start; and the memory then."""
    with stage(1000) as environment:
        enqueue(environment, system, [f"Job {number}" for number in range(slots * rounds)], slots)
        worker = start_worker(environment, system, slots)
        await_spans(environment, slots * (rounds - 1))
        used = memory(worker)
        spans = sorted(await_spans(environment, slots * rounds))
        begin, end = spans[2 * slots][0], spans[-slots][0]
        busy = sum(max(0, min(last, end) - max(first, begin)) for first, last in spans)
        return 100 * busy / (end - begin) / slots, used


def latency(system, trips=150):
    """Milliseconds from submit to result, on an idle pool."""
    with stage(0) as environment:
        start_worker(environment, system, 4)
        if system == "agypool":
            pool = environment.pool()
            trip = lambda: pool.run("Hi").response  # noqa: E731
        else:
            from bench.peers.on_rq import round_trips

            trip = round_trips()
        times = []
        for _ in range(trips):
            time.sleep(0.01)  # so that the pool is idle again
            began = time.perf_counter()
            assert trip() == "ok"
            times.append(1000 * (time.perf_counter() - began))
        return statistics.median(times[20:])


def main(runs):
    figures = defaultdict(list)
    for _ in range(runs):
        for system in SYSTEMS:
            figures[system].append(
                (drain(system), *saturation(system), latency(system) if system in SYSTEMS[:3] else None)
            )
    header = ("System", "Drain, jobs/s", "Slots busy, %", "Memory, MiB", "Submit to result, ms")
    rows = [(system, *spreads(found, (0, 1, 0, 1))) for system, found in figures.items()]
    table("Dispatch", header, rows)
