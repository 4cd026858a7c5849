"""Reads the facts from which `model/holds.py` works out what holds the jobs. The cost does not grow with the jobs."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from agypool.model.fleet import Fleet
from agypool.model.holds import Backlog, Owner
from agypool.model.ids import is_job_id, row_job_id, row_number
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import JobRecord, QueueKey
from agypool.store import keys, rq_side

_QUEUE = rq_side.KEYS["RQ_QUEUE"]
_OPEN_STATES = (State.QUEUED, State.WAITING, State.RUNNING)
_FIELDS = ("paused", "draft", "rows", "total", *_OPEN_STATES)
_BACKOFFS_SEARCHED = 100


def owner_of(work_id: str, fields: Mapping[str, Any], payer: str | None) -> Owner:
    """Describe a batch by the fields of its hash."""
    stored, total = int(fields.get("rows") or 0), int(fields.get("total") or 0)
    is_short = 0 < stored < total and not any(int(fields.get(state) or 0) for state in _OPEN_STATES)
    return Owner(work_id, fields.get("paused"), payer, bool(fields.get("draft")), is_short, stored, total)


def read_owners(redis: Any, work_ids: list[str]) -> dict[str, Owner]:
    """Describe these batches, and jobs in no batch."""
    batch_ids = [work_id for work_id in work_ids if not is_job_id(work_id)]
    pipe = redis.pipeline(transaction=False).hmget(keys.HELD, work_ids)
    for batch_id in batch_ids:
        pipe.hmget(keys.BATCH + batch_id, _FIELDS)
    payers, *replies = pipe.execute()
    fields = {batch_id: _named(reply) for batch_id, reply in zip(batch_ids, replies, strict=True)}
    return {name: owner_of(name, fields.get(name, {}), payer) for name, payer in zip(work_ids, payers, strict=True)}


def batch_backlog(redis: Any, fleet: Fleet, owner: Owner, counts: Mapping[State, int], queues: set[str]) -> Backlog:
    lengths = {QueueKey.named(name): counts[State.QUEUED] and redis.llen(_QUEUE + name) for name in sorted(queues)}
    return _backlog(redis, fleet, owner, counts, lengths)


def pool_backlogs(redis: Any, fleet: Fleet) -> list[Backlog]:
    """Give a backlog for each open batch and each job that is held for a payer, and last one for all other jobs."""
    pipe = redis.pipeline().smembers(rq_side.KEYS["RQ_QUEUES"]).smembers(keys.OPEN_BATCHES).hgetall(keys.HELD)
    rq_keys, open_batches, payers = pipe.execute()
    queues, batch_ids, held_jobs = _our_queues(rq_keys), sorted(open_batches), sorted(filter(is_job_id, payers))
    # One transaction, so that the states and the queues are of the same moment.
    for state in State:
        pipe.zcard(keys.JOBS + state)
    for queue in queues:
        pipe.llen(_QUEUE + queue.name)
    for batch_id in batch_ids:
        pipe.hmget(keys.BATCH + batch_id, _FIELDS)
    for job_id in held_jobs:
        pipe.hget(keys.JOB + job_id, "state")
    replies = iter(pipe.execute())
    rest = Counter(dict(zip(State, islice(replies, len(State)), strict=True)))
    lengths: defaultdict[str | None, dict[QueueKey, int]] = defaultdict(dict)
    for queue in queues:
        lengths[queue.batch][queue] = next(replies)
    backlogs = []
    for batch_id in batch_ids:
        fields = _named(next(replies))
        counts = {state: int(fields[state] or 0) for state in _OPEN_STATES}
        owner = owner_of(batch_id, fields, payers.get(batch_id))
        backlogs.append(_backlog(redis, fleet, owner, counts, lengths[batch_id]))
    for job_id, state in zip(held_jobs, replies, strict=True):
        if state in _OPEN_STATES:
            owner = Owner(job_id, payer=payers[job_id])
            backlogs.append(Backlog(owner, {State(state): 1}, lapsed=int(job_id in fleet.lapsed)))
    for backlog in backlogs:
        rest.subtract(backlog.counts)
    return [*backlogs, _backlog(redis, fleet, Owner(), rest, lengths[None])]


def _backlog(
    redis: Any, fleet: Fleet, owner: Owner, counts: Mapping[State, int], queues: Mapping[QueueKey, int]
) -> Backlog:
    lapsed = sum(_belongs(job_id, owner) for job_id in fleet.lapsed)
    return Backlog(owner, counts, queues, lapsed, _first_due(redis, owner) if counts[State.WAITING] else None)


def _first_due(redis: Any, owner: Owner) -> tuple[QueueKey, Job] | None:
    """Find the owner's job whose back-off ends first, among a bounded number."""
    since = (owner.id and redis.zscore(keys.BATCHES, owner.id)) or 0
    index = keys.JOBS + State.WAITING
    pipe = redis.pipeline().zrangebyscore(index, since, "+inf", 0, _BACKOFFS_SEARCHED)
    oldest, newest = pipe.zrevrange(index, 0, _BACKOFFS_SEARCHED - 1).execute()
    if not (job_ids := [job_id for job_id in {*oldest, *newest} if _belongs(job_id, owner)]):
        return None
    _, job_id = min(zip((due or 0 for due in redis.zmscore(keys.DUE, job_ids)), job_ids, strict=True))
    text = redis.hget(keys.JOB + job_id, "record")
    record = JobRecord.model_validate_json(text) if text else None
    return (record.queue, record.job) if record else None


def _belongs(job_id: str, owner: Owner) -> bool:
    number = row_number(job_id)
    return job_id == row_job_id(owner.id, number) if number and owner.id else not (number or owner.id)


def _named(reply: list[str | None]) -> dict[str, Any]:
    return dict(zip(_FIELDS, reply, strict=True))


def _our_queues(rq_keys: set[str]) -> list[QueueKey]:
    """Pick out our queues, since other applications may keep theirs in the same Redis."""
    queues = []
    for name in sorted(key.removeprefix(_QUEUE) for key in rq_keys):
        with suppress(ValueError, IndexError):
            if (queue := QueueKey.named(name)).name == name:
                queues.append(queue)
    return queues
