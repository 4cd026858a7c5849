"""The store as callers and workers use it, with no process behind either."""

import secrets
from datetime import timedelta

from agypool.model.base import now
from agypool.model.batch import Layout, Plan
from agypool.model.fleet import Report, WorkerInfo
from agypool.model.job import JobError, Usage
from agypool.model.outcome import Outcome, State
from agypool.model.record import id_for_key
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.leases import LeaseStore
from agypool.submit.prepare import Drafter
from agypool_worker.decisions import policy, record_attempt
from agypool_worker.decisions.verdict import Verdict


class Desk:
    def __init__(self, client, folder):
        self.redis = client
        self.store = Store(client, str(folder / "files"))
        self.jobs, self.batches, self.fleet = self.store.jobs, self.store.batches, self.store.fleet
        self._drafter = Drafter(Settings(home=folder), lambda: self.store)

    def draft(self, prompt="Hello", **fields):
        return self._drafter.draft(self._drafter.spec(prompt, fields))

    def submit(self, prompt="Hello", **fields):
        draft = self.draft(prompt, **fields)
        job_id = id_for_key(fields["key"]) if "key" in fields else f"j-{secrets.token_hex(8)}"
        self.jobs.submit(draft.record(job_id, fingerprint=draft.fingerprint), draft.task)
        return job_id

    def batch(self, total, **fields):
        draft, name = self.draft(**fields), f"b-{secrets.token_hex(5)}"
        plan = Plan(
            id=name, kind="jobs", fingerprint="", total=total, group="gemini", created_at=now(), layout=Layout()
        )
        self.batches.begin(plan)
        jobs = ((draft.record(plan.job_id(index), name), draft.task) for index in range(total))
        self.batches.fill(plan, 0, jobs)
        return name

    def worker(self, host="h-a", sign_in="login", lease=60):
        name = f"w-{secrets.token_hex(4)}"
        info = WorkerInfo(name=name, host=host, hostname=host, pid=1, sign_in=sign_in, slots=8, agy_version="1")
        return Hand(LeaseStore(self.store.link, self.jobs, info, lease), info)


class Hand:
    """A worker whose every step the test takes."""

    def __init__(self, leases, info):
        self.leases, self.info = leases, info
        leases.renew([], 0)

    def take(self, wanted=1):
        """Claim and start."""
        leases, _ = self.leases.claim(wanted)
        for lease in leases:
            self.leases.step(lease, record_attempt.begin(lease.entry.record, self.info, "1", now()))()
        return leases

    def closed(self, lease, outcome):
        return record_attempt.close(lease.entry.record, Verdict(outcome, usage=Usage(total_tokens=10)), now())

    def succeeding(self, lease, response="Done"):
        after = self.closed(lease, Outcome.SUCCESS).with_job(state=State.SUCCEEDED, response=response, ended_at=now())
        return self.leases.step(lease, after, Report(reached_model=lease.is_scout))

    def succeed(self, lease, response="Done"):
        self.succeeding(lease, response)()
        return lease.entry.id

    def fail(self, lease):
        after = self.closed(lease, Outcome.DENIED).failed(JobError(code="DENIED", message="No."), now())
        self.leases.step(lease, after)()

    def give_back(self, lease, outcome=Outcome.QUOTA, **report):
        self.leases.step(lease, self.closed(lease, outcome).queued(), Report(**report))()

    def back_off(self, lease, seconds):
        self.leases.step(lease, policy.back_off(self.closed(lease, Outcome.CAPACITY), seconds, "503", now()))()

    def wake_due(self, ahead=timedelta(0)):
        return self.leases.attend_due(
            lambda it: (policy.when_due(it.record, it.task, it.cancel, False, now() + ahead), None)
        )

    def drain(self):
        """The ids of all the jobs that can start, run one at a time."""
        return [self.succeed(leases[0]) for leases in iter(self.take, [])]


def ids(leases):
    return [lease.entry.id for lease in leases]
