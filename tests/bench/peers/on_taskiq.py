import asyncio
import os

from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

from bench.peers.call import call

_URL = os.environ["AGYPOOL_REDIS_URL"]
broker = RedisStreamBroker(_URL, consumer_id="0").with_result_backend(RedisAsyncResultBackend(_URL))
job = broker.task(task_name="call")(call)


def enqueue(prompts):
    async def send():
        for prompt in prompts:
            await job.kiq(prompt)
        await broker.shutdown()

    asyncio.run(send())
