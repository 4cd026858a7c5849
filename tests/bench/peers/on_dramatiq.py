import os

import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend

from bench.peers.call import call

broker = RedisBroker(url=os.environ["AGYPOOL_REDIS_URL"])
broker.add_middleware(Results(backend=RedisBackend(url=os.environ["AGYPOOL_REDIS_URL"])))
dramatiq.set_broker(broker)
job = dramatiq.actor(call, store_results=True)


def enqueue(prompts):
    for prompt in prompts:
        job.send(prompt)
