"""Finds answers that are already paid for. A reuse key is a hash of a document and of all that shapes its answer."""

from collections.abc import Sequence

from agypool.model.job import Job
from agypool.model.reasons import WaitReason
from agypool.model.record import JobRecord
from agypool.store import keys
from agypool.store.jobs import JobStore
from agypool.store.scripts import ScriptRunner
from agypool.store.write import Write


class ReuseStore:
    def __init__(self, scripts: ScriptRunner, jobs: JobStore) -> None:
        self._scripts = scripts
        self._jobs = jobs

    def find(self, reuse_keys: Sequence[str]) -> dict[str, Job]:
        """Give, by reuse key, the jobs that have or are getting these answers."""
        job_ids = list(filter(None, self._scripts.redis.hmget(keys.REUSE, reuse_keys))) if reuse_keys else []
        return {record.reuse: record.job for record in self._jobs.records(job_ids) if record.reuse}

    def earlier_rows(self, input_keys: Sequence[str]) -> dict[str, list[list[str]]]:
        """Give, by input key, the job ids of its row in each batch that has one, the latest first."""
        found = self._scripts.run("input_jobs", *input_keys) if input_keys else []
        return {key: [jobs.split() for jobs in rows] for key, rows in zip(input_keys, found, strict=True)}

    def claim_key(self, record: JobRecord) -> Job | None:
        """Make this job the holder of its reuse key, or give the duplicate that has or is getting the answer."""
        assert record.reuse
        while (holder_id := self._scripts.redis.hget(keys.REUSE, record.reuse)) != record.job.id:
            for holder in self._jobs.records([holder_id] if holder_id else []):
                if holder.reuse == record.reuse and _is_worth_waiting_for(holder.job, record):
                    return holder.job
            write = Write()
            write.expect(keys.REUSE, **{record.reuse: holder_id})
            write.hset(keys.REUSE, record.reuse, record.job.id)
            if self._scripts.commit(write).applied:
                break
        return None


def _is_worth_waiting_for(holder: Job, record: JobRecord) -> bool:
    stuck = holder.waiting and holder.waiting.reason in (WaitReason.PAUSED, WaitReason.NO_WORKER)
    return not (holder.error or stuck) and (holder.batch == record.job.batch or not record.fresh)
