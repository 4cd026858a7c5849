"""What all hosts of one account share: the launch count, quota, script positions and the launch log."""

import fcntl
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agypool_sim.conversation import sim_home
from agypool_sim.job import Job
from agypool_sim.scenario import Scenario
from agypool_sim.wire import Json

FIVE_HOURS = 5 * 3600
_RECORD_BYTES = 1024


class Account:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.folder = Path(os.environ.get("AGY_SIM_STATE") or sim_home())
        (self.folder / "scripts").mkdir(parents=True, exist_ok=True)

    def log(self, event: str, **fields: object) -> None:
        line = json.dumps({"event": event, "time": time.time(), **fields}) + "\n"
        with (self.folder / "launches.jsonl").open("ab", buffering=0) as file:
            file.write(line.encode())

    def next_launch(self) -> int:
        return self._count("account.json", "launches")

    def apply_update(self) -> None:
        # Only the exact word turns agy's updater off; "1" does not.
        if self.scenario.update and os.environ.get("AGY_CLI_DISABLE_AUTO_UPDATE") != "true":
            with self._record("account.json") as record:
                if record.get("launches", 0) >= self.scenario.update.get("after", 0):
                    self.scenario.version = self.scenario.update.get("version", self.scenario.version)

    def spend(self, group: str) -> float | None:
        """Take one run from the group's quota. If none is left, give the seconds until it resets."""
        limit = self.scenario.quota.get(group, {})
        if "runs" not in limit:
            return None
        with self._record("account.json") as record:
            used, resets_at = _window(record.get(group), limit)
            allowed = used < limit["runs"]
            record[group] = {"used": used + 1 if allowed else used, "resets_at": resets_at}
        return None if allowed else max(resets_at - time.time(), 0.001)

    def gauge(self, group: str) -> tuple[float, float]:
        """Return the fraction of the group's quota that is left, and when it resets."""
        limit = self.scenario.quota.get(group, {})
        with self._record("account.json") as record:
            used, resets_at = _window(record.get(group), limit)
        fraction = 1.0
        if "runs" in limit:
            fraction = max(0, 1 - used / limit["runs"]) if limit["runs"] else 0
        return limit.get("gauge", fraction), resets_at

    def next_action(self, job: Job, launch: int) -> Json:
        """Advance the job's script by one launch."""
        rules = enumerate(self.scenario.rules)
        index, rule = next((pair for pair in rules if _applies(*pair, job, launch)), (0, {"script": []}))
        # A rule with "every" interrupts whatever the job was doing, so it keeps its own position in its script.
        position = self._count(f"scripts/{job.key}", f"rule{index}" if "every" in rule else "launches")
        script: list[Json] = rule["script"]
        if position <= len(script):
            return script[position - 1]
        return script[-1] if script and rule.get("repeat") else {"do": "answer"}

    def _count(self, name: str, counter: str) -> int:
        with self._record(name) as record:
            count: int = record.get(counter, 0) + 1
            record[counter] = count
        return count

    @contextmanager
    def _record(self, name: str) -> Iterator[Json]:
        with os.fdopen(os.open(self.folder / name, os.O_RDWR | os.O_CREAT, 0o666), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            record = json.loads(file.read() or b"{}")
            yield record
            # One padded write, with no truncation, so that SIGKILL cannot leave half a record.
            os.pwrite(file.fileno(), json.dumps(record).encode().ljust(_RECORD_BYTES), 0)


def _window(saved: Json | None, limit: Json) -> tuple[int, float]:
    now = time.time()
    if saved and "runs" in limit and saved["resets_at"] > now:
        return saved["used"], saved["resets_at"]
    return 0, now + limit.get("window", FIVE_HOURS)


def _applies(index: int, rule: Json, job: Job, launch: int) -> bool:
    # Each rule draws afresh, or the second of two rules with the same chance would never match.
    if launch % rule.get("every", 1) or job.draw(f"rule{index}") >= rule.get("chance", 1):
        return False
    return "match" not in rule or re.search(rule["match"], job.searchable_text) is not None
