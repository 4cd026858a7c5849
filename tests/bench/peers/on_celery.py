import os

from celery import Celery

from bench.peers.call import RETRIES, backoff, call

app = Celery(broker=os.environ["AGYPOOL_REDIS_URL"], backend=os.environ["AGYPOOL_REDIS_URL"])
app.conf.update(
    task_acks_late=True,
    task_reject_on_worker_lost=True,
    worker_prefetch_multiplier=1,
    broker_transport_options={"visibility_timeout": 30},
)


@app.task(bind=True, max_retries=RETRIES)
def job(self, prompt):
    try:
        return call(prompt, self.request.retries)
    except Exception as error:
        raise self.retry(exc=error, countdown=backoff(self.request.retries)) from None


def enqueue(prompts):
    for prompt in prompts:
        job.delay(prompt)
