"""A step of the clock, which to the pool is every stored time moving at once."""

import pytest

from support.environment import until

_STEP = """
for _, key in ipairs(KEYS) do
  if redis.call('TYPE', key).ok == 'zset' then
    for _, id in ipairs(redis.call('ZRANGE', key, 0, -1)) do redis.call('ZINCRBY', key, -ARGV[1], id) end
  end
end
"""
_LEASES = [f"agypool:{name}" for name in ("attended", "leases", "workers:leases", "workers:alive")]


def foreground_job(fleet):
    """A running job and its command, under a worker that has been up long enough to give up on commands."""
    fleet.script({"do": "slow", "delay": 600})
    worker, command = fleet.worker(), fleet.spawn("run", "Hello")
    until(fleet.launches)
    job = fleet.pool().job(next(fleet.pool().jobs()).id)
    for _ in range(6):
        renewed(fleet, "agypool:attended")
    return worker, command, job


def renewed(fleet, key):
    def leases():
        return fleet.server.client.zrange(key, 0, -1, withscores=True)

    before = leases()
    until(lambda: leases() != before)


@pytest.mark.long
def test_a_clock_that_is_set_forward_cancels_no_live_job(fleet):
    worker, command, job = foreground_job(fleet)
    # Just after the command's renewal, so that the worker looks first.
    fleet.server.client.eval(_STEP, len(_LEASES), *_LEASES, 60_000)
    for _ in range(4):
        renewed(fleet, "agypool:leases")
    assert (job.get().state, len(job.get().attempts), command.poll()) == ("running", 1, None)
    assert "lease_adopted" not in worker.log.read_text()


@pytest.mark.long
def test_a_clock_that_is_set_back_keeps_no_dead_commands_job_running(fleet):
    _, command, job = foreground_job(fleet)
    command.kill()
    command.wait()
    fleet.server.client.eval(_STEP, len(_LEASES), *_LEASES, -3_600_000)
    assert job.wait(30).state == "cancelled"
