"""500 simulated jobs through timeouts, quota walls, 503s and a killed worker."""

import os
import signal
import sys
import time
from pathlib import Path

from bench.stage import enqueue, kill_tree, spreads, stage, start, start_worker, table

SYSTEMS = ("agypool", "GNU parallel", "RQ, watchful", "Celery")
JOBS, SLOTS, TIMEOUT, GIVE_UP = 500, 8, 1, 400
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
    with stage() as environment:
        (answers := environment.folder / "answers").mkdir()
        environment.setenv(BENCH_TIMEOUT=TIMEOUT, BENCH_ANSWERS=answers)
        environment.scenario(**SCENARIO)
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
        batch = (
            None if system == "GNU parallel" else enqueue(environment, system, prompts, SLOTS, timeout=f"{TIMEOUT}s")
        )

        def work():
            return (
                start(environment, parallel) if system == "GNU parallel" else start_worker(environment, system, SLOTS)
            )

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
        tokens = sum(end["tokens"] for end in environment.log("end"))
        assert right + wrong == JOBS, f"{system} had {right + wrong} answers after {GIVE_UP} s"
        wasted = thrown_away(environment)
        at_walls = sum(launch["action"] == "quota" for launch in wasted)
        return right, wrong, len(environment.launches()) - right, len(wasted), at_walls, tokens / 1e6, seconds


def thrown_away(environment):
    """The launches that did no paid work in the conversation that gave their job's answer."""
    ends, launches = {end["launch"]: end for end in environment.log("end")}, environment.launches()
    paid = [it for it in launches if ends.get(it["launch"], {}).get("tokens")]
    answered_in = {it["job"]: it["conversation_id"] for it in paid if ends[it["launch"]]["exit"] == 0}
    kept = {it["launch"] for it in paid if answered_in.get(it["job"]) == it["conversation_id"]}
    return [it for it in launches if it["launch"] not in kept]


def main(runs):
    nights = [{system: night(system) for system in SYSTEMS} for _ in range(runs)]
    header = (
        "System",
        "Right",
        "False successes",
        "Launches without an answer",
        "Wasted",
        "At a wall",
        "Million tokens",
    )
    rows = [(system, *spreads([it[system] for it in nights], (0, 0, 0, 0, 0, 2, 0))) for system in SYSTEMS]
    table("A bad night (simulated)", (*header, "Seconds"), rows)
