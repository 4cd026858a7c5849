"""A short history of the fleet, for charts where there is no Prometheus."""

from datetime import datetime

from agypool.model.history import SAMPLE_EVERY, Sample
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading
from agypool.store import keys
from agypool.store.counters import total
from agypool.store.fleet import FleetStore
from agypool.store.quota import QuotaStore
from agypool.store.scripts import ScriptRunner

_KEPT = 2 * 24 * 60


class HistoryStore:
    def __init__(self, scripts: ScriptRunner, fleet: FleetStore, quota: QuotaStore) -> None:
        self._redis = scripts.redis
        self._fleet = fleet
        self._quota = quota

    def sample(self) -> None:
        text = self.present().model_dump_json()
        self._redis.pipeline().rpush(keys.HISTORY, text).ltrim(keys.HISTORY, -_KEPT, -1).execute()

    def present(self) -> Sample:
        fleet, counters = self._fleet.read(), self._fleet.counters()
        return Sample(
            at=fleet.at,
            succeeded=total(counters, f"ended|{State.SUCCEEDED}"),
            failed=total(counters, f"ended|{State.FAILED}"),
            tokens=total(counters, "tokens|total_tokens"),
            running=fleet.running,
            paused=fleet.paused,
            gates=[gate.replace(message="") for gate in fleet.gates],
            remaining=dict(pair for reading in self._quota.readings() for pair in _remaining(reading)),
        )

    def since(self, start: datetime) -> list[Sample]:
        """Give the samples since `start` and then the present, or nothing if no worker has taken one since."""
        present = self.present()
        # Samples come a little faster than their nominal pace.
        most = int((present.at - start).total_seconds() / SAMPLE_EVERY * 1.2) + 1
        latest = map(Sample.model_validate_json, self._redis.lrange(keys.HISTORY, -most, -1))
        stored = [sample for sample in latest if start <= sample.at < present.at]
        stored.sort(key=lambda sample: sample.at)  # the clock may have been set back
        return [*stored, present] if stored else []


def _remaining(reading: QuotaReading) -> list[tuple[str, float]]:
    return [(f"{reading.sign_in}|{each.group}|{each.window}", round(each.remaining, 4)) for each in reading.windows]
