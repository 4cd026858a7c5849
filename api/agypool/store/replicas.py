"""Finds out whether writes must wait for a replica, and which server they belong on."""

import time
from contextlib import suppress
from typing import Any

import redis
from redis.sentinel import MasterNotFoundError, SentinelConnectionPool

_FAILOVER_WAIT = 5.0


def has_replicas(client: Any) -> bool:
    """Tell whether a replica is online. Under Sentinel, this also points the client at the present primary."""
    pool = client.connection_pool
    if not isinstance(pool, SentinelConnectionPool):
        return _any_online(client)
    pool.get_master_address()  # drops connections to a former primary
    if _any_online(client):
        return True
    # The replica may have gone because it was promoted. This server takes writes for a while yet, and then drops them.
    _await_agreement(pool)
    pool.get_master_address()
    return _any_online(client)


def _any_online(client: Any) -> bool:
    return any(isinstance(peer, dict) and peer.get("state") == "online" for peer in client.info("replication").values())


def _await_agreement(pool: Any) -> None:
    end = time.monotonic() + _FAILOVER_WAIT
    while True:
        views = []
        for server in list(pool.sentinel_manager.sentinels):
            with suppress(redis.RedisError):
                views.append(server.sentinel_master(pool.service_name))
        failing_over = any("failover_in_progress" in view["flags"] for view in views)
        late = time.monotonic() > end
        if failing_over and late:
            raise MasterNotFoundError("a failover is under way")
        if not failing_over and (late or len({(view["ip"], view["port"]) for view in views}) < 2):
            return
        time.sleep(0.05)
