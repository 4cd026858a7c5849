import os

from redis import Redis
from rq import Queue, Retry, Worker, get_current_job

from bench.peers.call import RETRIES, backoff, call


def job(prompt):
    return call(prompt, RETRIES - get_current_job().retries_left)


def enqueue(prompts):
    queue = Queue(connection=Redis.from_url(os.environ["AGYPOOL_REDIS_URL"]))
    retry = Retry(RETRIES, [backoff(number) for number in range(RETRIES)])
    return queue.enqueue_many([Queue.prepare_data(job, (it,), retry=retry, result_ttl=-1) for it in prompts])


def round_trips():
    queue = Queue(connection=Redis.from_url(os.environ["AGYPOOL_REDIS_URL"]))
    return lambda: queue.enqueue(job, "Hi", retry=Retry(RETRIES), result_ttl=-1).latest_result(timeout=10).return_value


class Watchful(Worker):
    """RQ's forking worker, set to look for abandoned jobs as soon as it can."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs | {"job_monitoring_interval": 2, "maintenance_interval": 5, "worker_ttl": 20})
