"""What a pool still holds of its work."""

import os

_OF_THE_FLEET = (b"fleet", b"counters", b"outbox", b"successes", b"gates", b"gauges", b"history", b"hosts", b"workers")


def leftover_keys(client):
    """The Redis keys that belong to jobs or batches, and not to the fleet as a whole."""
    lasting = (*(b"agypool:" + name for name in (*_OF_THE_FLEET, b"errand", b"erase")), b"rq:queues", b"rq:worker")
    return sorted(key for key in client.scan_iter(count=10_000) if not key.startswith(lasting))


def stored_files(environment):
    found = (name for _, _, names in os.walk(environment.home / "files") for name in names)
    return [name for name in found if name != "store-id"]
