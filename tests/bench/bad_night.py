"""500 simulated jobs through timeouts, quota walls, 503s and a killed worker."""

import os
import signal
import sys
import time
from pathlib import Path

from bench.stage import enqueue, kill_tree, stage, start, start_worker, table

JOBS, SLOTS, TIMEOUT, GIVE_UP = 500, 8, 1, 200
SCENARIO = {
    "delay": 0.1,
    "quota": {"gemini": {"runs": 200, "window": 20}},
    "rules": [
        {"every": 12, "script": ["capacity"]},
        {"chance": 0.2, "script": [{"do": "answer", "delay": 1.5}], "repeat": True},
    ],
}


def night(system):
    prompts = [f"Job-{number}" for number in range(JOBS)]
    with stage() as rig:
        (answers := rig.folder / "answers").mkdir()
        rig.setenv(BENCH_TIMEOUT=TIMEOUT, BENCH_ANSWERS=answers)
        rig.scenario(**SCENARIO)
        call = Path(__file__).with_name("peers") / "call.py"
        parallel = [
            "parallel",
            f"-j{SLOTS}",
            "--joblog",
            "log",
            "--resume-failed",
            sys.executable,
            call,
            ":::",
            *prompts,
        ]
        batch = None if system == "GNU parallel" else enqueue(rig, system, prompts, SLOTS, timeout=f"{TIMEOUT}s")

        def work():
            return start(rig, parallel) if system == "GNU parallel" else start_worker(rig, system, SLOTS)

        def await_answers(count):
            while (
                batch.get().done if batch else len(list(answers.iterdir()))
            ) < count and time.time() < began + GIVE_UP:
                time.sleep(0.2)

        began, worker = time.time(), work()
        await_answers(JOBS // 5)
        os.kill(worker.pid, signal.SIGKILL) if batch else kill_tree(worker)
        work()
        await_answers(JOBS)
        seconds = time.time() - began
        if batch:
            found = dict(zip(prompts, (result.value for result in batch.results()), strict=True))
        else:
            found = {file.name: file.read_text() for file in answers.iterdir()}
        right = sum((found.get(prompt) or "").strip() == f"Simulated answer to: {prompt}" for prompt in prompts)
        wrong = sum(map(bool, found.values())) - right
        tokens = sum(end["tokens"] for end in rig.log("end"))
        ended = f"{seconds:.0f}" if right + wrong == JOBS else f"not done after {GIVE_UP}"
        return system, right, wrong, len(rig.launches()) - right, f"{tokens / 1e6:.2f}", ended


def main(runs):
    header = ("System", "Right", "False successes", "Launches without an answer", "Million tokens", "Seconds")
    table("A bad night (simulated, one run)", header, map(night, ("agypool", "GNU parallel", "RQ, watchful", "Celery")))
