"""The latest quota reading of each sign-in, and the reserve that the pool leaves unused."""

import time

from agypool.model.fleet import WHOLE_SIGN_IN
from agypool.model.quota import QuotaReading
from agypool.model.reasons import WaitReason
from agypool.store import gates, keys
from agypool.store.fleet import FleetStore, waking_write
from agypool.store.scripts import ScriptRunner


class QuotaStore:
    def __init__(self, scripts: ScriptRunner, fleet: FleetStore) -> None:
        self._scripts = scripts
        self._fleet = fleet

    def readings(self) -> list[QuotaReading]:
        stored = self._scripts.redis.hgetall(keys.QUOTA_READINGS)
        return [QuotaReading.model_validate_json(stored[sign_in]) for sign_in in sorted(stored)]

    def save(self, reading: QuotaReading) -> None:
        write = waking_write()
        write.hset(keys.QUOTA_READINGS, reading.sign_in, reading.model_dump_json())
        gates.apply_reserve(write, reading, self._fleet.read().reserve)
        self._scripts.commit(write)

    def set_reserve(self, reserve: float) -> None:
        write = waking_write()
        write.hset(keys.FLEET, "reserve", str(reserve))
        for reading in self.readings():
            gates.apply_reserve(write, reading, reserve)
        self._scripts.commit(write)

    def allow_credits(self, sign_in: str) -> None:
        """Reopen the quota gates that closed while this sign-in was not to spend credits."""
        for reading in self.readings():
            if reading.sign_in == sign_in and not reading.spends_credits:
                write = waking_write()
                for gate in self._fleet.read().gates:
                    if gate.sign_in == sign_in and gate.reason is WaitReason.QUOTA:
                        gates.allow_trial_job(write, gate)
                self._scripts.commit(write)
                self.save(reading.replace(spends_credits=True))

    def refresh(self, seconds: float) -> None:
        """Have the workers read the quota again, and wait so long for that. A held sign-in is not probed."""
        for reading in self.readings():
            expired = reading.replace(expired=True).model_dump_json()
            self._scripts.redis.hset(keys.QUOTA_READINGS, reading.sign_in, expired)
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            fleet = self._fleet.read()
            done = {reading.sign_in for reading in self.readings() if not reading.expired}
            done |= {gate.sign_in for gate in fleet.gates if gate.group == WHOLE_SIGN_IN}
            if all(worker.sign_in in done for worker in fleet.workers):
                return
            time.sleep(0.05)
