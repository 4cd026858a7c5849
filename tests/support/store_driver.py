"""The store as callers and workers use it, with no process behind either."""

import secrets
from datetime import timedelta

from agypool.model.base import now
from agypool.model.batch import BatchHeader, TableLayout
from agypool.model.fleet import AccountUpdate, WorkerInfo
from agypool.model.ids import new_job_id, row_job_id
from agypool.model.job import JobError, Usage
from agypool.model.outcome import Outcome, State
from agypool.model.record import NewJob
from agypool.settings import Settings
from agypool.store import Store
from agypool.store.leases import LeaseStore
from agypool.submit.prepare import JobPreparer
from agypool_worker.decisions import policy, record_attempt
from agypool_worker.decisions.verdict import Verdict


class StoreDriver:
    def __init__(self, client, folder):
        self.redis = client
        self.store = Store(client, str(folder / "files"))
        self.jobs, self.batches, self.fleet = self.store.jobs, self.store.batches, self.store.fleet
        self._preparer = JobPreparer(Settings(home=folder), lambda: self.store)

    def prepare(self, prompt="Hello", **fields):
        return self._preparer.prepare(self._preparer.spec(prompt, fields))

    def submit(self, prompt="Hello", **fields):
        prepared = self.prepare(prompt, **fields)
        job_id = new_job_id(fields.get("key"))
        self.jobs.submit(prepared.record(job_id, fingerprint=prepared.fingerprint), prepared.task)
        return job_id

    def batch(self, total, **fields):
        prepared, name = self.prepare(**fields), f"b-{secrets.token_hex(5)}"
        header = BatchHeader(
            id=name, kind="jobs", fingerprint="", total=total, group="gemini", created_at=now(), layout=TableLayout()
        )
        self.store.drafts.begin(header)
        jobs = (NewJob(prepared.record(row_job_id(name, row + 1), name), prepared.task) for row in range(total))
        self.store.drafts.fill(header, jobs)
        return name

    def worker(self, host="h-a", sign_in="login", lease=60):
        name = f"w-{secrets.token_hex(4)}"
        info = WorkerInfo(name=name, host=host, hostname=host, pid=1, sign_in=sign_in, slots=8, agy_version="1")
        return ManualWorker(LeaseStore(self.store.scripts, self.jobs, info, lease), info)


class ManualWorker:
    """A worker whose every step the test takes."""

    def __init__(self, leases, info):
        self.leases, self.info = leases, info
        leases.renew([], 0)

    def take(self, wanted=1):
        """Claim and start."""
        leases, _ = self.leases.claim(wanted)
        for lease in leases:
            self.leases.prepare_write(lease, record_attempt.begin(lease.loaded.record, self.info, "1", now()))()
        return leases

    def closed(self, lease, outcome):
        return record_attempt.close(lease.loaded.record, Verdict(outcome, usage=Usage(total_tokens=10)), now())

    def succeeding(self, lease, response="Done"):
        after = self.closed(lease, Outcome.SUCCESS).with_job(state=State.SUCCEEDED, response=response, ended_at=now())
        return self.leases.prepare_write(lease, after, AccountUpdate(reached_model=lease.is_trial_job))

    def succeed(self, lease, response="Done"):
        self.succeeding(lease, response)()
        return lease.loaded.id

    def fail(self, lease):
        after = self.closed(lease, Outcome.DENIED).failed(JobError(code="DENIED", message="No."), now())
        self.leases.prepare_write(lease, after)()

    def give_back(self, lease, outcome=Outcome.QUOTA, **report):
        self.leases.prepare_write(lease, self.closed(lease, outcome).queued(), AccountUpdate(**report))()

    def back_off(self, lease, seconds):
        self.leases.prepare_write(lease, policy.back_off(self.closed(lease, Outcome.CAPACITY), seconds, "503", now()))()

    def wake_due(self, ahead=timedelta(0)):
        return self.leases.process_due(
            lambda it: (policy.when_due(it.record, it.task, it.cancel, False, now() + ahead), None)
        )

    def drain(self):
        """The ids of all the jobs that can start, run one at a time."""
        return [self.succeed(leases[0]) for leases in iter(self.take, [])]


def ids(leases):
    return [lease.loaded.id for lease in leases]
